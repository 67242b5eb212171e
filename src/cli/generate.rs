//! `simgoal gen`.

use std::path::PathBuf;

use super::machine::MachineArgs;
use super::options::OptionArgs;
use super::reply::{Context, Reply};
use crate::study::{self, ExportRequest};
use crate::{Result, Workload};

#[derive(clap::Args, Debug)]
#[command(mut_args(hidden_if_for_files))]
pub(super) struct GenerateArgs {
    /// The file to write: .goal for text, .bin for txt2bin's format, .et for Chakra
    /// [default: standard output]
    #[arg(long, alias = "filename", value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    workload: OptionArgs<Workload>,
    #[command(flatten)]
    machine: MachineArgs,
}

fn hidden_if_for_files(arg: clap::Arg) -> clap::Arg {
    let is_for_files = arg.is_positional()
        || matches!(arg.get_help_heading(), Some("MSCCL files" | "MPI traces" | "Call logs"));
    if is_for_files { arg.hide(true) } else { arg }
}

pub(super) fn run(args: &GenerateArgs, context: &Context) -> Result<Reply> {
    let (workload, topology) = (args.workload.clone(), args.machine.topology()?);
    let out = args.out.clone().unwrap_or_else(|| "-".into());
    let answer =
        study::generate(&ExportRequest { workload, topology, out, limits: context.limits })?;
    Ok(Reply { warnings: answer.warnings, ..Reply::default() })
}
