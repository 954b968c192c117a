//! The rest of `<sanitizer/…>`: reports, the heap's statistics and stacks.

use super::{reads, writes};
use crate::heap::{self, Block, State};
use crate::platform::{SHADOW_OFFSET, space};
use crate::report::hooks::{HOOKS, LastFault};
use crate::report::{self, Buffer};
use crate::stack::{DEPTH, Stack};
use crate::{frames, locate, options, thread, trace};
use core::ffi::{c_char, c_int};
use core::fmt::Write;
use coretrace_abi::event::{Access, Storage};
use coretrace_abi::layout::GRANULE;

/// Defines each function under its own name.
macro_rules! functions {
    ($(fn $name:ident($($argument:tt: $ty:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        extern "C" fn $name($($argument: $ty),*) $(-> $result)? $body
        export!(stringify!($name), $name);
    )*};
}

fn put<T>(place: Option<&mut T>, value: T) {
    if let Some(place) = place {
        *place = value;
    }
}

/// Fills a buffer of the program's with as much of a text as fits, and zeros.
fn put_text(text: &[u8], buffer: *mut u8, size: usize) {
    if !buffer.is_null() && size != 0 {
        // SAFETY: the program's own buffer.
        let buffer = unsafe { core::slice::from_raw_parts_mut(buffer, size) };
        let length = text.len().min(size - 1);
        buffer[..length].copy_from_slice(&text[..length]);
        buffer[length..].fill(0);
    }
}

fn live_block(address: usize) -> Option<Block> {
    let holds = |block: &Block| address.wrapping_sub(block.start()) < block.size().max(1);
    Block::containing(address).filter(|block| block.state() == State::Live).filter(holds)
}

fn bytes_of(state: State) -> usize {
    heap::blocks().filter(|block| block.state() == state).map(Block::size).sum()
}

fn last_fault() -> Option<LastFault> {
    HOOKS.with(|hooks| hooks.last)
}

fn copy_stack(site: Option<heap::Site>, to: *mut usize, room: usize, thread: Option<&mut c_int>) -> usize {
    let stack = site.map_or(Stack::of(&[]), heap::Site::stack);
    // SAFETY: the program's own array.
    stack.iter().take(room).enumerate().for_each(|(index, address)| unsafe { *to.add(index) = address - 1 });
    put(thread, 0);
    stack.len().min(room)
}

functions! {
    fn __sanitizer_print_stack_trace() {
        report::print_stack(&Stack::unwind(DEPTH).unwrap_or(Stack::of(&[])));
    }
    fn __sanitizer_symbolize_pc(address: usize, format: *const c_char, buffer: *mut u8, size: usize) {
        let mut text = Buffer::<1024>::new();
        report::on_own_stack(|| report::first_name(address, |function, place| {
            let (file, line) = place.rsplit_once(':').unwrap_or((place, "0"));
            let mut parts = report::string(format).split('%');
            text.push(parts.next().unwrap_or_default().as_bytes());
            for (letter, rest) in parts.filter_map(|part| part.split_at_checked(1)) {
                let _ = match letter {
                    "p" => write!(text, "{address:#x}{rest}"),
                    "f" => write!(text, "{function}{rest}"),
                    "F" => write!(text, "in {function}{rest}"),
                    "s" => write!(text, "{file}{rest}"),
                    "l" => write!(text, "{line}{rest}"),
                    "L" | "S" => write!(text, "{place}{rest}"),
                    _ => write!(text, "0{rest}"),
                };
            }
        }));
        put_text(&text, buffer, size);
    }
    fn __sanitizer_symbolize_global(address: usize, _: usize, buffer: *mut u8, size: usize) {
        let variable = locate::object_near(address).and_then(|found| found.variable);
        put_text(variable.map_or("", |variable| report::string(variable.name)).as_bytes(), buffer, size);
    }
    fn __sanitizer_get_module_and_offset_for_pc(address: usize, path: *mut u8, size: usize, offset: Option<&mut usize>) -> c_int {
        report::with_frame(address.saturating_add(1), |frame| {
            put_text(frame.module, path, size);
            put(offset, frame.offset as usize);
            (!frame.module.is_empty()).into()
        })
    }
    fn __sanitizer_set_report_path(path: *const c_char) {
        report::set_path(if path.is_null() { "stderr" } else { report::string(path) });
    }
    fn __sanitizer_set_report_fd(descriptor: usize) {
        report::set_descriptor(descriptor as c_int);
    }
    fn __sanitizer_report_error_summary(summary: *const c_char) {
        report::notice(format_args!("{}", report::string(summary)));
    }
    fn __sanitizer_set_death_callback(callback: Option<extern "C" fn()>) {
        HOOKS.with(|hooks| hooks.on_death = callback);
    }
    fn __asan_set_error_report_callback(callback: Option<extern "C" fn(*const c_char)>) {
        HOOKS.with(|hooks| hooks.on_report = callback);
    }
    fn __sanitizer_acquire_crash_state() -> c_int {
        options::set_first(options::CRASH_STATE_TAKEN).into()
    }
    fn __asan_report_error(_: usize, _: usize, _: usize, address: usize, write: c_int, size: usize) {
        report::bad_access("", address, address, Access { write: write != 0, size: size as u64 });
    }
    fn __asan_describe_address(address: usize) {
        report::describe(address);
    }
    fn __asan_report_present() -> c_int {
        last_fault().is_some().into()
    }
    fn __asan_get_report_address() -> usize {
        last_fault().map_or(0, |fault| fault.address)
    }
    fn __asan_get_report_access_type() -> c_int {
        last_fault().and_then(|fault| fault.access).is_some_and(|access| access.write).into()
    }
    fn __asan_get_report_access_size() -> u64 {
        last_fault().and_then(|fault| fault.access).map_or(0, |access| access.size)
    }
    fn __asan_get_report_description() -> *const c_char {
        last_fault().map_or(c"".as_ptr(), |fault| fault.description)
    }
    fn __ubsan_get_current_report_data(
        kind: Option<&mut *const c_char>,
        message: Option<&mut *const c_char>,
        file: Option<&mut *const c_char>,
        line: Option<&mut u32>,
        column: Option<&mut u32>,
        address: Option<&mut usize>
    ) {
        let Some(fault) = last_fault() else { return };
        put(kind, fault.description);
        put(message, fault.detail);
        put(file, fault.file);
        put(line, fault.position[0]);
        put(column, fault.position[1]);
        put(address, fault.address);
    }
    fn __asan_locate_address(address: usize, name: *mut u8, room: usize, start: Option<&mut usize>, size: Option<&mut usize>) -> *const c_char {
        let found = locate::object_near(address).unwrap_or(locate::Found::NOTHING);
        put_text(found.variable.map_or("", |variable| report::string(variable.name)).as_bytes(), name, room);
        put(start, found.start);
        put(size, found.size);
        let kind = match found.storage {
            Storage::Heap => c"heap",
            Storage::Stack => c"stack",
            Storage::Global => c"global",
            Storage::Unknown => c"heap-invalid",
        };
        kind.as_ptr()
    }
    fn __asan_get_alloc_stack(address: usize, to: *mut usize, room: usize, thread: Option<&mut c_int>) -> usize {
        copy_stack(locate::object_near(address).and_then(|found| found.allocated), to, room, thread)
    }
    fn __asan_get_free_stack(address: usize, to: *mut usize, room: usize, thread: Option<&mut c_int>) -> usize {
        copy_stack(locate::object_near(address).and_then(|found| found.freed), to, room, thread)
    }
    fn __asan_get_shadow_mapping(scale: Option<&mut usize>, offset: Option<&mut usize>) {
        put(scale, GRANULE.ilog2() as usize);
        put(offset, SHADOW_OFFSET);
    }

    // A collector that knows of AddressSanitizer follows these to the locals that are off the real stack.
    fn __asan_get_current_fake_stack() -> usize {
        space().frames.start
    }
    fn __asan_addr_is_in_fake_stack(_: usize, address: usize, start: Option<&mut usize>, end: Option<&mut usize>) -> usize {
        let Some(frame) = frames::containing(address).filter(|frame| !frame.owner.is_null()) else { return 0 };
        let locals = frames::locals(core::ptr::from_ref(frame).cast_mut());
        put(start, locals.start);
        put(end, locals.end);
        frame.owner as usize
    }
    fn __sanitizer_start_switch_fiber(saved: Option<&mut usize>) {
        put(saved, 0);
    }
    fn __sanitizer_finish_switch_fiber(_: usize, bottom: Option<&mut usize>, size: Option<&mut usize>) {
        let stack = thread::with(|thread| thread.stack.clone());
        put(bottom, stack.start);
        put(size, stack.len());
    }

    fn __sanitizer_get_ownership(address: usize) -> c_int {
        live_block(address).is_some_and(|block| block.start() == address).into()
    }
    fn __sanitizer_get_allocated_begin(address: usize) -> usize {
        live_block(address).map_or(0, Block::start)
    }
    fn __sanitizer_get_allocated_size(address: usize) -> usize {
        live_block(address).map_or(0, Block::size)
    }
    fn __sanitizer_get_estimated_allocated_size(size: usize) -> usize {
        size
    }
    fn __sanitizer_get_current_allocated_bytes() -> usize {
        bytes_of(State::Live)
    }
    fn __sanitizer_get_free_bytes() -> usize {
        bytes_of(State::Freed)
    }
    fn __sanitizer_get_heap_size() -> usize {
        bytes_of(State::Live) + bytes_of(State::Freed)
    }
    fn __sanitizer_print_memory_profile() {
        report::notice(format_args!("{} bytes of the heap are in use", bytes_of(State::Live)));
    }
}

extern "C" fn load_unaligned<T>(place: *const T) -> T {
    reads("", place as usize, size_of::<T>());
    // SAFETY: the program's own access.
    unsafe { place.read_unaligned() }
}

extern "C" fn store_unaligned<T>(place: *mut T, value: T) {
    writes("", place as usize, size_of::<T>());
    // SAFETY: the program's own access.
    unsafe { place.write_unaligned(value) }
}

/// For what has no counterpart here: the program's registers at a fault, or a cache to empty.
extern "C" fn nothing() -> usize {
    0
}

export!("__sanitizer_unaligned_load16", load_unaligned::<u16>);
export!("__sanitizer_unaligned_load32", load_unaligned::<u32>);
export!("__sanitizer_unaligned_load64", load_unaligned::<u64>);
export!("__sanitizer_unaligned_store16", store_unaligned::<u16>);
export!("__sanitizer_unaligned_store32", store_unaligned::<u32>);
export!("__sanitizer_unaligned_store64", store_unaligned::<u64>);
export!("__sanitizer_install_malloc_and_free_hooks", trace::add_hooks);
export!("__sanitizer_get_allocated_size_fast", __sanitizer_get_allocated_size);
export!("__asan_set_death_callback", __sanitizer_set_death_callback);
export!("__asan_print_accumulated_stats", __sanitizer_print_memory_profile);
export!("__asan_get_report_pc", nothing);
export!("__asan_get_report_bp", nothing);
export!("__asan_get_report_sp", nothing);
export!("__asan_update_allocation_context", nothing);
export!("__asan_suppress_fake_stack", nothing);
export!("__asan_unsuppress_fake_stack", nothing);
export!("__sanitizer_get_report_path", nothing);
export!("__sanitizer_get_unmapped_bytes", nothing);
export!("__sanitizer_purge_allocator", nothing);
export!("__sanitizer_sandbox_on_notify", nothing);
