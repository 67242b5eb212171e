//! Keeps each part of a page to a size.

use maud::{Markup, PreEscaped, html};

use crate::report::counted;

const MOST_CHARACTERS: usize = 2000;

/// The first items that fit in `bytes` together, and the number of the others, which are not made.
pub(super) fn within(
    bytes: usize,
    items: impl ExactSizeIterator<Item = Markup>,
) -> (Markup, usize) {
    let (mut text, mut rest) = (String::new(), items.len());
    for PreEscaped(item) in items {
        if text.len() + item.len() > bytes {
            break;
        }
        text += &item;
        rest -= 1;
    }
    (PreEscaped(text), rest)
}

pub(super) fn left_out(count: usize, noun: &str) -> Markup {
    html! {
        @if count > 0 {
            p.cut { "Left out to keep this page small: " (counted(count as u64, noun)) "." }
        }
    }
}

/// `text` with an ellipsis for what is too long, and a mark for each character that a browser
/// would drop or that would reverse the figures after it.
pub(super) fn clipped(text: &str) -> String {
    let shown = |it: char| if is_invisible(it) && !it.is_whitespace() { '\u{fffd}' } else { it };
    let mut characters = text.chars().map(shown);
    let start: String = characters.by_ref().take(MOST_CHARACTERS).collect();
    if characters.next().is_some() { start + "…" } else { start }
}

/// A control character, or one that changes the direction of text.
pub(super) fn is_invisible(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
