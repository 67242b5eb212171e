//! A document's facts, tables and paragraphs as HTML.

use maud::{Markup, html};

use super::LIST_BYTES;
use super::budget::{clipped, left_out, within};
use crate::base::table::is_figure;
use crate::report::document::{Block, Role};
use crate::report::{Table, counted};

const BODY_BYTES: usize = 1_000_000;
const TABLE_BYTES: usize = 250_000;
const MOST_ROWS: usize = 500;
/// On a screen, a table with more rows scrolls under its header.
const MOST_OPEN_ROWS: usize = 40;
/// A cell with more characters may wrap.
const LONGEST_UNBROKEN: usize = 18;
const UNITS: [&str; 14] =
    ["%", "ps", "ns", "us", "µs", "ms", "s", "B", "KiB", "MiB", "GiB", "TiB", "GB/s", "ns/B"];

/// The facts that open the document, then `figures`, then the rest.
pub(super) fn render(blocks: &[Block], figures: Markup) -> Markup {
    let shown: Vec<&Block> = blocks.iter().filter(|it| role(it) != Some(Role::Hidden)).collect();
    let opening = shown.iter().take_while(|block| is_fact(block)).count();
    let is_note = |block| role(block) == Some(Role::Note);
    let groups =
        shown[opening..].chunk_by(|a, b| is_fact(a) && is_fact(b) || is_note(a) && is_note(b));
    let (body, rest) = within(BODY_BYTES, Vec::from_iter(groups).into_iter().map(group));
    html! { (group(&shown[..opening])) (figures) (body) (left_out(rest, "paragraph")) }
}

/// `None` for a table that is shown.
fn role(block: &Block) -> Option<Role> {
    match block {
        Block::Line { role, .. } => Some(*role),
        Block::Table { is_on_page, .. } => (!is_on_page).then_some(Role::Hidden),
    }
}

fn is_fact(block: &Block) -> bool {
    matches!(role(block), Some(Role::Fact(_) | Role::Detail(_)))
}

/// One block, or some facts or notes that make one list.
fn group(blocks: &[&Block]) -> Markup {
    let Some(first) = blocks.first() else { return html! {} };
    let items = || within(LIST_BYTES, blocks.iter().map(|it| block(it)));
    match role(first) {
        Some(Role::Fact(_) | Role::Detail(_)) => {
            html! { @let (items, rest) = items(); dl { (items) } (left_out(rest, "line")) }
        }
        Some(Role::Note) => {
            html! { @let (items, rest) = items(); ul { (items) } (left_out(rest, "note")) }
        }
        _ => block(first),
    }
}

fn block(block: &Block) -> Markup {
    let (role, text) = match block {
        Block::Table { table: rows, .. } => return table(rows),
        Block::Line { role, text, .. } => (role, text),
    };
    html! {
        @match role {
            Role::Fact(label) => { dt { (label) } dd { (plain(text)) } }
            Role::Detail(label) => { dt { (label) } dd { (prose(text)) } }
            Role::Paragraph => { p { (prose(text)) } }
            Role::Note => { li { (prose(text)) } }
            Role::Command => { pre { (clipped(text)) } }
            Role::Heading => { h2 { (plain(text)) } }
            Role::Subheading => { h3 { (plain(text)) } }
            Role::Gloss => { p.gloss { (prose(text)) } }
            Role::Hidden => {}
        }
    }
}

fn table(table: &Table) -> Markup {
    let (header, all) = (table.header(), table.rows());
    let rows = &all[..all.len().min(MOST_ROWS)];
    // A word such as `never` leaves a column one of figures.
    let has_figures = |column: usize| {
        let filled = || rows.iter().filter_map(|row| row.get(column)).filter(|it| !it.is_empty());
        2 * filled().filter(|cell| is_figure(cell)).count() >= filled().count()
    };
    let figures: Vec<bool> = (0..header.len()).map(has_figures).collect();
    let is_long = |cell: &str| cell.chars().nth(LONGEST_UNBROKEN).is_some();
    let row = |cells: &Vec<String>| {
        let cells = cells.iter().zip(&figures);
        html! {
            tr { @for (cell, &figure) in cells { td.figure[figure].long[is_long(cell)] { (plain(cell)) } } }
        }
    };
    let (body, unfit) = within(TABLE_BYTES, rows.iter().map(row));
    let shown = rows.len() - unfit;
    html! {
        div.scrolls.tall[shown > MOST_OPEN_ROWS] tabindex="0" {
            table {
                thead { tr {
                    @for (cell, &figure) in header.iter().zip(&figures) {
                        th.figure[figure] { (plain(cell)) }
                    }
                } }
                tbody { (body) }
            }
        }
        @if shown > MOST_OPEN_ROWS { p.gloss.scrolling { "Scroll within the table for its " (shown) " rows." } }
        @if shown < all.len() {
            p.cut {
                "These are the first " (shown) " of " (counted(all.len() as u64, "row")) ". "
                code { "--format json" } " gives all."
            }
        }
    }
}

/// Keeps a unit on the line of its number, and writes µs where a terminal gets us, as plots do.
pub(super) fn plain(text: &str) -> String {
    let mut shown = String::new();
    for (index, word) in clipped(text).split(' ').enumerate() {
        let is_unit = shown.ends_with(|it: char| it.is_ascii_digit())
            && UNITS.contains(&word.trim_end_matches([',', ';', ':', '.', ')']));
        shown.extend((index > 0).then_some(if is_unit { '\u{a0}' } else { ' ' }));
        shown += &if is_unit { word.replacen("us", "µs", 1) } else { word.to_owned() };
    }
    shown
}

/// Messages put commands and names between backticks.
pub(super) fn prose(text: &str) -> Markup {
    let text = plain(text);
    if text.matches('`').count() % 2 == 1 {
        return html! { (text) };
    }
    let pieces = text.split('`').zip([false, true].into_iter().cycle());
    html! { @for (piece, is_code) in pieces { @if is_code { code { (piece) } } @else { (piece) } } }
}
