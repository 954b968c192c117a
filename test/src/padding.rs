//! Makes every function of a source too long to inline, without changing what it does or any line's number.

use anyhow::Result;
use regex::{Captures, Regex};
use std::fs;
use std::path::Path;

const STATEMENTS: usize = 1000;

/// Pads each source and header under a folder, in place.
pub fn pad_all(folder: &Path) -> Result<()> {
    let parameters = r"\((?:[^(){};]|\((?:[^(){};]|\([^(){};]*\))*\))*\)";
    let start = Regex::new(&format!(r"(\w+) ?{parameters}(?:\s*(?:const|noexcept|override))*\s*\{{"))?;
    let padding = "padding ^= 5; if (padding == 7) padding = 3; ".repeat(STATEMENTS / 2);
    let pad = |found: &Captures| match &found[1] {
        "if" | "for" | "while" | "switch" | "catch" | "return" | "sizeof" => found[0].to_owned(),
        _ => format!("{} {{ unsigned padding = 1; {padding}}}", &found[0]),
    };
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            pad_all(&path)?;
        } else if path.extension().is_some_and(|it| ["c", "cc", "cpp", "h", "hpp"].iter().any(|known| it == *known)) {
            fs::write(&path, &*start.replace_all(&fs::read_to_string(&path)?, pad))?;
        }
    }
    Ok(())
}
