//! `simgoal selftest`.

use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct SelftestArgs {}

pub(super) fn run(_: &SelftestArgs, _: &crate::Limits) -> Result<()> {
    Err(Error::refused("not built yet"))
}
