//! How long does a workload take on a machine?

use std::cell::Cell;

use serde::Serialize;

use super::replay::simulate_kernel_times;
use super::{KernelTimes, Progress, Recorded, Traffic};
use crate::engine::Simulation;
use crate::engine::noise::{Noise, Spread};
use crate::machine::Machine;
use crate::{Bytes, Limits, NoiseOptions, Outcome, Result, Schedule, Time, Topology, Workload};

/// What [`run`](run()) simulates.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunRequest {
    /// The files or the pattern.
    pub workload: Workload,
    /// The machine.
    pub topology: Topology,
    /// None by default.
    pub noise: NoiseOptions,
    /// The largest job that is accepted.
    pub limits: Limits,
    /// Counts repeated runs, then the operations of the run that is reported.
    pub progress: Progress,
}

impl RunRequest {
    /// One run without noise, within the default limits.
    pub fn new(workload: Workload, topology: Topology) -> Self {
        let (noise, limits, progress) = Default::default();
        Self { workload, topology, noise, limits, progress }
    }
}

/// What [`run`](run()) found. Of several runs under noise, it describes the median one.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunAnswer {
    /// The name of the pattern or of the first file.
    pub input: String,
    /// A description of the machine.
    pub machine: String,
    /// When the last rank finishes.
    #[serde(rename = "makespan_ns")]
    pub makespan: Time,
    /// The number of operations of all ranks.
    pub operations: u64,
    /// The number of messages sent.
    pub messages: u64,
    /// The payload of all messages.
    pub bytes: Bytes,
    /// Whether so many transfers contended that links were shared within a tolerance.
    pub approximate_sharing: bool,
    /// What was odd about the input or the run.
    pub warnings: Vec<String>,
    /// The GPUs that hold a rank; `None` on a flat machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus_used: Option<u32>,
    /// The GPUs of the machine; `None` on a flat machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<u32>,
    /// `None` for a single run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs: Option<Spread>,
    /// What the input recorded; `None` unless it is a PyTorch trace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded: Option<Recorded>,
    /// The same rank's times in the replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub simulated: Option<KernelTimes>,
    /// In rank order.
    pub ranks: Vec<RankFinish>,
    /// `None` on a flat machine.
    #[serde(flatten)]
    pub traffic: Option<Traffic>,
}

/// When one rank finishes.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct RankFinish {
    /// Counted from 0.
    pub rank: u32,
    /// The end of its last operation.
    #[serde(rename = "finish_ns")]
    pub finish: Time,
}

/// Simulates a workload on a machine, as `simgoal run` does.
///
/// # Errors
///
/// If the workload is refused, does not fit the machine, or is stuck.
pub fn run(request: &RunRequest) -> Result<RunAnswer> {
    run_with(request, |_, run_plainly| run_plainly())
}

/// As [`run`], for a caller that may observe the simulation, and so has to start it. If it
/// does not, it calls the function that it is given.
pub(crate) fn run_with(
    request: &RunRequest,
    start: impl FnOnce(&Simulation<'_>, &dyn Fn() -> Result<Outcome>) -> Result<Outcome>,
) -> Result<RunAnswer> {
    let prepared = PreparedRun::new(request)?;
    let (operations, warnings) =
        (prepared.schedule.operations() as u64, prepared.schedule.warnings());
    let report = |done| request.progress.report(done, operations, "operations");
    let simulation = Simulation { progress: Some(&report), ..prepared.simulation() };
    let (recorded, simulated) = (prepared.schedule.recorded.as_deref(), Cell::new(None));
    let run_plainly = || {
        let Some(recorded) = recorded else { return simulation.run() };
        let (outcome, times) = simulate_kernel_times(&simulation, recorded)?;
        simulated.set(Some(times));
        Ok(outcome)
    };
    let outcome =
        start(&simulation, &run_plainly).map_err(|error| error.with_warnings(warnings))?;
    if recorded.is_some() && simulated.get().is_none() {
        run_plainly()?;
    }

    let fabric = prepared.machine.fabric();
    let finishes = (0..).zip(outcome.finish_times());
    Ok(RunAnswer {
        input: request.workload.name(),
        machine: prepared.machine_description,
        makespan: outcome.makespan(),
        operations,
        messages: outcome.messages(),
        bytes: outcome.bytes(),
        approximate_sharing: outcome.is_approximate,
        warnings: [warnings, outcome.warnings()].concat(),
        gpus_used: fabric.map(|fabric| fabric.gpus_used()),
        gpus: fabric.map(|fabric| fabric.gpus()),
        runs: prepared.spread,
        recorded: recorded.cloned(),
        simulated: simulated.get(),
        ranks: finishes.map(|(rank, &finish)| RankFinish { rank, finish }).collect(),
        traffic: fabric.map(|fabric| Traffic::new(fabric, &outcome)),
    })
}

/// The run to report in full, before it starts: the only one, or the median of several.
pub(crate) struct PreparedRun {
    pub(crate) schedule: Schedule,
    pub(crate) machine: Machine,
    pub(crate) machine_description: String,
    noise: Option<Noise>,
    /// `None` for a single run.
    spread: Option<Spread>,
}

impl PreparedRun {
    /// Builds the schedule, places its ranks, and repeats it under noise to find the median run.
    pub(crate) fn new(request: &RunRequest) -> Result<Self> {
        let RunRequest { workload, topology, limits, .. } = request;
        let topology = &topology.seeded(workload.seed);
        let has_noise = request.noise != NoiseOptions::default();
        let schedule = workload.schedule_to_run(topology, has_noise, limits)?;
        let warned = |error: crate::Error| error.with_warnings(schedule.warnings());
        let machine = topology.machine(schedule.ranks()).map_err(warned)?;
        let (noise, spread) =
            median_noise(request, Simulation::new(&schedule, &machine)).map_err(warned)?;
        let machine_description = describe(topology, &machine);
        Ok(Self { schedule, machine, machine_description, noise, spread })
    }

    pub(crate) fn simulation(&self) -> Simulation<'_> {
        Simulation { noise: self.noise.as_ref(), ..Simulation::new(&self.schedule, &self.machine) }
    }
}

fn median_noise(
    request: &RunRequest,
    quiet: Simulation<'_>,
) -> Result<(Option<Noise>, Option<Spread>)> {
    let Some(model) = request.noise.model(&request.limits)? else { return Ok((None, None)) };
    let (seed, count) =
        (request.workload.seed, request.progress.counter(model.runs().into(), "runs"));
    let repeat = || model.makespans(quiet, seed, count).map(Spread::of);
    let spread = (model.runs() > 1).then(repeat).transpose()?;
    let repetition = spread.as_ref().map_or(0, Spread::median_run);
    Ok((Some(model.draw(quiet.schedule.ranks(), seed, repetition)?), spread))
}

fn describe(topology: &Topology, machine: &Machine) -> String {
    let flat = match machine {
        Machine::Fabric(fabric) => return fabric.description(),
        Machine::Flat(parameters) => parameters,
    };
    format!(
        "{}: L {}, o {}, g {}, G {}, O {}, S {} B",
        topology.origin(),
        flat.latency,
        flat.overhead,
        flat.gap,
        flat.gap_per_byte,
        flat.overhead_per_byte,
        flat.eager_limit.0
    )
}
