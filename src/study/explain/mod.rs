//! Why does a run take as long as it does?
//!
//! The critical path, the blame and the overlap come from one [`Recording`]. Sensitivities,
//! tolerances and the cost of slow parts come from running again on a changed machine.

mod blame;
mod critical_path;
mod culprits;
mod curve;
mod limiting_links;
mod overlap;
mod recording;
mod rerun;
mod sensitivity;
#[cfg(test)]
mod tests;
mod walk;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use blame::Blame;
pub use blame::{BlamedLink, BlamedRank, Bottleneck};
pub use critical_path::{Cause, Causes};
pub(crate) use critical_path::{CriticalPath, Place, Segment};
pub use culprits::Culprit;
use culprits::SlowLinks;
pub use overlap::Overlap;
pub(crate) use recording::Recording;
use rerun::Job;
use sensitivity::Baseline;
pub(crate) use sensitivity::SLOWDOWNS;
pub use sensitivity::{Sensitivity, Tolerance};
use serde::Serialize;

use super::run::PreparedRun;
use super::{KernelTimes, LinkTraffic, Recorded, RunRequest, Traffic, replay};
use crate::schedule::{Label, OpId};
use crate::{Result, Schedule, Time, Topology, Workload};

/// About what one row of sensitivities takes. The total that is reported grows in steps of this.
const EXPECTED_RERUNS: u64 = 12;

const STALE_COARSE: &str = "a pipe cannot be read again, so its coarse collectives keep their times \
    in the reruns, and culprits and sensitivities are too low; give a file, or --detail full";

const ROUGH_COMPARISONS: &str = "among so many contending transfers, any small change can move the \
    makespan by 1 % or more, so tolerances and culprits of 1 or 2 % are rough";

/// What [`explain`](explain()) looks into.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExplainRequest {
    /// The run to explain. Its `progress` also counts the reruns.
    pub run: RunRequest,
    /// How many operations, ranks and links to list; 5 by default.
    pub top: usize,
    /// Leaves out `sensitivities`, which take a dozen or more reruns for each link class.
    pub quick: bool,
}

impl ExplainRequest {
    /// The full explanation of one run without noise.
    pub fn new(workload: Workload, topology: Topology) -> Self {
        Self { run: RunRequest::new(workload, topology), top: 5, quick: false }
    }
}

/// What [`explain`](explain()) found. Its lists start with their longest or busiest entry.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExplainAnswer {
    /// The name of the pattern or of the first file.
    pub input: String,
    /// A description of the machine, which is the baseline of every sensitivity and tolerance.
    pub machine: String,
    /// When the last rank finishes.
    #[serde(rename = "makespan_ns")]
    pub makespan: Time,
    /// The critical path by cause. These add up to the makespan.
    #[serde(rename = "critical_path_ns")]
    pub critical_path: Causes,
    /// The makespan gained per unit of latency that is added to every link.
    pub latency_sensitivity: f64,
    /// The slow or dead devices, cables and ranks. Empty if they cost it less than 1 %.
    pub culprits: Vec<Culprit>,
    /// The makespan with all culprits repaired; `None` if there are none.
    #[serde(rename = "repaired_makespan_ns")]
    pub repaired_makespan: Option<Time>,
    /// The links and ranks of the critical path, with equally busy ones added up.
    pub bottlenecks: Vec<Bottleneck>,
    /// The links that set the rate of the critical path.
    pub blamed_links: Vec<BlamedLink>,
    /// The ranks whose own work is on the critical path.
    pub blamed_ranks: Vec<BlamedRank>,
    /// The operations that hold most of the critical path.
    pub longest_operations: Vec<LongOperation>,
    /// By their utilisation over the whole run.
    pub busiest_links: Vec<LinkTraffic>,
    /// How much communication is hidden behind compute.
    pub overlap: Overlap,
    /// What the input recorded; `None` unless it is a PyTorch trace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded: Option<Recorded>,
    /// The same rank's times in the replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub simulated: Option<KernelTimes>,
    /// For all links together, and then for each link class in use.
    pub sensitivities: Vec<Sensitivity>,
    /// Whether so many transfers contended, in the run or a rerun, that links were shared within a
    /// tolerance.
    pub approximate_sharing: bool,
    /// What was odd about the input or the run.
    pub warnings: Vec<String>,
}

/// An operation on the critical path.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LongOperation {
    /// The rank that runs it.
    pub rank: u32,
    /// Its label in the input.
    pub label: Option<String>,
    /// Its line in the input.
    pub line: Option<u64>,
    /// What it does, in GOAL's syntax.
    pub operation: String,
    /// Its part of the critical path.
    #[serde(rename = "time_ns")]
    pub time: Time,
    /// The largest cause of that time.
    pub cause: Cause,
    /// Its rank, label, operation and place in one line.
    #[serde(skip)]
    pub(crate) description: String,
}

/// Says where the time of a run goes and what would change it, as `simgoal explain` does.
///
/// # Errors
///
/// If the workload is refused, does not fit the machine, or is stuck.
pub fn explain(request: &ExplainRequest) -> Result<ExplainAnswer> {
    explain_with(request, |_, _| Ok(()))
}

/// As [`explain`], for a caller that also draws the run.
pub(crate) fn explain_with(
    request: &ExplainRequest,
    draw: impl FnOnce(&Recording<'_>, &CriticalPath) -> Result<()>,
) -> Result<ExplainAnswer> {
    let (prepared, top) = (PreparedRun::new(&request.run)?, request.top);
    let (simulation, schedule) = (prepared.simulation(), &prepared.schedule);
    let has_approximated = &AtomicBool::new(false);
    let job = Job { request: &request.run, simulation, has_approximated };
    let record = || {
        let run = Recording::of(&simulation)?;
        let path = CriticalPath::of(&run);
        Ok((Blame::of(&run, &path), path, run))
    };
    let (recorded, stepped_makespan): (Result<_>, _) =
        rayon::join(record, || sensitivity::with_latency_step(job));
    let (blame, path, run) = recorded.map_err(|it| it.with_warnings(schedule.warnings()))?;
    draw(&run, &path)?;

    let mut warnings = [schedule.warnings(), run.outcome.warnings()].concat();
    if schedule.is_coarse() && !job.can_be_read_again() {
        warnings.push(STALE_COARSE.to_owned());
    }
    let slow = SlowLinks::of(&run);
    let rankings = blame.rankings(&run, |link| slow.contains(link));
    let (culprits, repaired_makespan) = culprits::find(job, &run, &path, &blame, &slow).unzip();
    let reruns = AtomicU64::new(0);
    let count = || {
        let done = reruns.fetch_add(1, Ordering::Relaxed) + 1;
        request.run.progress.report(done, (done + 1).next_multiple_of(EXPECTED_RERUNS), "reruns");
    };
    let baseline = Baseline { job, run: &run, path: &path, stepped_makespan };
    let sensitivities = if request.quick { Vec::new() } else { baseline.sensitivities(&count) };
    let latency_sensitivity = match sensitivities.first() {
        Some(all_links) => all_links.latency,
        None => baseline.latency_sensitivity(),
    };
    let approximate_sharing =
        run.outcome.is_approximate || has_approximated.load(Ordering::Relaxed);
    if approximate_sharing && (!request.quick || culprits.is_some()) {
        warnings.push(ROUGH_COMPARISONS.to_owned());
    }
    let traffic = run.fabric().map(|fabric| Traffic::new(fabric, &run.outcome));
    let operations = path.by_operation().into_iter().take(top);
    let (recorded, times) = (schedule.recorded.as_deref(), |op| (run.start(op), run.finish(op)));
    Ok(ExplainAnswer {
        input: request.run.workload.name(),
        machine: prepared.machine_description.clone(),
        makespan: run.outcome.makespan(),
        critical_path: path.causes(),
        latency_sensitivity,
        culprits: culprits.unwrap_or_default(),
        repaired_makespan,
        bottlenecks: rankings.bottlenecks.into_iter().take(top).collect(),
        blamed_links: rankings.links.into_iter().take(top).collect(),
        blamed_ranks: rankings.ranks.into_iter().take(top).collect(),
        longest_operations: operations.map(|it| LongOperation::new(schedule, it)).collect(),
        busiest_links: traffic.iter().flat_map(|it| it.busiest(top)).cloned().collect(),
        overlap: Overlap::of(&run),
        recorded: recorded.cloned(),
        simulated: recorded.map(|it| replay::kernel_times(schedule, it, times)),
        sensitivities,
        approximate_sharing,
        warnings,
    })
}

impl LongOperation {
    fn new(schedule: &Schedule, (op, causes): (OpId, Causes)) -> Self {
        let (rank, origin) = (schedule.rank_of(op), schedule.origin(op));
        Self {
            rank,
            label: (origin.label != Label::None).then(|| origin.label.to_string()),
            line: Some(origin.line).filter(|&line| line > 0),
            operation: schedule.operation(rank, op).to_string(),
            time: causes.total(),
            cause: causes.largest(),
            description: schedule.describe(op),
        }
    }
}
