//! The stored form of a [`Module`]. The linker concatenates the records of a program's objects.

use crate::Module;
use std::fmt;

/// The object-file section that holds the records. It is not loaded, and `strip` removes it.
pub const SECTION: &str = ".debug_coretrace";

/// Changes with every change to the IR's types.
pub const VERSION: u32 = 6;

const MAGIC: &[u8; 4] = b"CTRF";

#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    Version(u32),
    Damaged,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::Version(found) => write!(f, "its facts have version {found}, not {VERSION}: build it again"),
            Error::Damaged => f.write_str("its facts are damaged: build it again"),
        }
    }
}

impl std::error::Error for Error {}

/// How every record of this version starts.
pub fn prefix() -> Vec<u8> {
    [*MAGIC, VERSION.to_le_bytes()].concat()
}

/// One record: the magic, the version, the body's length and the body.
pub fn encode(module: &Module) -> Vec<u8> {
    let body = postcard::to_stdvec(module).expect("a module has no unsized or failing parts");
    [&prefix()[..], &(body.len() as u64).to_le_bytes(), &body].concat()
}

/// Every record of a section. Each module is valid.
pub fn decode(mut section: &[u8]) -> Result<Vec<Module>, Error> {
    let mut modules = Vec::new();
    while !section.is_empty() {
        let rest = section.strip_prefix(MAGIC).ok_or(Error::Damaged)?;
        let (version, rest) = rest.split_first_chunk().ok_or(Error::Damaged)?;
        if u32::from_le_bytes(*version) != VERSION {
            return Err(Error::Version(u32::from_le_bytes(*version)));
        }
        let (length, rest) = rest.split_first_chunk().ok_or(Error::Damaged)?;
        let (body, rest) = rest.split_at_checked(u64::from_le_bytes(*length) as usize).ok_or(Error::Damaged)?;
        let module: Module = postcard::from_bytes(body).map_err(|_| Error::Damaged)?;
        module.validate().map_err(|_| Error::Damaged)?;
        modules.push(module);
        section = rest;
    }
    Ok(modules)
}
