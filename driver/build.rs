//! `cargo install` keeps nothing but programs, so a driver that it builds carries the rest of the installed tree
//! inside it. In every other build this script lists no files, and `make` builds them.

use std::error::Error;
use std::fmt::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, fs, io};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let source = env::current_dir()?.parent().ok_or("the driver is not in its workspace")?.to_owned();

    // Cargo leaves this file in its own checkouts. As another crate's dependency the driver is only a library.
    let bundle = if source.join(".cargo-ok").exists() && option_env!("CARGO_PRIMARY_PACKAGE").is_some() {
        println!("cargo::rerun-if-env-changed=LLVM_VERSIONS");
        let tree = make(&source, &out.join("parts"))?;
        let mut entries = String::new();
        for folder in ["bin", "lib", "include", "share"] {
            list(&tree, Path::new(folder), &mut entries)?;
        }
        let built = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis();
        let name = format!("{}-{built:x}", env::var("CARGO_PKG_VERSION")?);
        format!("Some(Bundle {{ name: {name:?}, entries: &[{entries}] }})")
    } else {
        "None".to_owned()
    };
    Ok(fs::write(out.join("bundle.rs"), bundle)?)
}

/// Builds all but the driver in a folder of links, so that nothing is written to cargo's checkout.
fn make(source: &Path, folder: &Path) -> Result<PathBuf> {
    // An earlier install's links lead to its own checkout.
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let link = folder.join(entry.file_name());
        if entry.file_name() != "target" {
            symlink(entry.path(), link)?;
        }
    }
    let tree = folder.join("target");
    let status = Command::new("make")
        .args(["plugins", "runtime", "names", "files"])
        .current_dir(folder)
        // The cargo that runs this script holds the lock on its own build folder.
        .env("CARGO_BUILD_BUILD_DIR", &tree)
        .stdout(io::stderr())
        .status()
        .map_err(|error| format!("cannot run make: {error}"))?;
    if !status.success() {
        return Err("cannot build the plugin and the runtime. They need make, CMake, a C++ compiler and the \
                    development files of LLVM 19 to 22 (apt install make cmake g++ clang-19 llvm-19-dev libclang-19-dev)"
            .into());
    }
    Ok(tree)
}

fn list(tree: &Path, path: &Path, entries: &mut String) -> Result<()> {
    let whole = tree.join(path);
    let about = whole.symlink_metadata()?;
    if about.is_dir() {
        return fs::read_dir(whole)?.try_for_each(|entry| list(tree, &path.join(entry?.file_name()), entries));
    }
    let content = match about.is_symlink() {
        true => format!("Link({:?})", whole.read_link()?),
        false => format!("File {{ mode: {}, bytes: include_bytes!({whole:?}) }}", about.permissions().mode() & 0o755),
    };
    Ok(writeln!(entries, "({path:?}, coretrace_toolchain::bundle::Content::{content}),")?)
}
