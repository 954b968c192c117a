//! What instrumented code, the runtime and the driver agree on.

#![no_std]

pub mod channel;
pub mod event;
pub mod layout;
pub mod machine;
