//! `simgoal validate`.

use super::backend::{self, BackendArgs};
use super::machine::MachineArgs;
use crate::report::{Format, Report};
use crate::workload::Workload;
use crate::{Limits, Result};

#[derive(clap::Args, Debug)]
pub(super) struct ValidateArgs {
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    backend: BackendArgs,
    #[command(flatten)]
    machine: MachineArgs,
    #[command(flatten)]
    workload: Workload,
}

pub(super) fn run(args: &ValidateArgs, limits: &Limits) -> Result<()> {
    let validation = backend::validate(&args.backend, &args.workload, &args.machine, limits)?;
    validation.map_or(Ok(()), |validation| validation.print(args.format))
}
