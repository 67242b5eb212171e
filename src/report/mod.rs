//! Results for people and for scripts: text, JSON, CSV, plots, traces and pages.

mod bound;
pub(crate) mod calibration;
pub(crate) mod check;
mod diagnosis;
mod document;
pub(crate) mod explain;
pub(crate) mod grids;
pub(crate) mod links;
pub(crate) mod match_queues;
pub(crate) mod page;
pub(crate) mod plot;
pub(crate) mod prediction;
mod replay;
pub(crate) mod run;
pub(crate) mod selftest;
pub(crate) mod sweep;
pub(crate) mod timeline;
pub(crate) mod topology;
pub(crate) mod trace;
mod train;
mod tuning;
pub(crate) mod validation;
mod validation_plot;

use std::fmt::Display;
use std::io::{self, Write};

pub(crate) use crate::base::table::Table;
pub(crate) use document::Document;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use plot::Canvas;
use serde::Serialize;

use crate::Error;
use crate::base::options::choices;
pub(crate) use crate::base::units::counted;

choices! {
    /// How a command prints its result.
    #[derive(Default)]
    pub(crate) enum Format, "format" {
        #[default]
        Text = "text",
        Json = "json",
        Csv = "csv",
    }
}

/// A command's result. Its JSON is its serialised form.
pub(crate) trait Report: Serialize {
    /// For a person: every figure has its unit.
    fn describe(&self, out: &mut Document);

    /// For a script: plain numbers, with units in the header.
    fn csv(&self) -> Table;

    /// What can be drawn from the answer alone.
    fn picture(&self) -> Option<Canvas> {
        None
    }

    fn document(&self) -> Document {
        let mut document = Document::default();
        self.describe(&mut document);
        document
    }

    fn write(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Text => write!(out, "{}", self.document()),
            Format::Csv => self.csv().write_csv(out),
            Format::Json => {
                serde_json::to_writer_pretty(&mut *out, self)?;
                writeln!(out)
            }
        }
    }
}

/// Prints a line on standard error. Unlike `eprintln!`, it survives a closed pipe.
pub(crate) fn note(line: impl Display) {
    drop(writeln!(io::stderr(), "{line}"));
}

/// Prints a failure on standard error.
pub(crate) fn error(error: &Error) {
    note(format_args!("error: {error}"));
}

/// Prints warnings on standard error.
pub(crate) fn warn(warnings: impl IntoIterator<Item = impl Display>) {
    warnings.into_iter().for_each(|warning| note(format_args!("warning: {warning}")));
}

/// A bar on standard error that shows on a terminal only, and clears itself when dropped.
pub(crate) fn progress_bar(length: u64, things: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {human_pos}/{human_len} {msg}, {eta} left");
    ProgressBar::new(length)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(things)
        .with_finish(ProgressFinish::AndClear)
}
