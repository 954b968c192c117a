//! `doctor`: what is installed, what is wrong, and the cure.

use crate::clang::{self, Language, Toolchain};
use crate::{Install, Scratch, process};
use anyhow::{Context, Result, anyhow, ensure};
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

const OPTIONAL: [(&str, &str); 2] = [("cmake", "builds CMake projects"), ("ninja", "gives --dyn its link lines")];

const OVERFLOW: &str = "#include <stdlib.h>
int main(int count, char **words) {
    volatile char *bytes = (char *)malloc(count);
    bytes[count] = 1;
    return 0;
}
";

/// Prints one line a check, and says whether everything that CoreTrace needs works.
pub fn doctor(choice: Option<&Path>) -> Result<bool> {
    let install = Install::current()?;
    let mut healthy = true;
    let mut check = |name: &str, result: Result<String>| match result {
        Ok(detail) => println!("ok       {name}: {detail}"),
        Err(error) => {
            healthy = false;
            println!("PROBLEM  {name}: {error:#}");
        }
    };

    for major in install.plugin_majors() {
        match clang::installed(&install, &[major]) {
            Some((clang, _)) => check(&format!("plugin for clang {major}"), Ok(clang.display().to_string())),
            None => println!("absent   clang {major}: its plugin is installed, but it is not on PATH"),
        }
    }
    match install.require_runtime() {
        Err(why) if install.omits_runtime() => println!("absent   runtime: {why}"),
        found => check("runtime", found.map(|()| install.runtime().display().to_string())),
    }
    check("header", present(&install.include_dir().join("coretrace.h")));
    check("CMake toolchain file", present(&install.toolchain_file()));
    match Toolchain::find(choice) {
        Err(error) => check("clang in use", Err(error)),
        Ok(toolchain) => {
            check("clang in use", Ok(toolchain.clang.display().to_string()));
            let attempt = if install.omits_runtime() { scans } else { catches_an_overflow };
            check("C", attempt(&toolchain, Language::C));
            check("C++", attempt(&toolchain, Language::Cxx));
        }
    }
    for (tool, purpose) in OPTIONAL {
        match which::which(tool) {
            Ok(path) => check(tool, Ok(path.display().to_string())),
            Err(_) => println!("absent   {tool}: optional; it {purpose}"),
        }
    }
    Ok(healthy)
}

fn present(file: &Path) -> Result<String> {
    ensure!(file.is_file(), "{} is missing; run `make install` again", file.display());
    Ok(file.display().to_string())
}

/// Writes the faulty program in a new folder. Also gives its name, and the package that brings its headers.
fn probe(language: Language) -> Result<(Scratch, &'static str, &'static str)> {
    let (source, header, package) = match language {
        Language::C => ("probe.c", "", "libc6-dev"),
        Language::Cxx => ("probe.cpp", "#include <new>\n", "g++"),
    };
    let scratch = Scratch::new()?;
    fs::write(scratch.path().join(source), [header, OVERFLOW].concat()).context("cannot write a temporary file")?;
    Ok((scratch, source, package))
}

/// Tries the system's headers and the plugin.
fn scans(toolchain: &Toolchain, language: Language) -> Result<String> {
    let (scratch, source, _) = probe(language)?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--no-cache", source]).current_dir(scratch.path()).env("CT_CLANG", &toolchain.clang);
    let scanned = process::capture(&mut command, Some(MINUTE))?;
    ensure!(scanned.exit_code() == 2, "a scan does not find an overflow\n{}", scanned.stderr_text().trim_end());
    Ok("a scan finds an overflow".to_owned())
}

/// Tries the whole chain: system headers, the plugin, the linker and the runtime.
fn catches_an_overflow(toolchain: &Toolchain, language: Language) -> Result<String> {
    let (scratch, source, package) = probe(language)?;
    let subcommand = if language == Language::C { "cc" } else { "c++" };
    let run = |command: &mut Command| {
        process::capture(command.current_dir(scratch.path()).env("CT_CLANG", &toolchain.clang), Some(MINUTE))
    };

    let built = run(Command::new(std::env::current_exe()?).args([subcommand, "-w", source, "-o", "probe"]))?;
    ensure!(built.success(), "cannot build a program (is {package} installed?)\n{}", built.stderr_text().trim_end());
    let said = run(&mut Command::new(scratch.path().join("probe")))?.stderr_text();
    match said.contains("heap-buffer-overflow") {
        true => Ok("a program builds, runs, and has its overflow caught".to_owned()),
        false => Err(anyhow!("a program builds, but its overflow is not caught\n{}", said.trim_end())),
    }
}

const MINUTE: Duration = Duration::from_secs(60);
