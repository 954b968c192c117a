//! The call graph of a linked program. Calls through pointers are resolved by a field-based, flow-insensitive
//! points-to analysis.

pub mod constants;
pub mod link;
pub mod pointers;
pub mod vectors;
