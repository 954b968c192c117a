//! One scorer for every tool: a program counts as flagged if a warning anywhere in it is about its kind of fault.

use crate::scan::Warning;
use regex::Regex;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Bounds,
    Command,
    Format,
    Wrap,
    Conversion,
    Division,
    Leak,
    DoubleFree,
    UseAfterFree,
    Unset,
    Null,
    Escape,
    BadFree,
    Mismatch,
    Shift,
}

const BOUNDS: &str = "BufferOverflow|NegativeStackIndex|MemcpyWithStackDest|OutOfBounds|ArrayBound|out-of-bound|\
    stringop-over|format-overflow|array-bounds|tainted-array-index|negativeIndex|ctuArrayIndex|ctuPointerArith|\
    terminateStrncpy|allocation-size|mismatchSize|overflows the destination|potential buffer overflow";

/// What each tool's `RULE: MESSAGE` holds for each family, in the order of [`Family`].
static PATTERNS: LazyLock<[Regex; 15]> = LazyLock::new(|| {
    [
        BOUNDS,
        "CommandInjection|Untrusted data is passed to a system call",
        "FormatString|format-security|Untrusted data is used as a format",
        "IntegerOverflow|SizeMinusOne|integerOverflow|-Woverflow",
        // A bad size may be reported where it is made or where it does its harm.
        &format!(
            "IntegerConversion|IntegerTruncation|signConversion|invalidFunctionArg|negativeMemoryAllocationSize|\
             alloc-size-larger|tainted-(allocation-)?size|TaintedAlloc|{BOUNDS}"
        ),
        "DivisionByZero|DivideZero|zerodiv|div-by-zero|tainted-divisor",
        "Missing(Destructor)?Release|[Ll]eak|memleak",
        "DoubleRelease|double-free|doubleFree|(free|release|delete) (already )?released memory",
        "UseAfterRelease|ReleasedHandleEscapes|use-after-free|deallocuse|deallocret|after it is (freed|released)",
        "[Uu]ninit|garbage|undefined pointer",
        "NullPointer|NullDereference|NonNullParam|[Nn]ull pointer|null-dereference|null-argument|nullPointer|ctunullpointer",
        "StackPointerEscape|UseAfterRelease|StackAddressEscape|return-local-addr|dangling|stale-stack-frame|\
         returnDanglingLifetime|autoVariables",
        "InvalidRelease|non-?heap|autovarInvalidDeallocation|invalidFree|not memory allocated by|is offset by|\
         should not be deallocated",
        "MismatchedRelease|MismatchedDeallocator|mismatch",
        "InvalidShift|BitwiseShift",
    ]
    .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
});

impl Family {
    pub fn covers(self, warning: &Warning) -> bool {
        // Our rules are named for their faults, so our messages need not be searched.
        let ours = warning.rule.starts_with(|first: char| first.is_ascii_uppercase());
        let message = if ours { "" } else { &warning.message };
        PATTERNS[self as usize].is_match(&format!("{}: {message}", warning.rule))
    }
}
