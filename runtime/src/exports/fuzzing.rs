//! What fuzzers and clang's coverage expect of a sanitizer's runtime.

/// A fuzzer defines those that it has a use for.
extern "C" fn ignore() {}

macro_rules! ignored {
    ($($name:ident)*) => { $(export!(concat!("__sanitizer_cov_", stringify!($name)), ignore);)* };
}

ignored! {
    trace_pc trace_pc_guard trace_pc_guard_init trace_pc_indir trace_switch trace_div4 trace_div8 trace_gep
    trace_cmp1 trace_cmp2 trace_cmp4 trace_cmp8 trace_const_cmp1 trace_const_cmp2 trace_const_cmp4 trace_const_cmp8
    load1 load2 load4 load8 load16 store1 store2 store4 store8 store16
    bool_flag_init pcs_init cfs_init stack_depth
}
export!("__sanitizer_cov_8bit_counters_init", ignore);

core::arch::global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".p2align 3",
    ".weak __sancov_lowest_stack",
    ".type __sancov_lowest_stack, @object",
    "__sancov_lowest_stack: .zero 8",
    ".size __sancov_lowest_stack, 8",
    ".popsection",
);

/// Shows a fuzzer two strings or ranges that were compared, so that it can learn what the program looks for.
#[inline(always)]
pub fn compared(function: &str, one: usize, other: usize, limit: usize, result: usize) -> usize {
    let (bounded, unbounded) = match function {
        "memcmp" => (weak!(__sanitizer_weak_hook_memcmp: fn(usize, usize, usize, usize, usize)), None),
        "strncmp" => (weak!(__sanitizer_weak_hook_strncmp: fn(usize, usize, usize, usize, usize)), None),
        "strncasecmp" => (weak!(__sanitizer_weak_hook_strncasecmp: fn(usize, usize, usize, usize, usize)), None),
        "strcmp" => (None, weak!(__sanitizer_weak_hook_strcmp: fn(usize, usize, usize, usize))),
        "strcasecmp" => (None, weak!(__sanitizer_weak_hook_strcasecmp: fn(usize, usize, usize, usize))),
        "strstr" => (None, weak!(__sanitizer_weak_hook_strstr: fn(usize, usize, usize, usize))),
        "strcasestr" => (None, weak!(__sanitizer_weak_hook_strcasestr: fn(usize, usize, usize, usize))),
        _ => (None, None),
    };
    // The first argument is the caller's address, which only `-use_value_profile` looks at.
    if let Some(hook) = bounded {
        hook(0, one, other, limit, result);
    } else if let Some(hook) = unbounded {
        hook(0, one, other, result);
    }
    result
}

#[inline(always)]
pub fn watches_memcmp() -> bool {
    weak!(__sanitizer_weak_hook_memcmp: fn()).is_some()
}
