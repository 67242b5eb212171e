//! Fits L, o, g, G, O and S of each link class to timed schedules, wherever they were timed.

use super::Calibration;
use crate::{Bytes, Error, Result, Schedule, Time, Topology};

/// Where a rank ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub(crate) node: u32,
    /// Within the node.
    pub(crate) gpu: u32,
}

/// A schedule, and the time that it took.
#[derive(Clone, Debug)]
pub(crate) struct Sample {
    pub(crate) name: String,
    pub(crate) bytes: Bytes,
    pub(crate) schedule: Schedule,
    /// One for each rank, or none to leave the placement to the topology.
    pub(crate) places: Vec<Place>,
    /// The rank whose finish was timed; the last to finish by default.
    pub(crate) timed_rank: Option<u32>,
    /// How many of the route's o are taken off the time: hardware answers a read without one.
    pub(crate) unpaid_overheads: u32,
    /// `measured` is the schedule's time divided by this, as half a round trip is.
    pub(crate) divisor: u32,
    pub(crate) measured: Time,
}

impl Sample {
    pub(crate) fn new(name: &str, bytes: Bytes, schedule: Schedule, measured: Time) -> Self {
        let name = name.to_owned();
        Self {
            name,
            bytes,
            schedule,
            places: Vec::new(),
            timed_rank: None,
            unpaid_overheads: 0,
            divisor: 1,
            measured,
        }
    }
}

/// What `topology` predicts for a sample's `measured`.
pub(crate) fn predict(_topology: &Topology, _sample: &Sample) -> Result<Time> {
    Err(Error::refused("not built yet"))
}

/// Fits the classes of `start` that the samples' messages use. Points come in the samples' order.
pub(crate) fn fit(_start: &Topology, _samples: &[Sample]) -> Result<Calibration> {
    Err(Error::refused("not built yet"))
}
