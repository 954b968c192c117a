//! Compiles a unit as its build does, as far as assembly, to see its true frames and calls.

use super::{Scanner, arguments, depfile, first_errors};
use anyhow::{Context, Result, ensure};
use coretrace_cache::{Snapshot, Stamp, digest};
use coretrace_compdb::{Compiler, Unit};
use coretrace_stack::code::flags::{Use, classify};
use coretrace_stack::code::{Code, Figures, Machine, unseen_uses};
use coretrace_toolchain::process::{self, Finished};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

const COMPILE_LIMIT: Duration = Duration::from_secs(60 * 60);

const FOR_CLANG: &[&str] = &[
    "-gline-tables-only",
    "-fstack-usage",
    "-fverbose-asm",
    "-Rpass-analysis=stack-frame-layout",
    "-fno-caret-diagnostics",
];
const FOR_GCC: &[&str] = &["-g1", "-fcallgraph-info=su", "-fopt-info-ipa-optimized", "-w"];

impl Scanner<'_> {
    /// `flags` are those with which our clang builds the unit, and `number` sets its temporary files apart.
    /// With an image, whose code is read instead, the unit is only preprocessed.
    pub fn generate(
        &self,
        unit: &Unit,
        flags: &[String],
        triple: &str,
        has_image: bool,
        number: usize,
    ) -> Result<Code> {
        let dropped = |wanted: Use| unit.dropped.iter().filter(move |flag| classify(flag) == wanted);
        let passed = || dropped(Use::Pass).flat_map(|flag| flag.split(' ')).map(str::to_owned);
        let mut doubt =
            dropped(Use::Unreproduced).next().map(|flag| format!("its build has `{flag}`, which is not reproduced"));
        let mut command = vec!["-x".to_owned(), arguments::language(unit).to_owned()];
        let compiler = match &unit.native.compiler {
            Compiler::Clang(path) | Compiler::Gcc(path) => {
                let options = unit.native_flags().into_iter().chain(passed()).collect();
                command.extend(self.build_flags(&Unit { options, fixed: Vec::new(), ..unit.clone() }, None));
                path
            }
            Compiler::Ours => {
                command.extend([format!("--target={triple}")].into_iter().chain(passed()).chain(flags.iter().cloned()));
                &self.toolchain.clang
            }
            Compiler::Absent(why) => {
                doubt = Some(format!("{why}, so these are another compiler's frames"));
                command.extend(flags.iter().cloned());
                &self.toolchain.clang
            }
        };
        let is_gcc = matches!(unit.native.compiler, Compiler::Gcc(_));
        let secure = unit.native_flags().iter().chain(&unit.dropped).any(|flag| flag == "-mcmse");
        if has_image && !is_gcc {
            return Ok(Code { machine: Machine { secure, ..Machine::default() }, ..Code::default() });
        }
        command.retain(|flag| !flag.starts_with("-masm="));
        command.extend(if is_gcc { FOR_GCC } else { FOR_CLANG }.iter().map(|flag| flag.to_string()));

        let key =
            digest(&("code", self.tools, compiler, Stamp::of(compiler), unit.source.as_os_str(), &command, has_image));
        let cached = self.store.get::<(Snapshot, Code)>(&key).filter(|(snapshot, _)| self.files.unchanged(snapshot));
        let mut code = match cached {
            Some((_, code)) => code,
            None => {
                // An empty folder, so that GCC finds no specs file of the project's.
                let (folder, began) = (self.scratch.path().join(format!("code-{number}")), SystemTime::now());
                std::fs::create_dir_all(&folder).context("cannot make a temporary folder")?;
                let mut code = match has_image {
                    true => Code::default(),
                    false => assemble(compiler, is_gcc, &command, &unit.source, triple, &folder)?,
                };
                if is_gcc {
                    let theirs = [&command[..], &["-ftrack-macro-expansion=0".to_owned()]].concat();
                    let mut ours = [&command[..2], flags].concat();
                    // `-E` does not run the plugin, which shows the user's code GCC's macros.
                    if flags.iter().any(|flag| flag.starts_with(arguments::GCC_MACROS)) {
                        ours.extend(unit.as_gcc.iter().take(1).cloned().chain(["-U__clang__".to_owned()]));
                    }
                    let ours = preprocess(&self.toolchain.clang, &ours, &unit.source, &folder)?;
                    code.unseen_uses = unseen_uses(&preprocess(compiler, &theirs, &unit.source, &folder)?, &ours);
                }
                let read =
                    depfile::files_read(&folder.join("unit.d"), unit, &command).filter(|_| self.store.is_enabled());
                if let Some(snapshot) = read.and_then(|read| self.snapshot(compiler, unit, &command, read, began)) {
                    self.store.put(&key, &(snapshot, &code));
                }
                _ = std::fs::remove_dir_all(folder);
                code
            }
        };
        code.machine.secure = secure;
        doubt.iter().for_each(|reason| code.cast_doubt(reason));
        Ok(code)
    }
}

/// Runs a compiler in `folder`, where it lists the files that it reads in `unit.d`.
fn compile(compiler: &Path, flags: &[String], mode: &[&str], source: &Path, folder: &Path) -> Result<Finished> {
    let mut command = Command::new(compiler);
    command.args(flags).args(["-MD", "-MF", "unit.d", "-MT", "code"]).args(mode).arg(source);
    command.current_dir(folder).env("LC_ALL", "C").env_remove("CCC_OVERRIDE_OPTIONS");
    let finished = process::capture(&mut command, Some(COMPILE_LIMIT))?;
    let (messages, name) = (finished.stderr_text(), compiler.display());
    ensure!(
        finished.success() || !messages.contains("-fcallgraph-info"),
        "{name} is too old: GCC 10 or later is needed"
    );
    ensure!(finished.success(), "{name} generates no code for it\n{}", first_errors(&messages));
    Ok(finished)
}

fn preprocess(compiler: &Path, flags: &[String], source: &Path, folder: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&compile(compiler, flags, &["-E"], source, folder)?.stdout).into_owned())
}

fn assemble(
    compiler: &Path,
    is_gcc: bool,
    flags: &[String],
    source: &Path,
    triple: &str,
    folder: &Path,
) -> Result<Code> {
    let messages = compile(compiler, flags, &["-S", "-o", "unit.s"], source, folder)?.stderr_text();
    // A file with no functions has no figures.
    let read = |name: &str| std::fs::read(folder.join(name)).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let figures = match is_gcc {
        true => Figures::of_gcc(&read("unit.ci").unwrap_or_default(), &messages),
        false => Figures::of_clang(&read("unit.su").unwrap_or_default(), &messages),
    };
    let assembly = read("unit.s").with_context(|| format!("{} wrote no assembly", compiler.display()))?;
    Code::from_assembly(&assembly, &figures, triple)
        .with_context(|| format!("clang's code for {triple} is not read; use GCC or --mode=ir"))
}
