//! What instrumented code calls.

use crate::heap::{self, Block, State};
use crate::locate::{self, Found};
use crate::platform::{Caller, local, space};
use crate::report::{self, Finding};
use crate::{check, collectors, frames, gaps, globals, options, shadow, start, thread_locals, trace, unloaded, unset};
use coretrace_abi::event::{Access, Kind, Storage};
use coretrace_abi::layout::{Unit, Variable, feature, outside};

extern "C" fn register(unit: &mut Unit) {
    start::start();
    options::set(unit.features);
    if options::set_first(options::INSTRUMENTED) {
        report::instrumented();
    }
    if unit.features & feature::ALLOC_TRACE != 0 {
        heap::forget_hot_sites();
    }
    if unit.features & feature::ALLOC != 0 {
        super::malloc::say_if_unchecked();
        super::new::say_if_replaced();
    }
    collectors::notice(unit.features);
    globals::register(unit);
}

extern "C" fn unregister(unit: &mut Unit, _: usize, _: usize, _: usize, caller: Caller) {
    // SAFETY: this thread's variables.
    if unsafe { (*local()).closing } {
        unloaded::note(caller.pc);
    }
    globals::unregister(unit);
    thread_locals::unregister(unit);
}

pub extern "C" fn load(start: usize, size: usize) {
    check::access_exactly("", start, size, false);
}

pub extern "C" fn store(start: usize, size: usize) {
    check::access_exactly("", start, size, true);
}

pub extern "C" fn overlap(to: usize, from: usize, size: usize) {
    if to != from {
        check::apart("memcpy", to, size, from, size);
    }
}

/// An access of `size` bytes at `offset` from the start of an object of `extent` bytes does not fit in it. `pointer` is
/// the access's address, or 0 if `variable` says all there is to say. `kind` is a set of [`outside`] bits.
pub extern "C" fn outside(
    offset: usize,
    size: usize,
    extent: usize,
    kind: u64,
    variable: Option<&'static Variable>,
    pointer: usize,
) {
    let start = if pointer == 0 { 0 } else { pointer.wrapping_sub(offset) };
    let extent = if kind & outside::PAGES == 0 { extent } else { extent.next_multiple_of(space().page) };
    if kind & outside::PAGES != 0 && offset <= extent && size <= extent - offset {
        return;
    }
    if size == 0 || variable.is_none() && start == 0 {
        // The allocation failed, and the access itself will show it.
        return;
    }
    let address = start.wrapping_add(if offset < extent && kind & outside::ENDED == 0 { extent } else { offset });
    let access = Some(Access { write: kind & outside::WRITE != 0, size: size as u64 });
    let holder = locate::object_near(start).filter(|found| start.wrapping_sub(found.start) <= found.size);
    let extent = variable
        .filter(|_| kind & (outside::ENDED | outside::FIELD) != 0)
        .map_or(extent, |variable| variable.size as usize);
    // Leaving the whole object is more than leaving one of its fields.
    if let Some(holder) = holder.filter(|_| kind & outside::FIELD != 0) {
        let offset = pointer.wrapping_sub(holder.start);
        if offset > holder.size || size > holder.size - offset {
            let address = if offset > holder.size { pointer } else { holder.start + holder.size };
            return Finding { access, ..Finding::new(holder.fault_at(address), address, Some(holder)) }.raise();
        }
    }
    let mut object = Found { start, size: extent, ..holder.unwrap_or(Found::NOTHING) };
    if let Some(variable) = variable {
        object.variable = Some(variable);
        if variable.storage != Storage::Unknown {
            object.storage = variable.storage;
        }
    }
    let fault = match object.storage {
        _ if kind & outside::ENDED != 0 => Kind::StackUseAfterScope,
        _ if kind & outside::FIELD != 0 => Kind::FieldOverflow,
        Storage::Stack => Kind::StackBufferOverflow,
        Storage::Global => Kind::GlobalBufferOverflow,
        _ if object.freed.is_some() => Kind::HeapUseAfterFree,
        Storage::Heap | Storage::Unknown => Kind::HeapBufferOverflow,
    };
    Finding { access, ..Finding::new(fault, address, Some(object)) }.raise();
}

/// Trusts a base that points into a live block: an access derived from it must stay there.
extern "C" fn derived(base: usize, pointer: usize, size: usize, kind: u64) {
    let Some(block) = Block::containing(base).filter(|block| block.state() == State::Live) else { return };
    let (offset, extent) = (pointer.wrapping_sub(block.start()), block.size());
    if base.wrapping_sub(block.start()) < extent && (offset > extent || size > extent - offset) {
        outside(offset, size, extent, kind, None, pointer);
    }
}

unsafe extern "C" fn mark_valid(start: usize, size: usize) {
    // SAFETY: a variable in the caller's frame.
    unsafe { shadow::mark_valid(start, size) }
}

unsafe extern "C" fn poison(start: usize, size: usize) {
    // SAFETY: a variable in the caller's frame.
    unsafe { shadow::poison(start, size) }
}

export!("__ct_start", start::start);
export!("__ct_register", register);
export_with_caller!("__ct_unregister", unregister);
export!("__ct_register_thread_local", thread_locals::register);
export!("__ct_note_bare_global", gaps::bare_global);
export!("__ct_note_unknown_access", gaps::unknown_access);
export!("__ct_note_preempted", gaps::preempted);
export!("__ct_construct", globals::construct);
export!("__ct_unset_fill", unset::fill);
export_with_caller!("__ct_unset_use", unset::used);
export_with_caller!("__ct_unset_is_believed", unset::is_believed);
export_with_caller!("__ct_unset_narrow", unset::narrow);
export!("__ct_derived", derived);
export!("__ct_mark_valid", mark_valid);
export!("__ct_poison", poison);
export!("__ct_enter_frame", frames::enter);
export!("__ct_enter_dynamic", frames::enter_dynamic);
export!("__ct_leave_dynamic", frames::leave_dynamic);
export!("__ct_trace_enter", trace::enter);
export!("__ct_trace_exit", trace::exit);
