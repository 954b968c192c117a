//! `lab history`: the share of the bugs that maintainers fixed that we and clang's analyzer find.
//!
//! Each bug is put back by reversing its fix on today's tree. It is found by a warning of its kind that the fixed tree
//! lacks, and whose place or path lies in a changed function or in a direct caller of one.

mod analyzer;
mod bug;
mod fixes;
mod kind;
mod scope;
mod tools;
pub mod tree;

use crate::peers::Peer;
use anyhow::{Context, Result, ensure};
use bug::{Bug, Dropped};
use coretrace_finding::words::bare_name;
use coretrace_test::{checkout, corpus};
use fixes::Fix;
use kind::Kind;
use std::collections::BTreeMap;
use std::path::PathBuf;
use tools::Tools;
use tree::Tree;

#[derive(clap::Args)]
pub struct Args {
    /// Git checkouts. With none, the patches of some of Debian's source packages are measured
    checkouts: Vec<PathBuf>,
    /// The compile database of a single checkout, if it is not where the driver would find it
    #[arg(long)]
    compdb: Option<PathBuf>,
    /// The driver to measure
    #[arg(long, default_value_os_t = coretrace_test::driver())]
    driver: PathBuf,
    /// The plugin that makes the facts, if not the driver's own
    #[arg(long)]
    plugin: Option<PathBuf>,
    /// Where facts and results are kept. Remove it after a change to lowering
    #[arg(long, default_value_os_t = checkout().join("target/history"))]
    keep: PathBuf,
    /// The folder that holds PROJECT.tsv, the verdicts on each project's fixes
    #[arg(long, default_value_os_t = checkout().join("test/corpus/history"))]
    labels: PathBuf,
    /// How many bugs to take from each project, newest first
    #[arg(long, default_value_t = 20)]
    most: usize,
    /// Of those, only the ones whose ids start so
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Of those, only the ones of these kinds
    #[arg(long, value_delimiter = ',')]
    kind: Vec<Kind>,
    /// Leave clang's analyzer out
    #[arg(long)]
    no_peer: bool,
    /// What to print
    #[arg(long, default_value = "verdicts")]
    show: Show,
    /// More flags for the driver
    #[arg(last = true)]
    driver_flags: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Show {
    /// A line for each bug, and the totals
    Verdicts,
    /// Those, with every new finding of any kind
    Findings,
    /// The totals alone, for projects that must not be tuned on
    Totals,
    /// Each bug's diff. No analysis runs
    Diffs,
    /// The driver's own report on the project, or with `--only` on the project with each of those bugs
    Report,
}

struct Project {
    name: String,
    tree: Tree,
    fixes: Vec<Fix>,
}

struct Verdict {
    kind: Kind,
    ours: bool,
    theirs: bool,
}

pub fn run(args: &Args) -> Result<()> {
    ensure!(args.compdb.is_none() || args.checkouts.len() == 1, "--compdb goes with one checkout");
    let tools = Tools::new(args)?;
    let mut verdicts = Vec::new();
    for root in &args.checkouts {
        let root = root.canonicalize().with_context(|| format!("cannot open {}", root.display()))?;
        let name = root.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let database = match &args.compdb {
            Some(database) => database.clone(),
            None => coretrace_compdb::find(&root)?.with_context(|| format!("{name} has no compile database"))?,
        };
        let (fixes, tree) = (fixes::commits(&root)?, Tree::open(&name, &root, &database, &tools)?);
        verdicts.extend(Project { name, tree, fixes }.measure(args, &tools)?);
    }
    for package in if args.checkouts.is_empty() { corpus::PATCHED } else { &[] } {
        let fetched = package.fetch()?;
        let tree = Tree::open(package.name, &fetched.sources, &fetched.folder, &tools)?;
        let fixes = fixes::debian_patches(&fetched.sources)?;
        verdicts.extend(Project { name: package.name.into(), tree, fixes }.measure(args, &tools)?);
    }
    if ![Show::Diffs, Show::Report].contains(&args.show) {
        print_totals(&verdicts, args);
    }
    Ok(())
}

fn print_totals(verdicts: &[Verdict], args: &Args) {
    println!("\n| Bug | Put back | CoreTrace | {} |\n|---|---:|---:|---:|", Peer::Clang.name());
    for kind in Kind::ALL.map(Some).into_iter().chain([None]) {
        let own: Vec<_> = verdicts.iter().filter(|verdict| kind.is_none_or(|kind| kind == verdict.kind)).collect();
        let ours = own.iter().filter(|verdict| verdict.ours).count();
        let theirs = own.iter().filter(|verdict| verdict.theirs).count().to_string();
        let title = kind.map_or("All".into(), |kind| kind.to_string());
        println!("| {title} | {} | {ours} | {} |", own.len(), if args.no_peer { "not run" } else { &theirs });
    }
}

impl Project {
    /// The newest bugs that can be put back, each with its fix and its kind.
    fn choose(&self, args: &Args, tools: &Tools) -> Result<Vec<(&Fix, Kind, Bug)>> {
        let labels = fixes::labels(&args.labels.join(format!("{}.tsv", self.name)))?;
        let (mut bugs, mut dropped) = (Vec::new(), BTreeMap::<_, usize>::new());
        for fix in &self.fixes {
            if bugs.len() == args.most {
                break;
            }
            match labels.get(&fix.id).copied().unwrap_or(Some(fix.kind)) {
                None => *dropped.entry(Dropped::NotABug).or_default() += 1,
                Some(kind) => match Bug::put_back(fix, &self.tree, tools)? {
                    Ok(bug) => bugs.push((fix, kind, bug)),
                    Err(why) => *dropped.entry(why).or_default() += 1,
                },
            }
        }
        let unread = bugs.iter().filter(|(fix, ..)| !labels.contains_key(&fix.id)).count();
        let (name, lines) = (&self.name, self.tree.lines()?);
        eprintln!("{name}: {lines} lines, {} bugs, {unread} of them unlabelled; dropped {dropped:?}", bugs.len());
        bugs.retain(|(fix, kind, _)| {
            (args.only.is_empty() || args.only.iter().any(|start| fix.id.starts_with(start)))
                && (args.kind.is_empty() || args.kind.contains(kind))
        });
        Ok(bugs)
    }

    fn measure(&self, args: &Args, tools: &Tools) -> Result<Vec<Verdict>> {
        let Tree { root, .. } = &self.tree;
        let report = |objects: &[PathBuf]| {
            ensure!(tools.command(root, objects).status()?.success(), "the driver failed on {}", self.name);
            Ok(())
        };
        if args.show == Show::Report && args.only.is_empty() {
            return report(&self.tree.objects()).map(|()| Vec::new());
        }
        let (mut verdicts, mut fixed) = (Vec::new(), None);
        for (fix, kind, bug) in self.choose(args, tools)? {
            let file = bug.changed.first().map_or(&bug.edits[0].file, |function| &function.file);
            let function = bug.changed.first().map_or("-".into(), |function| bare_name(&function.name));
            let file = file.strip_prefix(root).unwrap_or(file).display();
            let title = format!("{} {} {kind} {file}:{function}: {}", self.name, fix.id, fix.subject);
            if args.show == Show::Diffs {
                println!("{title}\n{}", bug.diff(3)?);
                continue;
            }
            let objects = bug.objects(&self.tree, tools)?;
            if args.show == Show::Report {
                report(&objects)?;
                continue;
            }
            let fixed = match &fixed {
                Some(warnings) => warnings,
                None => fixed.insert(tools.scan(root, &self.tree.objects())?),
            };
            let new = bug.new_warnings(tools.scan(root, &objects)?, fixed);
            let ours = new.iter().any(|warning| kind.covers(warning) && bug.is_near(warning));
            let peers = if args.no_peer { Vec::new() } else { analyzer::findings(&bug, kind, &self.tree)? };
            let theirs = !peers.is_empty();
            if args.show != Show::Totals {
                let word = |found| if found { "found " } else { "missed" };
                let peer = if args.no_peer { String::new() } else { format!(" (clang {})", word(theirs)) };
                println!("{}{peer} {title}", word(ours));
            }
            if args.show == Show::Findings {
                new.iter().chain(&peers).for_each(|warning| println!("    {warning}"));
            }
            verdicts.push(Verdict { kind, ours, theirs });
        }
        Ok(verdicts)
    }
}
