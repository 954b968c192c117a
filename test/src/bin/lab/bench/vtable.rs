//! The `vtable` module on a program that is little but virtual calls, beside clang's own check of them.

use anyhow::{Result, ensure};
use coretrace_test::timing::cost;
use coretrace_test::{checkout, driver};
use std::process::Command;

/// The first is what the others are compared with. Those with flags of ours are built by the driver.
const BUILDS: [&str; 6] = [
    "",
    "-fsanitize=vptr",
    "--ct-modules=vtable",
    "-fsanitize=address,vptr",
    "--ct-modules=alloc,bounds",
    "--ct-modules=alloc,bounds,vtable",
];

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 19)]
    clang: u32,
    /// The best of this many runs counts
    #[arg(long, default_value_t = 5)]
    runs: usize,
}

pub fn run(args: &Args) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let program = |index: usize| scratch.path().join(index.to_string());
    for (index, flag) in BUILDS.into_iter().enumerate() {
        let ours = flag.starts_with("--ct-");
        let mut compile = Command::new(if ours { driver() } else { format!("clang++-{}", args.clang).into() });
        compile.args(ours.then_some("c++")).env("CT_CLANG", args.clang.to_string()).args(flag.split_whitespace());
        cost(
            compile.args(["-O2", "-g", "-o"]).arg(program(index)).arg(checkout().join("test/workloads/dispatch.cpp")),
        )?;
    }
    let (mut best, mut expected) = ([f64::MAX; BUILDS.len()], None);
    for _ in 0..args.runs {
        for (index, best) in best.iter_mut().enumerate() {
            let ran = cost(&mut Command::new(program(index)))?;
            ensure!(*expected.get_or_insert_with(|| ran.stdout.clone()) == ran.stdout, "`{}` differs", BUILDS[index]);
            *best = best.min(ran.cpu);
        }
    }
    println!("plain: {:.2} s of CPU. Times that:", best[0]);
    BUILDS.iter().zip(best).skip(1).for_each(|(flag, cpu)| println!("{:>6.2}  {flag}", cpu / best[0]));
    Ok(())
}
