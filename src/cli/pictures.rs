//! The flags that draw a run.

use std::path::PathBuf;

use crate::engine::Simulation;
use crate::report::plot::PlotFile;
use crate::{Error, Outcome, Result};

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Output")]
pub(super) struct PictureArgs {
    /// Draw a timeline with the messages and the critical path, as .svg or .png
    #[arg(long, value_name = "FILE")]
    plot: Option<PlotFile>,
    /// Write a timeline that Perfetto opens, as JSON
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

impl PictureArgs {
    /// Runs `simulation`, and writes the pictures that are asked for. `title` names the input.
    pub(super) fn run(&self, simulation: &Simulation<'_>, _title: &str) -> Result<Outcome> {
        if self.plot.is_none() && self.trace.is_none() {
            return simulation.run();
        }
        Err(Error::refused("not built yet"))
    }
}
