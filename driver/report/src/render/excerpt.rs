//! Lays a finding's path out over its source lines, for the terminal, the page and Markdown alike.

use crate::review::{Entry, Reviewed};
use crate::source::Source;
use coretrace_finding::words::printable;
use coretrace_finding::{Note, Place};
use std::ops::Range;
use unicode_width::UnicodeWidthStr;

/// Longer lines are cut to this many bytes around the mark.
const WIDEST: usize = 200;
const TAB: usize = 4;

#[derive(Clone, Copy)]
pub struct Mark<'a> {
    pub place: &'a Place,
    /// Its position in the path, from 1. A lone fault and a related place have none.
    pub step: Option<usize>,
    pub message: &'a str,
    pub fault: bool,
}

/// The steps of the path that lie in one function.
pub struct Leg<'a> {
    pub start: &'a Place,
    /// How many steps are left out before one of its own.
    pub omitted: usize,
    pub rows: Vec<Row<'a>>,
}

pub enum Row<'a> {
    /// Lines are left out.
    Gap,
    Line(Line<'a>),
    /// A mark whose line cannot be shown.
    Loose(Mark<'a>),
}

pub struct Line<'a> {
    pub number: u32,
    /// Safe to print, and without tabs.
    pub text: String,
    /// Each with its bytes of `text`.
    pub marks: Vec<(Range<usize>, Mark<'a>)>,
}

/// How much to show.
#[derive(Clone, Copy)]
pub struct Extent {
    /// Lines around each mark.
    pub context: u32,
    /// A longer path loses its middle.
    pub steps: usize,
}

/// The steps, then the fault under the given label.
pub fn path<'a>(reviewed: &Reviewed, entry: &'a Entry, label: &'a str, extent: Extent) -> Vec<Leg<'a>> {
    let trace = &entry.finding.trace;
    let steps = (1..).zip(trace).map(|(step, note)| Mark { step: Some(step), ..Mark::of(note) });
    let last = (!trace.is_empty()).then_some(trace.len() + 1);
    let mut marks: Vec<_> = steps.collect();
    if marks.len() > extent.steps {
        marks.drain(extent.steps / 3..marks.len() - (extent.steps - extent.steps / 3));
    }
    marks.push(Mark { place: &entry.finding.place, step: last, message: label, fault: true });

    // A path that comes back to a function joins that function's leg, so that no line is shown twice.
    let (mut stretches, mut reached) = (Vec::<(Vec<Mark>, usize)>::new(), 0);
    for mark in marks {
        let omitted = mark.step.map_or(0, |step| step - reached - 1);
        reached += omitted + 1;
        let is_its =
            |first: &Mark| (&first.place.file, &first.place.function) == (&mark.place.file, &mark.place.function);
        match stretches.iter_mut().find(|(marks, _)| is_its(&marks[0])) {
            Some((marks, left_out)) => {
                marks.push(mark);
                *left_out += omitted;
            }
            None => stretches.push((vec![mark], omitted)),
        }
    }
    stretches.into_iter().map(|(marks, omitted)| Leg { omitted, ..leg(reviewed, &marks, extent.context) }).collect()
}

impl<'a> Mark<'a> {
    pub fn of(note: &'a Note) -> Self {
        Self { place: &note.place, step: None, message: &note.message, fault: false }
    }
}

pub fn leg<'a>(reviewed: &Reviewed, marks: &[Mark<'a>], context: u32) -> Leg<'a> {
    let start = marks[0].place;
    let file = reviewed.file(&start.file);
    let source = file.source();
    let (mut shown, loose): (Vec<Mark>, Vec<Mark>) =
        marks.iter().partition(|mark| source.is_some_and(|source| source.line(mark.place.line).is_some()));
    shown.sort_by_key(|mark| mark.place.line);
    let mut rows = source.map(|source| rows(source, &shown, context)).unwrap_or_default();
    rows.extend(loose.into_iter().map(Row::Loose));
    Leg { start, omitted: 0, rows }
}

fn rows<'a>(source: &Source, marks: &[Mark<'a>], context: u32) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    let plain = |rows: &mut Vec<Row<'a>>, numbers: Range<u32>| {
        rows.extend(numbers.filter_map(|number| line(source, number, &[])).map(Row::Line));
    };
    let mut next = None;
    for marks in marks.chunk_by(|a, b| a.place.line == b.place.line) {
        let number = marks[0].place.line;
        let first = number.saturating_sub(context);
        match next {
            Some(next) if first > next + context + 2 => {
                plain(&mut rows, next..next + context);
                rows.push(Row::Gap);
                plain(&mut rows, first..number);
            }
            _ => plain(&mut rows, next.unwrap_or(first)..number),
        }
        let long = source.line(number).is_some_and(|text| text.len() > WIDEST);
        let shares = marks.chunks(if long { 1 } else { marks.len() });
        rows.extend(shares.filter_map(|marks| line(source, number, marks)).map(Row::Line));
        next = Some(number + 1);
    }
    plain(&mut rows, next.map_or(0..0, |next| next..next + context));
    rows
}

fn line<'a>(source: &Source, number: u32, marks: &[Mark<'a>]) -> Option<Line<'a>> {
    let bytes = source.line(number)?;
    let tokens: Vec<_> = marks.iter().map(|mark| source.token(number, mark.place.column)).collect::<Option<_>>()?;
    let centre = tokens.first().filter(|_| bytes.len() > WIDEST).map_or(0, |token| token.start);
    let from = centre.saturating_sub(WIDEST / 4);
    let to = bytes.len().min(from + if bytes.len() > WIDEST { WIDEST * 3 / 5 } else { WIDEST });
    let lead = if from > 0 { "…" } else { "" };
    let until = |end: usize| format!("{lead}{}", display(&bytes[from..end.min(to)]));
    let text = until(to) + if to < bytes.len() { "…" } else { "" };
    let offset = |end| text.floor_char_boundary(until(end).len());
    let marks = tokens.iter().zip(marks).map(|(token, &mark)| (offset(token.start)..offset(token.end), mark)).collect();
    Some(Line { number, marks, text })
}

fn display(bytes: &[u8]) -> String {
    let mut text = String::new();
    for (index, piece) in String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').split('\t').enumerate() {
        if index > 0 {
            text += &" ".repeat(TAB - text.width() % TAB);
        }
        text += &printable(piece);
    }
    text
}
