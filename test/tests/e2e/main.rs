//! End-to-end tests, through the real clang, plugin, driver and runtime.
#[cfg(target_arch = "x86_64")]
mod arm64;
mod concurrency;
mod driver;
mod generated;
mod growth;
mod padding;
mod projects;
mod properties;
mod running;
mod sanitizers;
mod situations;
mod vcalls;
mod wrapper;

mod accuracy;
mod firmware;
mod front;
mod history;
mod interp;
mod lowering;
mod models;
mod names;
mod plugin;
mod reports;
mod runtime_checks;
mod server;
mod smt;
mod stack;
mod static_fixtures;
mod types;
