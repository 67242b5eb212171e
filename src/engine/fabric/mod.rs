//! The fabric model: messages share a graph of links.

mod sharing;

use super::observer::Observer;
use super::{Outcome, Simulation};
use crate::topology::Fabric;
use crate::{Error, Result};

pub(super) fn run(_: &Simulation<'_>, _: &Fabric, _: &mut impl Observer) -> Result<Outcome> {
    Err(Error::refused("not built yet"))
}
