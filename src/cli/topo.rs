//! `simgoal topo`.

use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct TopoArgs {}

pub(super) fn run(_: &TopoArgs, _: &crate::Limits) -> Result<()> {
    Err(Error::refused("not built yet"))
}
