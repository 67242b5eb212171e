//! What a command is given and what it returns. Only [`Reply::print`] prints.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use super::progress;
use crate::base::files;
use crate::report::page::{self, Page};
use crate::report::plot::{Canvas, PlotFile};
use crate::report::{self, Format, Report};
use crate::study::Progress;
use crate::{Error, Limits, Result, Topology};

/// What a command knows beside its own flags.
pub(super) struct Context {
    pub(super) limits: Limits,
    /// The words that start simgoal in another process.
    pub(super) program: Vec<OsString>,
    /// The words after those, as they were typed.
    pub(super) words: Vec<OsString>,
    /// Nothing is shown while the command works.
    pub(super) is_quiet: bool,
}

impl Context {
    pub(super) fn progress(&self) -> Progress {
        if self.is_quiet { Progress::default() } else { progress::bar() }
    }

    /// Takes news that cannot wait for the answer, such as the number of a submitted job.
    pub(super) fn notifier(&self) -> fn(String) {
        if self.is_quiet { drop } else { report::note }
    }
}

/// A [`Report`] of any type.
pub(super) trait Answer: Send + Sync {
    fn write_as(&self, format: Format, out: &mut dyn Write) -> io::Result<()>;

    fn write_page(&self, page: &Page, warnings: &[String]) -> Result<()>;

    /// The answer, the plots and the tables as HTML for a notebook.
    fn fragment(&self) -> String;
}

impl<R: Report + Send + Sync> Answer for R {
    fn write_as(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        self.write(format, out)
    }

    fn write_page(&self, page: &Page, warnings: &[String]) -> Result<()> {
        page.write(&self.document(), || self.picture(), warnings)
    }

    fn fragment(&self) -> String {
        page::fragment(&self.document(), self.picture())
    }
}

/// What goes to standard output.
#[derive(Default)]
pub(super) enum Printed {
    #[default]
    Nothing,
    Answer(Format),
    /// The content of a file, in place of the answer.
    Text(String),
}

/// All that a command has to say.
#[derive(Default)]
pub(super) struct Reply {
    pub(super) answer: Option<Box<dyn Answer>>,
    pub(super) printed: Printed,
    pub(super) warnings: Vec<String>,
    /// Lines for standard error, after the result.
    pub(super) notes: Vec<String>,
    /// The machine that the command worked on, or the one that it fitted or imported.
    pub(super) topology: Option<Topology>,
    pub(super) plot: Option<(PlotFile, Canvas)>,
    pub(super) page: Option<Page>,
    /// A verdict that makes the exit status 1, although there is an answer.
    pub(super) failure: Option<Error>,
}

impl Reply {
    pub(super) fn new(
        warnings: Vec<String>,
        answer: impl Answer + 'static,
        format: Format,
    ) -> Self {
        let printed = Printed::Answer(format);
        Self { answer: Some(Box::new(answer)), printed, warnings, ..Self::default() }
    }

    pub(super) fn on(self, topology: impl Into<Option<Topology>>) -> Self {
        Self { topology: topology.into(), ..self }
    }

    pub(super) fn write_files(&self) -> Result<()> {
        self.plot.iter().try_for_each(|(file, canvas)| file.write(canvas))?;
        let page = self.page.as_ref().zip(self.answer.as_ref());
        page.map_or(Ok(()), |(page, answer)| answer.write_page(page, &self.warnings))
    }

    pub(super) fn write_printed(&self, out: &mut dyn Write) -> io::Result<()> {
        match (&self.printed, &self.answer) {
            (Printed::Answer(format), Some(answer)) => answer.write_as(*format, out),
            (Printed::Text(text), _) => out.write_all(text.as_bytes()),
            _ => Ok(()),
        }
    }

    /// Writes the files and prints the rest. A picture that fails does not cost the answer.
    pub(super) fn print(self) -> Result<()> {
        report::warn(&self.warnings);
        let written = self.write_files();
        files::write_to(None, |out| self.write_printed(out))?;
        self.notes.iter().for_each(report::note);
        written.and(self.failure.map_or(Ok(()), Err))
    }
}

/// Writes `text` to the file `out`, or if that is standard output, returns it to be printed.
pub(super) fn write_or_keep(out: &Path, text: String) -> Result<Option<Printed>> {
    if files::is_standard_output(out) {
        return Ok(Some(Printed::Text(text)));
    }
    files::write_file(out, |file| file.write_all(text.as_bytes())).map(|()| None)
}

/// What `write` writes, as text.
pub(super) fn written(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
    let mut text = Vec::new();
    write(&mut text).expect("writing to memory does not fail");
    String::from_utf8_lossy(&text).into_owned()
}
