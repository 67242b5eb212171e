//! `simgoal validate`.

use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct ValidateArgs {}

pub(super) fn run(_: &ValidateArgs, _: &crate::Limits) -> Result<()> {
    Err(Error::refused("not built yet"))
}
