//! `cc` and `c++`: clang, with instrumentation and the runtime.

pub mod line;
mod link;
mod options;
mod sanitizers;
mod target;

pub use options::Options;
pub use sanitizers::{Sanitizers, sanitizer_flags};

use anyhow::{Context, Result, bail, ensure};
use coretrace_toolchain::{Install, Language, Toolchain, process};
use line::{FileKind, Line, Product};
use link::LinkArgs;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use target::Target;

/// Prints what a link needs, one argument a line, for builds that link with another compiler.
const PRINT_LINK_ARGS: &str = "--ct-print-link-args";
/// Says that the next word is the build's own compiler, which a launcher is handed and we replace.
const IN_PLACE_OF: &str = "--ct-in-place-of";

/// Acts as a compiler if `argv` asks for one, by the program's name or its first argument.
pub fn as_compiler(argv: &[OsString]) -> Option<Result<ExitCode>> {
    let name = Path::new(argv.first()?).file_name()?.to_str()?.strip_prefix("coretrace-")?;
    let (name, args) = if name == "driver" { (argv.get(1)?.to_str()?, &argv[2..]) } else { (name, &argv[1..]) };
    let (language, implied) = match name {
        "cc" => (Language::C, None),
        "c++" => (Language::Cxx, None),
        "analyze-cc" => (Language::C, Some("--ct-analyze")),
        "analyze-c++" => (Language::Cxx, Some("--ct-analyze")),
        _ => return None,
    };
    Some(compiler(language, implied.map(OsString::from).into_iter().chain(args.iter().cloned()).collect()))
}

/// Becomes clang, so it returns only to say why it cannot.
pub fn compiler(language: Language, mut args: Vec<OsString>) -> Result<ExitCode> {
    if let Some(at) = args.iter().position(|arg| arg == IN_PLACE_OF) {
        args.drain(at..args.len().min(at + 2));
    }
    if args.iter().any(|arg| arg == PRINT_LINK_ARGS) {
        let product = if args.iter().any(|arg| arg == "-shared") { Product::Library } else { Product::Program };
        let runtime = Target::of(&Line::new(&args)).runtime(&Install::current()?)?.map_err(anyhow::Error::msg)?;
        link::shared(&runtime, product).iter().for_each(|arg| println!("{}", arg.display()));
        return Ok(ExitCode::SUCCESS);
    }
    let request = Request::new(&args, Path::new("."))?;
    let toolchain = Toolchain::find(request.options.clang.as_deref())?;
    let error = request.command(&toolchain, language, Facts::Keep)?.exec();
    Err(error).with_context(|| format!("cannot run {}", toolchain.clang.display()))
}

/// Compiles or links something that we will run ourselves. Gives clang's warnings, or its errors as the error.
pub fn build(toolchain: &Toolchain, language: Language, args: &[OsString], directory: &Path) -> Result<String> {
    let request = Request::new(args, directory)?;
    match Target::of(&Line::new(&request.expanded)) {
        Target::Here => {}
        Target::Cross(machine) => bail!(
            "it is built for {}; build it with coretrace-cc, and give `exec` the command that runs it",
            machine.name()
        ),
        Target::Unsupported(machine) => bail!("it is built for {machine}, which the runtime does not support"),
    }
    let finished = process::capture(request.command(toolchain, language, Facts::Omit)?.current_dir(directory), None)?;
    ensure!(finished.success(), "{}", finished.stderr_text().trim_end());
    Ok(finished.stderr_text())
}

/// Whether objects carry what whole-program analysis reads.
#[derive(PartialEq)]
enum Facts {
    Keep,
    Omit,
}

struct Request {
    options: Options,
    /// What clang gets. Response files stay as they are, unless they hold flags that it does not get.
    passed: Vec<OsString>,
    expanded: Vec<OsString>,
}

impl Request {
    fn new(args: &[OsString], directory: &Path) -> Result<Self> {
        let (mut passed, mut expanded) = (Vec::new(), Vec::new());
        let is_withheld = |word: &OsString| options::is_ours(word) || sanitizers::is_gccs_library(word);
        let push = |passed: &mut Vec<OsString>, word: &OsString| match is_withheld(word) {
            true => _ = passed.pop_if(|last| last == "-Xlinker"),
            false => passed.push(word.clone()),
        };
        for arg in args {
            let words = line::expand(std::slice::from_ref(arg), directory);
            match words.iter().any(is_withheld) {
                true => words.iter().for_each(|word| push(&mut passed, word)),
                false => passed.push(arg.clone()),
            }
            expanded.extend(words);
        }
        Ok(Self { options: Options::parse(&expanded)?, passed, expanded })
    }

    fn command(&self, toolchain: &Toolchain, language: Language, facts: Facts) -> Result<Command> {
        let line = Line::new(&self.expanded);
        let product = line.product();
        let compiles = [FileKind::C, FileKind::Cxx, FileKind::Header].into_iter().any(|kind| line.has_input(kind));
        let target = match Target::of(&line) {
            // The analysis is still worth having.
            Target::Here if self.options.analyze && toolchain.install.omits_runtime() => {
                Target::Unsupported("this machine".to_owned())
            }
            target => target,
        };
        let runtime = target.runtime(&toolchain.install)?;
        let (mut before, mut after) = (Vec::new(), Vec::new());

        if compiles && line.makes_code() {
            let mut flags = vec!["-coretrace-werror=false".to_owned()];
            flags.extend((!self.options.analyze).then(|| "-coretrace-analyze=false".to_owned()));
            flags.extend((facts == Facts::Omit).then(|| "-coretrace-facts=false".to_owned()));
            match &runtime {
                Err(why) => eprintln!("coretrace: note: not instrumented: {why}"),
                Ok(_) => {
                    self.options.allow(&line)?;
                    flags.extend(self.options.plugin_flags().chain(Sanitizers::of(&line)?.plugin_flags()));
                    after.extend(self.options.clang_flags().iter().chain(target.clang_flags()).map(OsString::from));
                }
            }
            // A level that the user gives comes later, and wins.
            before.push("-g".into());
            before.extend(toolchain.plugin_args(&flags));
        }
        if line.has_input(FileKind::Foreign) && line.makes_code() && !compiles {
            eprintln!("coretrace: note: not instrumented: only C and C++ sources are");
        }
        if let Ok(runtime) = &runtime {
            before.extend(["-D__CORETRACE__".into(), "-idirafter".into(), toolchain.install.include_dir().into()]);
            if compiles {
                // Fortified calls would stop the program before the runtime could explain the fault.
                let flags = ["-Wp,-U_FORTIFY_SOURCE", "-fasynchronous-unwind-tables"];
                after.extend(flags.map(OsString::from));
                // For a clang that came without the sanitizers' headers.
                before.extend(["-idirafter".into(), toolchain.install.include_dir().join("coretrace").into()]);
                before.extend(library_checks(&line).filter(|_| self.options.checks_bounds()).map(OsString::from));
            }
            let sanitizers = Sanitizers::of(&line)?;
            after.extend(sanitizers.flags(&line, compiles && self.options.checks_bounds()));
            if product == Product::Program && line.has(&["-static", "--static", "-static-pie"]) {
                bail!(
                    "an instrumented program cannot be linked with -static, since the runtime finds the C library's \
                     functions through the loader; leave the flag out of this build"
                );
            }
            let LinkArgs { mut first, last } = LinkArgs::of(runtime, &line);
            if product == Product::Program
                && let Some(fuzzer) = sanitizers.fuzzer(toolchain, &line)?
            {
                first.extend(["--whole-archive".into(), fuzzer.into(), "--no-whole-archive".into()]);
                after.extend(["-lstdc++", "-lm", "-lpthread"].map(OsString::from));
            }
            before.extend(for_linker(first));
            after.splice(..0, for_linker(last));
        }

        let (flags, files) =
            self.passed.split_at(self.passed.iter().position(|arg| arg == "--").unwrap_or(self.passed.len()));
        let mut command = toolchain.command(language);
        command.args(never_unused(before)).args(flags).args(never_unused(after)).args(files);
        Ok(command)
    }
}

/// So that `-Werror` cannot fail on a flag of ours that this step has no use for.
fn never_unused(args: Vec<OsString>) -> impl Iterator<Item = OsString> {
    let [start, end] = ["--start-no-unused-arguments", "--end-no-unused-arguments"].map(OsString::from);
    [start].into_iter().chain(args).chain([end])
}

/// Turns on the C++ library's own assertions, unless the line has a word to say on them.
fn library_checks(line: &Line) -> impl Iterator<Item = &'static str> {
    let libstdcxx = !line.mentions("_GLIBCXX_NO_ASSERTIONS");
    let libcxx = !line.mentions("_LIBCPP_HARDENING_MODE") && !line.mentions("_LIBCPP_ENABLE_ASSERTIONS");
    [(libstdcxx, "-D_GLIBCXX_ASSERTIONS"), (libcxx, "-D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_FAST")]
        .into_iter()
        .filter_map(|(on, flag)| on.then_some(flag))
}

fn for_linker(args: Vec<OsString>) -> impl Iterator<Item = OsString> {
    args.into_iter().flat_map(|arg| ["-Xlinker".into(), arg])
}
