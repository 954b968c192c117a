//! Compares stack figures with the use that is measured on painted stacks.
//!
//! In `test/fixtures/stack/painted`, `// model: STATEMENT` is a line of the program's stack model, and `// figure: KIND`
//! says that its figure is not `bounded`; `// linked: may be atLeast` allows that of the figure from the image. Every program runs its worst path.

use crate::checkout;
use crate::workbench::Workbench;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

/// A bound over what was measured.
pub type Ratio = f64;

const CLOSE: Ratio = 1.10;

pub fn programs() -> Result<Vec<String>> {
    let entries = checkout().join("test/fixtures/stack/painted").read_dir()?;
    let mut names =
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect::<Result<Vec<_>>>()?;
    names.retain(|name| !name.ends_with(".h"));
    names.sort();
    Ok(names)
}

fn compare(what: &str, entry: &Value, measured: u64) -> Result<Ratio> {
    let bytes = entry["bytes"].as_u64().with_context(|| format!("{what}: no figure"))?;
    let ratio = bytes as Ratio / measured as Ratio;
    ensure!(entry["bound"] == "bounded", "{what}: {}, since {}", entry["bound"], entry["reasons"]);
    ensure!(
        (1.0..=CLOSE).contains(&ratio),
        "{what}: the bound is {bytes}, and {measured} were used: {}",
        entry["path"]
    );
    Ok(ratio)
}

fn write_database(bench: &Workbench, folder: &str, command: &str, sources: &[&str]) {
    let entry =
        |source| json!({"directory": bench.path("."), "file": source, "command": format!("{command} -c {source}")});
    bench.write(&format!("{folder}/compile_commands.json"), &Value::from_iter(sources.iter().map(entry)).to_string());
}

fn entries(bench: &Workbench, arguments: &str) -> Result<Vec<Value>> {
    let outcome = bench.sh(&format!("coretrace-driver stack --format=json --no-cache {arguments}"));
    ensure!(outcome.code == 0, "{outcome}");
    Ok(outcome.json()["stack"]["entries"].as_array().context("no entries")?.clone())
}

/// A workbench for [`painted`].
pub fn painter() -> Workbench {
    let bench = Workbench::with("stack");
    bench.sh("cc -O0 -c paint.c").expect(0);
    bench
}

/// `command` is a C compiler with its flags. The looser of the bounds from the compiles and from the linked
/// program, or `None` for a program that is rightly not called bounded.
pub fn painted(bench: &Workbench, program: &str, command: &str) -> Result<Option<Ratio>> {
    let (what, source) = (format!("{program} with {command}"), format!("painted/{program}"));
    let (text, folder) = (bench.read(&source), what.replace(' ', "_"));
    let marked = |marker: &'static str| text.lines().filter_map(move |line| line.strip_prefix(marker));
    let model = ["version 1"].into_iter().chain(marked("// model: ")).collect::<Vec<_>>().join("\n");
    bench.write(&format!("{folder}/model"), &model);
    write_database(bench, &folder, command, &[&source]);
    let arguments = format!("-p {folder} --stack-model {folder}/model");
    let main = |entries: Vec<Value>| entries.into_iter().find(|entry| entry["function"] == "main").context("no main");
    let library = if program.ends_with(".cpp") { "-lstdc++" } else { "" };
    let link = bench.sh(&format!("{command} -w {source} paint.o -Wl,--wrap=main,-z,now {library} -o {folder}/a"));
    ensure!(link.code == 0, "{link}");
    let (compiled, linked) =
        (main(entries(bench, &arguments)?)?, main(entries(bench, &format!("{arguments} {folder}/a"))?)?);
    if let Some(figure) = marked("// figure: ").next() {
        ensure!(compiled["bound"] == figure && compiled["reasons"][0].is_object(), "{what}: {compiled}");
        ensure!(linked["bound"] != "bounded", "{what}, linked: {linked}");
        return Ok(None);
    }
    let run = bench.sh(&format!("{folder}/a"));
    let used = run.stdout.trim().parse().with_context(|| format!("{what}: {run}"))?;
    if linked["bound"] == "atLeast" && text.contains("// linked: may be atLeast") {
        return compare(&what, &compiled, used).map(Some);
    }
    let ratios = [compare(&what, &compiled, used)?, compare(&format!("{what}, linked"), &linked, used)?];
    Ok(Some(ratios[0].max(ratios[1])))
}

/// The bytes of a stack that are used when `image` runs on one of QEMU's MPS2 boards.
pub fn run_on_board(bench: &Workbench, board: &str, stack: &str) -> Result<u64> {
    let run = bench.sh(&format!(
        "timeout 60 qemu-system-arm -M mps2-{board} -display none -monitor none -serial none -semihosting -kernel image 2>&1"
    ));
    Ok(run
        .stdout
        .lines()
        .find_map(|line| line.strip_prefix(stack))
        .with_context(|| format!("{run}"))?
        .trim()
        .parse()?)
}

/// Builds the firmware for a Cortex-M3 or, with `fpu`, a Cortex-M4F, and runs it. Two ratios for each of its
/// stacks: from the compiles, and from the image.
pub fn firmware(fpu: bool, level: &str) -> Result<Vec<Ratio>> {
    let bench = Workbench::with("stack/firmware");
    let (board, cpu) = if fpu { ("an386", "m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16") } else { ("an385", "m3") };
    let command = format!("arm-none-eabi-gcc -mthumb -mcpu=cortex-{cpu} {level} -ffunction-sections");
    write_database(&bench, "build", &command, &["startup.c", "kernel.c", "main.c"]);
    let link = bench.sh(&format!("{command} -nostartfiles -T link.ld startup.c kernel.c main.c -o image"));
    ensure!(link.code == 0, "{link}");
    let (mut ratios, both) = (Vec::new(), [entries(&bench, "-p build")?, entries(&bench, "-p build image")?]);
    for name in ["mainStack", "shell", "sensor"] {
        let used = run_on_board(&bench, board, name)?;
        for (entries, how) in both.iter().zip(["compiled", "linked"]) {
            let entry = entries.iter().find(|entry| entry["kind"] == name || entry["name"] == name);
            let entry = entry.with_context(|| format!("no entry {name}"))?;
            ratios.push(compare(&format!("{name}, {how} with {command}"), entry, used)?);
        }
    }
    Ok(ratios)
}
