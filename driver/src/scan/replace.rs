//! Has clang read other text in place of some files, under their own names.

use super::{Scanner, depfile};
use anyhow::{Context, Result};
use coretrace_compdb::Unit;
use serde_json::json;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

/// What one compile has besides the scan's overlay.
#[derive(Default)]
pub(super) struct Changes {
    pub texts: BTreeMap<PathBuf, PathBuf>,
    pub flags: Vec<OsString>,
}

impl Scanner<'_> {
    /// Gives `compile` the flags that it needs. Clang knows a replaced file by one spelling, so if `depfile` shows that
    /// the compile reached one through a link, it runs again with that spelling too.
    pub(super) fn with_replacements<T>(
        &self,
        unit: &Unit,
        depfile: &Path,
        changes: Option<&Changes>,
        compile: impl Fn(&[OsString]) -> Result<T>,
    ) -> Result<T> {
        let overlay = &self.args.scan.overlay;
        let (mut texts, file) = (overlay.texts().clone(), depfile.with_added_extension("json"));
        if texts.is_empty() {
            return compile(&[]);
        }
        texts.extend(overlay.text_of(&unit.source).map(|text| (unit.source.clone(), text.to_owned())));
        let mut flags = vec!["-ivfsoverlay".into(), file.clone().into()];
        if let Some(changes) = changes {
            texts.extend(changes.texts.clone());
            flags.extend_from_slice(&changes.flags);
        }
        loop {
            std::fs::write(&file, describe(&texts)).context("cannot write a temporary file")?;
            let (compiled, known) = (compile(&flags), texts.len());
            for read in depfile::files_read(depfile, unit, &[]).into_iter().flatten() {
                if let Some(text) = overlay.text_of(&read) {
                    texts.entry(without_dots(&read)).or_insert_with(|| text.to_owned());
                }
            }
            if texts.len() == known {
                return compiled;
            }
        }
    }
}

fn describe(texts: &BTreeMap<PathBuf, PathBuf>) -> String {
    let root = |(name, text): (&PathBuf, &PathBuf)| json!({"type": "file", "name": name.to_string_lossy(), "external-contents": text.to_string_lossy()});
    json!({"version": 0, "use-external-names": false, "roots": texts.iter().map(root).collect::<Vec<_>>()}).to_string()
}

/// As clang's overlay reads a path: `..` undoes the name before it, even that of a link.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir { _ = plain.pop() } else { plain.push(part) }
    }
    plain
}
