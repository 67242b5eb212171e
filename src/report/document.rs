//! What a report says, in the order in which it says it. The terminal and the page both show this.

use std::fmt::{self, Display};

use super::Table;

const LINE_WIDTH: usize = 100;

/// A page has more room and readers who know less, so some parts are for it alone.
#[derive(Default)]
pub(crate) struct Document {
    pub(super) title: String,
    /// The answer in a sentence or two.
    pub(super) answer: String,
    pub(super) blocks: Vec<Block>,
    pub(super) assumptions: Vec<String>,
}

pub(super) enum Block {
    /// A terminal shows `prefix` and `text` as one line, or nothing if there is no prefix.
    Line {
        role: Role,
        prefix: Option<String>,
        text: String,
    },
    Table {
        table: Table,
        is_printed: bool,
        is_on_page: bool,
    },
}

/// What a line is on a page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// A value with this label.
    Fact(&'static str),
    /// The same for a message, which may quote commands.
    Detail(&'static str),
    Paragraph,
    Note,
    Command,
    Heading,
    Subheading,
    Gloss,
    Hidden,
}

impl Document {
    fn push(&mut self, role: Role, prefix: Option<&str>, text: impl Display) -> &mut Self {
        let (prefix, text) = (prefix.map(str::to_owned), text.to_string());
        self.blocks.push(Block::Line { role, prefix, text });
        self
    }

    /// What a page opens with.
    pub(super) fn summary(&mut self, title: impl Display, answer: impl Display) -> &mut Self {
        (self.title, self.answer) = (title.to_string(), answer.to_string());
        self
    }

    /// A value after its label. An empty label continues the fact above.
    pub(super) fn fact(&mut self, label: &'static str, value: impl Display) -> &mut Self {
        self.push(Role::Fact(label), Some(&format!("{label:<9} ")), value)
    }

    /// A fact whose label only a page shows.
    pub(super) fn context(&mut self, label: &'static str, value: impl Display) -> &mut Self {
        self.push(Role::Fact(label), Some(""), value)
    }

    /// One of a list of items, which [`Self::detail`]s follow.
    pub(super) fn item(&mut self, text: impl Display) -> &mut Self {
        self.push(Role::Subheading, Some(""), text)
    }

    pub(super) fn detail(&mut self, label: &'static str, value: impl Display) -> &mut Self {
        self.push(Role::Detail(label), Some(&format!("   {label:<10} ")), value)
    }

    pub(super) fn line(&mut self, text: impl Display) -> &mut Self {
        self.push(Role::Paragraph, Some(""), text)
    }

    pub(super) fn lines(&mut self, lines: impl IntoIterator<Item = impl Display>) -> &mut Self {
        lines.into_iter().fold(self, Self::line)
    }

    /// A list with bullets.
    pub(super) fn notes(&mut self, notes: impl IntoIterator<Item = impl Display>) -> &mut Self {
        notes.into_iter().fold(self, |this, note| this.push(Role::Note, Some("- "), note))
    }

    /// Text to be copied as it is.
    pub(super) fn verbatim(&mut self, text: impl Display) -> &mut Self {
        self.push(Role::Command, Some("  "), text)
    }

    pub(super) fn table(&mut self, table: Table) -> &mut Self {
        self.blocks.push(Block::Table { table, is_printed: true, is_on_page: true });
        self
    }

    /// Only a page shows it.
    pub(super) fn page_table(&mut self, table: Table) -> &mut Self {
        self.blocks.push(Block::Table { table, is_printed: false, is_on_page: true });
        self
    }

    /// A table whose layout scripts rely on, and that a page has in a plainer form.
    pub(super) fn terminal_table(&mut self, table: Table) -> &mut Self {
        self.blocks.push(Block::Table { table, is_printed: true, is_on_page: false });
        self
    }

    /// A line that a page says in another way.
    pub(super) fn terminal_line(&mut self, text: impl Display) -> &mut Self {
        self.push(Role::Hidden, Some(""), text)
    }

    pub(super) fn blank(&mut self) -> &mut Self {
        self.terminal_line("")
    }

    /// Only a page shows it.
    pub(super) fn heading(&mut self, text: impl Display) -> &mut Self {
        self.push(Role::Heading, None, text)
    }

    /// A heading on a page, and a blank line in a terminal.
    pub(super) fn section(&mut self, text: impl Display) -> &mut Self {
        self.blank().heading(text)
    }

    /// Tells a page's reader what the terms beside it mean.
    pub(super) fn gloss(&mut self, text: impl Display) -> &mut Self {
        self.push(Role::Gloss, None, text)
    }

    /// Only a page shows it.
    pub(super) fn assume(&mut self, text: impl Display) -> &mut Self {
        self.assumptions.push(text.to_string());
        self
    }

    /// Settings that were assumed. A terminal has them after `title`, on as few lines as hold them.
    pub(super) fn settings(&mut self, title: &str, page_title: &str, items: &[String]) {
        let mut line = title.to_owned();
        for item in items {
            if line.len() + item.len() + 2 > LINE_WIDTH {
                self.terminal_line(line);
                line = " ".repeat(title.len());
            }
            line += &format!(" {item},");
        }
        if let Some(line) = line.strip_suffix(',') {
            self.terminal_line(line).assume(format!("{page_title}: {}.", items.join(", ")));
        }
    }
}

/// The text for a terminal.
impl Display for Document {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.blocks.iter().try_for_each(|block| match block {
            Block::Line { prefix: Some(prefix), text, .. } => writeln!(out, "{prefix}{text}"),
            Block::Table { table, is_printed: true, .. } => table.fmt(out),
            _ => Ok(()),
        })
    }
}

/// `h100` for a description that starts with `preset h100: `, and the same for a file.
pub(super) fn machine_name(description: &str) -> &str {
    let origin = description.rsplit_once(": ").map_or(description, |(origin, _)| origin);
    origin.strip_prefix("preset ").or(origin.strip_prefix("file ")).unwrap_or(origin)
}
