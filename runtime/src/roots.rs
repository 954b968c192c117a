//! The memory, other than the runtime's own, in which the program may keep a pointer.

use crate::platform::maps::{each_mapping, each_used_part};
use crate::platform::space;
use core::ops::Range;

/// Calls `each` with every writable page that the program has touched, less `holes`, which are in order. Returns false
/// if `/proc` cannot be read.
pub fn each(holes: &[Range<usize>], mut each: impl FnMut(Range<usize>)) -> bool {
    let ours = [space().shadow.clone(), space().areas()];
    each_mapping(|mapping| {
        let device = mapping.path.starts_with(b"/dev/") && !mapping.path.starts_with(b"/dev/zero");
        if mapping.writable && !device && !crate::report::is_spill(mapping.range.start) {
            for part in outside(mapping.range, &ours).flat_map(|part| outside(part, holes)) {
                each_used_part(part, &mut each);
            }
        }
    })
}

/// The parts of a range that are in none of `holes`, which are in order.
fn outside(range: Range<usize>, holes: &[Range<usize>]) -> impl Iterator<Item = Range<usize>> {
    let starts = core::iter::once(0).chain(holes.iter().map(|hole| hole.end));
    let ends = holes.iter().map(|hole| hole.start).chain([usize::MAX]);
    starts.zip(ends).map(move |(start, end)| start.max(range.start)..end.min(range.end)).filter(|part| !part.is_empty())
}
