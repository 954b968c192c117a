//! CoreTrace's IR: what the plugin keeps of a translation unit, and all that the engine sees of it.
//!
//! Temporaries are in SSA form. A scalar local whose address is never taken is a [`Variable`], read and written by
//! name, so that a read of an unset one and the user's name for a value both survive. Addresses are byte offsets.

mod declaration;
mod dump;
pub mod facts;
mod function;
mod id;
mod library;
pub mod link;
mod lists;
pub mod memo;
mod module;
mod renumber;
mod validate;

pub use declaration::*;
pub use function::*;
pub use id::*;
pub use library::*;
pub use lists::Lists;
pub use module::*;
pub use renumber::Renumber;
