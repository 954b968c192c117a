//! Making a function's summary from the ways in which it ends, and applying one at a call.

mod apply;
mod export;
mod instance;
mod names;
mod needs;

pub use needs::{Latent, Needs};
