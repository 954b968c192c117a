//! A function of the C++ library, in terms that are the same for libstdc++ and libc++.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LibraryFunction {
    /// Without template arguments and inline namespaces, and by its public class: `std::vector::push_back`.
    pub name: String,
    /// A word for each parameter, as `docs/models.md` lists them: `iterator, T&&`.
    pub parameters: String,
    pub is_const: bool,
    /// Its first argument is the place for its result.
    pub returns_in_place: bool,
    pub is_libcxx: bool,
    /// The first two of its class, or else of its first parameter that has any.
    pub arguments: [TemplateArgument; 2],
    /// What `this` points to, and what the reference that it returns does.
    pub object: Referent,
    pub result: Referent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TemplateArgument {
    pub kind: ArgumentKind,
    /// A type's size in bytes, or 0 if that is not known; a constant's value.
    pub size: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArgumentKind {
    /// A number or a pointer.
    Scalar,
    UniquePointer,
    SharedPointer,
    /// A string or a vector.
    Sequence,
    Constant,
    #[default]
    Other,
}

/// Both are 0 where nothing is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Referent {
    /// Without the padding at its end, where a derived class may use that.
    pub bytes: u64,
    pub align: u64,
}

impl Referent {
    pub fn size(self) -> u64 {
        self.bytes.next_multiple_of(self.align.max(1))
    }
}

impl LibraryFunction {
    /// Its name without its class or namespace.
    pub fn method(&self) -> &str {
        self.name.rsplit("::").next().unwrap_or_default()
    }
}
