//! The flags that draw a run.

use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser, ValueParser, ValueParserFactory};

use super::page::PageArgs;
use super::reply::Context;
use crate::base::files;
use crate::base::units::counted;
use crate::engine::Simulation;
use crate::machine::Machine;
use crate::report::page::Page;
use crate::report::plot::PlotFile;
use crate::report::{timeline, topology, trace};
use crate::study::Traffic;
use crate::study::explain::{CriticalPath, Recording};
use crate::{Error, Outcome, Result, Topology};

/// Recording takes several times the memory of a plain run, so a page alone asks for no more.
const MOST_RECORDED_OPERATIONS: usize = 500_000;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Output")]
pub(super) struct PictureArgs {
    /// Draw a timeline with the messages and the critical path, as .svg or .png
    #[arg(long, value_name = "FILE")]
    plot: Option<PlotFile>,
    /// Draw the machine with its links coloured by their load, as .svg or .png
    #[arg(long, value_name = "FILE")]
    plot_links: Option<PlotFile>,
    /// Write a timeline that Perfetto opens, as JSON
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    page: PageArgs,
}

impl PictureArgs {
    /// Refuses a picture that this machine cannot give, before any work.
    pub(super) fn check(&self, topology: &Topology) -> Result<()> {
        if self.plot_links.is_some() && topology.is_flat() {
            let error = Error::refused("the flat model has no links for --plot-links to draw");
            return Err(error.hint("name a machine with --topo"));
        }
        Ok(())
    }

    pub(super) fn page(&self, context: &Context, topology: &Topology) -> Option<Page> {
        self.page.page(context, [topology])
    }

    /// Runs `simulation`, writes the pictures that are asked for, and gives `page` its own. `title`
    /// names the input.
    pub(super) fn run(
        &self,
        simulation: &Simulation<'_>,
        run_plainly: &dyn Fn() -> Result<Outcome>,
        title: &str,
        page: Option<&mut Page>,
    ) -> Result<Outcome> {
        let is_small = simulation.schedule.operations() <= MOST_RECORDED_OPERATIONS;
        if self.plot.is_none() && self.trace.is_none() && !(page.is_some() && is_small) {
            if let Some(page) = page {
                let most = counted(MOST_RECORDED_OPERATIONS as u64, "operation");
                page.caption = Some(format!(
                    "The timeline is left out, since the run has over {most}. With `--plot` it is \
                     drawn here too, which takes more memory."
                ));
            }
            let outcome = run_plainly()?;
            return self.write_links(simulation.machine, &outcome, title).map(|()| outcome);
        }
        let run = Recording::of(simulation)?;
        self.write(&run, &CriticalPath::of(&run), title, page)?;
        Ok(run.outcome)
    }

    pub(super) fn write(
        &self,
        run: &Recording<'_>,
        path: &CriticalPath,
        title: &str,
        page: Option<&mut Page>,
    ) -> Result<()> {
        if let Some(page) = page {
            page.picture = Some(timeline::draw(title, run, path));
            page.caption = Some(timeline::KEY.to_owned());
        }
        if let Some(file) = &self.plot {
            file.write(&timeline::draw(title, run, path))?;
        }
        self.write_links(run.machine, &run.outcome, title)?;
        let write_trace =
            |file: &PathBuf| files::write_file(file, |out| trace::write(run, path, out));
        self.trace.as_ref().map_or(Ok(()), write_trace)
    }

    fn write_links(&self, machine: &Machine, outcome: &Outcome, title: &str) -> Result<()> {
        let (Some(file), Machine::Fabric(fabric)) = (&self.plot_links, machine) else {
            return Ok(());
        };
        file.write(&topology::draw_loads(title, fabric, &Traffic::new(fabric, outcome).links))
    }
}

impl ValueParserFactory for PlotFile {
    type Parser = ValueParser;

    fn value_parser() -> ValueParser {
        let checked = |path| Self::new(path).map_err(|error| error.one_line());
        PathBufValueParser::new().try_map(checked).into()
    }
}
