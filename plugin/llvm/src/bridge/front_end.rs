use crate::front_end::keep_declared;
use crate::host::{is_scan, is_system_header, save_declared, saves_declared, wants_uncalled};

#[cxx::bridge(namespace = "coretrace")]
pub mod ffi {
    /// What clang's front end knows of a translation unit, and the IR does not.
    #[derive(Default, Serialize, Deserialize)]
    struct Declared {
        functions: Vec<Signature>,
        counts: Vec<Count>,
        /// The user's function templates, and the methods of their class templates.
        templates: Vec<Template>,
    }

    /// All the declarations of one function.
    #[derive(Serialize, Deserialize)]
    struct Signature {
        /// The linker's.
        name: String,
        system: bool,
        has_prototype: bool,
        /// As they are written, so without `this`.
        parameters: u32,
        variadic: bool,
        /// What a call passes, in order: `this`, the parameters and what the ABI adds, but no place for the result.
        slots: Vec<Slot>,
        claims: Vec<Claim>,
    }

    /// How many of the IR's arguments something is passed in.
    #[derive(Serialize, Deserialize)]
    enum Slot {
        One,
        /// A struct or a wide number, which the target may split, or leave out if it is empty.
        Any,
    }

    /// One attribute. `slot` and `other` are places in [`Signature::slots`], or negative.
    #[derive(Serialize, Deserialize)]
    struct Claim {
        kind: ClaimKind,
        slot: i32,
        other: i32,
        number: u64,
        word: String,
    }

    #[derive(Serialize, Deserialize)]
    enum ClaimKind {
        ToConst,
        NonNull,
        Nullable,
        NoEscape,
        LifetimeBound,
        /// `number` bytes, times the slot `other` if there is one.
        AtLeast,
        /// In the mode `word`, to `other` elements of `number` bytes.
        Access,
        /// In the style `word`. `number` is 0 for a `va_list`, and `other` the first value if that is no variadic one.
        Format,
        ReturnsNonNull,
        ReturnsNullable,
        Malloc,
        /// By the function `word`, as its parameter `number`.
        ReleasedBy,
        AllocSize,
        /// Of the family `word`, as are the next two.
        OwnershipReturns,
        OwnershipTakes,
        OwnershipHolds,
        AnalyzerNoReturn,
    }

    /// A field with `counted_by` or `sized_by`. Offsets and sizes are in bytes.
    #[derive(Serialize, Deserialize)]
    struct Count {
        /// As LLVM names the struct.
        record: String,
        field: String,
        offset: u64,
        count_offset: u64,
        count_size: u64,
        element_size: u64,
        or_null: bool,
    }

    #[derive(Serialize, Deserialize)]
    struct Template {
        name: String,
        file: String,
        line: u32,
    }

    unsafe extern "C++" {
        include!("front_end.h");

        fn register_front_end();
    }

    extern "Rust" {
        fn is_scan() -> bool;
        fn wants_uncalled() -> bool;
        fn is_system_header(path: &str) -> bool;
        fn keep_declared(declared: Declared);
        fn saves_declared() -> bool;
        fn save_declared(declared: &Declared);
    }
}
