//! Source files, and which of them belong to the system.

use coretrace_ir::{FileId, Location, SourceFile, Table};
use coretrace_llvm::read::{Node, Unit, Value};
use rustc_hash::FxHashMap;
use std::path::{Component, Path, PathBuf};

/// Stands for the header of a library function that has no debug information.
const UNNAMED_HEADER: &str = "<system header>";

pub struct Files<'m> {
    pub table: Table<FileId, SourceFile>,
    pub directory: String,
    system_directories: &'m [PathBuf],
    has_debug_info: bool,
    by_node: FxHashMap<Node<'m>, FileId>,
    by_path: FxHashMap<PathBuf, FileId>,
}

impl<'m> Files<'m> {
    pub const MAIN: FileId = FileId(0);

    pub fn new(unit: Unit<'m>, system_directories: &'m [PathBuf]) -> Self {
        let compile_unit = unit.compile_unit();
        let directory = compile_unit.map(|node| node.directory().into_owned()).unwrap_or_default();
        let mut files = Self {
            table: Table::default(),
            system_directories,
            directory,
            has_debug_info: compile_unit.is_some(),
            by_node: FxHashMap::default(),
            by_path: FxHashMap::default(),
        };
        files.add(unit.source().into_owned());
        files.table[Self::MAIN].system = false;
        files
    }

    pub fn add(&mut self, path: String) -> FileId {
        *self.by_path.entry(normal(&self.directory, path.as_ref())).or_insert_with_key(|whole| {
            let system = path == UNNAMED_HEADER || is_system_header(whole, &self.directory, self.system_directories);
            self.table.push(SourceFile { path, system })
        })
    }

    fn id(&mut self, file: Node<'m>) -> FileId {
        if let Some(&id) = self.by_node.get(&file) {
            return id;
        }
        // Clang moves the part that a path shares with the working directory into `directory`.
        let (directory, name) = (file.directory(), file.name());
        let base = if directory == self.directory { "" } else { &directory };
        let id = self.add(Path::new(base).join(&*name).to_string_lossy().into_owned());
        self.by_node.insert(file, id);
        id
    }

    pub fn is_system(&self, location: Location) -> bool {
        self.table[location.file].system
    }

    /// Where a function or a variable is declared.
    pub fn declared(&mut self, node: Node<'m>, column: u32) -> Option<Location> {
        Some(Location { file: self.id(node.file()?), line: node.line(), column })
    }

    /// An instruction's own line. Library code that was inlined takes the line of the call.
    pub fn of_instruction(&mut self, inst: Value<'m>) -> Option<Location> {
        (0..).map_while(|level| inst.position(level)).find_map(|position| {
            let location = Location { file: self.id(position.file), line: position.line, column: position.column };
            (location.line != 0 && !(position.inlined && self.is_system(location))).then_some(location)
        })
    }

    pub fn of_function(&mut self, function: Value<'m>) -> Location {
        match function.definition().and_then(|node| self.declared(node, 0)) {
            Some(location) if location.line != 0 => location,
            // The compiler made it, as it does a global's initialiser.
            Some(location) => {
                let mut code = function.entry().into_iter().flat_map(Value::instructions);
                code.find_map(|inst| self.of_instruction(inst)).unwrap_or(location)
            }
            None => {
                // The compiler's own headers hide their inline functions from the debugger.
                let hidden = self.has_debug_info && function.has_attribute("alwaysinline");
                let library = hidden || has_library_name(&function.name());
                Location {
                    file: if library { self.add(UNNAMED_HEADER.into()) } else { Self::MAIN },
                    line: 0,
                    column: 0,
                }
            }
        }
    }
}

/// The whole path, without `.` and `..`.
fn normal(directory: &str, path: &Path) -> PathBuf {
    let mut whole = PathBuf::new();
    for part in Path::new(directory).join(path).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if whole.file_name().is_some() => drop(whole.pop()),
            _ => whole.push(part),
        }
    }
    whole
}

/// Whether a header lies in a usual place of the system's, or under one of `folders`. Paths start at `directory`.
pub fn is_system_header(path: &Path, directory: &str, folders: &[PathBuf]) -> bool {
    let whole = normal(directory, path);
    is_system(&whole) || folders.iter().any(|folder| whole.starts_with(normal(directory, folder)))
}

fn is_system(path: &Path) -> bool {
    const MARKS: [&str; 10] = [
        "/usr/include/",
        "/usr/local/include/",
        "/include/c++/",
        "/lib/clang/",
        "/lib64/clang/",
        "/lib/gcc/",
        "/lib/gcc-cross/",
        "/lib/clang-runtimes/",
        "/sysroot/include/",
        "/picolibc/include/",
    ];
    // A cross toolchain keeps its C library's headers in `TRIPLE/include`.
    let is_triple = |name: &str| {
        name == "avr"
            || ["-eabi", "-eabihf", "-elf", "-mingw32"].iter().any(|end| name.ends_with(end))
            || ["-linux-gnu", "-linux-musl"].iter().any(|part| name.contains(part))
    };
    let path = path.to_string_lossy();
    MARKS.iter().any(|mark| path.contains(mark))
        || path.split_once("/include/").is_some_and(|(before, _)| before.rsplit('/').next().is_some_and(is_triple))
}

/// Whether the name lies in `std`, or in a namespace that the C++ libraries or the compiler reserve.
pub fn has_library_name(name: &str) -> bool {
    let Some(mangled) = name.strip_prefix("_Z") else { return name.starts_with("__clang_") };
    let scope = mangled.trim_start_matches(['Z', 'N', 'K', 'V', 'R', 'O', 'L']);
    ["St", "Sa", "Sb", "Ss", "Si", "So", "Sd", "9__gnu_cxx", "10__cxxabiv1", "nwmPv", "nwjPv", "dlPvS_"]
        .iter()
        .any(|start| scope.starts_with(start))
}
