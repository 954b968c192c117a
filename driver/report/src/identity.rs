//! What makes a finding the same one from run to run. It holds no line number, address or process id.

use crate::files::Files;
use crate::source::Source;
use coretrace_finding::words::bare_name;
use coretrace_finding::{Finding, Place};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Identity {
    pub file: String,
    pub function: String,
    pub rule: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub subject: String,
    /// The function in which the path starts, if it is another one: a second bad caller is a second fault.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub from: String,
    /// The statement at fault.
    #[serde(flatten)]
    pub spot: Spot,
    /// The statement by which a leak leaves its function. A record without one stands for every exit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit: Option<Spot>,
}

/// Digests of a statement and of its two neighbours.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Spot {
    pub code: String,
    pub before: String,
    pub after: String,
}

impl Spot {
    fn at(place: &Place, files: &Files) -> Option<Self> {
        let file = files.get(&place.file);
        let source = file.source()?;
        let index = source.outline().statement_at(source.offset(place.line, place.column)?);
        let [code, before, after] =
            [index, index.wrapping_sub(1), index + 1].map(|index| digest(source.outline().code(index), 12));
        Some(Self { code, before, after })
    }
}

impl Identity {
    pub fn of(finding: &Finding, files: &Files) -> Self {
        let place = &finding.place;
        let unread = || Spot { code: digest(words(&finding.message).as_bytes(), 12), ..Spot::default() };
        let start = finding.trace.first().map(|step| &step.place.function).filter(|&start| *start != place.function);
        Self {
            file: files.get(&place.file).portable.clone(),
            function: bare_name(&place.function).into_owned(),
            rule: finding.rule.clone(),
            subject: finding.subject.clone(),
            from: start.map(|start| bare_name(start).into_owned()).unwrap_or_default(),
            spot: Spot::at(place, files).unwrap_or_else(unread),
            exit: finding.exit.as_ref().map(|exit| Spot::at(exit, files).unwrap_or_default()),
        }
    }

    /// Equal for twins: the same fault in two copies of one statement in one function.
    pub fn digest(&self) -> String {
        let parts = [&self.rule, &self.file, &self.function, &self.subject, &self.from, &self.spot.code];
        let parts: Vec<_> =
            parts.into_iter().chain(self.exit.as_ref().map(|exit| &exit.code)).map(String::as_str).collect();
        digest(parts.join("\0").as_bytes(), 32)
    }
}

/// The digest of each statement of a file, between two that stand for its ends.
pub fn statement_digests(source: &Source) -> Vec<String> {
    let outline = source.outline();
    (0..outline.statements() + 2).map(|index| digest(outline.code(index.wrapping_sub(1)), 12)).collect()
}

fn digest(bytes: &[u8], digits: usize) -> String {
    blake3::hash(bytes).to_hex()[..digits].to_owned()
}

/// Stands for a statement that cannot be read. Numbers may be addresses.
fn words(message: &str) -> String {
    message.split(' ').filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect()
}
