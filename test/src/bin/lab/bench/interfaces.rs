//! Each way of calling CoreTrace, beside the command that a user would run in its place.

use super::growth;
use crate::peers::newest_clang;
use anyhow::{Context, Result};
use coretrace_test::corpus::{self, Entry, JSON, ZSTD};
use coretrace_test::shapes::SHAPES;
use coretrace_test::timing::cost;
use coretrace_test::workbench::Workbench;
use coretrace_test::{checkout, plugin};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;

const COMPILE: &str = "$CC $DEFINES -g -c $SOURCES";
const OPTIMISE: &str = "$CC $DEFINES -g -O2 -c $SOURCES";
const CMAKE: &str =
    "rm -rf build; CXX=$CXX cmake -GNinja -B build -DCMAKE_BUILD_TYPE=Debug \"$@\"; cmake --build build";
const SERVE: &str = r#"rm -f log; mkfifo log; coretrace-driver serve --serve-port 0 --shutdown-token t $DEFINES $COLD 2>log &
    exec 3<log; read _ _ _ url <&3
    curl -fs "$url/api" -H 'Content-Type: application/json' -d '{"proto": "coretrace-1.0", "id": 1, "type": "request",
        "method": "run_analysis", "params": {"compile_commands": ".", "invoke": ["coretrace"]}}'
    curl -fs -X POST "$url/shutdown" -H 'Authorization: Bearer t'; wait"#;

/// What is timed, its script, and the peer's name and script. The second row reads the objects of the first.
fn rows() -> Vec<(&'static str, String, &'static str, String)> {
    let cmake = |setting: &str| format!("set -- {setting}; {CMAKE}");
    let beside_compile = |name, script: &str| (name, script.to_owned(), "`-O0 -g`", COMPILE.to_owned());
    vec![
        ("The bare plugin", format!("{OPTIMISE} -fpass-plugin=\"$PLUGIN\""), "`-O2 -g`", OPTIMISE.into()),
        beside_compile("Objects", "coretrace-driver $COLD *.o"),
        beside_compile("`coretrace-analyze-cc`", &COMPILE.replace("$CC", "coretrace-analyze-cc")),
        ("`coretrace-cc`", OPTIMISE.replace("$CC", "coretrace-cc"), "ASan", format!("{OPTIMISE} -fsanitize=address")),
        (
            "CMake's toolchain file",
            cmake("--toolchain \"$(coretrace-driver --print toolchain)\""),
            "CMake with ASan",
            cmake("-DCMAKE_C_FLAGS=-fsanitize=address -DCMAKE_CXX_FLAGS=-fsanitize=address"),
        ),
        (
            "`run`",
            "coretrace-driver run -- $DEFINES $SOURCES".into(),
            "ASan, built and run",
            "$CC $DEFINES -g -fsanitize=address $SOURCES -lstdc++ -lm; ./a.out".into(),
        ),
        beside_compile("Sources", "coretrace-driver $COLD $DEFINES $SOURCES"),
        beside_compile("A database", "coretrace-driver $COLD --compdb ."),
        beside_compile("The server, started and asked once", SERVE),
        beside_compile("`stack`", "coretrace-driver stack $COLD --compdb ."),
        beside_compile("`typechk`", "coretrace-driver typechk $COLD --compdb . --annot value.lisp"),
        beside_compile("`typechk --infer`", "coretrace-driver typechk $COLD --compdb . --infer"),
    ]
}

#[derive(clap::Args)]
pub struct Args {
    /// Only the rows whose names hold this
    #[arg(default_value = "")]
    filter: String,
}

struct Input {
    bench: Workbench,
    sources: Vec<String>,
    rounds: usize,
}

pub fn run(args: &Args) -> Result<()> {
    let inputs = [input(20, &[], None)?, zstd()?, input(1, &["templates.cpp"], Some(&JSON))?];
    let rows: Vec<_> = rows().into_iter().filter(|row| row.0.contains(&args.filter)).collect();
    let times = |script: &str| inputs.iter().map(|input| input.time(script)).collect::<Result<Vec<_>>>();
    // The peers go first, so that their objects do not replace ours.
    let scripts: BTreeSet<_> = rows.iter().map(|row| row.3.as_str()).collect();
    let peers = scripts.into_iter().map(|script| Ok((script, times(script)?))).collect::<Result<BTreeMap<_, _>>>()?;
    println!("| CPU time of | ÷ that of | Ten lines | Zstandard's decoder | C++ templates |\n|---|---|---:|---:|---:|");
    for (name, ours, peer, theirs) in &rows {
        let ratios =
            times(ours)?.into_iter().zip(&peers[theirs.as_str()]).map(|(own, other)| format!("{:.2}", own / other));
        println!("| {name} | {peer} | {} |", Vec::from_iter(ratios).join(" | "));
    }
    if "interp".contains(&args.filter) {
        let input = input(3, &["sieve.c"], None)?;
        let ours = input.time("coretrace-driver interp --no-cache sieve.c")?;
        let theirs = input.time("$CC -c -emit-llvm sieve.c; $LLI -force-interpreter sieve.bc")?;
        println!("\n`interp` takes {:.2} of the time of LLVM's interpreter, on a sieve.", ours / theirs);
    }
    if "formats".contains(&args.filter) { formats() } else { Ok(()) }
}

/// The ten lines with more files beside them.
fn input(rounds: usize, more: &[&str], library: Option<&corpus::Project>) -> Result<Input> {
    let bench = Workbench::default();
    let (ours, folder) = (checkout().join("test/workloads/interfaces"), bench.path("work"));
    fs::create_dir(&folder)?;
    let sources: Vec<_> = ["small.c"].iter().chain(more).map(|&name| name.to_owned()).collect();
    for name in sources.iter().map(String::as_str).chain(["value.lisp", "CMakeLists.txt"]) {
        fs::copy(ours.join(name), folder.join(name))?;
    }
    if let Some(library) = library {
        corpus::copy_tree(&library.fetch()?.sources, &folder.join(library.name))?;
    }
    Ok(Input { bench, sources, rounds })
}

fn zstd() -> Result<Input> {
    let mut input = input(1, &[], None)?;
    let folder = input.bench.path("work");
    corpus::copy_tree(&ZSTD.fetch()?.sources.join("."), &folder)?;
    for part in ["common", "decompress"] {
        let names = fs::read_dir(folder.join(part))?.flatten().filter_map(|file| file.file_name().into_string().ok());
        input.sources.extend(names.filter(|name| name.ends_with(".c")).map(|name| format!("{part}/{name}")));
    }
    Ok(input)
}

impl Input {
    /// The least CPU time that a script takes.
    fn time(&self, script: &str) -> Result<f64> {
        let (folder, major, defines) = (self.bench.path("work"), newest_clang(), "-DZSTD_DISABLE_ASM");
        let entry = |source: &String| Entry::new(&folder, &folder.join(source), [defines.to_owned()]);
        corpus::write_database(&folder, &Vec::from_iter(self.sources.iter().map(entry)))?;
        let mut command = self.bench.command("sh");
        command.current_dir(&folder).args(["-ec", script]).env("SOURCES", self.sources.join(" "));
        command.env("DEFINES", defines).env("COLD", "--no-cache --fail-on=none").env("PLUGIN", plugin(major));
        command.envs(
            [("CC", "clang-"), ("CXX", "clang++-"), ("LLI", "lli-"), ("CT_CLANG", "")]
                .map(|(variable, name)| (variable, format!("{name}{major}"))),
        );
        (0..self.rounds).try_fold(f64::MAX, |least, _| Ok(least.min(cost(&mut command)?.cpu)))
    }
}

/// With the analysis in the cache, what is left is the report.
fn formats() -> Result<()> {
    let shape = SHAPES.iter().find(|shape| shape.name == "findings").context("no shape has many findings")?;
    let (cache, sizes) = (tempfile::tempdir()?, [shape.size / 10, shape.size]);
    let folders = [growth::write(shape, sizes[0])?, growth::write(shape, sizes[1])?];
    let report = |folder, flag: &str| {
        let mut command = coretrace_test::scan::command(folder);
        coretrace_test::timing::cost_and_peak(command.args(["--compdb=.", flag, "--cache-dir"]).arg(cache.path()))
    };
    folders.iter().try_for_each(|folder| report(folder, "--write-baseline=baseline.json").map(drop))?;
    println!();
    growth::heading();
    let formats = ["human", "json", "sarif", "html", "markdown", "github"].map(|format| format!("--format={format}"));
    for flag in formats.iter().map(String::as_str).chain(["--baseline=baseline.json"]) {
        let name = format!("{} {} from the cache, with `{flag}`", shape.size, shape.unit);
        growth::row(&name, &report(&folders[0], flag)?, &report(&folders[1], flag)?);
    }
    Ok(())
}
