//! The user's model files.

use crate::{ModelArgs, Project};
use anyhow::{Context, Result, anyhow};
use coretrace_analysis::{ModelError, ModelFormat, Models};
use coretrace_cache::{Digest, digest};
use coretrace_text::read_text;
use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

/// What scripts for `stack_usage_analyzer` call its own models. Ours stand in for those, and are always loaded.
const SHIPPED_NAMES: [&str; 4] =
    ["default", "resource-lifetime/generic.txt", "stack-escape/generic.txt", "buffer-overflow/generic.txt"];

fn names_shipped_set(file: &Path) -> bool {
    SHIPPED_NAMES.iter().any(|name| file.ends_with(name)) && !file.exists()
}

fn files(args: &ModelArgs) -> impl Iterator<Item = (ModelFormat, &Path)> {
    let formats = [
        (ModelFormat::Resource, &args.resource_model),
        (ModelFormat::Escape, &args.escape_model),
        (ModelFormat::Buffer, &args.buffer_model),
        (ModelFormat::Native, &args.model),
    ];
    let all = formats.into_iter().flat_map(|(format, files)| files.iter().map(move |file| (format, file.as_path())));
    all.filter(|(_, file)| !names_shipped_set(file))
}

fn told(file: &Path, ModelError { line, message }: &ModelError) -> String {
    format!("{}:{line}: {message}", file.display())
}

/// The shipped models and then the user's, and a digest of the user's.
pub(crate) fn load(args: &ModelArgs) -> Result<(Cow<'static, Models>, Digest)> {
    static SHIPPED: LazyLock<Models> = LazyLock::new(Models::shipped);
    let (mut models, mut texts) = (Cow::Borrowed(&*SHIPPED), Vec::new());
    for (format, file) in files(args) {
        let text = read_text(file).with_context(|| format!("cannot read the model {}", file.display()))?;
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        models.to_mut().load(format, &text).map_err(|bad| anyhow!(told(file, &bad)))?;
        texts.push((format as u8, text));
    }
    Ok((models, digest(&texts)))
}

/// A sentence for each line of the user's models that fits nothing in the project.
pub(crate) fn misfits(args: &ModelArgs, models: &Models, project: &Project) -> Vec<String> {
    let each = files(args).zip(models.misfits(project.facts.iter().map(|facts| facts.module())));
    each.flat_map(|((_, file), misfits)| misfits.into_iter().map(move |misfit| told(file, &misfit))).collect()
}
