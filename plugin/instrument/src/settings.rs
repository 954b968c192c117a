//! The flags that control instrumentation, each given as `-mllvm -NAME[=VALUE]`.

use coretrace_abi::layout::feature;
use coretrace_llvm::host::Flag;

static MODULES: Flag = Flag { name: "coretrace-modules", help: "Instrument for: trace, alloc, bounds, vtable or all" };
static DISABLE: Flag =
    Flag { name: "coretrace-disable", help: "Keep checks that go by: merge, loops, proofs, nofree or all" };
static ALLOC_TRACE: Flag = Flag { name: "coretrace-alloc-trace", help: "Log each allocation and release" };
static AUTOFREE: Flag = Flag { name: "coretrace-autofree", help: "Free the blocks that never leave their function" };
static NO_ABORT: Flag = Flag { name: "coretrace-bounds-no-abort", help: "Go on after a memory error" };
static AGGRESSIVE: Flag = Flag { name: "coretrace-shadow-aggressive", help: "Hold any index to the block of its base" };
static OPTNONE: Flag = Flag { name: "coretrace-optnone", help: "Do not optimise instrumented functions" };
static VTABLE_DIAG: Flag = Flag { name: "coretrace-vtable-diag", help: "Report virtual calls that cannot be verified" };
static VCALL_TRACE: Flag = Flag { name: "coretrace-vcall-trace", help: "Log each virtual call" };
static UNSET: Flag = Flag { name: "coretrace-unset", help: "Find uses of uninitialised values" };
static AS_ASAN: Flag = Flag {
    name: "coretrace-as-asan",
    help: "Check what the front end has chosen for -fsanitize=address, in its place",
};
static LEAKS_FAIL: Flag = Flag { name: "coretrace-leaks-fail", help: "Let a leak change the program's exit status" };

pub static FLAGS: &[&Flag] = &[
    &MODULES,
    &DISABLE,
    &ALLOC_TRACE,
    &AUTOFREE,
    &NO_ABORT,
    &AGGRESSIVE,
    &OPTNONE,
    &VTABLE_DIAG,
    &VCALL_TRACE,
    &UNSET,
    &AS_ASAN,
    &LEAKS_FAIL,
];

#[derive(Clone, Copy)]
pub struct Settings {
    pub trace: bool,
    pub alloc: bool,
    pub bounds: bool,
    pub vtable: bool,
    pub vcall_trace: bool,
    pub autofree: bool,
    pub aggressive: bool,
    pub optnone: bool,
    pub unset: bool,
    /// The front end believes in AddressSanitizer, and has marked the functions to check.
    pub as_asan: bool,
    /// The build asked for that sanitizer, or for LeakSanitizer, itself.
    pub replaces_asan: bool,
    /// Let one check serve several accesses.
    pub merge: bool,
    /// Check a loop's ranges before it starts.
    pub loops: bool,
    /// Drop the checks that cannot fail.
    pub proofs: bool,
    /// Let a check last across a call that cannot free.
    pub nofree: bool,
    /// For the runtime.
    pub features: u64,
}

/// Which of `names` a flag lists.
fn listed<const N: usize>(flag: &Flag, names: [&str; N]) -> Result<[bool; N], String> {
    let value = flag.value().unwrap_or_default();
    let words: Vec<_> = value.split(',').map(str::trim).filter(|word| !word.is_empty()).collect();
    match words.iter().find(|word| **word != "all" && !names.contains(word)) {
        Some(word) => Err(format!("-{} takes {} or all, not `{word}`", flag.name, names.join(", "))),
        None => Ok(names.map(|name| words.contains(&name) || words.contains(&"all"))),
    }
}

impl Settings {
    /// `None` unless instrumentation was asked for.
    pub fn read() -> Result<Option<Self>, String> {
        let [trace, alloc, bounds, vtable] = listed(&MODULES, ["trace", "alloc", "bounds", "vtable"])?;
        let [merge, loops, proofs, nofree] = listed(&DISABLE, ["merge", "loops", "proofs", "nofree"])?.map(|off| !off);
        let features = [
            (alloc, feature::ALLOC),
            (bounds, feature::BOUNDS),
            (ALLOC_TRACE.switch(false)?, feature::ALLOC_TRACE),
            (NO_ABORT.switch(false)?, feature::NO_ABORT),
            (VTABLE_DIAG.switch(false)?, feature::VTABLE_DIAG),
            (UNSET.switch(false)?, feature::UNSET),
            (LEAKS_FAIL.switch(false)?, feature::LEAKS_FAIL),
        ];
        let settings = Self {
            trace,
            alloc,
            bounds,
            vtable,
            vcall_trace: VCALL_TRACE.switch(false)?,
            autofree: AUTOFREE.switch(false)?,
            aggressive: AGGRESSIVE.switch(false)?,
            optnone: OPTNONE.switch(false)?,
            as_asan: AS_ASAN.switch(false)?,
            replaces_asan: LEAKS_FAIL.switch(false)?,
            unset: UNSET.switch(false)?,
            merge,
            loops,
            proofs,
            nofree,
            features: features.iter().filter(|(on, _)| *on).map(|(_, bit)| bit).sum(),
        };
        Ok((trace || alloc || bounds || vtable).then_some(settings))
    }
}
