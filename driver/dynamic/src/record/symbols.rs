//! From code addresses to places in the source.

use addr2line::Loader;
use coretrace_abi::event::Frame;
use coretrace_finding::Place;
use object::{Object, ObjectSymbol};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

#[derive(Default)]
pub struct Symbolizer {
    /// `None` for a file that is gone or cannot be read.
    modules: HashMap<PathBuf, Option<Loader>>,
}

impl Symbolizer {
    /// The functions at an address of the file, from the innermost inlined one outwards. Without debug information
    /// the place is the file itself, at line 0.
    pub fn places(&mut self, frame: &Frame) -> Vec<Place> {
        let (module, address) = (Path::new(OsStr::from_bytes(frame.module)), frame.offset);
        let loader = self.modules.entry(module.to_owned()).or_insert_with(|| Loader::new(module).ok()).as_ref();
        let symbol = loader.and_then(|loader| loader.find_symbol(address));
        let bare = Place {
            file: module.display().to_string(),
            function: symbol.map_or_else(|| format!("{address:#x}"), str::to_owned),
            ..Place::default()
        };
        let mut places = Vec::new();
        let mut frames = loader.and_then(|loader| loader.find_frames(address).ok());
        while let Some(Ok(Some(frame))) = frames.as_mut().map(|frames| frames.next()) {
            let mut place = bare.clone();
            if let Some(name) = frame.function.as_ref().and_then(|function| function.raw_name().ok()) {
                place.function = name.into_owned();
            }
            if let Some(addr2line::Location { file: Some(file), line, column }) = frame.location {
                (place.file, place.line, place.column) = (tidy(file), line.unwrap_or(0), column.unwrap_or(0));
            }
            places.push(place);
        }
        // Line tables alone hold no linker's names, but the symbol table has that of the outermost function.
        match (places.last_mut(), symbol) {
            (None, _) => places.push(bare),
            (Some(outermost), Some(symbol)) if symbol.starts_with("_Z") => outermost.function = symbol.to_owned(),
            _ => {}
        }
        places
    }

    /// Where a program's `main` starts, or else the program itself.
    pub fn main(&mut self, program: &Path) -> Place {
        let bytes = std::fs::read(program).unwrap_or_default();
        let offset = object::File::parse(&*bytes).ok().and_then(|file| Some(file.symbol_by_name("main")?.address()));
        let frame = Frame { module: program.as_os_str().as_bytes(), offset: offset.unwrap_or(0) };
        self.places(&frame).pop().unwrap_or_default()
    }
}

/// clang reaches the C++ headers through `/usr/bin/../lib/gcc/…/../../../../include`.
pub fn tidy(file: &str) -> String {
    let path = Path::new(file);
    let climbs = path.components().any(|part| part == Component::ParentDir);
    let real = climbs.then(|| path.canonicalize().ok()).flatten();
    real.unwrap_or_else(|| path.components().collect()).display().to_string()
}

/// Whether the place is in code that the user can change: not in a system header, a system library or the runtime.
pub fn is_users(place: &Place) -> bool {
    is_users_file(&place.file)
}

pub fn is_users_file(file: &str) -> bool {
    const SYSTEM: &[&str] = &["/usr/include/", "/usr/lib/", "/usr/lib64/", "/usr/local/include/", "/lib/", "/lib64/"];
    let is_system = file.is_empty()
        || SYSTEM.iter().any(|folder| file.starts_with(folder))
        || ["/include/c++/", "/lib/clang/", "/usr/aarch64-linux-gnu/"].iter().any(|folder| file.contains(folder));
    !is_system
}
