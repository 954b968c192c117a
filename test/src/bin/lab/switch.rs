//! Builds projects as their own sanitizer jobs do, but with our compiler, and runs their test suites.

use anyhow::{Context, Result, ensure};
use coretrace_test::corpus::{self, SANITIZED};
use coretrace_test::{checkout, driver};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Without tail calls, the stack of a leak names the line that allocates.
const SANITIZERS: &str = "-g -O1 -fno-optimize-sibling-calls -fsanitize=address,undefined";

#[derive(clap::Args)]
pub struct Args {
    /// The projects, by name; all of them if none is given
    names: Vec<String>,
    /// The flags of our build
    #[arg(long, default_value = SANITIZERS, allow_hyphen_values = true)]
    flags: String,
}

/// The folder of a project's CMakeLists.txt, and its options.
fn configuration(name: &str) -> (&'static str, &'static [&'static str]) {
    match name {
        "expat" => ("expat", &["-DEXPAT_BUILD_DOCS=OFF", "-DEXPAT_BUILD_EXAMPLES=OFF"]),
        // Its tests of the shared library load it into Python.
        "cmark" => (".", &["-DCMARK_SHARED=OFF"]),
        "pcre2" => (".", &["-DPCRE2_SUPPORT_LIBREADLINE=OFF", "-DPCRE2_SUPPORT_LIBEDIT=OFF"]),
        "jansson" => (".", &["-DJANSSON_BUILD_DOCS=OFF"]),
        _ => (".", &[]),
    }
}

struct Suite<'a> {
    name: &'a str,
    sources: PathBuf,
    flags: &'a str,
}

impl Suite<'_> {
    /// Builds it with a C and a C++ compiler, and gives the folder.
    fn build(&self, label: &str, [cc, cxx]: [PathBuf; 2], flags: &str) -> Result<PathBuf> {
        let (build, (folder, options)) =
            (checkout().join("target/switch").join(label).join(self.name), configuration(self.name));
        if build.exists() {
            fs::remove_dir_all(&build)?;
        }
        let mut cmake = Command::new("cmake");
        cmake.arg("-S").arg(self.sources.join(folder)).arg("-B").arg(&build).args(options);
        corpus::run(cmake.env("CC", cc).env("CXX", cxx).env("CFLAGS", flags).env("CXXFLAGS", flags))?;
        // Debian's patches to Expat need this macro as its autotools build defines it.
        if let Ok(header) = fs::read_to_string(build.join("expat_config.h")) {
            fs::write(build.join("expat_config.h"), header.replace("#define XML_DTD\n", "#define XML_DTD 1\n"))?;
        }
        let cores = format!("-j{}", std::thread::available_parallelism()?);
        corpus::run(Command::new("make").arg(cores).current_dir(&build))?;
        Ok(build)
    }

    /// Runs the tests through a launcher. Gives what that prints, and CTest's summary.
    fn test(&self, build: &Path, launcher: &mut Command) -> Result<(Vec<u8>, String)> {
        launcher.args(["sh", "-c", "ctest --timeout 900 >ctest.log 2>&1; true"]).current_dir(build);
        let printed = launcher.env("srcdir", &self.sources).output()?.stdout;
        let log = fs::read_to_string(build.join("ctest.log"))?;
        Ok((printed, log.lines().find(|line| line.contains("tests passed")).context("no tests ran")?.to_owned()))
    }

    /// What clang's own sanitizers report, and CTest's summary under them.
    fn peer(&self) -> Result<(String, String)> {
        let clang = Command::new(driver()).args(["--print", "clang"]).output()?.stdout;
        let clang = String::from_utf8(clang)?.trim_end().to_owned();
        let (folder, file) = clang.rsplit_once("clang").context("clang has another name")?;
        let build =
            self.build("sanitizers", [clang.clone().into(), format!("{folder}clang++{file}").into()], SANITIZERS)?;
        let logs = build.join("reports");
        fs::create_dir(&logs)?;
        let options = format!("log_path={}/log", logs.display());
        let (_, summary) =
            self.test(&build, Command::new("env").env("ASAN_OPTIONS", &options).env("UBSAN_OPTIONS", &options))?;
        Ok((fs::read_dir(logs)?.map(|log| fs::read_to_string(log?.path())).collect::<Result<_, _>>()?, summary))
    }

    /// Whether as many tests pass as under the sanitizers, with no finding at a line that those do not name.
    fn switches(&self) -> Result<bool> {
        let build = self.build(
            "coretrace",
            ["coretrace-cc", "coretrace-c++"].map(|name| driver().with_file_name(name)),
            self.flags,
        )?;
        let (report, summary) = self.test(&build, Command::new(driver()).args(["exec", "--format=json", "--"]))?;
        let report: serde_json::Value = serde_json::from_slice(&report)?;
        ensure!(report["coverage"]["complete"] == true, "{}: the run is incomplete: {}", self.name, report["coverage"]);
        let findings = report["diagnostics"].as_array().context("the report has no findings")?;
        println!("{}: {summary}, with {} findings", self.name, findings.len());
        if findings.is_empty() && summary.starts_with("100%") {
            return Ok(true);
        }
        let (said, peers_summary) = self.peer()?;
        let passed = |summary: &str| summary.split('%').next().and_then(|share| share.parse::<u32>().ok());
        let mut agrees = passed(&summary) >= passed(&peers_summary);
        for finding in findings {
            let file =
                finding["location"]["file"].as_str().and_then(|file| file.rsplit('/').next()).unwrap_or_default();
            let place = format!("{file}:{}", finding["location"]["startLine"]);
            let is_shared = said.contains(&format!("{place}:"));
            println!(
                "  {} at {place}: {}",
                finding["ruleId"],
                if is_shared { "the sanitizers too" } else { "ours alone" }
            );
            agrees &= is_shared;
        }
        println!("  under the sanitizers: {peers_summary}");
        Ok(agrees)
    }
}

pub fn run(args: &Args) -> Result<()> {
    let mut verdicts = Vec::new();
    for project in SANITIZED.iter().filter(|it| args.names.is_empty() || args.names.iter().any(|name| name == it.name))
    {
        verdicts.push(Suite { name: project.name, sources: project.fetch()?.sources, flags: &args.flags }.switches()?);
    }
    ensure!(!verdicts.is_empty(), "there is no such project");
    ensure!(!verdicts.contains(&false), "not every suite fares as it does under the sanitizers");
    Ok(())
}
