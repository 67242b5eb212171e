//! `simgoal calibrate`.

use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct CalibrateArgs {}

pub(super) fn run(_: &CalibrateArgs, _: &crate::Limits) -> Result<()> {
    Err(Error::refused("not built yet"))
}
