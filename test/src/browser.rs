//! Headless Chromium.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

/// The markup that a page's script leaves in its `<output>`. The page may read the files beside it.
pub fn output_of(page: &Path) -> String {
    let mut chromium = Command::new("timeout");
    chromium.args([
        "120",
        "chromium",
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--allow-file-access-from-files"]);
    chromium.args((page.metadata().expect("the page").uid() == 0).then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", page.with_file_name("profile").display()));
    let output = chromium.args(["--virtual-time-budget=60000", "--dump-dom"]).arg(page).output().expect("chromium");
    let dom = String::from_utf8_lossy(&output.stdout);
    let seen = dom.split_once("<output>").and_then(|(_, rest)| rest.split_once("</output>"));
    seen.unwrap_or_else(|| panic!("{dom}\n{}", String::from_utf8_lossy(&output.stderr))).0.to_owned()
}
