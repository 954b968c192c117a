//! The slow checks and the benchmarks, which `make corpus` and `make bench` run.

mod accuracy;
mod bench;
mod csmith;
mod fetch;
mod fixtures;
mod generate;
mod history;
mod libc;
mod outline;
mod peers;
mod planted;
mod stack;
mod suites;
mod switch;
mod threads;
mod types;
mod unset;
mod verdicts;

use clap::Parser;

#[derive(Parser)]
enum Lab {
    /// Scores the static analysis and its peers on generated faults
    Accuracy(accuracy::Args),
    /// Runs one benchmark
    #[command(subcommand)]
    Bench(bench::Bench),
    /// Takes the real projects from their registries into target/corpus
    Fetch(fetch::Args),
    /// Scans the real projects, and shows the findings gained and lost
    Corpus(verdicts::Args),
    /// Scores the static analysis and clang's analyzer on faults planted in the real projects
    Planted(planted::Args),
    /// Scores the static analysis and clang's analyzer on bugs that projects' maintainers fixed
    History(history::Args),
    /// Counts the real projects' calls into the C library that meet a model
    Libc(libc::Args),
    /// Compares the runtime with the known verdicts of generated programs
    Generate(generate::Args),
    /// Puts Csmith's random programs through the plugin, the analysis and the runtime
    Csmith(csmith::Args),
    /// Checks stack figures against the compilers' own and against painted stacks
    Stack(stack::Args),
    /// Checks the tags of Lua 5.4.0, also with confusions planted in it
    Types(types::Args),
    /// Runs the test suites of LevelDB and GoogleTest, instrumented
    Suites(suites::Args),
    /// Runs the test suites of projects that use the sanitizers, with only the compiler changed
    Switch(switch::Args),
    /// Scores --ct-unset and MemorySanitizer on generated faults
    Unset(unset::Args),
    /// Checks the static fixtures against their markers
    Fixtures(fixtures::Args),
    /// Confirms the labels of the race fixtures with ThreadSanitizer
    Races,
    /// Scores the concurrency rules on faults planted in the locking of the real projects
    Locks(threads::locks::Args),
}

fn main() -> anyhow::Result<()> {
    match Lab::parse() {
        Lab::Accuracy(args) => accuracy::run(&args),
        Lab::Bench(bench) => bench::run(&bench),
        Lab::Fetch(args) => fetch::run(&args),
        Lab::Corpus(args) => verdicts::run(&args),
        Lab::Planted(args) => planted::run(&args),
        Lab::History(args) => history::run(&args),
        Lab::Libc(args) => libc::run(&args),
        Lab::Generate(args) => generate::run(&args),
        Lab::Csmith(args) => csmith::run(&args),
        Lab::Stack(args) => stack::run(&args),
        Lab::Types(args) => types::run(&args),
        Lab::Suites(args) => suites::run(&args),
        Lab::Switch(args) => switch::run(&args),
        Lab::Unset(args) => unset::run(&args),
        Lab::Fixtures(args) => fixtures::run(&args),
        Lab::Races => threads::races::run(),
        Lab::Locks(args) => threads::locks::run(&args),
    }
}
