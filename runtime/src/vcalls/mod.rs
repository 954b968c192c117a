//! Judges the virtual calls that instrumented code cannot vouch for by itself, and traces them.

mod class;
mod memory;
pub mod verdicts;

use crate::platform::maps::module_at;
use crate::platform::{self, space};
use crate::report::{self, Finding};
use crate::{check, locate, options, thread};
use class::{Class, Header};
use coretrace_abi::event::{Call, Kind};
use coretrace_abi::layout::{CallSite, NULL_AREA, feature};
use memory::{Memory, is_code};

const WORD: usize = size_of::<usize>();

fn described(site: &CallSite) -> Call<'static> {
    Call { expected: report::string(site.class), slot: site.slot / WORD as u64, ..Call::default() }
}

fn raise(kind: Kind, object: usize, call: Call<'static>) {
    let holder = locate::object_near(object).filter(|found| object.wrapping_sub(found.start) < found.size);
    Finding { call: Some(call), ..Finding::new(kind, object, holder) }.raise();
}

/// The object is near null, or its shadow does not vouch for its vtable pointer.
pub extern "C" fn check_object(object: usize, site: &CallSite) {
    if object < NULL_AREA as usize {
        raise(Kind::VtableNullThis, object, described(site));
    } else if check::first_invalid(object, WORD).is_some() {
        match locate::object_near(object).is_some_and(|found| found.freed.is_some()) {
            true => raise(Kind::VtableUseAfterFree, object, described(site)),
            false => check::access_exactly("", object, WORD, false),
        }
    }
}

/// No verdict is known for this vtable pointer and the site's key.
pub extern "C" fn check_table(object: usize, site: &CallSite, ticket: usize) {
    let table = ticket.wrapping_sub(site.key as usize);
    // A fault has a ticket for this site alone, so that it is told once here and again elsewhere.
    let told = table ^ core::ptr::from_ref(site).addr().wrapping_mul(0x9e37_79b9_7f4a_7c15);
    if verdicts::has(told) || check::first_invalid(object, WORD).is_some() {
        return;
    }
    let seen = Seen::at(object, table, site);
    match seen.fault() {
        None => verdicts::add(ticket),
        Some(kind) => {
            raise(kind, object, seen.call());
            verdicts::add(told);
        }
    }
}

pub extern "C" fn trace(object: usize, site: &CallSite, table: usize) {
    if !options::any(options::NO_TRACE) {
        let seen = Seen::at(object, table, site);
        report::virtual_call(object, seen.call(), seen.target.unwrap_or(0));
    }
}

/// Whether the object at an address may be of the class that a `type_info` describes. `ticket` stands for that class
/// and the object's vtable.
pub fn is_instance(object: usize, type_info: usize, ticket: usize) -> bool {
    if type_info == 0 || verdicts::has(ticket) {
        return true;
    }
    let memory = Memory::around(object);
    let Some(header) = memory.word(object, 0).and_then(|table| Header::of(&memory, table)) else { return false };
    let has_part = |(class, name): (Class, _)| {
        class.has_part(&memory, object.wrapping_add_signed(header.to_top), name, object) != Some(false)
    };
    // A class without RTTI cannot be told.
    let is_right = header.class.zip(class::name_of(&memory, type_info)).is_none_or(has_part);
    if is_right {
        verdicts::add(ticket);
    }
    is_right
}

/// What a call is about to use, as far as it can be read.
struct Seen<'s> {
    memory: Memory,
    site: &'s CallSite,
    object: usize,
    table: usize,
    header: Option<Header>,
    target: Option<usize>,
}

impl<'s> Seen<'s> {
    fn at(object: usize, table: usize, site: &'s CallSite) -> Self {
        let memory = Memory::around(object);
        let (header, target) = (Header::of(&memory, table), memory.word(table.wrapping_add(site.slot as usize), 0));
        Self { memory, site, object, table, header, target }
    }

    fn call(&self) -> Call<'static> {
        let actual = self.header.and_then(|header| header.class).map_or("", |class| class.name);
        Call { actual, table: self.table as u64, is_pure: self.is_pure(), ..described(self.site) }
    }

    fn fault(&self) -> Option<Kind> {
        let stack = thread::current().map_or(0..0, |thread| thread.stack.clone());
        let made_by_program =
            [space().areas(), stack].iter().any(|area| area.contains(&self.table)) && module_at(self.table).is_none();
        if self.is_pure() {
            return Some(Kind::VcallInvalidTarget);
        }
        if !self.target.is_some_and(is_code) {
            // Any two zeros pass for the header of a class without RTTI.
            let is_table = |header: Header| header.class.is_some() || !made_by_program && self.has_functions();
            return Some(if self.header.is_some_and(is_table) {
                Kind::VcallInvalidTarget
            } else {
                Kind::VtableCorrupted
            });
        }
        if made_by_program {
            return Some(Kind::VtableCorrupted);
        }
        match self.header.and_then(|header| self.is_of_class(header)) {
            Some(right) => (!right).then_some(Kind::VtableTypeMismatch),
            None => options::any(feature::VTABLE_DIAG).then_some(Kind::VtableDiagnostic),
        }
    }

    fn is_pure(&self) -> bool {
        self.target.is_some_and(|target| target != 0 && target == platform::pure_virtual())
    }

    fn has_functions(&self) -> bool {
        self.memory.word(self.table, 0).is_some_and(is_code)
    }

    /// `None` if the table is not one that a C++ compiler makes.
    fn is_of_class(&self, header: Header) -> Option<bool> {
        // SAFETY: the plugin's list, up to its null.
        let listed = (0..).map(|index| unsafe { *self.site.tables.add(index) }).take_while(|&table| table != 0);
        // A header's unnamed namespace gives each file a class of its own, which programs take for one.
        let identity = |header: Header| Some((header.to_top, header.class?.name));
        let is_twin =
            |table| Header::of(&self.memory, table).and_then(identity).is_some_and(|it| Some(it) == identity(header));
        match (header.class, report::string(self.site.class)) {
            _ if listed.clone().any(|table| table == self.table) => Some(true),
            (None, _) => {
                note_missing_rtti();
                Some(true)
            }
            (Some(_), "") => Some(listed.clone().next().is_none() || listed.clone().any(is_twin)),
            (Some(class), name) => {
                class.has_part(&self.memory, self.object.wrapping_add_signed(header.to_top), name, self.object)
            }
        }
    }
}

fn note_missing_rtti() {
    static SAID: report::Once = report::Once::new();
    SAID.note(format_args!("virtual calls on objects of classes without RTTI are not checked for their class"));
}
