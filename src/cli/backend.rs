//! The flags that choose a backend, and what `validate` and `calibrate` do with one.

use super::machine::MachineArgs;
use crate::calibrate::Calibration;
use crate::report::validation::Validation;
use crate::workload::Workload;
use crate::{Error, Limits, Result};

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Real runs")]
pub(super) struct BackendArgs {
    /// Run for real
    #[arg(long, value_name = "B")]
    pub(super) backend: Option<String>,
}

/// `None` on an MPI rank that does not report.
pub(super) fn validate(
    _: &BackendArgs,
    _: &Workload,
    _: &MachineArgs,
    _: &Limits,
) -> Result<Option<Validation>> {
    Err(Error::refused("not built yet"))
}

/// `None` on an MPI rank that does not report.
pub(super) fn calibrate(
    _: &BackendArgs,
    _ranks: Option<u32>,
    _: &MachineArgs,
    _: &Limits,
) -> Result<Option<Calibration>> {
    Err(Error::refused("not built yet"))
}
