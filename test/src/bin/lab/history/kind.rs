//! The kinds of bug, as a commit message names them and as a tool reports them.

use coretrace_test::accuracy::Family;
use coretrace_test::scan::Warning;
use regex::Regex;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Kind {
    DoubleFree,
    UseAfterFree,
    Leak,
    Null,
    Uninitialised,
    Integer,
    Buffer,
}

/// In the order of [`Kind::ALL`].
static WORDS: LazyLock<[Regex; 7]> = LazyLock::new(|| {
    [
        r"double[- ](free|close|delete)|(freed?|freeing|closed?) .{0,30}twice",
        r"use[- ]after[- ]free|\buaf\b|dangling (pointer|reference)|(access|use|read)\w* .{0,20}freed",
        r"\b(mem)?leak",
        concat!(
            r"null(ptr)?[- ]?(pointer|ptr)?[- ]?(deref|access)|deref\w* .{0,20}null|null[- ](pointer|ptr)\b|",
            r"(missing|add\w*) .{0,12}null[- ]check|(crash|segfault|segv).{0,40}\bnull"
        ),
        r"un-?initiali[sz]ed|\buninit\b",
        concat!(
            r"\b(int|integer|signed|unsigned|size_t|arithmetic|multiplication)[- ](over|under)flow|",
            r"(divi\w+|div)[- ]by[- ](zero|0)|(undefined|invalid|negative|left)[- ]shift|shift exponent"
        ),
        concat!(
            r"(buffer|heap|array)[- ](over|under)|out[- ]of[- ](bound|range (read|write|access))|\boob\b|over-?(read|run)|",
            r"off[- ]by[- ]one|(read|writ)\w* (past|beyond)|invalid (read|write)|overflow"
        ),
    ]
    .map(|words| Regex::new(&format!("(?i){words}")).expect("the pattern is valid"))
});

impl Kind {
    /// A message that names several is taken to mean the first, since that is the cause of the later ones.
    pub const ALL: [Self; 7] = [
        Self::DoubleFree,
        Self::UseAfterFree,
        Self::Leak,
        Self::Null,
        Self::Uninitialised,
        Self::Integer,
        Self::Buffer,
    ];

    pub fn named_in(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|&kind| WORDS[kind as usize].is_match(text))
    }

    pub fn covers(self, warning: &Warning) -> bool {
        let families: &[Family] = match self {
            Self::DoubleFree => &[Family::DoubleFree, Family::UseAfterFree, Family::BadFree],
            Self::UseAfterFree => &[Family::UseAfterFree, Family::DoubleFree, Family::Escape],
            Self::Leak => &[Family::Leak],
            Self::Null => &[Family::Null],
            Self::Uninitialised => &[Family::Unset],
            Self::Integer => &[Family::Wrap, Family::Conversion, Family::Division, Family::Shift],
            Self::Buffer => &[Family::Bounds],
        };
        families.iter().any(|family| family.covers(warning))
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(clap::ValueEnum::to_possible_value(self).expect("no kind is hidden").get_name())
    }
}
