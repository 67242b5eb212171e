//! Accuracy on Grid's benchmarks.

use crate::support::Result;

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: &Args) -> Result<()> {
    Err("not built yet".into())
}
