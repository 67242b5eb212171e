//! `simgoal grids`.

use std::path::PathBuf;

use super::machine::MachineArgs;
use super::options::OptionArgs;
use super::reply::{Context, Reply};
use crate::report::Format;
use crate::study::{self, GridsRequest};
use crate::{HaloOptions, Result};

#[derive(clap::Args, Debug)]
pub(super) struct GridsArgs {
    /// The number of ranks [default: one for each GPU]
    #[arg(long, value_name = "N")]
    ranks: Option<u32>,
    /// First fit the costs to a CSV of measured calls: mpi_grid,global_lattice,time_us,...
    #[arg(long, value_name = "FILE", num_args = 1..)]
    measured: Vec<PathBuf>,
    /// How to print the result
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    halo: OptionArgs<HaloOptions>,
    #[command(flatten)]
    machine: MachineArgs,
}

pub(super) fn run(args: &GridsArgs, context: &Context) -> Result<Reply> {
    let request = GridsRequest {
        halo: args.halo.clone(),
        topology: args.machine.topology()?,
        ranks: args.ranks,
        measured: args.measured.clone(),
        limits: context.limits,
        progress: context.progress(),
    };
    let answer = study::grids(&request)?;
    Ok(Reply::new(answer.warnings.clone(), answer, args.format).on(request.topology))
}
