//! A report as one HTML file that loads nothing and runs nothing, or as a fragment for a notebook.
//!
//! Each part has a budget of bytes, and says what it leaves out. Together they stay under 5 MB.

mod blocks;
mod budget;
mod repeat;

use std::ffi::OsString;
use std::path::PathBuf;

use blocks::prose;
use budget::{clipped, left_out, within};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::plot::Canvas;
use super::{Document, counted};
use crate::base::files;
use crate::{Error, Result, Topology};

const PLOT_BYTES: usize = 2_600_000;
const LIST_BYTES: usize = 100_000;
/// Further warnings are folded away, so that they do not bury the result.
const OPEN_WARNINGS: usize = 4;
/// Even if some text did escape its quoting, a browser would neither fetch nor run anything.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// A path that ends in `.html`. As the type of a flag, it refuses others before any work.
#[derive(Clone, Debug)]
pub(crate) struct PageFile(PathBuf);

impl PageFile {
    pub(crate) fn new(path: PathBuf) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if extension != "html" && extension != "htm" {
            return Err(Error::refused("the name of a page must end in .html"));
        }
        Ok(Self(path))
    }
}

/// What a page holds beside its report.
pub(crate) struct Page {
    file: PageFile,
    /// The words after `simgoal`.
    command: Vec<OsString>,
    /// The machines that the command was given.
    topologies: Vec<Topology>,
    /// The machine that it made.
    pub(crate) fitted: Option<Topology>,
    /// Takes the place of the report's own, which can show only what the answer holds.
    pub(crate) picture: Option<Canvas>,
    /// Stands above the picture.
    pub(crate) caption: Option<String>,
}

impl Page {
    pub(crate) fn new(file: PageFile, command: Vec<OsString>, topologies: Vec<Topology>) -> Self {
        Self { file, command, topologies, fitted: None, picture: None, caption: None }
    }

    pub(crate) fn write(
        &self,
        document: &Document,
        own_picture: impl FnOnce() -> Option<Canvas>,
        warnings: &[String],
    ) -> Result<()> {
        let picture = self.picture.clone().or_else(own_picture);
        let PreEscaped(text) = self.render(document, picture, warnings);
        files::write_file(&self.file.0, |out| out.write_all(text.as_bytes()))
    }

    fn render(&self, document: &Document, picture: Option<Canvas>, warnings: &[String]) -> Markup {
        let figures = html! {
            @if let Some(caption) = &self.caption { p.gloss.key { (prose(caption)) } }
            (figures(picture, true))
        };
        let machines = self.fitted.as_ref().map_or(&self.topologies[..], std::slice::from_ref);
        let assumptions = [&document.assumptions[..], &repeat::assumptions(machines)].concat();
        let version = concat!("simgoal ", env!("CARGO_PKG_VERSION"));
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="generator" content=(version);
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (clipped(&document.title)) }
                    link rel="icon" href="data:,";
                    style {
                        (PreEscaped(include_str!("report.css")))
                        (PreEscaped(include_str!("page.css")))
                    }
                }
                body {
                    main.simgoal {
                        h1 { (clipped(&document.title)) }
                        (answer(document))
                        (repeat::changes(&self.topologies))
                        (warning_box(warnings))
                        (blocks::render(&document.blocks, figures))
                        h2 { "Assumptions" }
                        (list(&assumptions, "assumption"))
                        (repeat::render(self))
                        footer { "Made by " (version) ", a simulator of HPC and AI communication." }
                    }
                }
            }
        }
    }
}

/// Its styles touch nothing outside it, and its text takes the colour of its surroundings.
pub(crate) fn fragment(document: &Document, picture: Option<Canvas>) -> String {
    let markup = html! {
        // The other classes keep Jupyter from reading a name with dollars as a formula.
        div.simgoal.tex2jax_ignore.mathjax_ignore {
            style { (PreEscaped(include_str!("report.css"))) }
            (answer(document))
            (blocks::render(&document.blocks, figures(picture, false)))
        }
    };
    markup.into_string()
}

fn answer(document: &Document) -> Markup {
    html! { @if !document.answer.is_empty() { p.answer { (blocks::plain(&document.answer)) } } }
}

fn warning_box(warnings: &[String]) -> Markup {
    let (open, folded) = warnings.split_at(OPEN_WARNINGS.min(warnings.len()));
    html! {
        @if !warnings.is_empty() {
            section.warnings {
                h2 { (counted(warnings.len() as u64, "warning")) }
                (list(open, "warning"))
                @if !folded.is_empty() {
                    details { summary { "The others" } (list(folded, "warning")) }
                }
            }
        }
    }
}

fn list(items: &[String], noun: &str) -> Markup {
    let (shown, rest) = within(LIST_BYTES, items.iter().map(|item| html! { li { (prose(item)) } }));
    html! { ul { (shown) } (left_out(rest, noun)) }
}

fn figures(picture: Option<Canvas>, suits_phones: bool) -> Markup {
    let Some(picture) = picture else { return html! {} };
    let (shown, rest) = within(PLOT_BYTES, picture.figures(suits_phones, blocks::plain));
    html! { (shown) (left_out(rest, "plot")) }
}
