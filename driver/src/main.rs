use coretrace_toolchain::bundle::Bundle;

/// The engine makes and drops small values all the time, on every core.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    let bundle: Option<Bundle> = include!(concat!(env!("OUT_DIR"), "/bundle.rs"));
    if let Some(bundle) = bundle {
        bundle.carry();
    }
    coretrace_driver::main(std::env::args_os().collect())
}
