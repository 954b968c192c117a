//! The sanitizers' suppressions: lines of the form `kind:pattern`.

use crate::platform::PATH_MAX;
use crate::platform::sys::File;
use crate::report::{self, Buffer};
use crate::{metadata, options};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

struct Suppression {
    kind: &'static str,
    pattern: &'static str,
    earlier: *mut Suppression,
}

/// The list is made as the runtime starts.
static LAST: AtomicPtr<Suppression> = AtomicPtr::new(core::ptr::null_mut());

pub fn add(lines: &'static str) {
    let lines = lines.trim_start_matches('\u{feff}').lines().map(str::trim);
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let Some((kind, pattern)) = line.split_once(':') else {
            report::fatal(format_args!("the suppression `{line}` is not of the form `kind:pattern`"))
        };
        LAST.store(metadata::keep(Suppression { kind, pattern, earlier: LAST.load(Relaxed) }), Relaxed);
        // A pattern may name any caller of the allocation.
        options::set(if kind == "leak" { options::COLD_SITES } else { 0 });
    }
}

/// A relative path is tried from the current folder, and then from the executable's.
pub fn add_file(name: &str) {
    const LONGEST: usize = 16 << 20;
    let open = |folder: &[u8]| {
        let mut path = Buffer::<{ 2 * PATH_MAX }>::new();
        [folder, name.as_bytes(), b"\0"].iter().for_each(|part| path.push(part));
        File::open(core::ffi::CStr::from_bytes_with_nul(&path).ok()?, libc::O_RDONLY).ok()
    };
    let executable = report::executable();
    let folder = &executable[..executable.iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1)];
    // SAFETY: new zeroed memory, which is never given back.
    let room = unsafe { core::slice::from_raw_parts_mut(metadata::allocate(LONGEST), LONGEST) };
    match open(b"").or_else(|| open(folder)).map(|file| str::from_utf8(file.read_at(room, 0))) {
        Some(Ok(text)) => add(text),
        Some(Err(_)) => report::fatal(format_args!("the suppressions in {name} are not UTF-8")),
        None => report::fatal(format_args!("cannot read the suppressions in {name}")),
    }
}

fn patterns(kind: &str) -> impl Iterator<Item = &'static str> {
    // SAFETY: the list never changes once it is made.
    let all = unsafe { core::iter::successors(LAST.load(Relaxed).as_ref(), |it| it.earlier.as_ref()) };
    all.filter(move |it| it.kind == kind).map(|it| it.pattern)
}

pub fn has_any(kind: &str) -> bool {
    patterns(kind).next().is_some()
}

pub fn covers(kind: &str, name: &str) -> bool {
    !name.is_empty() && patterns(kind).any(|pattern| matches(pattern, name))
}

/// Whether one names a module, a function or a file on a stack.
pub fn covers_stack(kind: &str, stack: &[usize]) -> bool {
    has_any(kind) && report::any_name(stack, |name| covers(kind, name))
}

/// A pattern may match anywhere, unless it is tied down by `^` or `$`. `*` stands for anything.
fn matches(pattern: &str, name: &str) -> bool {
    let (pattern, from_start) = pattern.strip_prefix('^').map_or((pattern, false), |rest| (rest, true));
    let (pattern, to_end) = pattern.strip_suffix('$').map_or((pattern, false), |rest| (rest, true));
    let last = pattern.matches('*').count();
    let after = |rest: &'_ str, (index, part): (usize, &str)| match (from_start && index == 0, to_end && index == last)
    {
        (true, true) => (rest == part).then_some(rest.len()),
        (true, false) => rest.starts_with(part).then_some(part.len()),
        (false, true) => rest.ends_with(part).then_some(rest.len()),
        (false, false) => rest.find(part).map(|at| at + part.len()),
    };
    pattern.split('*').enumerate().try_fold(name, |rest, part| Some(&rest[after(rest, part)?..])).is_some()
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn patterns_match_as_the_sanitizers_have_them() {
        for pattern in ["make", "^ns::", "table$", "^ns*ta*e$", "*", "^ns::make_table$"] {
            assert!(matches(pattern, "ns::make_table"), "{pattern}");
        }
        for pattern in ["^make", "make$", "table*make", "^ns::make$", "other"] {
            assert!(!matches(pattern, "ns::make_table"), "{pattern}");
        }
    }
}
