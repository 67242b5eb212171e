//! `simgoal grids`.

use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct GridsArgs {}

pub(super) fn run(_: &GridsArgs, _: &crate::Limits) -> Result<()> {
    Err(Error::refused("not built yet"))
}
