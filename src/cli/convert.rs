//! `simgoal convert`.

use std::path::PathBuf;

use super::machine::MachineArgs;
use super::options::OptionArgs;
use super::reply::{Context, Reply};
use crate::study::{self, ExportRequest};
use crate::{Result, Workload};

#[derive(clap::Args, Debug)]
pub(super) struct ConvertArgs {
    /// The file to write: .goal for text, .bin for txt2bin's format, .et for Chakra, - for standard output
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    workload: OptionArgs<Workload>,
    #[command(flatten)]
    machine: MachineArgs,
}

pub(super) fn run(args: &ConvertArgs, context: &Context) -> Result<Reply> {
    let (workload, topology) = (args.workload.clone(), args.machine.topology()?);
    let request =
        ExportRequest { workload, topology, out: args.out.clone(), limits: context.limits };
    study::convert(&request).map(|answer| Reply { warnings: answer.warnings, ..Reply::default() })
}
