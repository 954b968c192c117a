//! Builds real projects through the toolchain file and runs their own test suites, in which any finding is news.

use anyhow::{Result, ensure};
use coretrace_test::{checkout, corpus, driver};
use std::process::Command;

const SUITES: [(&str, &[&str]); 2] = [
    ("leveldb", &["-DLEVELDB_BUILD_TESTS=ON", "-DLEVELDB_BUILD_BENCHMARKS=OFF"]),
    ("googletest", &["-Dgtest_build_tests=ON", "-Dgtest_build_samples=ON", "-DBUILD_GMOCK=OFF"]),
];
const CHECKS: &str = "--ct-modules=alloc,bounds,vtable --ct-vtable-diag";

#[derive(clap::Args)]
pub struct Args {
    /// leveldb or googletest [default: both]
    project: Option<String>,
    /// The optimisation level
    #[arg(long, default_value = "2")]
    level: String,
    /// Link the objects of the last run again, instead of compiling anew: enough after a change to the runtime
    #[arg(long)]
    relink: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let chosen = SUITES.iter().filter(|(name, _)| args.project.as_deref().is_none_or(|project| project == *name));
    let mut verdicts = Vec::new();
    for (name, options) in chosen {
        let build = checkout().join(format!("target/suites/{name}-O{}", args.level));
        if !args.relink && build.exists() {
            std::fs::remove_dir_all(&build)?;
        }
        let mut cmake = Command::new("cmake");
        cmake
            .arg("-GNinja")
            .arg("-S")
            .arg(corpus::project(name)?.fetch()?.sources)
            .arg("-B")
            .arg(&build)
            .args(*options);
        cmake.arg("--toolchain").arg(checkout().join("target/lib/cmake/CoreTrace/toolchain.cmake"));
        cmake.args(["C", "CXX"].map(|language| format!("-DCMAKE_{language}_FLAGS=-w -O{} {CHECKS}", args.level)));
        // A new flag for the linker makes Ninja link everything again.
        cmake.arg(format!("-DCMAKE_EXE_LINKER_FLAGS=-DLINK={}", std::process::id())).arg("-DCORETRACE_ANALYZE=OFF");
        corpus::run(&mut cmake)?;
        let cores = format!("-j{}", std::thread::available_parallelism()?);
        ensure!(Command::new("ninja").arg(cores).current_dir(&build).status()?.success(), "{name} does not build");

        let mut ctest = Command::new(driver());
        ctest.args(["exec", "--", "sh", "-c", "ctest --timeout 900; echo $? >ctest.status"]).current_dir(&build);
        let clean = ctest.status()?.success();
        let passed = std::fs::read_to_string(build.join("ctest.status"))?.trim() == "0";
        println!(
            "{name}: its tests {}, with {}",
            if passed { "pass" } else { "fail" },
            if clean { "no finding" } else { "findings" }
        );
        verdicts.push(passed && clean);
    }
    ensure!(!verdicts.is_empty(), "there is no such suite");
    ensure!(!verdicts.contains(&false), "not every suite is clean");
    Ok(())
}
