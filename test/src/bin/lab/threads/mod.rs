//! The slow checks of the concurrency rules.

mod faults;
pub mod locks;
pub mod races;
