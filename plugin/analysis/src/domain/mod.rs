//! Symbolic integers and pointers, and what a path knows about them.
//!
//! A [`Value`] is a linear expression over atoms: a mathematical integer that equals the machine's value modulo its
//! width. Adding, scaling and truncating are therefore exact, and wrapping is settled only where a sign is needed. A
//! pointer is a value with an object's address among its atoms.

mod arithmetic;
mod batch;
mod compare;
mod constraints;
mod evidence;
mod formula;
mod gating;
mod guards;
mod range;
mod terms;
#[cfg(test)]
mod tests;
mod witness;

pub use arithmetic::{LONGEST, fold};
pub use batch::{Batch, Turn};
pub use constraints::{Constraints, Solver};
pub use evidence::Reach;
pub use gating::{Arm, Gating};
pub use guards::{FOR_GOOD, Guard, Guards, Keep, Projected, Test};
pub use range::Range;
pub use terms::{Entry, Kind, Operation, Origin, Stamp, Term, Terms, Traits, Value, Version};
pub use witness::{Refuted, Witness};
