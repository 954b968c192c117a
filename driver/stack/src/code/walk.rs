//! Follows the stack pointer through one function.
//!
//! A compiler's figure is not the whole frame: clang leaves out the return address, pushed arguments and the padding
//! of a realigned frame, GCC for Arm the registers that a variadic function spills, and both the red zone and whatever
//! inline assembly does. So the figure is a floor, and the code says the rest.

use super::figures::Figure;
use super::isa::{Step, last, number};
use super::listing::{Function, Instruction, Listing};
use super::{Call, Figures, Isa, Routine, Switch, Target};
use rustc_hash::FxHashMap;

const RED_ZONE: u64 = 128;
/// How often paths may reach one instruction with more on the stack, before it counts as a loop that grows it.
const MOST_RISES: u8 = 3;
/// The largest alignment that is looked for, and the step of stack probes.
const PAGE: i64 = 4096;
/// They stand for a call through a register, and push one more return address on the way.
pub(super) const THUNKS: [&str; 3] = ["__x86_indirect_thunk", "__llvm_retpoline", "__llvm_external_retpoline"];

struct Walk<'w, 'a> {
    listing: &'w Listing<'a>,
    isa: Isa,
    own: std::ops::Range<usize>,
    /// The compiler's figure with the return address, unless the function was written in assembly.
    floor: Option<u64>,
    /// The bytes in use before each instruction, and how often that has risen.
    depths: FxHashMap<usize, (u64, u8)>,
    work: Vec<(usize, u64)>,
    /// What follows a call, which may never return.
    after_calls: Vec<(usize, u64)>,
    deepest: u64,
    at_table: Option<u64>,
    /// The depths are not to be relied on.
    is_lost: bool,
    /// The frame pointer has been copied to the stack pointer, so the depths after that are too high.
    has_restored: bool,
    /// The walk ends where the code takes up another stack.
    stops_at_switch: bool,
    routine: Routine,
    /// With the place of each.
    calls: Vec<(usize, Call)>,
}

pub(super) fn routine(listing: &Listing, function: &Function, figures: &Figures) -> Routine {
    let (isa, figure) = (listing.machine.isa, figures.functions.get(function.name));
    let end = listing.function_after(function.start).map_or(listing.instructions.len(), |next| next.start);
    let floor = figure.map(|figure| match isa {
        _ if figures.is_gcc => figure.bytes.max(function.unwound),
        Isa::X86 | Isa::X86_64 => figure.bytes + isa.return_address(),
        _ => figure.bytes + if figure.alignment > isa.stack_alignment() { figure.alignment } else { 0 },
    });
    let routine = Routine {
        name: function.name.to_owned(),
        binding: listing.binding(function.name),
        defined_at: figure.and_then(|figure| figure.defined_at.clone()),
        ..Routine::default()
    };
    let begin = |stops_at_switch| {
        let (depths, work, after_calls, calls, deepest, at_table, is_lost, has_restored) = Default::default();
        let (own, routine) = (function.start..end, routine.clone());
        let mut walk = Walk {
            listing,
            isa,
            own,
            floor,
            depths,
            work,
            after_calls,
            deepest,
            at_table,
            is_lost,
            has_restored,
            stops_at_switch,
            routine,
            calls,
        };
        walk.run(function.start, isa.return_address());
        walk
    };
    let mut walk = begin(false);
    if walk.routine.switch.is_some() {
        let before = begin(true);
        let goes_on = walk.calls.iter().any(|(place, _)| before.calls.iter().all(|call| call.0 != *place));
        walk.routine.switch = Some(Switch { frame_before: before.calls.is_empty().then_some(before.deepest), goes_on });
    }
    if listing.is_linked {
        walk.finish_linked(&function.cold);
    }

    // What no branch names is a case of a jump table, or a handler of exceptions.
    let at_calls = walk.calls.iter().filter(|(_, call)| !call.is_tail).map(|(_, call)| call.depth).min();
    if let Some(depth) = walk.at_table.or(floor.map(|floor| at_calls.unwrap_or(floor))) {
        for place in walk.own.clone().filter(|&place| listing.instructions[place].step != Step::Opaque) {
            if listing.instructions[place].is_labelled && !walk.depths.contains_key(&place) {
                walk.run(place, walk.at_table.unwrap_or(depth));
            }
        }
    }
    // No call of compiled code is left out, however it is reached.
    for place in walk.own.clone().filter(|&place| matches!(listing.instructions[place].step, Step::Call(_))) {
        if let Some(floor) = floor.filter(|_| !walk.depths.contains_key(&place)) {
            walk.run(place, walk.deepest.max(floor));
        }
    }
    walk.routine.frame = walk.deepest;
    if listing.is_linked && isa == Isa::X86_64 && walk.calls.iter().all(|(_, call)| call.is_tail) {
        walk.routine.frame = walk.deepest.max(walk.red_zone_extent(walk.deepest));
    }
    walk.routine.ends_trap =
        walk.depths.keys().map(|&place| &listing.instructions[place]).any(|it| isa.ends_trap(it.mnemonic, it.operands));
    match figure {
        Some(figure) => walk.reconcile(function, figure, figures.is_gcc, at_calls.unwrap_or(0)),
        None if walk.is_lost => walk.doubt("its assembly moves the stack pointer by an amount that is not fixed"),
        None => {}
    }
    let mut routine = walk.routine;
    routine.calls = walk.calls.into_iter().map(|(_, call)| call).collect();
    routine.calls.sort_by(|left, right| right.cmp(left));
    routine.calls.dedup_by(|lesser, greater| (&lesser.target, lesser.is_tail) == (&greater.target, greater.is_tail));
    routine
}

impl<'w, 'a> Walk<'w, 'a> {
    fn doubt(&mut self, reason: &str) {
        self.routine.doubt.get_or_insert_with(|| reason.to_owned());
    }

    fn instructions(&self) -> &'w [Instruction<'a>] {
        &self.listing.instructions[self.own.clone()]
    }

    /// What no branch names is a case of a jump table, or a handler of exceptions.
    fn finish_linked(&mut self, cold: &[usize]) {
        let (depth, reached, direct) = (self.at_table.unwrap_or(self.deepest), self.depths.len(), self.calls.len());
        let instructions = &self.listing.instructions;
        let is_through_register =
            |place: usize| matches!(instructions[place].step, Step::Table | Step::Jump { to: None, .. });
        let is_exact = self.depths.iter().all(|(&place, known)| !is_through_register(place) || known.0 == depth);
        let body = self.calls.iter().filter(|(_, call)| !call.is_tail).map(|(_, call)| call.depth).min().unwrap_or(0);
        for place in self.own.clone().filter(|&place| instructions[place].is_labelled).chain(cold.iter().copied()) {
            if !matches!(instructions[place].step, Step::Opaque | Step::Stop) && !self.depths.contains_key(&place) {
                self.run(place, depth);
            }
        }
        // A tail call leaves no frame, so a jump that has one goes to those cases.
        let has_cases = self.depths.len() > reached && !self.has_restored;
        for (index, (place, mut call)) in std::mem::take(&mut self.calls).into_iter().enumerate() {
            if index >= direct && matches!(instructions[place].step, Step::Call(_)) {
                call.depth = call.depth.max(body);
            }
            if !(has_cases && call.target == Target::PointerOrTable && call.depth > 0 && (index < direct || is_exact)) {
                self.calls.push((place, call));
            }
        }
    }

    fn run(&mut self, start: usize, depth: u64) {
        self.work.push((start, depth));
        loop {
            let after_call = self.work.is_empty();
            let Some((place, depth)) = self.work.pop().or_else(|| self.after_calls.pop()) else { return };
            let Some(instruction) = self.listing.instructions.get(place) else { continue };
            match self.depths.get_mut(&place) {
                _ if after_call && instruction.step == Step::Opaque && !instruction.is_inline => continue,
                Some(&mut (known, _)) if after_call || depth <= known => continue,
                Some((_, MOST_RISES)) => {
                    self.is_lost = true;
                    continue;
                }
                Some((known, rises)) => (*known, *rises) = (depth, *rises + 1),
                None => _ = self.depths.insert(place, (depth, 0)),
            }
            self.deepest = self.deepest.max(depth);
            if let Some(depth) = self.execute(place, instruction, depth) {
                self.fall_through(place, instruction, depth);
            }
        }
    }

    fn fall_through(&mut self, place: usize, instruction: &Instruction, depth: u64) {
        let is_call = matches!(instruction.step, Step::Call(_));
        let next = self.listing.function_after(place).filter(|next| next.start == place + 1);
        self.deepest = self.deepest.max(depth);
        match next {
            Some(next) if self.floor.is_none() && (!is_call || self.listing.is_linked) => {
                self.leave(place, Some(next.name), depth)
            }
            Some(_) => {}
            None if is_call && self.listing.instructions[place + 1].is_labelled => {
                self.after_calls.push((place + 1, depth));
            }
            None => self.work.push((place + 1, depth)),
        }
    }

    /// Returns the depth after the instruction, if the next one can follow it.
    fn execute(&mut self, place: usize, instruction: &Instruction, depth: u64) -> Option<u64> {
        let is_users = instruction.is_inline || self.floor.is_none();
        let is_linked = self.listing.is_linked;
        let pointer = if is_users && !is_linked { Target::Unseen } else { Target::Pointer };
        let word = self.isa.return_address();
        match instruction.step {
            Step::Plain => {}
            Step::Restore { from_frame: true } => self.has_restored = true,
            Step::Grow(bytes) => return Some(depth.saturating_add_signed(bytes)),
            Step::Align(to) => {
                let usual = self.isa.stack_alignment().min(to);
                return Some(depth.next_multiple_of(usual) + to - usual);
            }
            Step::Resize if is_linked => self.routine.block_padding = Some(self.block_padding()),
            Step::Restore { .. } if is_linked => {
                self.routine.switch = Some(Switch { frame_before: None, goes_on: true });
                self.has_restored = true;
                return (!self.stops_at_switch).then_some(depth);
            }
            Step::Resize | Step::Restore { .. } if is_users => {
                self.doubt("its assembly sets the stack pointer from a register");
            }
            Step::Resize => return Some(depth.max(self.floor.unwrap_or(0))),
            Step::Restore { .. } => {}
            Step::Opaque if is_linked => self.doubt("it runs into bytes that are no known instruction"),
            Step::Opaque => self.doubt("its assembly holds macros or raw bytes, which are not read"),
            Step::Call(Some(to)) | Step::Jump { to: Some(to), .. } if THUNKS.iter().any(|it| to.starts_with(it)) => {
                self.calls.push((place, Call { target: pointer, depth: depth + word, is_tail: false }));
            }
            // Thumb-1 calls one of these for a `switch`, and it returns to a case.
            Step::Call(Some(to)) if to.starts_with("__gnu_thumb1_case") && self.floor.is_none() => {
                self.calls.push((place, Call { target: Target::Named(to.to_owned()), depth, is_tail: false }));
                self.at_table = self.at_table.max(Some(depth));
                return None;
            }
            Step::Call(to) => match to.and_then(|to| self.listing.label(to, place)) {
                Some(label) => self.work.push((label, depth + word)),
                None => {
                    let target = to.map_or(pointer, |to| Target::Named(to.to_owned()));
                    self.calls.push((place, Call { target, depth, is_tail: false }));
                }
            },
            // This is how a library's C compiles a `switch` for Thumb-1, which has no tail calls.
            Step::Jump { to: None, .. }
                if is_users && !is_linked && !instruction.is_inline && instruction.mnemonic == "mov" && depth > 0 =>
            {
                self.at_table = self.at_table.max(Some(depth));
                return None;
            }
            Step::Jump { to, always } => {
                match to.and_then(|to| self.listing.label(to, place)) {
                    Some(label) => self.work.push((label, depth)),
                    None => self.leave(place, to, depth),
                }
                return (!always).then_some(depth);
            }
            Step::Table => {
                self.at_table = self.at_table.max(Some(depth));
                return None;
            }
            Step::Return { always } => {
                self.routine.returns = true;
                return (!always).then_some(depth);
            }
            Step::Stop => return None,
        }
        Some(depth)
    }

    /// A jump to another function, or through a register.
    fn leave(&mut self, place: usize, to: Option<&str>, depth: u64) {
        let instruction = &self.listing.instructions[place];
        let is_users = instruction.is_inline || self.floor.is_none();
        let target = match to {
            Some(name) => Target::Named(name.to_owned()),
            None if is_users && !self.listing.is_linked => Target::Unseen,
            None if instruction.is_tail_call => Target::Pointer,
            None => Target::PointerOrTable,
        };
        if to.is_none() && !instruction.is_tail_call {
            self.at_table = self.at_table.max(Some(depth));
        }
        self.routine.returns = true;
        // Old Thumb calls a pointer by way of a jump, and clang may move a function's end to a function of its own.
        let may_hold = is_users || to.map_or(self.isa == Isa::Arm, |name| name.starts_with("OUTLINED_FUNCTION"));
        let depth = if may_hold { depth.saturating_sub(self.isa.return_address()) } else { 0 };
        self.calls.push((place, Call { target, depth, is_tail: depth == 0 }));
    }

    /// Joins what the walk saw with what the compiler says. `body` is the depth at the shallowest call.
    fn reconcile(&mut self, function: &Function, figure: &Figure, is_gcc: bool, body: u64) {
        let floor = self.floor.unwrap_or(0);
        let is_x86 = self.isa.return_address() > 0;
        let frame =
            if self.is_lost { floor + self.unstated_pushes(!is_gcc && is_x86) } else { self.deepest.max(floor) };
        let (unseen, least) = (frame.saturating_sub(self.deepest), if self.is_lost { frame } else { body });
        for (_, call) in self.calls.iter_mut().filter(|(_, call)| !call.is_tail) {
            call.depth = (call.depth.max(least) + unseen).min(frame);
        }
        let is_leaf =
            self.calls.iter().all(|(place, call)| call.is_tail || self.listing.instructions[*place].is_inline);
        self.routine.frame = match figure.extent {
            _ if self.isa != Isa::X86_64 || !is_leaf => frame,
            Some(extent) => frame.max(extent + self.isa.return_address()),
            None => frame.max(self.red_zone_extent(frame)),
        };
        self.routine.block_padding = figure.is_dynamic.then(|| self.block_padding());

        let operands = self.instructions().iter().filter(|it| matches!(it.step, Step::Plain)).map(|it| it.operands);
        let is_name = |letter: char| letter.is_alphanumeric() || "_.".contains(letter);
        let words = operands.chain(function.literals.iter().copied()).flat_map(|text| text.split(|it| !is_name(it)));
        if self.isa == Isa::Other {
            let targets = figure.callees.iter().cloned().map(Target::Named);
            let targets = targets.chain(figure.calls_pointer.then_some(Target::Pointer));
            self.calls.extend(targets.map(|target| (0, Call { target, depth: frame, is_tail: false })));
            self.routine.returns = true;
        } else if is_x86 && !is_gcc {
            self.calls.retain(|(_, call)| call.target != Target::PointerOrTable);
        }
        let is_pointer = |call: &Call| matches!(call.target, Target::Pointer | Target::PointerOrTable);
        let calls_pointer = self.calls.iter().any(|(_, call)| is_pointer(call));
        if calls_pointer {
            let names = words.filter(|word| word.starts_with(|letter: char| letter.is_alphabetic() || letter == '_'));
            let names: std::collections::BTreeSet<_> = names.collect();
            self.routine.mentions = names.into_iter().map(str::to_owned).collect();
        }
        if is_gcc && !figure.calls_pointer {
            // Its jumps through registers are then tables, or long calls to functions that GCC names.
            let long: Vec<_> = figure.callees.iter().filter(|name| self.routine.mentions.contains(name)).collect();
            let is_long = |call: &Call| call.target == Target::PointerOrTable || is_pointer(call) && !long.is_empty();
            let taken: Vec<_> = self.calls.extract_if(.., |(_, call)| is_long(call)).collect();
            for (place, call) in taken {
                let named = |name: &&String| (place, Call { target: Target::Named(name.to_string()), ..call });
                self.calls.extend(long.iter().map(named));
            }
        } else if is_gcc {
            self.calls.iter_mut().filter(|(_, call)| is_pointer(call)).for_each(|it| it.1.target = Target::Pointer);
        }
        if calls_pointer || figure.is_dynamic {
            self.routine.lines.clone_from(&function.lines);
            self.routine.lines.sort_unstable();
            self.routine.lines.dedup();
        }
    }

    /// The most that is pushed between two calls by inline assembly or, if `all`, by any code.
    fn unstated_pushes(&self, all: bool) -> u64 {
        let pushed = |instruction: &Instruction| match instruction.step {
            Step::Grow(bytes @ 1..) if instruction.is_inline || all && bytes != PAGE => bytes as u64,
            Step::Align(to) if instruction.is_inline || all => to,
            _ => 0,
        };
        let stretches = self.instructions().split(|it| matches!(it.step, Step::Call(_)) && !it.is_inline);
        stretches.map(|stretch| stretch.iter().map(pushed).sum()).max().unwrap_or(0)
    }

    /// How far down a leaf reaches. Once it takes a local's address, nothing shows where that local starts.
    fn red_zone_extent(&self, frame: u64) -> u64 {
        let sets_frame_pointer = |it: &Instruction| it.operands.starts_with("%rsp,") && last(it.operands) == "%rbp";
        let has_frame_pointer = self.instructions().iter().any(sets_frame_pointer);
        let extent = |(place, it): (usize, &Instruction)| {
            let (base, (before, after)) = match it.operands.split_once("(%rsp") {
                Some(parts) => (self.depths.get(&place).map_or(frame, |known| known.0), parts),
                None if it.operands.starts_with("%rsp,") && !sets_frame_pointer(it) => return Some(frame + RED_ZONE),
                None => (16, it.operands.split_once("(%rbp").filter(|_| has_frame_pointer)?),
            };
            match it.step == Step::Plain && (it.mnemonic.starts_with("lea") || after.starts_with(',')) {
                true => Some(frame + RED_ZONE),
                false => base.checked_add_signed(-number(last(before))?),
            }
        };
        let lowest = self.own.clone().zip(self.instructions()).filter_map(extent).max();
        lowest.unwrap_or(0).min(frame + RED_ZONE)
    }

    /// A block is rounded up, and one with a stricter alignment shows it as a mask in the code.
    fn block_padding(&self) -> u64 {
        let mask = |it: &Instruction| {
            let is = |names: &[&str]| names.iter().any(|name| it.mnemonic.starts_with(name));
            let amounts = it.operands.split([',', '(']).filter_map(number);
            let alignments = amounts.filter_map(|amount| match amount {
                ..=0 if is(&["and"]) => amount.checked_neg(),
                1.. if is(&["add", "bic", "lea"]) => amount.checked_add(1),
                1..13 if is(&["bfc", "lsls"]) => Some(1 << amount),
                _ => None,
            });
            alignments.filter(|&to| to <= PAGE && to.count_ones() == 1).max()
        };
        let (usual, strictest) = (self.isa.stack_alignment(), self.instructions().iter().filter_map(mask).max());
        usual + strictest.map(|to| to as u64).filter(|&to| to > usual).unwrap_or(0)
    }
}
