//! Where faults can be planted. The rules read only the text and the compiler's line table, never a finding.

use crate::outline::{self, Function};
use crate::peers::kept;
use anyhow::Result;
use coretrace_test::accuracy::Family;
use coretrace_test::corpus::Entry;
use regex::{Regex, escape};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Kind {
    DropFree,
    RepeatFree,
    DropNullCheck,
    ShrinkBuffer,
    WidenBound,
}

/// The functions of the main file, which holds `text`.
pub fn functions(entry: &Entry, text: &str) -> Result<Vec<Function>> {
    let mut functions = kept(&format!("{:?}{text}", entry.arguments), || outline::functions(entry, &[]))?;
    functions.retain(|function| function.file == entry.file);
    Ok(functions)
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static FREE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(\s*)(\w*(?:free|Free)\([^;]+\);|delete(?:\[\])? [^;]+;)\s*$"));
static NULL_CHECK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\bif ?\( ?(?:!(\w+)|(\w+) ?== ?(?:NULL|nullptr|0)) ?\)"));
static ARRAY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(\s+(?:(?:unsigned|struct|const) )*\w+ +\*?(\w+))\[([^\]]+)\];"));
static SPARE_BYTE: LazyLock<Regex> = LazyLock::new(|| pattern(r"([mM]alloc\w*\(.*\w\)?) ?\+ ?1( ?\);)"));
static BOUND: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\bfor ?\([^;]*; ?(\w+) ?)<( ?[^<=;&|][^;&|]*;)"));

impl Kind {
    pub const ALL: [Self; 5] =
        [Self::DropFree, Self::RepeatFree, Self::DropNullCheck, Self::ShrinkBuffer, Self::WidenBound];

    /// The findings that count as finding it.
    pub fn families(self) -> &'static [Family] {
        match self {
            Self::DropFree => &[Family::Leak],
            Self::RepeatFree => &[Family::DoubleFree, Family::UseAfterFree],
            Self::DropNullCheck => &[Family::Null],
            Self::ShrinkBuffer | Self::WidenBound => &[Family::Bounds, Family::Unset],
        }
    }

    /// Whether the line has the look of a site. It is quick, and needs no compile.
    pub fn may_fit(self, line: &str) -> bool {
        match self {
            Self::DropFree | Self::RepeatFree => FREE.is_match(line),
            Self::DropNullCheck => NULL_CHECK.is_match(line),
            Self::ShrinkBuffer => ARRAY.is_match(line) || SPARE_BYTE.is_match(line),
            Self::WidenBound => BOUND.is_match(line),
        }
    }

    /// Line `number` with the fault in it, if the rest of its function shows that the change does harm.
    pub fn plant(self, lines: &[&str], number: u32, function: &Function) -> Option<String> {
        let line = lines[number as usize - 1];
        let code = |range: RangeInclusive<u32>| function.code.range(range).map(|&number| lines[number as usize - 1]);
        let later = |count: u32, text: &str| {
            let wanted = pattern(text);
            code(number..=number.saturating_add(count)).any(|line| wanted.is_match(line))
        };
        // A declaration has no code of its own.
        if let (Self::ShrinkBuffer, Some(array)) = (self, ARRAY.captures(line)) {
            let name = escape(&array[2]);
            let follows_its_size = later(u32::MAX, &format!(r"(?i)size\w*[ (]+{name}\b"));
            let used = later(u32::MAX, &format!(r"[^.>\w]{name}\b")) && !line.trim_start().starts_with("return");
            let shrunk = format!("{}[({}) / 2];{}", &array[1], &array[3], &line[array[0].len()..]);
            return (used && !follows_its_size && &array[3] != "1").then_some(shrunk);
        }
        function.code.contains(&number).then_some(())?;
        let planted = match self {
            // The call gives a value to the line before it.
            Self::DropFree | Self::RepeatFree if lines[..number as usize - 1].last()?.trim_end().ends_with('=') => {
                return None;
            }
            Self::DropFree => FREE.replace(line, "$1{}"),
            Self::RepeatFree => FREE.replace(line, "$1{ $2 $2 }"),
            Self::DropNullCheck => {
                let check = NULL_CHECK.captures(line)?;
                let name = check.get(1).or(check.get(2))?.as_str();
                later(12, &format!(r"[^.>\w]{name}(->|\[)")).then(|| NULL_CHECK.replace(line, "if (0)"))?
            }
            Self::ShrinkBuffer => SPARE_BYTE.replace(line, "$1$2"),
            Self::WidenBound => {
                let counter = &BOUND.captures(line)?[2];
                later(3, &format!(r"\[{counter}\]")).then(|| BOUND.replace(line, "$1<=$3"))?
            }
        };
        Some(planted.into_owned())
    }
}
