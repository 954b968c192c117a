//! A heap block's header.

use super::class::{self, HEADER};
use super::{Site, queue};
use coretrace_abi::event::Family;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Unused,
    Live,
    Freed,
}

/// What the leak check knows of a block.
#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Unreached,
    Reached,
    /// Only leaked blocks point to it.
    Indirect,
    /// The program says that it is no leak.
    Kept,
}

/// The place and width of a field, in one of the header's two words.
struct Field(usize, u32, u32);
const SITE: Field = Field(0, 0, 48);
const STATE: Field = Field(0, 48, 2);
const FAMILY: Field = Field(0, 50, 2);
/// The power of two by which the block is aligned more than 16.
const ALIGNMENT: Field = Field(0, 52, 5);
const MARK: Field = Field(0, 57, 2);
/// How many times the process had forked when the block was made.
const GENERATION: Field = Field(0, 59, 5);
const SIZE: Field = Field(1, 0, 38);
/// The distance from the site to its own caller.
const OUTER: Field = Field(1, 38, 26);

impl Field {
    #[inline(always)]
    const fn holding(&self, value: usize) -> usize {
        (value & ((1 << self.2) - 1)) << self.1
    }
}

/// A slot of the heap that has been handed out, by its address. A slot is the header, padding for alignment, the block
/// and a redzone. Once the block is freed, the two words after the header say where.
#[derive(Clone, Copy, PartialEq)]
pub struct Block(pub usize);

impl Block {
    /// The slot that holds an address, unless it is beyond those handed out.
    #[inline(always)]
    pub fn containing(address: usize) -> Option<Self> {
        let class = class::of_address(address)?;
        let slot = class::slot_of(class, address);
        // A small slot can be read at any time, and reads as unused.
        (class < class::SMALL_CLASSES || queue::handed_out(class).contains(&slot)).then_some(Self(slot))
    }

    #[inline(always)]
    fn words(self) -> *mut usize {
        self.0 as *mut usize
    }

    #[inline(always)]
    fn get(self, field: Field) -> usize {
        // SAFETY: the header of a slot is always mapped.
        (unsafe { *self.words().add(field.0) } >> field.1) & ((1 << field.2) - 1)
    }

    #[inline(always)]
    fn set(self, field: Field, value: usize) {
        // SAFETY: the header of a slot is always mapped.
        unsafe {
            *self.words().add(field.0) = *self.words().add(field.0) & !field.holding(usize::MAX) | field.holding(value)
        };
    }

    #[inline(always)]
    pub fn begin(self, size: usize, alignment: usize, family: Family, site: Site, generation: usize) {
        let distance = site.outer.wrapping_sub(site.inner);
        let near = distance.wrapping_add(1 << (OUTER.2 - 1)) < 1 << OUTER.2;
        let words = [
            site.inner
                | STATE.holding(State::Live as usize)
                | FAMILY.holding(family as usize)
                | ALIGNMENT.holding((alignment / HEADER).ilog2() as usize)
                | generation << GENERATION.1,
            size | if near { distance << OUTER.1 } else { 0 },
        ];
        // SAFETY: the header of a slot is always mapped.
        unsafe { self.words().cast::<[usize; 2]>().write(words) };
    }

    #[inline(always)]
    pub fn end(self, site: Site) {
        self.set(STATE, State::Freed as usize);
        // SAFETY: every slot has two mapped words after its header.
        unsafe { self.words().add(2).cast::<Site>().write(site) };
    }

    /// Whether it is live, of this family and aligned as usual: what most calls of `free` find.
    #[inline(always)]
    pub fn is_plain(self, family: Family) -> bool {
        self.get(Field(0, STATE.1, MARK.1 - STATE.1)) == State::Live as usize | (family as usize) << STATE.2
    }

    #[inline(always)]
    pub fn state(self) -> State {
        match self.get(STATE) {
            1 => State::Live,
            2 => State::Freed,
            _ => State::Unused,
        }
    }

    pub fn family(self) -> Family {
        [Family::Malloc, Family::New, Family::NewArray, Family::Mmap][self.get(FAMILY)]
    }

    pub fn set_family(self, family: Family) {
        self.set(FAMILY, family as usize);
    }

    pub fn mark(self) -> Mark {
        [Mark::Unreached, Mark::Reached, Mark::Indirect, Mark::Kept][self.get(MARK)]
    }

    pub fn set_mark(self, mark: Mark) {
        self.set(MARK, mark as usize);
    }

    pub fn is_of_generation(self, generation: usize) -> bool {
        GENERATION.holding(self.get(GENERATION)) == GENERATION.holding(generation)
    }

    #[inline(always)]
    pub fn start(self) -> usize {
        let mask = (HEADER << self.get(ALIGNMENT)) - 1;
        (self.0 + HEADER + mask) & !mask
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        self.get(SIZE)
    }

    pub fn set_size(self, size: usize) {
        self.set(SIZE, size);
    }

    pub fn allocated(self) -> Site {
        let distance = (self.get(OUTER) << OUTER.1) as isize >> OUTER.1;
        let inner = self.get(SITE);
        Site { inner, outer: if distance == 0 { 0 } else { inner.wrapping_add_signed(distance) } }
    }

    pub fn freed(self) -> Option<Site> {
        // SAFETY: `end` wrote it.
        (self.state() == State::Freed).then(|| unsafe { self.words().add(2).cast::<Site>().read() })
    }
}
