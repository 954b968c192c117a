//! Text for a terminal. Each finding opens with a line in the compiler's form, which editors can follow.

use super::excerpt::{self, Extent, Leg, Mark, Row};
use super::{Palette, corroboration, labels, level};
use crate::model::{RUNTIME_TOOL, STATIC_TOOL};
use crate::review::{Entry, Reviewed};
use coretrace_finding::words::{bare_name, count, printable};
use std::fmt::{Error, Result, Write};
use unicode_width::UnicodeWidthStr;

const EXTENT: Extent = Extent { context: 0, steps: 24 };
/// Some tools' titles only repeat the message.
const LONGEST_LABEL: usize = 70;

pub fn render(reviewed: &Reviewed, palette: Palette) -> std::result::Result<String, Error> {
    let mut text = String::new();
    for entry in &reviewed.entries {
        let mut writer = Writer::new(&mut text, reviewed, entry, palette);
        writer.heading()?;
        writer.body()?;
        text.push('\n');
    }
    Ok(text + &reviewed.report.summary)
}

/// All but the heading, without colour.
pub fn body(reviewed: &Reviewed, entry: &Entry) -> std::result::Result<String, Error> {
    let mut text = String::new();
    Writer::new(&mut text, reviewed, entry, Palette::default()).body()?;
    Ok(text)
}

struct Writer<'a> {
    out: &'a mut String,
    reviewed: &'a Reviewed,
    entry: &'a Entry,
    palette: Palette,
    gutter: usize,
}

impl<'a> Writer<'a> {
    fn new(out: &'a mut String, reviewed: &'a Reviewed, entry: &'a Entry, palette: Palette) -> Self {
        let finding = &entry.finding;
        let lines = finding.trace.iter().chain(&finding.related).map(|note| note.place.line);
        let gutter = lines.fold(finding.place.line, u32::max).to_string().len().max(3) + 1;
        Self { out, reviewed, entry, palette, gutter }
    }

    fn heading(&mut self) -> Result {
        let Self { palette, entry: entry @ Entry { finding, tool, .. }, .. } = *self;
        let own = [STATIC_TOOL, RUNTIME_TOOL].contains(&tool.as_str());
        let labels = if own { labels(entry) } else { format!("{tool}: {}", labels(entry)) };
        writeln!(
            self.out,
            "{} {} {} {}",
            palette.strong(format_args!("{}:", printable(&self.reviewed.locate(&finding.place)))),
            palette.severity(finding.severity, format_args!("{}:", level(finding.severity))),
            palette.strong(printable(&finding.message)),
            palette.faint(format_args!("[{}]", printable(&labels))),
        )
    }

    fn body(&mut self) -> Result {
        let Self { palette, reviewed, entry, .. } = *self;
        let finding = &entry.finding;
        let title = reviewed.rule(entry).map(|rule| rule.title.as_str());
        let label = title.filter(|title| (1..=LONGEST_LABEL).contains(&title.len())).unwrap_or("here");
        let legs = excerpt::path(reviewed, entry, label, EXTENT);
        let bare = matches!(legs[0].rows[..], [Row::Loose(_)]) && legs.len() == 1;
        if !bare || !finding.place.function.is_empty() {
            for (index, leg) in legs.iter().enumerate() {
                if leg.omitted > 0 {
                    self.rail("", '┆', &palette.faint(format_args!("{} not shown", count(leg.omitted, "step"))))?;
                }
                self.title(leg, if index == 0 { '╭' } else { '├' }, legs.len() > 1)?;
                self.rows(leg)?;
            }
        }
        for note in &finding.related {
            let place = palette.strong(format_args!("{}:", printable(&reviewed.locate(&note.place))));
            writeln!(self.out, "{place} {} {}", palette.step("note:"), printable(&note.message))?;
            let mut on_path = finding.trace.iter().map(|step| &step.place).chain([&finding.place]);
            let leg = excerpt::leg(reviewed, &[Mark { message: "", ..Mark::of(note) }], 0);
            if !on_path.any(|place| (&place.file, place.line) == (&note.place.file, note.place.line))
                && !matches!(leg.rows[..], [Row::Loose(_)])
            {
                self.rows(&leg)?;
            }
        }
        corroboration(entry).map_or(Ok(()), |others| self.rail("", '=', &palette.strong(printable(&others))))
    }

    fn title(&mut self, leg: &Leg, corner: char, with_place: bool) -> Result {
        let function = bare_name(&leg.start.function);
        let place = self.reviewed.locate(leg.start);
        let title = match (printable(&function), self.palette.faint(printable(&place))) {
            (function, _) if function.is_empty() && !with_place => return Ok(()),
            (function, place) if function.is_empty() => place,
            (function, _) if !with_place => format!("in {}", self.palette.strong(function)),
            (function, place) => format!("in {}  {place}", self.palette.strong(function)),
        };
        writeln!(self.out, "{} {title}", self.palette.faint(format_args!("{:1$} {corner}─", "", self.gutter)))
    }

    fn rows(&mut self, leg: &Leg) -> Result {
        let lines = leg.rows.iter().filter_map(|row| if let Row::Line(line) = row { Some(&line.text) } else { None });
        let indents = lines.filter(|text| !text.trim().is_empty()).map(|t| t.len() - t.trim_start_matches(' ').len());
        // Deeply nested code is moved left, to leave room for the labels.
        let shift = indents.min().unwrap_or(0).saturating_sub(4);
        for row in &leg.rows {
            match row {
                Row::Gap => self.rail("", '┆', "")?,
                Row::Loose(mark) => {
                    let line = if mark.place.line == 0 { String::new() } else { mark.place.line.to_string() };
                    self.rail(&line, '·', &self.label("", mark))?;
                }
                Row::Line(line) => {
                    self.rail(&line.number.to_string(), '│', line.text.trim_end().get(shift..).unwrap_or_default())?;
                    for (bytes, mark) in &line.marks {
                        let indent = line.text[..bytes.start].width().saturating_sub(shift);
                        let width = line.text[bytes.clone()].width().max(1);
                        let underline = if mark.fault { "^" } else { "─" }.repeat(width) + " ";
                        self.rail("", '│', &format!("{:indent$}{}", "", self.label(&underline, mark)))?;
                    }
                }
            }
        }
        Ok(())
    }

    fn label(&self, underline: &str, mark: &Mark) -> String {
        let step = mark.step.map(|step| format!("({step}) ")).unwrap_or_default();
        let label = format!("{underline}{step}{}", printable(mark.message));
        match mark.fault {
            true => self.palette.severity(self.entry.finding.severity, label.trim_end()),
            false => self.palette.step(label.trim_end()),
        }
    }

    fn rail(&mut self, number: &str, rail: char, text: &str) -> Result {
        let gap = if text.is_empty() { "" } else { " " };
        writeln!(self.out, "{}{gap}{text}", self.palette.faint(format_args!("{number:>0$} {rail}", self.gutter)))
    }
}
