//! Machines: from a TOML file or a preset to links, routes and a placement of ranks.

pub(crate) mod gpu;
mod loggops;

pub use loggops::LogGops;

use crate::Result;

/// A description of a machine.
#[derive(Clone, Debug, Default)]
pub struct Topology {
    flat: LogGops,
}

/// A topology with ranks placed on it: what an engine runs on.
#[derive(Clone, Debug)]
pub(crate) enum Machine {
    Flat(LogGops),
    Fabric(Box<Fabric>),
}

/// A graph of links with ranks placed on it.
#[derive(Clone, Debug)]
pub(crate) struct Fabric {}

impl Topology {
    /// A machine on which every pair of ranks is alike.
    pub fn flat(parameters: LogGops) -> Self {
        Self { flat: parameters }
    }

    /// Places `ranks` ranks.
    pub(crate) fn machine(&self, _ranks: u32) -> Result<Machine> {
        Ok(Machine::Flat(self.flat))
    }
}
