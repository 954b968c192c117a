//! Gives the numbers in a path's notes the names that the source has for them: enumerators, macros and characters.
//!
//! The compiler leaves only the numbers. So each note stands at the operator, the case or the `return` that it speaks of.

use crate::files::Files;
use crate::source::Source;
use coretrace_finding::{Note, Place};

const COMPARISONS: [&str; 6] = ["==", "!=", "<=", ">=", "<", ">"];

pub fn name_all(trace: &mut [Note], files: &Files) {
    for at in 0..trace.len() {
        let (earlier, note) = trace.split_at_mut(at);
        let Note { place, message } = &mut note[0];
        let file = files.get(&place.file);
        let around = || file.source().and_then(|source| Around::new(source, place));
        if let Some((lead @ ("assuming" | "which needs"), rest)) = message.split_once(" `")
            && let Some(condition) = rest.strip_suffix('`')
        {
            if let Some(named) = around().and_then(|around| around.condition(condition)) {
                *message = format!("{lead} `{named}`");
            }
        } else if let Some((_, rest)) = message.strip_prefix("taking case `").and_then(|rest| rest.split_once('`')) {
            if let Some(name) = around().and_then(|around| around.case()) {
                *message = format!("taking case `{name}`{rest}");
            }
        } else if let Some((callee, number)) =
            message.strip_suffix("` here").and_then(|it| it.split_once(" can return `"))
            && let Some(name) = around().and_then(|around| around.result())
        {
            let assumed = |value: &str| format!("assuming that {callee} returns `{value}`");
            if let Some(call) = earlier.iter_mut().rfind(|call| call.message == assumed(number)) {
                call.message = assumed(&name);
            }
            *message = format!("{callee} can return `{name}` here");
        }
    }
}

/// The text of a line on each side of a place.
struct Around<'s> {
    source: &'s Source,
    offset: usize,
    before: &'s str,
    after: &'s str,
}

impl<'s> Around<'s> {
    fn new(source: &'s Source, place: &Place) -> Option<Self> {
        let line = str::from_utf8(source.line(place.line)?).ok()?;
        let (before, after) = line.split_at_checked((place.column as usize).checked_sub(1)?)?;
        Some(Self { source, offset: source.offset(place.line, place.column)?, before: before.trim_end(), after })
    }

    fn condition(&self, shown: &str) -> Option<String> {
        let Some(right) = COMPARISONS.iter().find_map(|sign| self.after.strip_prefix(sign)) else {
            let right = self.after.strip_prefix('&').filter(|right| !right.starts_with(['&', '=']))?;
            return with_mask(shown, constant_of(self.before, right, shown)?);
        };
        let (rest, _) = shown.rsplit_once(' ').filter(|(_, number)| number.parse::<i64>().is_ok())?;
        let named = format!("{rest} {}", constant_of(self.before, right, shown)?);
        let mask = self.before.strip_suffix(')').and_then(|masked| last_operand(masked.trim_end()));
        let mask = mask.filter(|(before, name)| before.ends_with('&') && is_name(name) && !mentions(shown, name));
        Some(mask.and_then(|(_, name)| with_mask(&named, name)).unwrap_or(named))
    }

    /// The label of the statement, if it has only one.
    fn case(&self) -> Option<String> {
        let outline = self.source.outline();
        let label = |statement: usize| {
            let code = str::from_utf8(outline.code(statement)).ok()?.strip_prefix("case")?;
            let (name, rest) = first_operand(code)?;
            Some((name, rest.strip_prefix(':')?))
        };
        let own = outline.statement_at(self.offset);
        let (name, rest) = label(own).or_else(|| label(own.checked_sub(1)?).filter(|(_, rest)| rest.is_empty()))?;
        (is_name(name) && !rest.starts_with("case")).then(|| name.to_owned())
    }

    fn result(&self) -> Option<String> {
        let value = self.after.strip_prefix("return").or_else(|| Some(self.after.split_once('=')?.1))?;
        let (name, rest) = first_operand(value.trim_start())?;
        (is_name(name) && rest.starts_with(';')).then(|| name.to_owned())
    }
}

/// The one of an operator's two operands that is a lone name, and that the note does not show.
fn constant_of<'s>(left: &'s str, right: &'s str, shown: &str) -> Option<&'s str> {
    let starts = |before: &str| before.is_empty() || ["(", "&&", "||", ";", "="].iter().any(|it| before.ends_with(it));
    let ends = |after: &str| after.is_empty() || [")", "&&", "||", ";", "?"].iter().any(|it| after.starts_with(it));
    let left = last_operand(left).filter(|(before, _)| starts(before)).map(|(_, operand)| operand);
    let right = first_operand(right.trim_start()).filter(|(_, after)| ends(after)).map(|(operand, _)| operand);
    match [left, right].map(|operand| operand.filter(|operand| !mentions(shown, operand) || !is_name(operand))) {
        [Some(only), None] | [None, Some(only)] => is_name(only).then_some(only),
        _ => None,
    }
}

/// Puts a name in place of the number in the last `& NUMBER)`.
fn with_mask(shown: &str, name: &str) -> Option<String> {
    let (before, rest) = shown.rsplit_once(" & ")?;
    let (_, after) = rest.split_once(')').filter(|(number, _)| number.parse::<i64>().is_ok())?;
    Some(format!("{before} & {name}){after}"))
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// It is no number.
fn is_name(operand: &str) -> bool {
    !operand.trim_start_matches('-').starts_with(|letter: char| letter.is_ascii_digit())
}

fn mentions(shown: &str, name: &str) -> bool {
    let name = name.rsplit(':').next().unwrap_or(name);
    shown.split(|letter| !is_word(letter)).any(|word| word == name)
}

/// A character, or a qualified name or a number with any sign, and the text that follows.
fn first_operand(text: &str) -> Option<(&str, &str)> {
    let end = match text.strip_prefix('\'') {
        Some(rest) => {
            let escaped = if rest.starts_with('\\') { 2 } else { 0 };
            rest.get(escaped..)?.find('\'')? + escaped + 2
        }
        None => {
            let mut rest = text.strip_prefix('-').unwrap_or(text).strip_prefix(is_word)?.trim_start_matches(is_word);
            while let Some(inner) = rest.strip_prefix("::") {
                rest = inner.trim_start_matches(is_word);
            }
            text.len() - rest.len()
        }
    };
    Some((&text[..end], text[end..].trim_start()))
}

/// The text before such an operand at the end, and the operand.
fn last_operand(text: &str) -> Option<(&str, &str)> {
    let start = match text.strip_suffix('\'') {
        Some(rest) => rest.strip_suffix("\\'").unwrap_or(rest).rfind('\'')?,
        None => {
            let before = text.trim_end_matches(|letter| is_word(letter) || letter == ':');
            (before.len() < text.len()).then(|| before.strip_suffix('-').unwrap_or(before).len())?
        }
    };
    Some((text[..start].trim_end(), &text[start..]))
}
