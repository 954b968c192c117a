//! A source file as bytes, since the compiler counts columns in bytes whatever the encoding.

use crate::outline::Outline;
use coretrace_cache::{Parsed, Stamp};
use coretrace_finding::Place;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

/// Findings in larger files are shown without excerpts.
const LARGEST: u64 = 256 << 20;

/// The files that a server's reviews have read.
#[derive(Clone, Debug, Default)]
pub struct Sources(Arc<Parsed<Source>>);

impl Sources {
    pub(crate) fn get(&self, path: &Path, stamp: Option<Stamp>) -> Option<Arc<Source>> {
        self.0.get(path, stamp, || Source::read(path).ok_or(())).ok()
    }
}

pub struct Source {
    pub bytes: Vec<u8>,
    /// Where each line starts.
    starts: Vec<usize>,
    /// It may hold a suppression.
    pub has_marker: bool,
    ascii: bool,
    python: bool,
    outline: OnceLock<Outline>,
}

impl Source {
    /// `None` for anything but a readable regular file: a `#line` directive can name a device or a pipe.
    pub fn read(path: &Path) -> Option<Self> {
        path.metadata().ok().filter(|about| about.is_file() && about.len() <= LARGEST)?;
        Some(Self::new(std::fs::read(path).ok()?, path.extension().is_some_and(|ending| ending == "py")))
    }

    pub fn new(bytes: Vec<u8>, python: bool) -> Self {
        let ends = memchr::memchr2_iter(b'\n', b'\r', &bytes).filter(|&at| !bytes[at..].starts_with(b"\r\n"));
        let starts = std::iter::once(0).chain(ends.map(|at| at + 1)).collect();
        let has_marker = memchr::memmem::find(&bytes, crate::suppress::MARKER.as_bytes()).is_some();
        Self { has_marker, ascii: bytes.is_ascii(), bytes, starts, python, outline: OnceLock::new() }
    }

    pub fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| Outline::new(&self.bytes, self.python))
    }

    /// Without its ending. Lines count from 1.
    pub fn line(&self, number: u32) -> Option<&[u8]> {
        let index = (number as usize).checked_sub(1)?;
        let start = *self.starts.get(index).filter(|&&start| start < self.bytes.len())?;
        let line = &self.bytes[start..self.starts.get(index + 1).copied().unwrap_or(self.bytes.len())];
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        Some(line.strip_suffix(b"\r").unwrap_or(line))
    }

    pub fn line_at(&self, offset: usize) -> u32 {
        self.starts.partition_point(|&start| start <= offset) as u32
    }

    pub fn offset(&self, line: u32, column: u32) -> Option<usize> {
        Some(self.token(line, column)?.start + self.starts[line as usize - 1])
    }

    /// The bytes of the line that a place points at: a word or an operator, or all of its text for column 0.
    pub fn token(&self, line: u32, column: u32) -> Option<Range<usize>> {
        let text = self.line(line)?;
        let Some(start) = (column as usize).checked_sub(1).filter(|&start| start < text.len()) else {
            let end = text.trim_ascii_end().len();
            return Some(end - text.trim_ascii().len()..end);
        };
        let word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
        let operator = |byte: &u8| b"<>=!&|+-".contains(byte);
        let rest = text[start..].iter().take(64);
        let length = rest.clone().take_while(|byte| word(byte)).count().max(rest.take_while(|b| operator(b)).count());
        Some(start..start + length.max(1))
    }

    /// The column just past the token, if the place has a column.
    pub fn end_column(&self, place: &Place) -> Option<u32> {
        let token = self.token(place.line, place.column)?;
        (token.start + 1 == place.column as usize).then_some(token.end as u32 + 1)
    }

    /// A column as editors count it: in UTF-16 units, and without the byte order mark.
    pub fn utf16_column(&self, line: u32, column: u32) -> u32 {
        let before = self.line(line).filter(|_| !self.ascii).and_then(|text| text.get(..column.checked_sub(1)? as _));
        before.map_or(column, |before| {
            String::from_utf8_lossy(before).trim_start_matches('\u{feff}').encode_utf16().count() as u32 + 1
        })
    }
}
