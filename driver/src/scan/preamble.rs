//! Parses the headers at the top of an edited source once, and reuses them as a precompiled header.

use super::replace::Changes;
use super::{FileName, Scanner, arguments, depfile};
use coretrace_cache::Digest;
use coretrace_compdb::{Kind, Unit};
use coretrace_toolchain::Scratch;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) struct Preamble {
    pub source: PathBuf,
    text: Vec<u8>,
    /// All that it includes, and their version.
    files: Vec<FileName>,
    version: u64,
    /// Holds the text and the precompiled header.
    folder: Scratch,
}

/// A preamble as one compile uses it.
pub(super) struct InUse {
    preamble: Arc<Preamble>,
    pub changes: Changes,
}

impl InUse {
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.preamble.files.iter().map(|file| file.path.clone())
    }
}

impl Preamble {
    fn precompiled(&self) -> PathBuf {
        self.folder.path().join("preamble.pch")
    }

    /// The text lies beside its source as clang sees it, so that a quoted name finds the same file.
    fn as_header(&self) -> (PathBuf, PathBuf) {
        (self.source.with_added_extension("preamble"), self.folder.path().join("preamble.h"))
    }
}

impl Scanner<'_> {
    /// `None` unless a server holds unsaved text for the source, whose headers compile. Files are written at `stem`.
    pub(super) fn preamble(&self, unit: &Unit, key: &Digest, stem: &Path) -> Option<InUse> {
        let is_plain = matches!(Kind::of(&unit.source), Kind::Source(_)) && !self.modules.is_imported_by(unit);
        let memory = self.args.scan.memory.as_ref().filter(|_| is_plain)?;
        let mut text = std::fs::read(self.args.scan.overlay.text_of(&unit.source)?).ok()?;
        let length = Some(length(&text)).filter(|&length| length > 0)?;
        let known = memory.preambles.lock().unwrap().get(key).cloned();
        let known = known.filter(|it| it.text == text[..length] && it.version == self.version_of(&it.files));
        let preamble = known.or_else(|| self.precompile(unit, &text[..length]).map(Arc::new))?;
        memory.preambles.lock().unwrap().insert(*key, preamble.clone());

        // The rest keeps its lines and columns.
        text[..length].iter_mut().filter(|byte| !b"\r\n".contains(byte)).for_each(|byte| *byte = b' ');
        let rest = stem.with_extension("rest");
        std::fs::write(&rest, text).ok()?;
        let flags = vec!["-Xclang=-fno-validate-pch".into(), "-include-pch".into(), preamble.precompiled().into()];
        let changes = Changes { texts: [(unit.source.clone(), rest), preamble.as_header()].into(), flags };
        Some(InUse { preamble, changes })
    }

    fn precompile(&self, unit: &Unit, text: &[u8]) -> Option<Preamble> {
        let (source, folder) = (unit.source.clone(), Scratch::new().ok()?);
        let mut preamble = Preamble { source, text: text.to_owned(), files: Vec::new(), version: 0, folder };
        let (name, copy) = preamble.as_header();
        std::fs::write(&copy, text).ok()?;

        let (header, depfile) =
            (Unit { source: name.clone(), ..unit.clone() }, preamble.folder.path().join("preamble.d"));
        let mut flags = depfile::flags(&depfile);
        flags.extend([format!("-x{}-header", arguments::language(unit)).into(), "-fpch-instantiate-templates".into()]);
        let changes = Changes { texts: [(name.clone(), copy)].into(), flags };
        let compile = |flags: &[OsString]| self.front_end(&header, &[], flags, &preamble.precompiled());
        self.with_replacements(&header, &depfile, Some(&changes), compile).ok()?;

        let read = depfile::files_read(&depfile, &header, &[])?;
        preamble.files = read.into_iter().filter(|file| *file != name).map(FileName::new).collect();
        preamble.version = self.version_of(&preamble.files);
        Some(preamble)
    }
}

/// How many bytes at the start hold only comments and directives, as far as the last include that no open `#if` follows.
fn length(text: &[u8]) -> usize {
    let (mut at, mut end, mut depth, mut has_included) = (0, 0, 0_u32, false);
    let (mut in_comment, mut goes_on) = (false, false);
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        at += line.len();
        let line = String::from_utf8_lossy(line);
        let code = without_comments(line.trim_start_matches('\u{feff}'), &mut in_comment);
        if !goes_on && !code.trim().is_empty() {
            let Some(directive) = code.trim_start().strip_prefix('#').map(str::trim_start) else { break };
            if directive.starts_with("line") || directive.starts_with(|letter: char| letter.is_ascii_digit()) {
                break;
            }
            depth =
                depth.saturating_sub(directive.starts_with("endif").into()) + u32::from(directive.starts_with("if"));
            has_included |= directive.starts_with("include");
        }
        goes_on = line.trim_end().ends_with('\\');
        if depth == 0 && has_included && !goes_on && !in_comment && line.ends_with('\n') {
            (end, has_included) = (at, false);
        }
    }
    end
}

fn without_comments(mut line: &str, in_comment: &mut bool) -> String {
    let mut code = String::new();
    loop {
        if *in_comment {
            let Some((_, rest)) = line.split_once("*/") else { return code };
            (line, *in_comment) = (rest, false);
        }
        match line.split_once("/*").filter(|(before, _)| !before.contains("//")) {
            Some((before, rest)) => (code, line, *in_comment) = (code + before, rest, true),
            None => return code + line.split("//").next().unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_preamble_ends_with_its_last_whole_include() {
        for (preamble, rest) in [
            ("/* a\n#if */\n#define A \\\n 1\n#include <a>\n", "#define B\nint x;\n#include <b>\n"),
            ("#include <a>\n#ifdef A\n#include <b>\n#endif // A\n", "#if B\n#include <c>\nint x;\n#endif\n"),
            ("", "module;\n#include <a>\n"),
            ("", "#include <a> /* and\n */ int x;\n"),
        ] {
            assert_eq!(super::length(format!("{preamble}{rest}").as_bytes()), preamble.len(), "{preamble}{rest}");
        }
    }
}
