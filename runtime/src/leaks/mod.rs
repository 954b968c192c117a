//! Finds the blocks that nothing points to.
//!
//! Every writable page that the program has touched is a root, other than the heap itself and the unused parts of
//! stacks. That takes in globals, thread-local variables, the stacks of coroutines and the program's own arenas.
//! Blocks that no aligned word points to get a second search, for pointers that are packed or carry a tag.

mod world;

use crate::heap::{self, Block, Mark, Site, State};
use crate::options::suppressions;
use crate::platform::maps::each_used_part;
use crate::platform::{self, SMALLEST_PAGE, local, space, sys};
use crate::{frames, metadata, options, report, roots, start};
use core::ops::Range;
use coretrace_abi::event::Event;
use coretrace_abi::layout::feature;

const WORD: usize = size_of::<usize>();
/// Only the largest sites are reported one by one.
const MOST_SITES: usize = 1000;

/// Whether what this thread allocates now may leak.
pub fn allowed() -> bool {
    // SAFETY: this thread's variables.
    unsafe { (*local()).leaks_allowed > 0 }
}

/// Says that this thread is ending the program, and that only its stack above this address matters.
pub fn exiting_from(lowest_used: usize) {
    // SAFETY: this thread's variables.
    unsafe { (*local()).exiting_from = lowest_used };
}

pub extern "C" fn at_exit() {
    extern "C" fn from(_: usize, lowest_used: usize) {
        if is_on() && !options::any(options::NO_LEAKS_AT_EXIT) {
            sys::make_room_for_files();
            // SAFETY: this thread's variables.
            if check(lowest_used.max(unsafe { (*local()).exiting_from })) {
                fail();
            }
        }
    }
    platform::with_registers_saved(0, from);
    report::ended();
}

/// Says so if the program's first process ends in a way that leaves its leaks unchecked. For a child that is usual.
pub fn note_skipped(function: &str) {
    if sys::process_id() == start::first_process()
        && !options::any(options::NO_LEAKS_AT_EXIT | options::ENDING)
        && is_on()
    {
        report::note_limit(format_args!("leaks are not checked in a program that ends with `{function}`"));
    }
}

/// The check that would be made at exit, now and in its place.
pub extern "C" fn check_once() {
    if options::set_first(options::NO_LEAKS_AT_EXIT) && check_now() {
        fail();
    }
}

/// Ends a program that was built for LeakSanitizer as that would. A driver has its own exit code.
fn fail() {
    if options::any(feature::LEAKS_FAIL) && !options::any(options::LEAKS_PASS) && !report::has_listener() {
        options::set(options::ENDING);
        report::hooks::before_death();
        // SAFETY: they take numbers.
        unsafe {
            libc::fflush(core::ptr::null_mut());
            libc::_exit(options::sanitizers::exit_code());
        }
    }
}

fn is_on() -> bool {
    options::any(feature::ALLOC)
        && !options::any(options::NO_LEAKS | options::FOREIGN_HEAP)
        && weak!(__lsan_is_turned_off: fn() -> i32).is_none_or(|is_off| is_off() == 0)
}

/// Reports the leaks so far, each once, and returns whether there were any.
pub extern "C" fn check_now() -> bool {
    extern "C" fn from(result: usize, lowest_used: usize) {
        // SAFETY: the variable below.
        unsafe { *(result as *mut bool) = check(lowest_used) };
    }
    let mut found = false;
    platform::with_registers_saved(&raw mut found as usize, from);
    found
}

#[derive(Clone, Copy)]
struct Leak {
    site: Site,
    blocks: u64,
    bytes: u64,
    indirect: bool,
}

#[derive(Clone, Copy)]
enum Verdict<'a> {
    /// The leaks will be found again.
    Draft,
    /// They will not. The list is in the order of its sites, and those that still count blocks are suppressed.
    Final { suppressed: &'a [Leak] },
}

fn check(lowest_used: usize) -> bool {
    let search = |verdict: Verdict| {
        start::hold_locks(true);
        let leaks = world::stopped(lowest_used, |unused_stacks| search(unused_stacks, verdict));
        start::hold_locks(false);
        leaks
    };
    if !is_on() {
        return false;
    }
    // What a suppressed block points to is no leak either, and so the search is made again.
    let mut suppressed: &mut [Leak] = &mut [];
    if suppressions::has_any("leak") {
        suppressed = merge(search(Verdict::Draft).unwrap_or_default());
        for leak in suppressed.iter_mut() {
            report::on_own_stack(|| leak.blocks *= u64::from(suppressions::covers_stack("leak", &leak.site.stack())));
        }
        if suppressed.iter().any(|leak| leak.blocks != 0) {
            report::note_suppressed();
        }
    }
    let Some(leaks) = search(Verdict::Final { suppressed }) else {
        report::unchecked(format_args!(
            "leaks were not checked, because /proc cannot be read; CT_DISABLE_LEAKS=1 does without that check"
        ));
        return false;
    };
    let leaks = merge(leaks);
    // What was recorded as the caller of a hot site may be noise.
    leaks.iter_mut().for_each(|leak| leak.site = leak.site.verified());
    let leaks = merge(leaks);
    leaks.sort_unstable_by_key(|leak| (leak.indirect, u64::MAX - leak.bytes));
    for &Leak { site, blocks, bytes, indirect } in leaks.iter().take(MOST_SITES) {
        report::event(&site.stack(), |allocated| Event::Leak { blocks, bytes, indirect, allocated });
    }
    if leaks.len() > MOST_SITES {
        report::notice(format_args!("{} smaller leaks are not listed", leaks.len() - MOST_SITES));
    }
    !leaks.is_empty()
}

/// Adds up the leaks of each site.
fn merge(leaks: &mut [Leak]) -> &mut [Leak] {
    leaks.sort_unstable_by_key(|leak| leak.site);
    let mut count = 0;
    for index in 0..leaks.len() {
        let leak = leaks[index];
        match leaks[..count].last_mut().filter(|sum| sum.site == leak.site) {
            Some(sum) => {
                *sum = Leak {
                    blocks: sum.blocks + leak.blocks,
                    bytes: sum.bytes + leak.bytes,
                    indirect: sum.indirect && leak.indirect,
                    ..leak
                };
            }
            None => (leaks[count], count) = (leak, count + 1),
        }
    }
    &mut leaks[..count]
}

fn live() -> impl Iterator<Item = Block> {
    heap::blocks().filter(|block| block.state() == State::Live)
}

fn search(unused_stacks: &[Range<usize>], verdict: Verdict) -> Option<&'static mut [Leak]> {
    let room = heap::blocks().count() + frames::in_use().count();
    let mut marker =
        Marker { pending: metadata::allocate(room), count: 0, mark: Mark::Reached, from: None, step: WORD };
    let total = live().count();
    for step in [WORD, 1] {
        marker.step = step;
        frames::in_use().for_each(|frame| frames::set_reached(frame, false));
        for block in live() {
            if let Verdict::Final { suppressed } = verdict
                && let Ok(at) = suppressed.binary_search_by_key(&block.allocated(), |leak| leak.site)
                && suppressed[at].blocks != 0
            {
                block.set_mark(Mark::Kept);
            }
            match block.mark() {
                Mark::Kept => marker.push(contents(block)),
                _ => block.set_mark(Mark::Unreached),
            }
        }
        roots::each(unused_stacks, |page| marker.scan(page)).then_some(())?;
        marker.finish();
        if !live().any(|block| block.mark() == Mark::Unreached && !heap::is_inherited(block)) {
            return Some(&mut []);
        }
    }

    // What the parent process made is for it to report: only it has the threads that may point there.
    live()
        .filter(|&block| block.mark() == Mark::Unreached && heap::is_inherited(block))
        .for_each(|block| marker.reach(block));
    marker.finish();
    marker.mark = Mark::Indirect;
    for block in live().filter(|block| block.mark() == Mark::Unreached) {
        marker.from = Some(block);
        marker.push(contents(block));
        marker.finish();
    }
    let (leaks, mut count) = (metadata::allocate::<Leak>(total), 0);
    for block in live().filter(|block| matches!(block.mark(), Mark::Unreached | Mark::Indirect)) {
        let leak = Leak {
            site: block.allocated(),
            blocks: 1,
            bytes: block.size() as u64,
            indirect: block.mark() == Mark::Indirect,
        };
        if matches!(verdict, Verdict::Final { .. }) {
            block.set_mark(Mark::Kept);
        }
        // SAFETY: there is room for every live block.
        unsafe { leaks.add(count).write(leak) };
        count += 1;
    }
    // SAFETY: written just now.
    Some(unsafe { core::slice::from_raw_parts_mut(leaks, count) })
}

fn contents(block: Block) -> Range<usize> {
    block.start()..block.start() + block.size()
}

struct Marker {
    /// The blocks and frames that are marked but not yet scanned. None is here twice.
    pending: *mut Range<usize>,
    count: usize,
    mark: Mark,
    /// The leaked block whose contents are being followed. A cycle does not make it indirect.
    from: Option<Block>,
    /// The distance between the places at which a pointer may start.
    step: usize,
}

impl Marker {
    fn push(&mut self, range: Range<usize>) {
        // SAFETY: there is room for every block and frame.
        unsafe { self.pending.add(self.count).write(range) };
        self.count += 1;
    }

    fn reach(&mut self, block: Block) {
        block.set_mark(self.mark);
        self.push(contents(block));
    }

    fn scan(&mut self, range: Range<usize>) {
        /// A pointer may have a tag in the bits that its block's alignment leaves free.
        const LOW_TAG: usize = heap::HEADER - 1;
        /// And in those from this one up, which no address of the heap has.
        const HIGH_TAG: usize = 1 << 47;
        // A packed pointer may go on into the next page, if there is one.
        let goes_on = self.step == 1 && range.end.is_multiple_of(SMALLEST_PAGE) && sys::peek(range.end).is_ok();
        let end = if goes_on { range.end } else { range.end.saturating_sub(WORD - 1) };
        for place in (range.start.next_multiple_of(self.step)..end).step_by(self.step) {
            // SAFETY: the range is mapped, and the threads that could unmap it are stopped.
            let tagged = unsafe { (place as *const usize).read_unaligned() };
            let word = tagged % HIGH_TAG;
            // A pointer may be just past the end, as with an empty array from `new`.
            if let Some(block) = Block::containing(word)
                && (block.state(), block.mark()) == (State::Live, Mark::Unreached)
                && word.wrapping_sub(block.start()) <= block.size().max(LOW_TAG)
                && Some(block) != self.from
            {
                self.reach(block);
            } else if let Some(frame) = frames::reach(tagged) {
                self.push(frames::locals(frame));
            }
        }
    }

    /// Scans all that is pending.
    fn finish(&mut self) {
        while self.count > 0 {
            self.count -= 1;
            // SAFETY: `push` wrote it.
            let range = unsafe { self.pending.add(self.count).read() };
            let is_plain = !space().large_heap.contains(&range.start);
            if is_plain && (range.len() < SMALLEST_PAGE || !options::any(options::PROTECTS_HEAP)) {
                self.scan(range);
            } else {
                each_used_part(range, |part| {
                    if !options::any(options::PROTECTS_HEAP) || sys::peek(part.start) != Err(libc::EFAULT) {
                        self.scan(part);
                    }
                });
            }
        }
    }
}
