//! Turns events into findings and lines that name the user's code.

use super::Event;
use super::symbols::{self, Symbolizer};
use crate::rules::{self, RULES};
use coretrace_abi::event::{self, Call, Family, Frame, Kind, Storage};
use coretrace_finding::{Finding, Note, Place, words};
use std::collections::BTreeMap;
use std::path::Path;

type Fault<'a> = event::Fault<'a, Vec<Frame<'a>>>;
type Object<'a> = event::Object<'a, Vec<Frame<'a>>>;

/// A call stack in the source, innermost first.
pub struct Stack {
    places: Vec<Place>,
    /// The first place that the user can change.
    blamed: usize,
    /// It is in a call of `operator[]` whose result is written to.
    writes: bool,
    /// What libc++ says of an assertion that has failed.
    trap: Option<String>,
}

impl Stack {
    fn of(mut places: Vec<Place>) -> Self {
        // These frames are messages from the compiler, and no calls.
        let writes = places.extract_if(.., |place| place.function == event::WRITING).count() > 0;
        let trap = places.extract_if(.., |place| place.function.starts_with("__clang_trap_msg$")).last();
        let trap = trap.and_then(|place| Some(place.function.splitn(3, '$').nth(2)?.to_owned()));
        let with_line = places.iter().position(|place| place.line != 0 && symbols::is_users(place));
        Self {
            blamed: with_line.or_else(|| places.iter().position(symbols::is_users)).unwrap_or(0),
            places,
            writes,
            trap,
        }
    }

    fn place(&self) -> Place {
        self.places.get(self.blamed).cloned().unwrap_or_default()
    }

    /// The calls that lead to the blamed place, outermost first. Recursion shows each of its calls once.
    fn calls(&self) -> Vec<Note> {
        let mut calls = Vec::new();
        for pair in self.places[self.blamed..].windows(2).rev().filter(|pair| pair[1].line != 0) {
            let call = Note {
                place: pair[1].clone(),
                message: format!("calls `{}`", words::bare_name(&pair[0].function).into_owned()),
            };
            if symbols::is_users(&call.place) && !calls.contains(&call) {
                calls.push(call);
            }
        }
        calls
    }

    fn note(&self, message: &str) -> Option<Note> {
        let place = self.places.get(self.blamed)?.clone();
        let within = if place.line == 0 {
            format!(", in `{}`", words::bare_name(&place.function).into_owned())
        } else {
            String::new()
        };
        let message = format!("{message}{within}{}", hint(&place));
        Some(Note { place, message })
    }
}

#[derive(Default)]
pub struct Explainer(Symbolizer);

impl Explainer {
    pub fn stack(&mut self, frames: &[Frame]) -> Stack {
        Stack::of(frames.iter().flat_map(|frame| self.0.places(frame)).collect())
    }

    /// A death that the runtime did not see, which is laid at `main`.
    pub fn death(&mut self, program: &Path, signal: i32) -> Finding {
        let message = format!("{}: the program was stopped by {}", rules::FATAL_SIGNAL.id, signal_name(signal));
        rules::FATAL_SIGNAL.finding(self.0.main(program), message)
    }

    pub fn fault(&mut self, fault: &Fault) -> Finding {
        let mut stack = self.stack(&fault.stack);
        if let (Some(source), Some(inner)) = (fault.source.filter(|source| source.line != 0), stack.places.first_mut())
        {
            // Debug information has the whole path, but may have lost the line.
            if inner.line == 0 || Path::new(&inner.file).file_name() != Path::new(source.file).file_name() {
                inner.file = symbols::tidy(source.file);
            }
            (inner.line, inner.column) = (source.line, source.column);
            stack = Stack::of(stack.places);
        }
        let fault = &match &stack.trap {
            // The words start with the place in the library.
            Some(words) => {
                let detail = words.find("assertion ").map_or(&**words, |start| &words[start..]).trim_end();
                Fault { kind: Kind::AssertionFailure, detail, ..fault.clone() }
            }
            None => fault.clone(),
        };
        let rule = RULES.iter().find(|rule| rule.id == fault.kind.rule()).unwrap_or(&&rules::INVALID_ACCESS);
        let mut finding = rule.finding(stack.place(), message(fault));
        finding.cwe = weakness(fault, &stack).or(finding.cwe);
        finding.trace = stack.calls();
        if let Some(object) = &fault.object {
            finding.subject = object.name.to_owned();
            finding.related.extend(self.stack(&object.allocated).note("allocated here"));
            let freed = if fault.kind == Kind::DoubleFree { "first freed here" } else { "freed here" };
            finding.related.extend(self.stack(&object.freed).note(freed));
            if !object.file.is_empty() {
                let (file, function) = (symbols::tidy(object.file), object.function.to_owned());
                let place = Place { file, line: object.line, column: 0, function };
                finding.related.push(Note { place, message: "declared here".to_owned() });
            }
        }
        if let Some(inner) = stack.places.first().filter(|inner| stack.blamed != 0 && inner.line != 0) {
            finding.related.push(Note { place: inner.clone(), message: "it happens here, in library code".to_owned() });
        }
        finding
    }

    /// The event as `--show-events` lists it.
    pub fn line(&mut self, event: &Event) -> Option<String> {
        let mut at = |frames: &[Frame]| {
            let Place { file, line, column, .. } = self.stack(frames).place();
            format!("at {file}:{line}:{column}")
        };
        Some(match event {
            Event::Process { .. }
            | Event::Reaped { .. }
            | Event::Succeeded
            | Event::Opens { .. }
            | Event::Instrumented
            | Event::Loaded { .. }
            | Event::Ended => return None,
            Event::Fault(fault) => {
                let level = if fault.kind.is_warning() { "warning" } else { "error" };
                format!("{level} {} {}", message(fault), at(&fault.stack))
            }
            Event::Leak { blocks, bytes, allocated, .. } => {
                format!("leak bytes={bytes} blocks={blocks} {}", at(allocated))
            }
            Event::Enter { thread, function } => {
                format!("enter {} thread={thread}", words::bare_name(function).into_owned())
            }
            Event::Exit { thread, function } => {
                format!("exit {} thread={thread}", words::bare_name(function).into_owned())
            }
            Event::Allocate { address, size, family, site } => {
                format!("{} size={size} address={address:#x} {}", family.allocator(), at(site))
            }
            Event::Release { address, size, family, site } => {
                format!("{} size={size} address={address:#x} {}", family.releaser(), at(site))
            }
            Event::Notice { text, .. } => format!("notice {text}"),
            Event::VirtualCall { thread, object, call, site, target } => {
                let (place, [expected, actual]) = (at(site), [call.expected, call.actual].map(class));
                let function =
                    self.stack(target).places.pop().map(|place| words::bare_name(&place.function).into_owned());
                let [function, expected, actual] = [function, expected, actual].map(|it| it.unwrap_or("?".into()));
                format!("vcall {function} static={expected} dynamic={actual} this={object:#x} thread={thread} {place}")
            }
        })
    }
}

/// It starts as the sanitizers' messages do, `heap-buffer-overflow WRITE of size 4`; the detail follows a colon.
fn message(fault: &Fault) -> String {
    let mut text = fault.kind.rule().to_owned();
    if let Some(call) = fault.call {
        return format!("{text}: {}", of_call(fault.kind, call));
    }
    if let Some(access) = fault.access.filter(|_| fault.kind != Kind::AllocDeallocMismatch) {
        text += if access.write { " WRITE" } else { " READ" };
        if access.size != 0 {
            text += &format!(" of size {}", access.size);
        }
    }
    let mut detail: Vec<_> = fault.function.map(|function| format!("in `{function}`")).into_iter().collect();
    detail.extend(fault.object.as_ref().map(|object| of_object(fault, object)));
    detail.extend(fault.signal.and_then(|signal| match fault.kind {
        Kind::NullDereference => Some(format!("at address {:#x}", fault.address)),
        Kind::StackExhaustion => Some("the thread ran out of stack".to_owned()),
        Kind::AssertionFailure | Kind::DivisionByZero => None,
        _ => Some(format!("stopped by {}", signal_name(signal))),
    }));
    detail.extend((!fault.detail.is_empty()).then(|| fault.detail.to_owned()));
    if detail.is_empty() { text } else { format!("{text}: {}", detail.join(", ")) }
}

fn signal_name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), str::to_owned)
}

fn of_call(kind: Kind, call: Call) -> String {
    let [expected, actual] = [call.expected, call.actual].map(|name| class(name).map(|name| format!("`{name}`")));
    let function = expected.map_or("a virtual function".into(), |class| format!("a virtual function of {class}"));
    let object = actual.map_or("an object".into(), |class| format!("an object of class {class}"));
    let on = match kind {
        Kind::VtableNullThis => "a null pointer".to_owned(),
        Kind::VtableUseAfterFree => "an object that has been freed".to_owned(),
        Kind::VtableTypeMismatch => format!("{object}, which has no such base at that address"),
        Kind::VcallInvalidTarget if call.is_pure => format!("{object}, in which it is pure virtual"),
        Kind::VcallInvalidTarget => format!("{object}, and entry {} of its vtable is not code", call.slot),
        Kind::VtableDiagnostic => format!("{object} whose vtable has no valid type information"),
        _ if call.table == 0 => "an object whose vtable pointer is null".to_owned(),
        _ => "an object whose vtable pointer does not point to a class's vtable".to_owned(),
    };
    format!("{function} is called on {on}")
}

/// The readable form of a class's mangled name, if there is one.
fn class(name: &str) -> Option<String> {
    let demangled = || cpp_demangle::Symbol::new(name).ok()?.demangle().ok();
    (!name.is_empty()).then(|| demangled().unwrap_or_else(|| name.to_owned()))
}

fn of_object(fault: &Fault, object: &Object) -> String {
    let Object { size, offset, .. } = *object;
    let noun = match (fault.kind, object.storage) {
        (Kind::FieldOverflow, _) => "field",
        (Kind::HeapUseAfterFree, _) => "freed block",
        (_, Storage::Heap) => "heap block",
        (_, Storage::Stack) => "local",
        (_, Storage::Global) => "global",
        (_, Storage::Unknown) => "object",
    };
    let what = match object.name {
        "" => format!("a {noun} of {}", words::count(size, "byte")),
        name => format!("the {size}-byte {noun} `{}`", words::bare_name(name).into_owned()),
    };
    let family = object.family.unwrap_or(Family::Malloc);
    let released_as = fault.released_as.unwrap_or(family);
    match (fault.kind, fault.access) {
        (Kind::AllocDeallocMismatch, Some(access)) if released_as == family => {
            format!("{what} is deleted as a type of {}", words::count(access.size, "byte"))
        }
        (Kind::AllocDeallocMismatch, _) => {
            format!("{what} from `{}` is released with `{}`", family.allocator(), released_as.releaser())
        }
        (Kind::DoubleFree, _) => format!("{what} is freed a second time"),
        (Kind::InvalidFree, _) if offset == 0 => format!("`{}` is given {what}", released_as.releaser()),
        (Kind::InvalidFree, _) => format!("`{}` is given offset {offset} of {what}", released_as.releaser()),
        _ => format!("at offset {offset} of {what}"),
    }
}

/// The weakness, where it is closer than the rule's usual one.
fn weakness(fault: &Fault, stack: &Stack) -> Option<u32> {
    let storage = fault.object.as_ref().map(|object| object.storage);
    let fails_in_library = |words: &[&str]| {
        let is_librarys = stack.trap.is_some() || fault.detail.contains("` is false in ");
        is_librarys && words.iter().any(|word| fault.detail.contains(word))
    };
    match fault.kind {
        Kind::AssertionFailure if fails_in_library(&["optional", "expected"]) => Some(908),
        Kind::AssertionFailure if fails_in_library(&["nullptr", "pointer()"]) => Some(476),
        Kind::AssertionFailure if fails_in_library(&["size()", "_len", "empty()"]) => {
            Some(if stack.writes { 787 } else { 125 })
        }
        Kind::HeapBufferOverflow
        | Kind::StackBufferOverflow
        | Kind::GlobalBufferOverflow
        | Kind::FieldOverflow
        | Kind::ContainerOverflow
            if !fault.access?.write =>
        {
            Some(125)
        }
        Kind::FieldOverflow if storage == Some(Storage::Heap) => Some(rules::HEAP_OVERFLOW.cwe),
        Kind::FieldOverflow if storage == Some(Storage::Stack) => Some(rules::STACK_OVERFLOW.cwe),
        Kind::InvalidFree if storage == Some(Storage::Heap) => Some(761),
        _ => None,
    }
}

/// One process's leaks, added up by the place that is blamed.
#[derive(Default)]
pub struct Leaks(BTreeMap<Place, Leak>);

struct Leak {
    stack: Stack,
    blocks: u64,
    bytes: u64,
    indirect: bool,
}

impl Leaks {
    pub fn add(&mut self, stack: Stack, blocks: u64, bytes: u64, indirect: bool) {
        let leak = self.0.entry(stack.place()).or_insert(Leak { stack, blocks: 0, bytes: 0, indirect: true });
        leak.blocks += blocks;
        leak.bytes += bytes;
        leak.indirect &= indirect;
    }

    pub fn findings(self) -> impl Iterator<Item = Finding> {
        // What a library allocated inside a leaked object, such as a string's text, goes when that object is freed.
        let has_root = self.0.values().any(|leak| !leak.indirect);
        let is_news = move |(place, leak): &(Place, Leak)| !(has_root && leak.indirect) || symbols::is_users(place);
        self.0.into_iter().filter(is_news).map(|(place, leak)| {
            let fate = if leak.indirect { "held only by other leaked blocks" } else { "lost without being freed" };
            let amount = format!("{} in {}", words::count(leak.bytes, "byte"), words::count(leak.blocks, "block"));
            let message = format!("{}: {amount} allocated here, and {fate}{}", rules::LEAK.id, hint(&place));
            Finding { trace: leak.stack.calls(), ..rules::LEAK.finding(place, message) }
        })
    }
}

/// The runtime keeps only the innermost frames of an allocation unless asked.
fn hint(place: &Place) -> &'static str {
    if symbols::is_users(place) { "" } else { " (CT_BACKTRACE=1 finds the caller in your code)" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_have_distinct_ids_and_fit_code_scanning() {
        for (index, rule) in RULES.iter().enumerate() {
            assert!(RULES[..index].iter().all(|earlier| earlier.id != rule.id), "{}", rule.id);
            assert!(rule.explanation.len() <= 1024 && rule.explanation.contains("\n\n"), "{}", rule.id);
        }
    }
}
