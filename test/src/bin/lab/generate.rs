//! Compares the runtime with the known verdicts of many generated programs, under every setting.

use anyhow::{Result, ensure};
use coretrace_test::generator::{Batch, Setting};
use coretrace_test::machine::Machine;

const BATCH: u64 = 200;

#[derive(clap::Args)]
pub struct Args {
    /// The seed of the first program
    #[arg(long, default_value_t = 1000)]
    seed: u64,
    /// How many programs
    #[arg(long, default_value_t = 2000)]
    count: u64,
    /// Only with every optimisation on
    #[arg(long)]
    quick: bool,
    /// Print their source, and run nothing
    #[arg(long)]
    print: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let end = args.seed + args.count;
    if args.print {
        print!("{}", Batch::new(args.seed..end).source);
        return Ok(());
    }
    let mut settings = Setting::all();
    // Wider vectors bring masked and gathered accesses.
    settings.push(Setting { level: "-O3 -march=native", disabled: "" });
    settings.retain(|setting| !args.quick || setting.disabled.is_empty());
    let (mut faulty, mut disagreements) = (0, 0);
    for first in (args.seed..end).step_by(BATCH as usize) {
        let batch = Batch::new(first..end.min(first + BATCH));
        faulty += batch.faulty();
        disagreements +=
            batch.disagreements(Machine::Here, &settings).iter().inspect(|line| println!("{line}")).count();
    }
    println!(
        "{} programs, {faulty} of them faulty, under {} settings: {disagreements} disagreements",
        args.count,
        settings.len()
    );
    ensure!(disagreements == 0, "see one with: lab generate --print --count 1 --seed SEED");
    Ok(())
}
