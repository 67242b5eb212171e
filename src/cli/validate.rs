//! `simgoal validate`.

use super::machine::MachineArgs;
use super::measured::MeasuredArgs;
use super::options::OptionArgs;
use super::page::PageArgs;
use super::reply::{Context, Reply};
use crate::report::Format;
use crate::report::plot::PlotFile;
use crate::study::{self, ValidateRequest};
use crate::{Result, Workload};

#[derive(clap::Args, Debug)]
pub(super) struct ValidateArgs {
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Draw measured against predicted times, with the errors, as SVG or PNG
    #[arg(long, value_name = "FILE")]
    plot: Option<PlotFile>,
    #[command(flatten)]
    page: PageArgs,
    #[command(flatten)]
    measured: MeasuredArgs,
    #[command(flatten)]
    machine: MachineArgs,
    #[command(flatten)]
    workload: OptionArgs<Workload>,
}

pub(super) fn run(args: &ValidateArgs, context: &Context) -> Result<Reply> {
    let (source, topology) = args.measured.with_machine(args.workload.clone(), &args.machine)?;
    let (limits, progress) = (context.limits, context.progress());
    let request = ValidateRequest { source, topology, limits, progress };
    let answer = study::validate(&request)?;
    Ok(Reply {
        page: args.page.page(context, [&request.topology.clone().unwrap_or_default()]),
        plot: args.plot.clone().map(|file| (file, answer.validation.draw())),
        ..Reply::new(answer.warnings.clone(), answer, args.format).on(request.topology)
    })
}
