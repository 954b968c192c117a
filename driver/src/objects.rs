//! Reads the facts that the plugin leaves in objects, archives and binaries.

use crate::Facts;
use anyhow::{Context, Result, bail};
use coretrace_cache::{Digest, Stamp, digest};
use coretrace_compdb::{Kind, PathMap, resolve};
use coretrace_ir::{Module, facts};
use object::read::archive::ArchiveFile;
use object::{FileKind, Object, ObjectSection, ObjectSymbol, ReadCache, ReadRef, SymbolKind};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const DAMAGED: &str = "it is cut short or damaged";
const NO_FACTS: &str = "it holds no facts: it was stripped, or built without -fpass-plugin=libcoretrace.so";

/// What a file is by its first bytes.
#[derive(PartialEq, Eq)]
pub(crate) enum Binary {
    Bitcode,
    Object,
    Neither,
}

pub(crate) fn sniff(path: &Path) -> Binary {
    let mut magic = [0; 4];
    _ = File::open(path).and_then(|mut file| file.read_exact(&mut magic));
    match &magic {
        b"BC\xc0\xde" => Binary::Bitcode,
        b"\x7fELF" | b"!<ar" | b"!<th" => Binary::Object,
        _ if File::open(path).is_ok_and(|file| FileKind::parse(&ReadCache::new(file)).is_ok()) => Binary::Object,
        _ => Binary::Neither,
    }
}

pub(crate) struct Contents {
    /// Each with its source file.
    pub units: Vec<(PathBuf, Facts)>,
    /// The members of an archive that hold no facts, and the sources in a binary that left none.
    pub without_facts: Vec<String>,
}

pub(crate) fn read(path: &Path, map: &PathMap) -> Result<Contents> {
    let data = &ReadCache::new(File::open(path)?);
    let (mut modules, mut without_facts) = (Vec::new(), Vec::new());
    if FileKind::parse(data).context(DAMAGED)? == FileKind::Archive {
        for member in ArchiveFile::parse(data)?.members() {
            let member = member?;
            let name = String::from_utf8_lossy(member.name()).into_owned();
            let (offset, size) = member.file_range();
            let found = match member.is_thin() {
                true => section_of(&path.with_file_name(&name)),
                false => section(data.range(offset, size)),
            };
            match found.with_context(|| format!("cannot read its member {name}"))? {
                Some(records) => modules.extend(facts::decode(&records)?),
                None => without_facts.push(name),
            }
        }
    } else if let Some(records) = section(data)? {
        modules = facts::decode(&records)?;
        without_facts = linked_without_facts(&object::File::parse(data)?, &modules);
    }
    if modules.is_empty() {
        bail!(NO_FACTS);
    }
    let units = modules.into_iter().map(|module| placed(module, path, map)).collect();
    Ok(Contents { units, without_facts })
}

/// The sources that the C library and the compiler add to every program.
const START_UP: [&str; 6] = ["crtstuff.c", "abi-note.c", "elf-init.c", "static-reloc.c", "crtbegin.c", "crtend.c"];

/// A compiler names its source in each object's symbols, without the folder, and the linker keeps that.
fn linked_without_facts<'a>(file: &object::File<'a, impl ReadRef<'a>>, modules: &[Module]) -> Vec<String> {
    let symbols = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::File);
    let mut names: Vec<_> = symbols.filter_map(|symbol| Path::new(symbol.name().ok()?).file_name()).collect();
    for module in modules {
        if let Some(at) = names.iter().position(|name| Some(*name) == Path::new(&module.source).file_name()) {
            names.swap_remove(at);
        }
    }
    names.retain(|name| {
        matches!(Kind::of(name.as_ref()), Kind::Source(_)) && !START_UP.iter().any(|known| name == known)
    });
    names.into_iter().map(|name| name.to_string_lossy().into_owned()).collect()
}

/// Paths that the build left relative start at the folder that it recorded, else at ours.
fn placed(mut module: Module, object: &Path, map: &PathMap) -> (PathBuf, Facts) {
    let directory = resolve(&std::env::current_dir().unwrap_or_default(), &module.directory);
    let place = |path: &str| map.resolve(&directory, path).to_string_lossy().into_owned();
    module.files.values_mut().iter_mut().for_each(|file| file.path = place(&file.path));
    let source = if module.source.is_empty() { object.to_owned() } else { place(&module.source).into() };
    module.source = source.to_string_lossy().into_owned();
    module.directory = place(".");
    let record = facts::encode(&module);
    (source, Facts::new(module, record))
}

pub(crate) fn section_of(object: &Path) -> Result<Option<Vec<u8>>> {
    section(&ReadCache::new(File::open(object)?))
}

fn section<'a>(data: impl ReadRef<'a>) -> Result<Option<Vec<u8>>> {
    if FileKind::parse(data).is_err() {
        return Ok(None);
    }
    let file = object::File::parse(data).context(DAMAGED)?;
    let Some(section) = file.section_by_name(facts::SECTION) else { return Ok(None) };
    Ok(Some(section.uncompressed_data()?.into_owned()))
}

/// Tells one build of a program or library from another. The linker's build id also holds across copies, so that a
/// cache is still good on the next CI machine.
pub(crate) fn identity(program: &Path) -> Digest {
    let by_build_id = || {
        let data = ReadCache::new(File::open(program).ok()?);
        let id = object::File::parse(&data).ok()?.build_id().ok()??;
        Some(digest(&(id, (&data).len().ok()?)))
    };
    by_build_id().unwrap_or_else(|| digest(&Stamp::of(program)))
}
