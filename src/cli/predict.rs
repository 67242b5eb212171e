//! `simgoal predict`.

use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct PredictArgs {}

pub(super) fn run(_: &PredictArgs, _: &crate::Limits) -> Result<()> {
    Err(Error::refused("not built yet"))
}
