//! Puts the facts into the object, as top-level assembly: only that can make a section that is not loaded, and it
//! passes through bitcode and link-time optimisation untouched.

use coretrace_ir::facts;
use coretrace_llvm::inkwell::module::Module;
use coretrace_llvm::output;
use coretrace_llvm::read::Unit;

/// The lines that enter and leave the section.
struct Section {
    enter: String,
    leave: &'static str,
}

impl Section {
    /// `None` for an object format that has no such sections.
    fn of(module: &Module) -> Option<Self> {
        let triple = Unit::new(module).triple();
        let names = |parts: &[&str]| triple.split('-').any(|part| parts.iter().any(|name| part.starts_with(name)));
        let others = ["wasm", "aix", "xcoff", "zos", "goff", "nvptx", "spir", "dxil"];
        let macho = ["apple", "darwin", "macho"];
        if names(&["elf"]) || !(names(&others) || names(&macho) || names(&["windows", "uefi", "coff"])) {
            // `@progbits` would start a comment on ARM; it is the default.
            Some(Self { enter: format!(".pushsection {},\"\"\n", facts::SECTION), leave: ".popsection\n" })
        } else if names(&macho) {
            // Its names have 16 characters at most, and readers take this one for the full name.
            let name = format!("{:.16}", facts::SECTION.replace('.', "__"));
            Some(Self { enter: format!(".pushsection __DWARF,{name},regular,debug\n"), leave: ".popsection\n" })
        } else if names(&others) {
            None
        } else {
            Some(Self { enter: format!(".section {},\"dr\"\n", facts::SECTION), leave: ".text\n" })
        }
    }

    /// The start of a record's assembly, up to and with `bytes`.
    fn open(&self, bytes: &[u8]) -> Vec<u8> {
        let mut text = Vec::with_capacity(bytes.len() * 3);
        text.extend(self.enter.bytes().chain(*b".ascii \""));
        for &byte in bytes {
            match byte {
                b' '..=b'~' if byte != b'"' && byte != b'\\' => text.push(byte),
                _ => text.extend_from_slice(&[b'\\', b'0' + (byte >> 6), b'0' + (byte >> 3 & 7), b'0' + (byte & 7)]),
            }
        }
        text
    }
}

/// The assembly for one module's record, if the target can hold it.
pub fn record(module: &Module, lowered: &coretrace_ir::Module) -> Option<Vec<u8>> {
    let section = Section::of(module)?;
    let mut text = section.open(&facts::encode(lowered));
    text.extend(b"\"\n".iter().chain(section.leave.as_bytes()));
    Some(text)
}

/// A module's top-level assembly, taken apart.
#[derive(Default)]
pub struct Assembly {
    pub user: Vec<u8>,
    /// The records that an earlier run left, if the input is IR. Those of another version are dropped.
    pub records: Vec<u8>,
}

impl Assembly {
    pub fn of(module: &Module) -> Self {
        let text = output::assembly(module);
        let Some(section) = Section::of(module) else { return Self { user: text, ..Self::default() } };
        let current = section.open(&facts::prefix());
        let mut parts = Self::default();
        let mut lines = text.split_inclusive(|&byte| byte == b'\n');
        while let Some(line) = lines.next() {
            if line != section.enter.as_bytes() {
                parts.user.extend(line);
                continue;
            }
            let record = [line, lines.next().unwrap_or_default(), lines.next().unwrap_or_default()].concat();
            if record.starts_with(&current) {
                parts.records.extend(record);
            }
        }
        parts
    }

    pub fn write(&self, module: &Module) {
        // The records go first, so that they do not depend on the state that the user's assembly leaves.
        output::set_assembly(module, &[&self.records[..], &self.user].concat());
    }
}
