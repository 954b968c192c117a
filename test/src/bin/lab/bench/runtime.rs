//! Instrumented programs beside plain ones and AddressSanitizer's: CPU time, peak memory and the time to compile.

use anyhow::{Context, Result, ensure};
use coretrace_test::corpus::{self, Entry};
use coretrace_test::timing::cost;
use coretrace_test::{checkout, driver};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Each is a file in `test/workloads`. One that drives the project of its name has the parts of the paths to leave out.
const WORKLOADS: [(&str, Option<&[&str]>); 23] = [
    ("lua.c", Some(&["/lua.c"])),
    ("bzip2.c", Some(&["/bzip2.c"])),
    ("zlib.c", Some(&[])),
    ("sqlite.c", Some(&[])),
    ("containers.cpp", None),
    ("leveldb.cpp", Some(&["/leveldbutil.cc"])),
    ("numeric.c", None),
    ("cmark.c", Some(&["/main.c", "/api_test/"])),
    ("brotli.c", Some(&["/c/tools/"])),
    ("pcre2.c", Some(&["test.c", "grep.c", "posix.c"])),
    ("jansson.c", Some(&["/test/", "/examples/"])),
    ("xz-utils.c", Some(&["/tests/", "/src/xz/", "/src/xzdec/", "/tuklib_exit", "/tuklib_progname"])),
    ("nlohmann.cpp", None),
    ("mujs.c", Some(&[])),
    ("libyaml.c", Some(&[])),
    ("tinyxml2.cpp", Some(&[])),
    ("zstd.c", Some(&[])),
    ("civetweb.c", Some(&[])),
    // These were chosen after the checks were last tuned.
    ("jimtcl.c", Some(&[])),
    ("pugixml.cpp", Some(&[])),
    ("giflib.c", Some(&[])),
    ("http-parser.c", Some(&[])),
    ("libjsoncpp.cpp", Some(&[])),
];
const TUNED: &str = "quarantine_size_mb=8:malloc_context_size=0:detect_stack_use_after_return=0";

#[derive(clap::Args)]
pub struct Args {
    /// The workloads to run, by name; all of them if none is given
    names: Vec<String>,
    #[arg(long, default_value_t = 19)]
    clang: u32,
    /// The best of this many runs counts
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// Compile the plain and AddressSanitizer builds again, which compile times need, even if an earlier run has left them
    #[arg(long)]
    rebuild: bool,
    /// The checks to compare
    #[arg(long, value_enum, default_value_t = Checks::Address)]
    checks: Checks,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Checks {
    Address,
    /// With -fsanitize=undefined on both sides
    Undefined,
    /// --ct-unset, with MemorySanitizer in the columns of AddressSanitizer; for C alone
    Unset,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tool {
    Plain,
    Asan,
    CoreTrace,
}

impl Tool {
    fn compiler(self, args: &Args, cxx: bool) -> Command {
        let clang = args.clang;
        let (peers, ours) = match args.checks {
            Checks::Address => ("-fsanitize=address", None),
            Checks::Undefined => ("-fsanitize=address,undefined", Some("-fsanitize=undefined")),
            Checks::Unset => ("-fsanitize=memory", Some("--ct-unset")),
        };
        let mut command = Command::new(match self {
            Self::CoreTrace => driver(),
            _ => format!("clang{}-{clang}", if cxx { "++" } else { "" }).into(),
        });
        match self {
            Self::Plain => &mut command,
            Self::Asan => command.arg(peers),
            Self::CoreTrace => {
                command.arg(if cxx { "c++" } else { "cc" }).args(ours).env("CT_CLANG", format!("clang-{clang}"))
            }
        }
        .args(["-O2", "-g", "-w"]);
        command
    }
}

/// The compiles of a workload: its project's, and then its own with the same flags.
fn entries(file: &str, name: &str, left_out: Option<&[&str]>) -> Result<Vec<Entry>> {
    let (mut entries, mut flags) = (Vec::new(), Vec::new());
    if let Some(left_out) = left_out {
        let project = corpus::project(name)?.fetch()?;
        let is_kept = |entry: &Entry| {
            let file = entry.file.strip_prefix(&project.folder).unwrap_or(&entry.file).to_string_lossy();
            !left_out.iter().any(|part| file.contains(part))
        };
        entries.extend(project.entries.iter().filter(|entry| is_kept(entry)).cloned());
        flags.extend(entries[0].flags().iter().cloned());
        flags.extend(["", "src", "include"].map(|it| format!("-I{}", project.sources.join(it).display())));
    }
    let folder = checkout().join("test/workloads");
    entries.push(Entry::new(&folder, &folder.join(file), flags));
    Ok(entries)
}

/// The program, and the CPU seconds that compiling it took, unless an earlier run did that.
fn build(args: &Args, name: &str, entries: &[Entry], tool: Tool) -> Result<(PathBuf, Option<f64>)> {
    let checks = if tool == Tool::Plain { Checks::Address } else { args.checks };
    let folder = checkout().join(format!("target/bench/runtime/{name}/{tool:?}-{checks:?}-{}", args.clang));
    let (program, stamp) = (folder.join(name), folder.join("built"));
    let own = entries.last().context("no files")?;
    let recipe = blake3::hash(&[serde_json::to_vec(entries)?, fs::read(&own.file)?].concat()).to_string();
    if tool != Tool::CoreTrace
        && !args.rebuild
        && fs::read_to_string(&stamp).is_ok_and(|text| text.starts_with(&recipe))
    {
        return Ok((program, None));
    }
    eprintln!("building {name}: {tool:?}");
    fs::create_dir_all(&folder)?;
    let is_cxx = |entry: &Entry| entry.arguments[0] == "c++";
    let (mut link, mut seconds) = (tool.compiler(args, is_cxx(own)), 0.0);
    for (number, entry) in entries.iter().enumerate() {
        let (mut compile, object) = (tool.compiler(args, is_cxx(entry)), folder.join(format!("{number}.o")));
        compile.current_dir(&entry.directory).args(entry.flags()).arg("-c").arg(&entry.file).arg("-o").arg(&object);
        seconds += cost(&mut compile)?.cpu;
        link.arg(object);
    }
    cost(link.args(["-lm", "-pthread", "-o"]).arg(&program))?;
    fs::write(stamp, recipe)?;
    Ok((program, Some(seconds)))
}

#[derive(Clone, Copy)]
struct Run {
    cpu: f64,
    megabytes: f64,
}

/// Runs a program, which must print `expected` if that is known, and must have nothing to report.
fn measure(program: &Path, asan_options: &str, expected: &mut Option<Vec<u8>>) -> Result<Run> {
    let (scratch, mut command) = (tempfile::tempdir()?, Command::new("sh"));
    command.args(["-c", r#"exec time -f %M "$0" 2>stderr"#]).arg(program).current_dir(scratch.path());
    let ran = cost(command.env("ASAN_OPTIONS", asan_options));
    let stderr = fs::read_to_string(scratch.path().join("stderr"))?;
    let (ran, said) = (ran.with_context(|| stderr.clone())?, || format!("{} said:\n{stderr}", program.display()));
    ensure!(
        *expected.get_or_insert_with(|| ran.stdout.clone()) == ran.stdout,
        "{} printed something else",
        program.display()
    );
    Ok(Run { cpu: ran.cpu, megabytes: stderr.trim().parse::<f64>().with_context(said)? / 1024.0 })
}

pub fn run(args: &Args) -> Result<()> {
    let named = WORKLOADS.map(|(file, left_out)| (file, file.split('.').next().unwrap_or(file), left_out));
    for name in &args.names {
        ensure!(
            named.iter().any(|known| known.1 == name),
            "no workload `{name}` among {:?}",
            named.map(|known| known.1)
        );
    }
    let mut built = Vec::new();
    for (file, name, left_out) in
        named.into_iter().filter(|it| args.names.is_empty() || args.names.iter().any(|name| name == it.1))
    {
        let entries = entries(file, name, left_out)?;
        let [plain, asan, ours] =
            [Tool::Plain, Tool::Asan, Tool::CoreTrace].map(|tool| build(args, name, &entries, tool));
        built.push((name, [plain?, asan?, ours?]));
    }

    println!("{:<19}{:<37}{:<26}compile time, times plain", "", "CPU time, times plain", "peak memory, MiB");
    println!("{:<10} plain s   ASan  tuned  CoreTrace  share     plain   ASan CoreTrace   ASan CoreTrace", "");
    let mut logarithms = [0.0; 3];
    for (name, [plain, asan, ours]) in &built {
        let (mut best, mut output) = ([Run { cpu: f64::MAX, megabytes: 0.0 }; 4], None);
        for _ in 0..args.runs {
            for (best, (build, options)) in best.iter_mut().zip([(plain, ""), (asan, ""), (asan, TUNED), (ours, "")]) {
                let run = measure(&build.0, options, &mut output)?;
                *best = Run { cpu: best.cpu.min(run.cpu), megabytes: best.megabytes.max(run.megabytes) };
            }
        }
        let ratios = [1, 2, 3].map(|index| best[index].cpu / best[0].cpu);
        logarithms.iter_mut().zip(ratios).for_each(|(sum, ratio)| *sum += ratio.ln());
        print!("{name:<10} {:>7.2} {:>6.2} {:>6.2} {:>10.2}", best[0].cpu, ratios[0], ratios[1], ratios[2]);
        print!(" {:>6.2}", (ratios[2] - 1.0) / (ratios[0] - 1.0));
        print!(" {:>9.0} {:>6.0} {:>9.0}", best[0].megabytes, best[1].megabytes, best[3].megabytes);
        let times =
            |seconds: Option<f64>| seconds.zip(plain.1).map_or("-".into(), |(it, plain)| format!("{:.2}", it / plain));
        println!(" {:>6} {:>9}", times(asan.1), times(ours.1));
    }
    let [asan, tuned, ours] = logarithms.map(|sum| (sum / built.len() as f64).exp());
    println!("{:<18} {asan:>6.2} {tuned:>6.2} {ours:>10.2}", "geomean");
    let peer = if args.checks == Checks::Unset { "MemorySanitizer" } else { "AddressSanitizer" };
    println!("CoreTrace adds {:.2} of the CPU time that {peer} adds.", (ours - 1.0) / (asan - 1.0));
    Ok(())
}
