//! `simgoal convert`.

use std::path::PathBuf;

use super::machine::MachineArgs;
use crate::formats::goal::{self, Encoding};
use crate::workload::Workload;
use crate::{Limits, Result, files, report};

#[derive(clap::Args, Debug)]
pub(super) struct ConvertArgs {
    /// The file to write: .goal for text, .bin for txt2bin's format, - for standard output
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    workload: Workload,
    #[command(flatten)]
    machine: MachineArgs,
}

pub(super) fn run(args: &ConvertArgs, limits: &Limits) -> Result<()> {
    let encoding = Encoding::of(&args.out)?;
    let schedule = args.workload.schedule(&args.machine.topology()?, limits)?;
    report::warn(schedule.warnings());
    files::write_to(Some(&args.out), |out| goal::write(&schedule, encoding, out).map(report::warn))
}
