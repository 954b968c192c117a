//! Finds the object that an address belongs to, and so what kind of fault an access to it is.

use crate::heap::{self, Block, Site, State};
use crate::platform::maps::module_at;
use crate::{frames, globals, mappings, thread_locals};
use coretrace_abi::event::{Family, Kind, Storage};
use coretrace_abi::layout::Variable;

#[derive(Clone, Copy)]
pub struct Found {
    pub storage: Storage,
    pub start: usize,
    pub size: usize,
    pub variable: Option<&'static Variable>,
    pub family: Option<Family>,
    pub allocated: Option<Site>,
    pub freed: Option<Site>,
    /// It is a local whose function has returned.
    pub returned: bool,
}

impl Found {
    pub const NOTHING: Self = Self {
        storage: Storage::Unknown,
        start: 0,
        size: 0,
        variable: None,
        family: None,
        allocated: None,
        freed: None,
        returned: false,
    };

    pub fn variable(variable: &'static Variable, start: usize, size: usize) -> Self {
        Self { storage: variable.storage, start, size, variable: Some(variable), ..Self::NOTHING }
    }

    fn allocation(start: usize, size: usize, family: Family, allocated: Site, freed: Option<Site>) -> Self {
        Self {
            storage: Storage::Heap,
            start,
            size,
            family: Some(family),
            allocated: Some(allocated),
            freed,
            ..Self::NOTHING
        }
    }

    /// What is wrong with an access to an invalid address in or near this object.
    pub fn fault_at(&self, address: usize) -> Kind {
        let inside = address.wrapping_sub(self.start) < self.size;
        match self.storage {
            Storage::Heap if self.freed.is_some() => Kind::HeapUseAfterFree,
            Storage::Stack if self.returned => Kind::StackUseAfterReturn,
            Storage::Stack if inside => Kind::StackUseAfterScope,
            Storage::Global if inside && self.variable.is_some_and(|it| it.awaits_constructor) => {
                Kind::InitializationOrder
            }
            _ if inside => Kind::InvalidAccess,
            Storage::Heap => Kind::HeapBufferOverflow,
            Storage::Stack => Kind::StackBufferOverflow,
            Storage::Global => Kind::GlobalBufferOverflow,
            Storage::Unknown => Kind::InvalidAccess,
        }
    }
}

/// How far an address is from an object. Overflows are likelier than underflows, and so count as nearer.
pub fn distance(address: usize, start: usize, size: usize) -> usize {
    if address < start { 2 * (start - address) } else { (address + 1 - start).saturating_sub(size) }
}

pub fn object_near(address: usize) -> Option<Found> {
    thread_locals::near(address)
        .or_else(|| on_heap(address))
        .or_else(|| in_frame(address))
        .or_else(|| in_mapping(address))
        .or_else(|| {
            globals::near(address).map(|global| Found::variable(global, global.place as usize, global.size as usize))
        })
}

fn on_heap(address: usize) -> Option<Found> {
    let rank = |block: &Block| {
        let distance = if address == block.start() { 0 } else { distance(address, block.start(), block.size()) };
        (distance != 0, block.state() != State::Live, distance)
    };
    let block = heap::around(address).filter(|block| block.state() != State::Unused).min_by_key(rank)?;
    Some(Found::allocation(block.start(), block.size(), block.family(), block.allocated(), block.freed()))
}

fn in_frame(address: usize) -> Option<Found> {
    let frame = frames::containing(address)?;
    let base = core::ptr::from_ref(frame) as usize;
    let before = frames::containing(base - 1);
    let variables = [Some(frame), before].into_iter().flatten().flat_map(|frame| {
        // The library that described the frame may be gone, and a wild write may have changed the header.
        let count = if module_at(frame.variables as usize).is_some() { usize::MAX } else { 0 };
        // SAFETY: the plugin's table, up to its last entry.
        let table = (0..count).map(|index| unsafe { &*frame.variables.add(index) });
        table.take_while(|variable| !variable.function.is_null()).map(move |variable| {
            let size = if variable.size == 0 { frame.dynamic_size.into() } else { variable.size };
            let start = core::ptr::from_ref(frame) as usize + variable.place as usize;
            Found { returned: frame.owner.is_null(), ..Found::variable(variable, start, size as usize) }
        })
    });
    variables.min_by_key(|found| {
        let distance = distance(address, found.start, found.size);
        (distance != 0, found.returned, distance)
    })
}

fn in_mapping(address: usize) -> Option<Found> {
    let mapping = mappings::containing(address)?;
    Some(Found::allocation(mapping.start, mapping.size, Family::Mmap, mapping.mapped, mapping.unmapped))
}
