//! `simgoal explain`.

use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct ExplainArgs {}

pub(super) fn run(_: &ExplainArgs, _: &crate::Limits) -> Result<()> {
    Err(Error::refused("not built yet"))
}
