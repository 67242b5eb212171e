//! A document's facts, tables and paragraphs as HTML.

use std::borrow::Cow;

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
const LONGEST_UNBROKEN: usize = 28;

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

fn role(block: &Block) -> Option<Role> {
    if let Block::Line { role, .. } = block { Some(*role) } else { None }
}

fn is_fact(block: &Block) -> bool {
    matches!(role(block), Some(Role::Fact(_)))
}

/// One block, or some facts or notes that make one list.
fn group(blocks: &[&Block]) -> Markup {
    let Some(first) = blocks.first() else { return html! {} };
    let items = || within(LIST_BYTES, blocks.iter().map(|it| block(it)));
    match role(first) {
        Some(Role::Fact(_)) => {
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
            Role::Fact(label) => { dt { (label) } dd { (prose(text)) } }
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
    let class = |cell: &str, is_figure: bool| match cell.chars().nth(LONGEST_UNBROKEN) {
        Some(_) => Some("long"),
        None => is_figure.then_some("figure"),
    };
    let row = |cells: &Vec<String>| {
        let cells = cells.iter().zip(&figures);
        html! { tr { @for (cell, &figure) in cells { td class=[class(cell, figure)] { (plain(cell)) } } } }
    };
    let (body, unfit) = within(TABLE_BYTES, rows.iter().map(row));
    let shown = rows.len() - unfit;
    html! {
        div.scrolls.tall[shown > MOST_OPEN_ROWS] tabindex="0" {
            table {
                thead { tr {
                    @for (cell, &figure) in header.iter().zip(&figures) {
                        th class=[class(cell, figure)] { (plain(cell)) }
                    }
                } }
                tbody { (body) }
            }
        }
        @if shown < all.len() {
            p.cut {
                "These are the first " (shown) " of " (counted(all.len() as u64, "row")) ". "
                code { "--format json" } " gives all."
            }
        }
    }
}

/// A page can write µs where a terminal gets us, as its plots do.
pub(super) fn plain(text: &str) -> String {
    let text = clipped(text);
    let mut words: Vec<Cow<'_, str>> = text.split(' ').map(Cow::from).collect();
    for at in 1..words.len() {
        let follows_figure = words[at - 1].ends_with(|it: char| it.is_ascii_digit());
        let is_unit = words[at].trim_end_matches([',', ';', ':', '.', ')']) == "us";
        if is_unit && follows_figure || words[at] == "(us)" {
            words[at] = words[at].replacen('u', "µ", 1).into();
        }
    }
    words.join(" ")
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
