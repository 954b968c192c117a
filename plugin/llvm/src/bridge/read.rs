#[cxx::bridge(namespace = "coretrace")]
pub mod ffi {
    /// `file` is null where there is no position.
    struct DebugPosition {
        file: *const MDNode,
        line: u32,
        column: u32,
        inlined: bool,
    }

    struct DebugDeclare {
        address: *const Value,
        before: *const Value,
        variable: *const MDNode,
        column: u32,
    }

    /// The fields of any debug node. Those that its kind lacks are zero.
    struct DebugFields {
        tag: u16,
        encoding: u32,
        file: *const MDNode,
        line: u32,
        base: *const MDNode,
        size_bits: u64,
        offset_bits: u64,
        elements: u32,
        parameter: bool,
        artificial: bool,
        has_own_bytes: bool,
    }

    /// A C++ function's name in parts, which are empty if it is none. `parameters` has its parentheses.
    struct Demangled {
        scope: String,
        base: String,
        parameters: String,
        /// A constructor or a destructor.
        is_structor: bool,
    }

    #[namespace = "llvm"]
    unsafe extern "C++" {
        type MDNode;
        type Module;
        type Type;
        type Value;
    }

    // Each checks the kind of what it is given.
    unsafe extern "C++" {
        include!("read.h");

        fn type_size(module: &Module, ty: &Type) -> u64;
        fn field_offset(module: &Module, ty: &Type, index: u32) -> u64;
        fn wchar_size(module: &Module) -> u32;
        fn constant_data(value: &Value) -> &[u8];
        fn switch_case(value: &Value, index: u32) -> *const Value;
        fn demangle_function(symbol: &str) -> Demangled;

        fn debug_position(value: &Value, inlined: u32) -> DebugPosition;
        fn debug_declares(function: &Value, found: &mut Vec<DebugDeclare>);
        fn debug_definition(value: &Value) -> *const MDNode;
        fn debug_unit(module: &Module) -> *const MDNode;
        fn debug_types(module: &Module, found: &mut Vec<usize>);
        fn debug_fields(node: &MDNode) -> DebugFields;
        fn debug_element(node: &MDNode, index: u32) -> *const MDNode;
        fn debug_name(node: &MDNode) -> &[u8];
        fn debug_directory(node: &MDNode) -> &[u8];
    }
}
