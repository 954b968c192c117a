//! The user's model files.

use crate::ModelArgs;
use anyhow::{Context, Result, anyhow};
use coretrace_analysis::{ModelFormat, Models};
use coretrace_cache::{Digest, digest};
use coretrace_text::read_text;
use std::path::Path;

/// What scripts for `stack_usage_analyzer` call its own models. Ours stand in for those, and are always loaded.
const SHIPPED_NAMES: [&str; 4] =
    ["default", "resource-lifetime/generic.txt", "stack-escape/generic.txt", "buffer-overflow/generic.txt"];

fn names_shipped_set(file: &Path) -> bool {
    SHIPPED_NAMES.iter().any(|name| file.ends_with(name)) && !file.exists()
}

/// The shipped models and then the user's, and a digest of the user's.
pub(crate) fn load(args: &ModelArgs) -> Result<(Models, Digest)> {
    let mut models = Models::shipped();
    let mut texts = Vec::new();
    let formats = [
        (ModelFormat::Resource, &args.resource_model),
        (ModelFormat::Escape, &args.escape_model),
        (ModelFormat::Buffer, &args.buffer_model),
        (ModelFormat::Native, &args.model),
    ];
    for (format, files) in formats {
        for file in files.iter().filter(|file| !names_shipped_set(file)) {
            let text = read_text(file).with_context(|| format!("cannot read the model {}", file.display()))?;
            let text = text.replace("\r\n", "\n").replace('\r', "\n");
            models.load(format, &text).map_err(|bad| anyhow!("{}:{}: {}", file.display(), bad.line, bad.message))?;
            texts.push((format as u8, text));
        }
    }
    Ok((models, digest(&texts)))
}
