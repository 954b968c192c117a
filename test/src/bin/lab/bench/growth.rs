//! How a scan's time and memory grow when its input grows tenfold.

use anyhow::{Result, ensure};
use coretrace_test::corpus::{Entry, write_database};
use coretrace_test::shapes::{SHAPES, Shape};
use coretrace_test::timing::Cost;
use coretrace_test::{checkout, scan};
use std::fs;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// Default: all
    shapes: Vec<String>,
    /// Only write the projects, into target/bench/growth
    #[arg(long)]
    write: bool,
}

pub fn run(args: &Args) -> Result<()> {
    heading();
    for shape in
        SHAPES.iter().filter(|shape| args.shapes.is_empty() || args.shapes.iter().any(|name| name == shape.name))
    {
        let sizes = [shape.size / 10, shape.size];
        if args.write {
            sizes.iter().try_for_each(|&size| write(shape, size).map(drop))?;
            continue;
        }
        measure(shape)?;
    }
    Ok(())
}

pub fn measure(shape: &Shape) -> Result<()> {
    let [small, large] = [shape.size / 10, shape.size].map(|size| cold_scan(shape, size));
    row(&format!("{} {}", shape.size, shape.unit), &small?, &large?);
    Ok(())
}

pub fn heading() {
    println!(
        "| Input | A tenth: CPU s | MiB | Whole: CPU s | MiB | CPU grows | Memory grows |\n|---|{}",
        "---:|".repeat(6)
    );
}

pub fn row(name: &str, (small, low): &(Cost, f64), (large, high): &(Cost, f64)) {
    let (time, memory) = (large.cpu / small.cpu, high / low);
    println!("| {name} | {:.2} | {low:.0} | {:.2} | {high:.0} | {time:.1} | {memory:.1} |", small.cpu, large.cpu);
}

/// The folder of the project, with its database.
pub fn write(shape: &Shape, size: usize) -> Result<PathBuf> {
    let folder = checkout().join(format!("target/bench/growth/{}-{size}", shape.name));
    fs::create_dir_all(&folder)?;
    let mut entries = Vec::new();
    for (index, text) in (shape.files)(size).iter().enumerate() {
        let file = folder.join(format!("{index}.c"));
        fs::write(&file, text)?;
        entries.push(Entry::new(&folder, &file, []));
    }
    write_database(&folder, &entries)?;
    Ok(folder)
}

fn cold_scan(shape: &Shape, size: usize) -> Result<(Cost, f64)> {
    let folder = write(shape, size)?;
    let (cost, peak) = super::cold_scan(&folder, &[])?;
    let report: scan::Report = serde_json::from_slice(&cost.stdout)?;
    let (found, unfinished) = (report.diagnostics.len(), report.coverage.unfinished_functions.len());
    ensure!(
        (found, unfinished) == ((shape.findings)(size), 0),
        "{}: {found} findings, and {unfinished} functions are unfinished",
        folder.display()
    );
    Ok((cost, peak))
}
