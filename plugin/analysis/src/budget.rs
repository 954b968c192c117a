//! Every limit on the engine's work. They count steps, not time, so that results never depend on the machine.

use crate::Profile;

/// A loop that lies deeper makes one iteration for each of the loop around it. Each `goto` that leads back makes a loop.
pub const LOOP_NESTING: usize = 32;
/// Where loops lie deeper than this, the last iteration of those that test at their end is not run by itself.
pub const GUARDED_NESTING: usize = 6;
/// A call through a pointer with more targets is an unknown call.
pub const TARGETS: usize = 6;
/// The most instructions in a function that only passes a request on to the allocator.
pub const WRAPPER: usize = 60;
/// How many calls deep a destructor is searched for the members that it looks at.
pub const DESTRUCTOR_DEPTH: usize = 5;
/// A function whose slice still grows after so many passes is walked whole by the concurrency rules.
pub const SLICING_PASSES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// Paths that may reach a point unmerged, that may go on from it, and that may if they differ in what they own.
    pub paths_unmerged: usize,
    pub paths: usize,
    pub owners: usize,
    /// Paths that may wait for a block before they are merged.
    pub paths_waiting: usize,
    /// Ways in which one call may return.
    pub outcomes: usize,
    /// Iterations of a loop that are run one by one while the path makes no choice in them.
    pub exact_iterations: u8,
    /// The same for a search through data, whose end no counter can tell.
    pub data_iterations: u8,
    /// Loops around a loop beyond which even its first iteration is not run by itself.
    pub exact_nesting: usize,
    /// The most steps that inlining one call may take: whatever has been spent, with no summary to use instead, where
    /// the callee calls a function that its caller gives it, and in a header of the C++ library.
    pub trivial_call: u64,
    pub plain_call: u64,
    pub callback_call: u64,
    pub library_call: u64,
    /// Every callee counts as one that is given a function.
    pub inlines_freely: bool,
    pub call_depth: usize,
    /// How often a function of the C++ library may be active at once, as it is on a small tree.
    pub library_recursion: usize,
    /// The steps that one function may spend in its callees, and in those of the C++ library.
    pub inlining: Allowance,
    pub library: Allowance,
    /// The steps after which a function runs fewer iterations by themselves, and keeps only so many paths.
    pub frugal: Allowance,
    pub frugal_paths: usize,
    /// The steps after which a function keeps few paths and inlines no calls, and after which it is given up.
    pub degraded: Allowance,
    pub total: Allowance,
    /// A function that took more is not analysed again for the sake of its cycle.
    pub second_pass: u64,
    /// Characters of a string that are read one by one.
    pub string: i64,
    /// The most that a path holds: objects, parts of one object, and facts about numbers.
    pub objects: usize,
    pub cells: usize,
    pub constraints: usize,
    /// How many of a path's steps, and of its calls with side effects, a question about its past looks at.
    pub history: usize,
    pub havocs: usize,
    /// How many steps back a test of a pointer is sought, and how many stores over its caller's pointers a function keeps.
    pub recent_steps: usize,
    pub replacements: usize,

    /// The nodes that one operation on guards may visit, and the merged values that one test may look into.
    pub guard_nodes: u32,
    pub merged_values: u32,
    /// The tests that the search for a feasible path may try.
    pub witness: u32,
    /// The loads in an access path.
    pub access_path: u8,
    /// The values that an imprecise pointer may be, beyond which the objects that hold them stand for them.
    pub origins: usize,
    pub summary: SummaryBudget,
}

#[derive(Clone, Copy, Debug)]
pub struct SummaryBudget {
    pub cases: usize,
    /// For the cases, and as many again for the needs.
    pub atoms: usize,
    /// In one condition.
    pub tests: usize,
    /// In one case, and in one object.
    pub objects: usize,
    pub cells: usize,
    pub fates: usize,
    /// In all, about one object, and of the very same values.
    pub needs: usize,
    pub needs_of_object: usize,
    pub places_of_need: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    base: u64,
    per_instruction: u64,
}

impl Allowance {
    pub fn steps(self, instructions: usize) -> u64 {
        self.base + self.per_instruction * instructions as u64
    }
}

impl Budget {
    const FULL: Self = Self {
        paths_unmerged: 2,
        paths: 6,
        owners: 16,
        paths_waiting: 128,
        outcomes: 4,
        exact_iterations: 5,
        data_iterations: 24,
        exact_nesting: 3,
        trivial_call: 30,
        plain_call: 300,
        callback_call: 1500,
        library_call: 6000,
        inlines_freely: false,
        call_depth: 32,
        library_recursion: 5,
        inlining: Allowance { base: 3000, per_instruction: 10 },
        library: Allowance { base: 20_000, per_instruction: 20 },
        frugal: Allowance { base: 4000, per_instruction: 6 },
        frugal_paths: 2,
        degraded: Allowance { base: 25_000, per_instruction: 30 },
        total: Allowance { base: 200_000, per_instruction: 400 },
        second_pass: 20_000,
        string: 2048,
        objects: 192,
        cells: 512,
        constraints: 1024,
        history: 2048,
        havocs: 64,
        recent_steps: 16,
        replacements: 128,
        guard_nodes: 128,
        merged_values: 24,
        witness: 1024,
        access_path: 4,
        origins: 8,
        summary: SummaryBudget {
            cases: 6,
            atoms: 160,
            tests: 24,
            objects: 16,
            cells: 24,
            fates: 24,
            needs: 24,
            needs_of_object: 12,
            places_of_need: 3,
        },
    };

    pub fn of(profile: Profile) -> Self {
        match profile {
            Profile::Full => Self::FULL,
            Profile::Fast => Self {
                paths_unmerged: 1,
                paths: 3,
                owners: 6,
                exact_iterations: 2,
                data_iterations: 2,
                plain_call: 120,
                callback_call: 400,
                library_call: 1000,
                inlining: Allowance { base: 800, per_instruction: 2 },
                library: Allowance { base: 2000, per_instruction: 4 },
                summary: SummaryBudget { cases: 3, needs: 12, ..Self::FULL.summary },
                ..Self::FULL
            },
        }
    }
}

/// The limits of the concurrency rules.
#[derive(Clone, Copy)]
pub struct ThreadBudget {
    /// For a walk of one function, of one that starts threads, and of a program from `main`.
    pub function: WalkBudget,
    pub library: WalkBudget,
    pub program: WalkBudget,
    pub guarded_by: GuardedByBudget,
    /// How often a program is walked, each time knowing more of what its threads share.
    pub walks: u32,
    /// How many functions above the start of a thread a walk may begin, other than at `main`.
    pub nearby: u8,
    /// How many functions may lie between a lock and the one that holds it.
    pub wrappers: u32,
}

#[derive(Clone, Copy)]
pub struct GuardedByBudget {
    /// How many functions may use some data with no lock before the lock is not taken to guard it.
    pub violations: usize,
    /// The calls that are looked at above the uses of a lock's data, for each use.
    pub ascent: usize,
    /// How often the searches that this cuts short may go through the whole call graph when they are tried again, together.
    pub passes: usize,
    /// The most ways up from one use to its unguarded callers.
    pub calls: usize,
    /// The uses with the lock that each one without is compared with.
    pub guards: usize,
    /// For each function that takes a global lock: the callees that are searched for globals, and the most uses of one.
    pub callees: usize,
    pub uses: usize,
}

#[derive(Clone, Copy)]
pub struct WalkBudget {
    /// The steps after which a walk is degraded, and those that each instruction of its root adds. At three times as
    /// many it is given up.
    pub total: u64,
    pub per_instruction: u64,
    /// The steps for which all threads, one thread and one call of it follow callees that they can do without.
    pub all_threads: u64,
    pub thread: u64,
    pub call: u64,
    pub locked_call: u64,
    /// What a thread has that starts when those of all threads are spent.
    pub late_thread: u64,
    /// The most instructions of such a callee, and of one that is no more than a wrapper.
    pub callee: usize,
    pub trivial: usize,
    pub paths: usize,
    pub decisions: usize,
    /// How many locks may be held before no more callees are searched for others.
    pub nesting: usize,
    /// The threads after which two stand for all that run one function, and after which none is started.
    pub threads: usize,
    pub most_threads: usize,
    /// Iterations of a counted loop that are run one by one, if it starts threads or if one takes so few steps.
    pub iterations: u8,
    pub cheap_iteration: u64,
}

impl ThreadBudget {
    pub fn of(profile: Profile) -> Self {
        let scale = if profile == Profile::Full { 4 } else { 1 };
        let program = WalkBudget {
            total: 1_000_000,
            per_instruction: 32,
            all_threads: 500_000,
            thread: 15_000 * scale,
            call: 2500 * scale,
            locked_call: 2500 * scale,
            late_thread: 500 * scale,
            callee: 2000,
            trivial: 60,
            paths: 8,
            decisions: 24,
            nesting: 32,
            threads: 48,
            most_threads: 256,
            iterations: 8,
            cheap_iteration: 200,
        };
        let function = WalkBudget {
            total: 200_000,
            thread: 750 * scale,
            call: 50 * scale,
            locked_call: 400 * scale,
            callee: 200,
            nesting: 4,
            ..program
        };
        Self {
            function,
            library: WalkBudget {
                all_threads: 15_000 * scale,
                thread: 4000 * scale,
                call: 1000 * scale,
                locked_call: 1000 * scale,
                ..program
            },
            program,
            guarded_by: GuardedByBudget {
                violations: 4,
                ascent: 32,
                passes: 256,
                calls: 64,
                guards: 24,
                callees: 24,
                uses: 64,
            },
            walks: 4,
            nearby: 4,
            wrappers: 5,
        }
    }
}
