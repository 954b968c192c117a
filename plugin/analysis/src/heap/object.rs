//! The contents and lifetime of one piece of memory.

use crate::domain::{Entry, Stamp, Term, Value, Version};
use crate::program::{ANY, Field};
use smallvec::SmallVec;

/// The version of a global that still holds its initialiser.
pub const INITIAL: Version = 0;

/// Offsets stay within this, so that sums of two cannot overflow.
pub const FAR: i64 = 1 << 60;

#[derive(Clone, PartialEq)]
pub struct Object {
    /// Sorted and disjoint.
    pub cells: Vec<Cell>,
    /// What lies outside the cells.
    pub rest: Content,
    pub text: Option<Text>,
    /// The last store, if its offset was symbolic: the offset, the size and the value.
    pub recent: Option<(Value, i64, Value)>,
    /// Changes with every write.
    pub changed: Version,
    /// When `rest` was written.
    pub filled: Version,
    pub life: Life,
    /// For an object that the path made: since when code that the engine does not see may hold its address, or 0.
    pub escaped: Version,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Life {
    Live,
    Released(Stamp),
    OutOfScope(Stamp),
    /// It differs between paths that were merged.
    Unsure,
}

/// The string that starts at byte `start` has its terminator at byte `end`.
#[derive(Clone, Copy, PartialEq)]
pub struct Text {
    pub start: i64,
    pub end: Value,
    pub unit: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Cell {
    pub start: i64,
    pub end: i64,
    pub content: Content,
    pub written: Version,
    pub field: Field,
    /// Unknown code may replace it even though it holds a released pointer.
    pub is_loose: bool,
}

impl Cell {
    pub fn new(start: i64, end: i64, content: Content, written: Version) -> Self {
        Self { start, end, content, written, field: ANY, is_loose: false }
    }
}

/// Offsets in here are the object's, so a cell can be cut without touching its content.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Uninitialised(Stamp),
    /// A value of `bytes` that was stored at `at`. It repeats for as long as the cell goes on.
    Value {
        value: Value,
        at: i64,
        bytes: u8,
        float: bool,
    },
    Unknown(Unknown),
    /// Whatever unknown code last left here.
    Ambient,
}

/// The bytes that `origin` held at `version`, `shift` further on. Reading them twice gives the same atom.
#[derive(Clone, Copy, PartialEq)]
pub struct Unknown {
    pub origin: Term,
    pub shift: i64,
    pub version: Version,
    pub taint: Stamp,
    pub imprecise: bool,
    /// `No` once the function has itself written them.
    pub entry: Entry,
}

pub type Cells = SmallVec<[Cell; 2]>;

impl Content {
    pub fn unknown(origin: Term, version: Version, taint: Stamp) -> Self {
        Self::Unknown(Unknown { origin, shift: 0, version, taint, imprecise: false, entry: Entry::No })
    }

    pub fn imprecise(origin: Term, version: Version, taint: Stamp) -> Self {
        Self::Unknown(Unknown { origin, shift: 0, version, taint, imprecise: true, entry: Entry::No })
    }

    /// The same bytes, `distance` further on.
    pub fn moved(self, distance: i64) -> Self {
        match self {
            Self::Value { value, at, bytes, float } => {
                Self::Value { value, at: at.wrapping_add(distance), bytes, float }
            }
            Self::Unknown(unknown) => Self::Unknown(Unknown { shift: unknown.shift.wrapping_sub(distance), ..unknown }),
            _ => self,
        }
    }

    pub fn value(&self) -> Option<Value> {
        if let Self::Value { value, float: false, .. } = *self { Some(value) } else { None }
    }

    pub fn uninitialised_since(&self) -> Option<Stamp> {
        if let Self::Uninitialised(since) = *self { Some(since) } else { None }
    }
}

impl Object {
    pub fn filled(rest: Content) -> Self {
        Self { cells: Vec::new(), rest, text: None, recent: None, changed: 0, filled: 0, life: Life::Live, escaped: 0 }
    }

    pub fn overlapping(&self, start: i64, end: i64) -> &[Cell] {
        &self.cells[self.covering(start, end)]
    }

    fn covering(&self, start: i64, end: i64) -> std::ops::Range<usize> {
        let first = self.cells.partition_point(|cell| cell.end <= start);
        first..first + self.cells[first..].partition_point(|cell| cell.start < end)
    }

    /// Cells that cover exactly `start..end`.
    pub fn read(&self, start: i64, end: i64) -> Cells {
        let mut found = Cells::new();
        if let Some(cell) = self
            .cells
            .get(self.cells.partition_point(|cell| cell.end <= start))
            .filter(|it| it.start <= start && end <= it.end && start < end)
        {
            found.push(Cell { start, end, ..*cell });
            return found;
        }
        let mut next = start;
        let gap = |start, end| Cell::new(start, end, self.rest, self.filled);
        for cell in self.overlapping(start, end) {
            found.extend((next < cell.start).then(|| gap(next, cell.start)));
            next = cell.end.min(end);
            found.push(Cell { start: cell.start.max(start), end: next, ..*cell });
        }
        found.extend((next < end).then(|| gap(next, end)));
        found
    }

    /// Where the cell or the gap that holds a byte ends, if any cell lies ahead. `next` counts the cells before the byte.
    pub fn edge_after(&self, next: &mut usize, start: i64) -> Option<i64> {
        *next += self.cells[*next..].iter().take_while(|cell| cell.end <= start).count();
        self.cells.get(*next).map(|cell| if cell.start <= start { cell.end } else { cell.start })
    }

    /// Reads bytes that lie within that cell or gap.
    pub fn read_on(&self, next: usize, start: i64, end: i64) -> Cell {
        let found = self.cells.get(next).filter(|cell| cell.start <= start);
        found.map_or(Cell::new(start, end, self.rest, self.filled), |cell| Cell { start, end, ..*cell })
    }

    pub fn write(&mut self, cell: Cell) {
        let covered = self.covering(cell.start, cell.end);
        let old = &self.cells[covered.clone()];
        let before =
            old.first().filter(|first| first.start < cell.start).map(|first| Cell { end: cell.start, ..*first });
        let after = old.last().filter(|last| last.end > cell.end).map(|last| Cell { start: cell.end, ..*last });
        if cell.start < cell.end {
            self.cells.splice(covered, before.into_iter().chain([cell]).chain(after));
        }
        self.text = self.text.filter(|text| cell.end <= text.start);
        self.recent = None;
        self.changed = cell.written;
    }

    /// Replaces all of its contents.
    pub fn reset(&mut self, rest: Content, changed: Version) {
        *self = Self { changed, filled: changed, life: self.life, escaped: self.escaped, ..Self::filled(rest) };
    }

    /// The objects of the caller's whose bytes it holds a copy of.
    pub fn sources(&self) -> impl Iterator<Item = Term> {
        self.cells.iter().filter_map(|cell| match cell.content {
            Content::Unknown(unknown) if unknown.entry != Entry::No => Some(unknown.origin),
            _ => None,
        })
    }

    /// The symbolic values that it holds.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.cells.iter().filter_map(|cell| cell.content.value()).filter(|value| value.constant().is_none())
    }
}
