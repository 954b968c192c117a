#[cxx::bridge(namespace = "coretrace")]
pub mod ffi {
    #[namespace = "llvm"]
    unsafe extern "C++" {
        type Value = crate::bridge::read::ffi::Value;
        type MDNode = crate::bridge::read::ffi::MDNode;
    }

    unsafe extern "C++" {
        include!("edit.h");

        fn retire(value: &Value);
        /// No handle to a retired value may be left.
        unsafe fn bury_retired();
        fn move_before(inst: &Value, before: &Value);
        fn split_if(condition: &Value, before: &Value, rare: bool) -> *const Value;
        fn first_insertion_point(block: &Value) -> *const Value;
        fn copy_position(from: &Value, to: &Value);
        fn describe_through(local: &Value, holder: &Value, offset: i64);

        fn marks(inst: &Value) -> u32;
        fn add_mark(inst: &Value, mark: u32);
        fn has_metadata(inst: &Value, kind: &str) -> bool;
        fn loads_vtable(inst: &Value) -> bool;
        fn is_must_tail(call: &Value) -> bool;
        fn may_write(call: &Value) -> bool;
        fn may_be_replaced(symbol: &Value) -> bool;
        fn is_resolver(function: &Value) -> bool;
        fn is_flexible_array(ty: &MDNode) -> bool;
        fn stored_size(within: &Value, value: &Value) -> u64;

        fn is_left_alone(global: &Value) -> bool;
        fn has_dynamic_initialiser(global: &Value) -> bool;
        fn inline_position_into(inst: &Value, name: &str);

        fn pad_global(global: &Value, padding: u64, alignment: u32) -> *const Value;
        fn join_comdat(symbol: &Value, member: &Value);
        fn run_at_load(function: &Value, unload: bool, priority: i32);
    }
}
