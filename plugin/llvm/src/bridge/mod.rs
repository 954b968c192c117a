//! The `cxx` declarations. Each file has a header and a source of the same name in `bridge/`.

pub mod edit;
pub mod flow;
pub mod front_end;
pub mod host;
pub mod output;
pub mod read;
