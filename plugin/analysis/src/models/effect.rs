//! The few effects that every model is made of.

use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use std::sync::Arc;

/// What a function does: one of its cases.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub cases: Vec<Vec<Statement>>,
    /// Counts and lengths are in wide characters rather than bytes.
    pub wide: bool,
    /// How many parameters its text names.
    pub parameters: u32,
    /// It is one of the C++ library's, whose counts are in elements.
    pub is_contract: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    /// The value becomes the case's next local.
    pub binds: bool,
    pub expression: Expression,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Expression {
    Int(i64),
    Argument(u32),
    Local(u32),
    Family(Family),
    Apply(Effect, Vec<Expression>),
}

/// Resources that one set of functions acquires and releases.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Family {
    pub name: Arc<str>,
    /// It comes from a list of resource functions, whose names for families need not match the shipped ones.
    pub listed: bool,
}

impl Family {
    pub fn differs_from(&self, other: &Self) -> bool {
        self.listed == other.listed && self.name != other.name
    }
}

macro_rules! effects {
    ($($variant:ident $name:literal $arity:expr,)*) => {
        /// `docs/models.md` says what each one means.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Effect { $($variant),* }

        /// Each effect with its name in a model and its number of operands.
        pub const EFFECTS: &[(Effect, &str, RangeInclusive<usize>)] = &[$((Effect::$variant, $name, $arity)),*];
    };
}

effects! {
    Add "+" 2..=2,
    Subtract "-" 2..=2,
    Multiply "*" 2..=2,
    Equal "==" 2..=2,
    NotEqual "!=" 2..=2,
    Less "<" 2..=2,
    AtMost "<=" 2..=2,
    Word "word" 0..=0,
    Min "min" 2..=2,
    At "at" 2..=2,
    Any "any" 0..=2,
    Input "input" 0..=2,
    Pure "pure" 0..=2,
    Derive "derive" 1..=1,
    Sanitise "sanitise" 1..=1,
    Hidden "hidden" 1..=1,
    Global "global" 1..=1,
    TextInput "text_input" 0..=0,
    Unowned "unowned" 1..=1,
    Same "same" 2..=2,
    Block "block" 1..=1,
    Magnitude "magnitude" 1..=1,
    SquareRoot "square_root" 1..=1,
    Object "object" 0..=0,
    Failure "failure" 0..=1,
    Parse "parse" 1..=1,
    Load "load" 1..=2,
    Peek "peek" 1..=1,
    Length "length" 1..=2,
    Use "use" 1..=1,
    Read "read" 2..=2,
    Send "send" 2..=2,
    Room "room" 2..=2,
    Write "write" 2..=2,
    Receive "receive" 2..=2,
    Fill "fill" 3..=3,
    Copy "copy" 3..=3,
    Zero "zero" 1..=1,
    Replicate "replicate" 3..=3,
    Store "store" 2..=3,
    Terminate "terminate" 2..=2,
    Format "format" 1..=1,
    FormatList "format_list" 1..=2,
    ScanList "scan_list" 2..=3,
    StartList "start_list" 1..=1,
    CopyList "copy_list" 2..=2,
    Scan "scan" 1..=2,
    Allocate "allocate" 2..=2,
    Reallocate "reallocate" 3..=3,
    Acquire "acquire" 1..=1,
    Borrow "borrow" 1..=1,
    Release "release" 2..=3,
    Attach "attach" 2..=2,
    KeepAll "keep_all" 1..=1,
    Drop "drop" 2..=2,
    Keep "keep" 1..=1,
    Expose "expose" 1..=1,
    Forget "forget" 1..=1,
    Clobber "clobber" 0..=0,
    Opaque "opaque" 0..=8,
    Command "command" 1..=1,
    Shell "shell" 2..=2,
    TestPath "test_path" 1..=1,
    UsePath "use_path" 1..=1,
    Starve "starve" 0..=0,
    When "when" 1..=1,
    Suppose "suppose" 1..=1,
    Return "return" 1..=1,
    Throw "throw" 0..=1,
    Caught "caught" 0..=0,
    Exit "exit" 0..=0,
    // From here on, those of the C++ library's contracts.
    Result "result" 0..=0,
    Deliver "deliver" 2..=2,
    Layout "layout" 1..=1,
    Pair "pair" 2..=2,
    View "view" 2..=2,
    Reversed "reversed" 1..=1,
    AnySize "any_size" 0..=0,
    Storage "storage" 1..=1,
    Count "count" 1..=1,
    Recount "recount" 2..=2,
    Construct "construct" 2..=3,
    Renew "renew" 3..=3,
    Grow "grow" 2..=2,
    Reserve "reserve" 1..=1,
    Resize "resize" 2..=2,
    Shrink "shrink" 3..=3,
    Invalidate "invalidate" 2..=2,
    Steal "steal" 2..=2,
    Exchange "exchange" 2..=2,
    ValueInitialise "value_initialise" 1..=1,
    CopyElements "copy_elements" 3..=3,
    CopyElement "copy_element" 2..=2,
    MoveElement "move_element" 2..=2,
    DestroyElement "destroy_element" 1..=1,
    Slot "slot" 2..=2,
    Node "node" 1..=1,
    NextNode "next_node" 0..=0,
    Occupy "occupy" 1..=1,
    Link "link" 2..=2,
    Unlink "unlink" 2..=2,
    CopyNodes "copy_nodes" 2..=2,
    Traverse "traverse" 1..=1,
    Table "table" 1..=1,
    End "end" 1..=1,
    Between "between" 2..=2,
    SamePlace "same_place" 2..=2,
    Flag "flag" 1..=1,
    Index "index" 3..=3,
    Character "character" 3..=3,
    Search "search" 1..=1,
    Require "require" 2..=2,
    ThrowUnless "throw_unless" 1..=1,
    Tainted "tainted" 0..=0,
    Own "own" 2..=2,
    Watched "watched" 2..=2,
    Nullable "nullable" 0..=0,
    Sized "sized" 2..=2,
    Share "share" 1..=1,
    Unshare "unshare" 1..=1,
    // From here on, the effects that `docs/concurrency.md` describes.
    Lock "lock" 1..=2,
    LockShared "lock_shared" 1..=1,
    LockOnce "lock_once" 1..=1,
    TryLock "try_lock" 1..=1,
    TryLockShared "try_lock_shared" 1..=1,
    Unlock "unlock" 1..=1,
    PrepareLock "prepare_lock" 1..=2,
    Reentrant "reentrant" 0..=0,
    Wait "wait" 1..=1,
    Notify "notify" 1..=1,
    Await "await" 1..=1,
    Spawn "spawn" 1..=5,
    Join "join" 1..=1,
    Detach "detach" 1..=2,
    Abandon "abandon" 1..=1,
    ThisThread "this_thread" 0..=0,
    Finish "finish" 1..=1,
    Call "call" 1..=5,
    Symbol "symbol" 1..=1,
    OnSignal "on_signal" 1..=1,
    Fork "fork" 0..=0,
    AtFork "at_fork" 0..=0,
    Reap "reap" 0..=1,
    Unsafe "unsafe" 0..=0,
    Inert "inert" 0..=0,
    // From here on, those of kernels and interrupts.
    Task "task" 2..=5,
    Threshold "threshold" 2..=2,
    Endless "endless" 1..=2,
    EndTask "end_task" 1..=1,
    Schedule "schedule" 0..=0,
    Reschedule "reschedule" 0..=0,
    OnInterrupt "on_interrupt" 1..=4,
    OnTimer "on_timer" 1..=4,
    Handler "handler" 0..=1,
    AtStart "at_start" 0..=0,
    InInterrupt "in_interrupt" 0..=0,
    TaskOnly "task_only" 0..=0,
    Sleep "sleep" 1..=2,
    Mask "mask" 1..=2,
    Masked "masked" 0..=1,
    CriticalSection "critical_section" 0..=0,
    Scheduler "scheduler" 0..=0,
    NewLock "new_lock" 0..=0,
    Take "take" 2..=3,
    Give "give" 1..=1,
}

impl Effect {
    pub fn takes_family(self) -> bool {
        matches!(self, Self::Symbol | Self::Hidden | Self::Global | Self::KeepAll)
            || matches!(self, Self::Layout | Self::Renew | Self::Invalidate | Self::Require)
            || matches!(
                self,
                Self::Allocate | Self::Reallocate | Self::Acquire | Self::Borrow | Self::Release | Self::Drop
            )
    }

    pub fn concerns_contracts(self) -> bool {
        (Self::Result as u8..Self::Lock as u8).contains(&(self as u8))
    }

    pub fn concerns_threads(self) -> bool {
        self as u8 >= Self::Lock as u8
    }

    pub fn concerns_firmware(self) -> bool {
        self as u8 >= Self::Task as u8
    }

    pub fn reads_memory(self) -> bool {
        matches!(self, Self::Read | Self::Send | Self::Length | Self::Copy | Self::Parse | Self::Format | Self::Load)
    }

    pub fn of(self, operands: impl Into<Vec<Expression>>) -> Expression {
        Expression::Apply(self, operands.into())
    }

    pub fn statement(self, operands: impl Into<Vec<Expression>>) -> Statement {
        Statement { binds: false, expression: self.of(operands) }
    }
}

impl Expression {
    pub fn bound(self) -> Statement {
        Statement { binds: true, expression: self }
    }

    /// The argument that this is, or is an offset from.
    pub fn argument(&self) -> Option<u32> {
        match self {
            Self::Argument(index) => Some(*index),
            Self::Apply(Effect::At | Effect::Add, operands) => operands[0].argument(),
            _ => None,
        }
    }

    /// Whether this may point into an argument, given which of the locals may.
    fn carries(&self, index: u32, locals: &[bool]) -> bool {
        use Effect::*;
        match self {
            &Self::Argument(own) => own == index,
            &Self::Local(local) => locals[local as usize],
            Self::Apply(At, operands) => operands[0].carries(index, locals),
            Self::Apply(Return | Add | Subtract | Sanitise | Unowned | Same, operands) => {
                operands.iter().any(|it| it.carries(index, locals))
            }
            _ => false,
        }
    }

    fn any(&self, test: &impl Fn(Effect, &[Expression]) -> bool) -> bool {
        matches!(self, Self::Apply(effect, operands) if test(*effect, operands) || operands.iter().any(|inner| inner.any(test)))
    }
}

impl Model {
    /// The bytes in a character.
    pub fn unit(&self, target: &coretrace_ir::Target) -> u8 {
        if self.wide { target.wchar_bytes.max(2) } else { 1 }
    }

    pub fn writes_argument(&self, index: u32) -> bool {
        use Effect::*;
        self.applies(|effect, operands| match effect {
            Write | Receive | Fill | Copy | Store | Terminate | Forget | StartList | CopyList => {
                operands[0].argument() == Some(index)
            }
            Deliver | Recount | Construct | Grow | Reserve | Resize | Shrink | Link | Unlink | Own => {
                operands[0].argument() == Some(index)
            }
            Renew | Invalidate | MoveElement => operands[1].argument() == Some(index),
            Steal | Exchange => operands.iter().any(|it| it.argument() == Some(index)),
            _ => matches!(effect, Scan | ScanList | Opaque),
        })
    }

    /// Whether the result may point into an argument.
    pub fn returns_argument(&self, index: u32) -> bool {
        self.cases.iter().any(|case| {
            let mut locals = Vec::new();
            case.iter().any(|Statement { binds, expression }| {
                let carries = expression.carries(index, &locals);
                locals.extend(binds.then_some(carries));
                carries && matches!(expression, Expression::Apply(Effect::Return, _))
            })
        })
    }

    /// The effects on threads that some case applies.
    pub fn thread_effects(&self) -> Vec<Effect> {
        let found = std::cell::RefCell::new(Vec::new());
        self.applies(|effect, _| {
            found.borrow_mut().extend(effect.concerns_threads().then_some(effect));
            false
        });
        found.into_inner()
    }

    /// A bit for each argument that some case gives to an effect that passes the test.
    pub fn arguments_of(&self, test: impl Fn(Effect) -> bool) -> u64 {
        let mask = std::cell::Cell::new(0);
        self.applies(|effect, operands| {
            let given = operands.iter().filter(|_| test(effect)).filter_map(Expression::argument);
            mask.set(given.filter_map(|index| 1_u64.checked_shl(index)).fold(mask.get(), |mask, bit| mask | bit));
            false
        });
        mask.get()
    }

    /// Whether any case applies an effect that passes the test.
    pub fn applies(&self, test: impl Fn(Effect, &[Expression]) -> bool) -> bool {
        self.cases.iter().flatten().any(|statement| statement.expression.any(&test))
    }
}
