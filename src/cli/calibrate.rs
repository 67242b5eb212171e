//! `simgoal calibrate`.

use std::path::PathBuf;

use super::machine::MachineArgs;
use super::measured::MeasuredArgs;
use super::options::OptionArgs;
use super::page::PageArgs;
use super::reply::{Context, Printed, Reply, write_or_keep};
use crate::collective::CollectiveOptions;
use crate::report::Format;
use crate::report::plot::PlotFile;
use crate::study::{self, CalibrateRequest};
use crate::{Result, Workload};

#[derive(clap::Args, Debug)]
pub(super) struct CalibrateArgs {
    /// Where to write the fitted topology; - for standard output
    #[arg(long, value_name = "FILE.toml")]
    out: PathBuf,
    /// The number of ranks to run, or of a log that does not say it
    #[arg(long, value_name = "N")]
    ranks: Option<u32>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Draw measured against fitted times, with the errors, as SVG or PNG
    #[arg(long, value_name = "FILE")]
    plot: Option<PlotFile>,
    #[command(flatten)]
    page: PageArgs,
    #[command(flatten)]
    measured: MeasuredArgs,
    #[command(flatten)]
    collective: OptionArgs<CollectiveOptions>,
    #[command(flatten)]
    machine: MachineArgs,
}

pub(super) fn run(args: &CalibrateArgs, context: &Context) -> Result<Reply> {
    let (ranks, collective) = (args.ranks, args.collective.clone());
    let workload = Workload { ranks, collective, ..Workload::default() };
    let (source, topology) = args.measured.with_machine(workload, &args.machine)?;
    let (limits, progress) = (context.limits, context.progress());
    let mut page = args.page.page(context, &topology);
    let mut answer = study::calibrate(&CalibrateRequest { source, topology, limits, progress })?;
    let file = write_or_keep(&args.out, answer.topology.to_toml())?;
    if file.is_none() {
        answer.fitted.title = format!("{}, {}", args.out.display(), answer.fitted.title);
    }
    if let Some(page) = &mut page {
        page.fitted = Some(answer.topology.clone());
    }
    Ok(Reply {
        page,
        notes: if file.is_some() { answer.scores() } else { Vec::new() },
        printed: file.unwrap_or(Printed::Answer(args.format)),
        topology: Some(answer.topology.clone()),
        plot: args.plot.clone().map(|file| (file, answer.fitted.draw())),
        ..Reply::new(answer.warnings.clone(), answer, args.format)
    })
}
