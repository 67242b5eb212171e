//! Runs a schedule on a machine. `docs/flat-model.md` and `docs/fabric-model.md` state the rules.

mod dependencies;
pub(crate) mod fabric;
pub(crate) mod flat;
pub(crate) mod matching;
pub(crate) mod noise;
pub(crate) mod observer;
mod queue;
mod stuck;
mod tally;

use noise::Noise;
use observer::Observer;

use crate::base::call::stop_if_cancelled;
use crate::machine::Machine;
use crate::{Bytes, Result, Schedule, Time, Topology};

/// Predicts how long `schedule` takes on `topology`.
///
/// # Errors
///
/// If the schedule is stuck, does not fit the machine, or runs for more than 213 days.
pub fn simulate(schedule: &Schedule, topology: &Topology) -> Result<Outcome> {
    Simulation::new(schedule, &topology.machine(schedule.ranks())?).run()
}

/// One run, before it starts.
#[derive(Clone, Copy)]
pub(crate) struct Simulation<'a> {
    pub(crate) schedule: &'a Schedule,
    pub(crate) machine: &'a Machine,
    pub(crate) noise: Option<&'a Noise>,
    /// Called now and then with the number of operations that have finished.
    pub(crate) progress: Option<&'a (dyn Fn(u64) + Sync)>,
}

impl<'a> Simulation<'a> {
    pub(crate) fn new(schedule: &'a Schedule, machine: &'a Machine) -> Self {
        Self { schedule, machine, noise: None, progress: None }
    }

    pub(crate) fn run(&self) -> Result<Outcome> {
        self.observe(&mut ())
    }

    pub(crate) fn observe(&self, observer: &mut impl Observer) -> Result<Outcome> {
        stop_if_cancelled();
        match self.machine {
            Machine::Flat(parameters) => flat::run(self, parameters, observer),
            Machine::Fabric(fabric) => fabric::run(self, fabric, observer),
        }
    }
}

/// The result of a run that finished.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub(crate) finish_times: Vec<Time>,
    pub(crate) messages: u64,
    pub(crate) bytes: u64,
    /// What each link of a fabric carried, flags included.
    pub(crate) link_bytes: Vec<u64>,
    /// The payload of the messages whose route is of each link class.
    pub(crate) class_bytes: Vec<u64>,
    /// Whether so many transfers contended that links were shared within a tolerance.
    pub(crate) is_approximate: bool,
    pub(crate) warnings: Vec<String>,
}

impl Outcome {
    /// When the last rank finishes.
    pub fn makespan(&self) -> Time {
        self.finish_times.iter().copied().max().unwrap_or(Time::ZERO)
    }

    /// When each rank finishes, in rank order.
    pub fn finish_times(&self) -> &[Time] {
        &self.finish_times
    }

    /// The number of messages sent.
    pub fn messages(&self) -> u64 {
        self.messages
    }

    /// The payload of all messages.
    pub fn bytes(&self) -> Bytes {
        Bytes(self.bytes)
    }

    /// What was odd about the run, such as a receive smaller than its message.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
