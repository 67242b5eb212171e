//! Runs the same job again on a changed machine.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::engine::Simulation;
use crate::machine::Machine;
use crate::study::RunRequest;
use crate::{Result, Schedule, Time};

/// A job that has been run once.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub(super) request: &'a RunRequest,
    pub(super) simulation: Simulation<'a>,
    /// Set by a rerun that shares its links within a tolerance.
    pub(super) has_approximated: &'a AtomicBool,
}

impl Job<'_> {
    /// Standard input and pipes can be read only once.
    pub(super) fn can_be_read_again(&self) -> bool {
        let workload = &self.request.workload;
        !workload.training.reads_a_pipe()
            && workload.files.iter().all(|path| path.is_file() || path.is_dir())
    }

    /// The makespan of the same schedule on `machine`. A coarse collective has the times of the old
    /// machine built in, so a job that has one is lowered again.
    pub(super) fn rerun(&self, machine: &Machine) -> Result<Time> {
        if self.simulation.schedule.is_coarse() {
            return self.lower_and_rerun(machine);
        }
        self.makespan(self.simulation.schedule, machine)
    }

    /// The makespan with the algorithms and rings that the library would choose on `machine`.
    pub(super) fn lower_and_rerun(&self, machine: &Machine) -> Result<Time> {
        let RunRequest { workload, topology, limits, .. } = self.request;
        let lowered = match machine {
            Machine::Fabric(fabric) if self.can_be_read_again() => {
                let (topology, noise) = (topology.built_as(fabric), self.simulation.noise);
                Some(workload.schedule_to_run(&topology, noise.is_some(), limits)?)
            }
            _ => None,
        };
        self.makespan(lowered.as_ref().unwrap_or(self.simulation.schedule), machine)
    }

    fn makespan(&self, schedule: &Schedule, machine: &Machine) -> Result<Time> {
        let outcome = Simulation { schedule, machine, progress: None, ..self.simulation }.run()?;
        self.has_approximated.fetch_or(outcome.is_approximate, Ordering::Relaxed);
        Ok(outcome.makespan())
    }
}
