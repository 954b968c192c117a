//! `ASAN_OPTIONS`, `LSAN_OPTIONS` and `UBSAN_OPTIONS`, and the functions by which a program gives their defaults.

use super::suppressions;
use crate::start::variable;
use crate::{options, report};
use core::ffi::{c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicU64};
use coretrace_abi::layout::feature;

static EXIT_CODE: AtomicI32 = AtomicI32::new(1);
/// The signals that the user does not want reported, by their numbers.
static IGNORED_SIGNALS: AtomicU64 = AtomicU64::new(0);

/// Each sets its bit when it is off.
const SWITCHES: [(&str, u64); 8] = [
    ("detect_leaks", options::NO_LEAKS),
    ("leak_check_at_exit", options::NO_LEAKS_AT_EXIT),
    ("detect_container_overflow", options::NO_CONTAINERS),
    ("allow_user_poisoning", options::NO_USER_POISON),
    ("check_initialization_order", options::NO_INITIALIZATION_ORDER),
    ("detect_stack_use_after_return", options::NO_USE_AFTER_RETURN),
    ("alloc_dealloc_mismatch", options::NO_FAMILY_CHECK),
    ("new_delete_type_mismatch", options::NO_SIZE_CHECK),
];

const SIGNALS: [(&str, c_int); 6] = [
    ("handle_segv", libc::SIGSEGV),
    ("handle_sigbus", libc::SIGBUS),
    ("handle_sigfpe", libc::SIGFPE),
    ("handle_sigill", libc::SIGILL),
    ("handle_sigtrap", libc::SIGTRAP),
    ("handle_abort", libc::SIGABRT),
];

/// These steer a sanitizer's own output or workings, and change no verdict.
const WITHOUT_EFFECT: &str = "allocator_may_return_null allocator_release_to_os_interval_ms allow_addr2line \
    allow_user_segv_handler color dedup_token_length disable_core disable_coredump external_symbolizer_path \
    fast_unwind_on_fatal handle_ioctl intercept_tls_get_addr log_exe_name log_threads malloc_context_size max_redzone \
    print_cmdline print_legend print_module_map print_scariness print_stacktrace print_stats print_summary \
    print_suppressions protect_shadow_gap report_error_type report_objects stack_trace_format strip_path_prefix \
    symbolize symbolize_inline_frames unmap_shadow_on_exit use_sigaltstack use_unaligned verbosity \
    verify_asan_link_order";
/// What these turn on is not here, and so they may be turned off.
const NEVER_ON: &str =
    "coverage detect_invalid_pointer_pairs detect_odr_violation strict_init_order strict_string_checks";
/// And what these turn off always is.
const ALWAYS_ON: &str =
    "check_printf detect_stack_use_after_scope poison_heap replace_intrin replace_str strict_memcmp use_tls";

pub fn exit_code() -> c_int {
    EXIT_CODE.load(Relaxed)
}

pub fn reports_signal(signal: c_int) -> bool {
    IGNORED_SIGNALS.load(Relaxed) >> signal & 1 == 0
}

/// The hooks are the program's own code, and so the runtime must be ready for that.
pub fn read() {
    let text = |hook: Option<extern "C" fn() -> *const c_char>| {
        hook.map(|hook| hook()).filter(|text| !text.is_null()).map_or("", report::string)
    };
    let mut aborts = None;
    for (name, hook) in [
        ("UBSAN_OPTIONS", weak!(__ubsan_default_options: fn() -> *const c_char)),
        ("ASAN_OPTIONS", weak!(__asan_default_options: fn() -> *const c_char)),
        ("LSAN_OPTIONS", weak!(__lsan_default_options: fn() -> *const c_char)),
    ] {
        let given = variable(name).and_then(|value| str::from_utf8(value).ok()).unwrap_or_default();
        for (key, value) in pairs(text(hook)).chain(pairs(given)) {
            if apply(name, key, value, &mut aborts).is_none() {
                report::notice(format_args!("{name}: `{key}={value}` is not supported, and is ignored"));
            }
        }
    }
    let switches = SWITCHES.iter().filter(|&&(_, bit)| options::any(bit)).map(|(name, _)| name);
    for name in switches.chain(SIGNALS.iter().filter(|&&(_, signal)| !reports_signal(signal)).map(|(name, _)| name)) {
        report::note_limit(format_args!("a check is off, since the sanitizers' options have `{name}=0`"));
    }
    if aborts == Some(true) {
        options::clear(options::EXITS);
    }
    suppressions::add(text(weak!(__asan_default_suppressions: fn() -> *const c_char)));
    suppressions::add(text(weak!(__lsan_default_suppressions: fn() -> *const c_char)));
}

/// Each `name=value`. They are parted by spaces, commas or colons, and a value may be in quotes.
fn pairs(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    let parts = |character: char| character.is_ascii_whitespace() || matches!(character, ',' | ':');
    core::iter::from_fn(move || {
        text = Some(text.trim_start_matches(parts)).filter(|text| !text.is_empty())?;
        let (name, rest) = text.split_at(text.find(|it| it == '=' || parts(it)).unwrap_or(text.len()));
        let rest = rest.strip_prefix('=').unwrap_or(rest);
        let split = match rest.chars().next() {
            Some(quote @ ('"' | '\'')) => rest[1..].split_once(quote),
            _ => rest.split_once(parts),
        };
        let value;
        (value, text) = split.unwrap_or((rest, ""));
        Some((name, value))
    })
}

fn switch(bit: u64, on: bool) {
    if on { options::set(bit) } else { options::clear(bit) }
}

/// `None` if the option is not one that the runtime has, or the value is not one for it.
fn apply(variable: &str, name: &str, value: &str, aborts: &mut Option<bool>) -> Option<()> {
    let on = match value {
        "0" | "no" | "false" => Some(false),
        "1" | "2" | "yes" | "true" => Some(true),
        _ => None,
    };
    let is_among = |names: &str| names.split_ascii_whitespace().any(|known| known == name);
    if let Some(&(_, bit)) = SWITCHES.iter().find(|(known, _)| *known == name) {
        switch(bit, !on?);
        return Some(());
    }
    if let Some(&(_, signal)) = SIGNALS.iter().find(|(known, _)| *known == name) {
        IGNORED_SIGNALS.store(IGNORED_SIGNALS.load(Relaxed) & !(1 << signal) | u64::from(!on?) << signal, Relaxed);
        return Some(());
    }
    match name {
        "halt_on_error" if variable == "UBSAN_OPTIONS" => switch(options::HALT_ON_UNDEFINED, on?),
        "halt_on_error" => switch(feature::NO_ABORT, !on?),
        "abort_on_error" => {
            *aborts = Some(on?);
            switch(options::EXITS, !on?);
        }
        "exitcode" => {
            EXIT_CODE.store(value.parse().ok()?, Relaxed);
            switch(options::LEAKS_PASS, exit_code() == 0);
            options::set(if variable == "LSAN_OPTIONS" { 0 } else { options::EXITS });
        }
        "fast_unwind_on_malloc" => switch(options::BACKTRACE, !on?),
        // That is for all sizes together, of which few are busy.
        "quarantine_size_mb" => options::set_quarantine((value.parse::<u32>().ok()? as usize) << 16),
        "suppressions" if value.is_empty() => {}
        "suppressions" => suppressions::add_file(value),
        "log_path" => report::set_path(value),
        _ => (is_among(WITHOUT_EFFECT) || is_among(if on? { ALWAYS_ON } else { NEVER_ON })).then_some(())?,
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_parted_and_quoted_as_the_sanitizers_have_them() {
        let found: Vec<_> = pairs(" a=1:b='x: y',c=\"\"\nbare d= e=/p").collect();
        assert_eq!(found, [("a", "1"), ("b", "x: y"), ("c", ""), ("bare", ""), ("d", ""), ("e", "/p")]);
    }
}
