//! The table and the flame graphs of the HTML page.

use super::{COLUMNS, Change, row};
use crate::{Bound, Entry, Flame, Mode};
use coretrace_finding::words::bare_name;
use coretrace_report::escape_html;

const LISTED: usize = 200;
/// In pixels: a whole path, and the least that a box has so that its name can be read.
const PATH_HEIGHT: f64 = 260.0;
const BOX_HEIGHT: f64 = 18.0;

const STYLE: &str = "#stack table{width:100%;margin:.6rem 0;border-collapse:collapse}\
    #stack td,#stack th{padding:.15rem .6rem;border-bottom:1px solid var(--rule);text-align:left}\
    #stack td:first-child{font:.92em var(--mono)}\
    .flame{display:flex;flex-direction:column-reverse;min-width:0;font:12px/16px var(--mono)}\
    .flame>div{display:flex;align-items:flex-end}\
    .flame>span{overflow:hidden;margin:0 1px 1px 0;padding:0 3px;border-radius:3px;white-space:nowrap;\
    text-overflow:ellipsis;background:#f3c98b;color:#1c2128}\
    .flame.worst>span{background:#ef8a62}\
    .flame.open>span{background-image:repeating-linear-gradient(45deg,#fff6 0 3px,#0000 3px 9px)}\
    #stack figure{margin:0 0 1.2rem}#stack figcaption{color:var(--faint);font-size:.85rem}";

pub fn page(entries: &[(Entry, Option<Flame>)], mode: Mode, changes: Option<&[Change]>) -> String {
    let mut page = format!("<h2>Stack</h2>\n<style>{STYLE}</style><section id=\"stack\"><p>{}</p>", mode.heading());
    for program in entries.chunk_by(|left, right| left.0.program == right.0.program) {
        let name = &program[0].0.program;
        page.extend((!name.is_empty()).then(|| format!("<h3><b>{}</b></h3>", escape_html(name))));
        page += &table(COLUMNS, program.iter().take(LISTED).map(|(entry, _)| row(entry, mode)));
        page.extend((program.len() > LISTED).then(|| format!("<p>and {} more</p>", program.len() - LISTED)));
        for (entry, flame) in program.iter().filter_map(|(entry, flame)| Some((entry, flame.as_ref()?))) {
            page += "<figure>";
            draw(&mut page, flame, PATH_HEIGHT / flame.worst.max(1) as f64, true);
            let reason = entry.reasons.first().map(|reason| format!(": {}", reason.text.replace('`', "")));
            let [label, _, figure, bound, ..] = row(entry, mode);
            let caption = format!("{label}, {figure} bytes, {bound}{}", reason.unwrap_or_default());
            page += &format!("<figcaption>{}</figcaption></figure>\n", escape_html(&caption));
        }
    }
    page += "<p>A box is as tall as its frame, and stands on its caller. The darker ones are the deepest calls; striped \
             ones have no bound.</p>";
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

fn draw(page: &mut String, flame: &Flame, scale: f64, is_worst: bool) {
    let name = escape_html(&bare_name(&flame.function));
    let classes =
        [(is_worst, " worst"), (flame.bound != Bound::Bounded, " open")].map(|(is, it)| if is { it } else { "" });
    let (height, worst) = ((flame.frame as f64 * scale).max(BOX_HEIGHT), escape_html(&flame.bound.figure(flame.worst)));
    *page += &format!(
        "<div class=\"flame{}\" style=\"flex:{} 1 0\"><span style=\"height:{height:.0}px\" \
         title=\"{name}: frame {frame}, with its callees {worst}\">{name} {frame}</span><div>",
        classes.concat(),
        (flame.worst as f64 * scale).max(BOX_HEIGHT).round(),
        frame = flame.frame,
    );
    for (index, callee) in flame.callees.iter().enumerate() {
        draw(page, callee, scale, is_worst && index == 0);
    }
    *page += "</div></div>";
}
