//! `simgoal gen`.

use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct GenerateArgs {}

pub(super) fn run(_: &GenerateArgs, _: &crate::Limits) -> Result<()> {
    Err(Error::refused("not built yet"))
}
