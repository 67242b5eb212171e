//! The flat model: LogGOPS as LogGOPSim (spcl/LogGOPSim `76451de`) computes it, without that
//! program's faults. Any two ranks are L apart, and only lanes and NICs are contended.
//!
//! `steps` says what a step does. `many_lanes` decides when it runs, and `one_lane` decides the
//! same faster for the usual schedule.

mod lines;
mod many_lanes;
mod one_lane;
mod prices;
#[cfg(test)]
mod reference;
mod resources;
mod steps;
#[cfg(test)]
pub(crate) mod tests;

use one_lane::halves;
use steps::Steps;

use super::observer::Observer;
use super::{Outcome, Simulation};
use crate::schedule::OpId;
use crate::{LogGops, Result};

/// An operation and its owner. A message goes by its send.
#[derive(Clone, Copy, Debug)]
struct Task {
    op: OpId,
    rank: u32,
}

pub(super) fn run<O: Observer>(
    simulation: &Simulation<'_>,
    parameters: &LogGops,
    observer: &mut O,
) -> Result<Outcome> {
    if !O::LISTENS
        && halves::would_pay(simulation.schedule)
        && let Some(outcome) = halves::run(simulation, parameters)
    {
        return Ok(outcome);
    }
    let is_plain = simulation.schedule.has_one_lane_and_nic();
    // A rank's only lane is never free before a predecessor has finished.
    let steps = Steps::new(simulation, *parameters, observer, !is_plain);
    if is_plain { one_lane::run(steps) } else { many_lanes::run(steps) }
}
