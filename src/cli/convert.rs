//! `simgoal convert`.

use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct ConvertArgs {}

pub(super) fn run(_: &ConvertArgs, _: &crate::Limits) -> Result<()> {
    Err(Error::refused("not built yet"))
}
