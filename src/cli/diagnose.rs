//! `simgoal diagnose`.

use std::path::PathBuf;

use super::machine::TopoFlags;
use super::measured::LogFlags;
use super::options::OptionArgs;
use super::page::PageArgs;
use super::reply::{Context, Reply};
use crate::report::Format;
use crate::report::plot::PlotFile;
use crate::study::{self, DiagnoseRequest, Health, MeasuredFiles};
use crate::{CollectiveOptions, Error, ErrorKind, Result};

#[derive(clap::Args, Debug)]
pub(super) struct DiagnoseArgs {
    /// Output of nccl-tests or rccl-tests, best with NCCL_DEBUG=INFO, or a measurement CSV
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    measured: Vec<PathBuf>,
    /// The same jobs from when the cluster was well
    #[arg(long, value_name = "FILE", num_args = 1..)]
    baseline: Vec<PathBuf>,
    #[command(flatten)]
    logs: LogFlags,
    /// How to print the result
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// Draw the slowdown by size, and the matrix of hosts, as SVG or PNG
    #[arg(long, value_name = "FILE")]
    plot: Option<PlotFile>,
    #[command(flatten)]
    page: PageArgs,
    #[command(flatten)]
    options: OptionArgs<CollectiveOptions>,
    #[command(flatten)]
    machine: TopoFlags,
}

pub(super) fn run(args: &DiagnoseArgs, context: &Context) -> Result<Reply> {
    let (machine, nodes) = args.machine.split_nodes();
    let measured = MeasuredFiles { nodes, ..args.logs.files(&args.measured, args.options.clone()) };
    let (baseline, topology) = (args.baseline.clone(), machine.topology()?);
    let (limits, progress) = (context.limits, context.progress());
    let request = DiagnoseRequest { measured, baseline, topology, limits, progress };
    let answer = study::diagnose(&request)?;
    let is_degraded = answer.verdict == Health::Degraded;
    Ok(Reply {
        failure: is_degraded.then(|| Error::new(ErrorKind::Failed, "the cluster is degraded")),
        page: args.page.page(context, [&request.topology]),
        plot: args.plot.clone().map(|file| (file, answer.plot())),
        ..Reply::new(answer.warnings.clone(), answer, args.format).on(request.topology)
    })
}
