//! `simgoal run`.

use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct RunArgs {}

pub(super) fn run(_: &RunArgs, _: &crate::Limits) -> Result<()> {
    Err(Error::refused("not built yet"))
}
