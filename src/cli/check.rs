//! `simgoal check`.

use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct CheckArgs {}

pub(super) fn run(_: &CheckArgs, _: &crate::Limits) -> Result<()> {
    Err(Error::refused("not built yet"))
}
