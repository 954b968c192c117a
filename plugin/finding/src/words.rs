//! Names and words as a finding shows them.

use cpp_demangle::{DemangleOptions, Symbol};
use std::borrow::Cow;

/// The C++ name with its parameters, or the name itself where it is not mangled.
pub fn demangle(name: &str) -> Cow<'_, str> {
    demangle_with(name, DemangleOptions::new())
}

/// The qualified name alone, without parameters or return type.
pub fn bare_name(name: &str) -> Cow<'_, str> {
    demangle_with(name, DemangleOptions::new().no_params().no_return_type())
}

fn demangle_with(name: &str, options: DemangleOptions) -> Cow<'_, str> {
    // Without the prefix, a C function named `f` would be read as the type `float`.
    let symbol = name.starts_with("_Z").then(|| Symbol::new(name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle_with_options(&options).ok()).map_or(name.into(), Cow::Owned)
}

/// The text on one line, with a visible mark for each character that could move a cursor or reorder the display.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_to_show = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(unsafe_to_show) {
        return text.into();
    }
    let shown = |c: char| match c {
        '\t' | '\n' => ' ',
        '\0'..='\x1f' => char::from_u32(0x2400 + c as u32).unwrap_or(char::REPLACEMENT_CHARACTER),
        _ if unsafe_to_show(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.chars().map(shown).collect()
}

/// "1 file", "2 files".
pub fn count(number: impl ToString, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// At most `most` characters, the last of which is then an ellipsis.
pub fn shorten(text: &str, most: usize) -> Cow<'_, str> {
    match text.chars().nth(most) {
        Some(_) => text.chars().take(most - 1).chain(['…']).collect(),
        None => text.into(),
    }
}
