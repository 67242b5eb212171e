//! `simgoal calibrate`.

use std::path::PathBuf;

use super::backend::{self, BackendArgs};
use super::machine::MachineArgs;
use crate::report::calibration::CalibrationReport;
use crate::report::{Format, Report};
use crate::{Limits, Result};

#[derive(clap::Args, Debug)]
pub(super) struct CalibrateArgs {
    /// Where to write the fitted topology
    #[arg(long, value_name = "FILE.toml")]
    out: PathBuf,
    /// The number of ranks
    #[arg(long, value_name = "N")]
    ranks: Option<u32>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    backend: BackendArgs,
    #[command(flatten)]
    machine: MachineArgs,
}

pub(super) fn run(args: &CalibrateArgs, limits: &Limits) -> Result<()> {
    let calibration = backend::calibrate(&args.backend, args.ranks, &args.machine, limits)?;
    let Some(calibration) = calibration else { return Ok(()) };
    CalibrationReport::new(args.out.display().to_string(), &calibration).print(args.format)
}
