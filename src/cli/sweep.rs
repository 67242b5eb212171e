//! `simgoal sweep`.

use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct SweepArgs {}

pub(super) fn run(_: &SweepArgs, _: &crate::Limits) -> Result<()> {
    Err(Error::refused("not built yet"))
}
