//! The table and the flame graphs of the HTML page.

use super::text::details;
use super::{COLUMNS, Change, row};
use crate::flame::Frame;
use crate::{Bound, Entry, Flame, Mode};
use coretrace_report::escape_html;
use std::path::Path;

const LISTED: usize = 200;
/// In pixels: a whole path, and the least that a box has so that its name can be read.
const PATH_HEIGHT: f64 = 260.0;
const BOX_HEIGHT: f64 = 18.0;

const STYLE: &str = "#stack table{width:100%;margin:.6rem 0;border-collapse:collapse}\
    #stack td,#stack th{padding:.15rem .6rem;border-bottom:1px solid var(--rule);text-align:left}\
    #stack td:first-child{font:.92em var(--mono)}\
    .flame{display:flex;flex-direction:column-reverse;min-width:0;font:12px/16px var(--mono)}\
    #stack .row{display:flex;align-items:flex-end}\
    .flame>span{overflow:hidden;margin:0 1px 1px 0;padding:0 3px;border-radius:3px;white-space:nowrap;\
    text-overflow:ellipsis;background:#f3c98b;color:#1c2128}\
    .flame.worst>span{background:#ef8a62}\
    .flame.open>span{background-image:repeating-linear-gradient(45deg,#fff6 0 3px,#0000 3px 9px)}\
    #stack figure{margin:0 0 1.2rem}#stack figcaption pre{overflow-x:auto;font:.85rem var(--mono)}";

/// Files are spelled from `base`.
pub fn page(entries: &[(Entry, Option<Flame>)], mode: Mode, changes: Option<&[Change]>, base: &Path) -> String {
    let mut page = format!("<h2>Stack</h2>\n<style>{STYLE}</style><section id=\"stack\"><p>{}</p>", mode.heading());
    for program in entries.chunk_by(|left, right| left.0.program == right.0.program) {
        let name = &program[0].0.program;
        page.extend((!name.is_empty()).then(|| format!("<h3><b>{}</b></h3>", escape_html(name))));
        page += &table(COLUMNS, program.iter().take(LISTED).map(|(entry, _)| row(entry, mode)));
        page.extend((program.len() > LISTED).then(|| format!("<p>and {} more</p>", program.len() - LISTED)));
        for (entry, flame) in program.iter().filter_map(|(entry, flame)| Some((entry, flame.as_ref()?))) {
            page += "<figure>";
            draw(&mut page, &flame.boxes, PATH_HEIGHT / entry.bytes.max(1) as f64, true);
            let mut entry = entry.clone();
            entry.spell_from(base);
            let lines: Vec<_> = details(&entry, mode, false).iter().map(|line| escape_html(line)).collect();
            page += &format!("<figcaption><pre>{}</pre></figcaption></figure>\n", lines.join("\n"));
        }
    }
    page += "<p>A box stands on its caller, and is as tall as the bytes that it keeps on the stack meanwhile. The darker \
             ones are the listed path; striped ones have no bound.</p>";
    if let Some(changes) = changes.filter(|changes| !changes.is_empty()) {
        page +=
            &table(["Since the saved run", "Before", "", "Now", "Change", "Where"], changes.iter().map(Change::row));
    }
    page + "</section>\n"
}

fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let row = |row: [String; N]| {
        format!("<tr>{}</tr>\n", row.map(|cell| format!("<td>{}</td>", escape_html(&cell))).concat())
    };
    let headings = headings.map(|heading| format!("<th>{heading}</th>")).concat();
    format!("<table><tr>{headings}</tr>\n{}</table>\n", rows.map(row).collect::<String>())
}

fn draw(page: &mut String, boxes: &[Frame], scale: f64, is_on_path: bool) {
    let pixels = |bytes: u64| (bytes as f64 * scale).max(BOX_HEIGHT);
    *page += "<div class=\"row\">";
    for (index, frame) in boxes.iter().enumerate() {
        let is_on_path = is_on_path && index == 0;
        let path = if is_on_path { " worst" } else { "" };
        let open = if frame.bound == Bound::Bounded { "" } else { " open" };
        let times = if frame.times > 1 { format!(" ({} deep)", frame.times) } else { String::new() };
        let text = format!("{}{times} {}", escape_html(&frame.name), frame.bytes);
        *page += &format!(
            "<div class=\"flame{path}{open}\" style=\"flex:{:.0} 1 0\"><span style=\"height:{:.0}px\" title=\"{text}\">{text}</span>",
            pixels(frame.height()),
            pixels(frame.bytes),
        );
        draw(page, &frame.above, scale, is_on_path);
        *page += "</div>";
    }
    *page += "</div>";
}
