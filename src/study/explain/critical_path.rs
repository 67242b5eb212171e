//! The chain of work and waiting that fills a run from its start to its end.

use std::cmp::Reverse;
use std::fmt;
use std::ops::AddAssign;

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use super::{Recording, walk};
use crate::Time;
use crate::engine::fabric::{IdleFlows, LinkUse};
use crate::schedule::{Kind, OpId};

/// What time on the critical path is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cause {
    /// L, handshakes included.
    Latency,
    /// Bytes at the rate of an idle machine, with a collective's own copies and reductions.
    Transfer,
    /// o, the flat model's O, kernel launches, and the host's time in a trace.
    Overhead,
    /// The application's own work: calcs.
    Compute,
    /// The gap g between messages, and what sharing a link adds to a transfer.
    Queueing,
    /// Jitter, detours and stragglers.
    Noise,
}

impl Cause {
    pub(crate) const ALL: [Self; 6] =
        [Self::Latency, Self::Transfer, Self::Overhead, Self::Compute, Self::Queueing, Self::Noise];

    pub(crate) fn name(self) -> &'static str {
        ["latency", "transfer", "overhead", "compute", "queueing", "noise"][self as usize]
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

/// A time for each cause. It serialises as an object of nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Causes([Time; Cause::ALL.len()]);

impl Causes {
    /// Divides `total` among `parts`, as far as it reaches, and gives what is left to `rest`.
    pub(super) fn split(total: Time, parts: &[(Cause, Time)], rest: Cause) -> Self {
        let (mut causes, mut left) = (Self::default(), total);
        for &(cause, time) in parts.iter().chain(&[(rest, total)]) {
            causes.0[cause as usize] += time.min(left);
            left = left - time;
        }
        causes
    }

    /// Those causes that are `wanted`, with no time for the others.
    pub(super) fn only(&self, wanted: impl Fn(Cause) -> bool) -> Self {
        Self(Cause::ALL.map(|cause| if wanted(cause) { self.time(cause) } else { Time::ZERO }))
    }

    /// The time of one cause.
    pub fn time(&self, cause: Cause) -> Time {
        self.0[cause as usize]
    }

    /// Every cause with its time.
    pub fn iter(&self) -> impl Iterator<Item = (Cause, Time)> + use<> {
        Cause::ALL.into_iter().zip(self.0)
    }

    /// The time of all causes together.
    pub fn total(&self) -> Time {
        self.0.into_iter().sum()
    }

    /// The cause that has the most time.
    pub fn largest(&self) -> Cause {
        self.iter()
            .min_by_key(|&(_, time)| Reverse(time))
            .map_or(Cause::Latency, |(cause, _)| cause)
    }
}

impl AddAssign for Causes {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(time, more)| *time += more);
    }
}

impl Serialize for Causes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(cause, time)| (cause.name(), time)))
    }
}

/// Where a segment runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// On its operation's lane, or waiting for the NIC or the link by which that sends.
    Rank,
    /// On the links of a fabric, from its operation's first byte to its last.
    Links,
    /// The latency on the way to the receiver.
    Wire,
}

/// One stretch of the path.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub(crate) op: OpId,
    /// The owner of `op`.
    pub(crate) rank: u32,
    pub(crate) place: Place,
    pub(crate) start: Time,
    pub(crate) causes: Causes,
}

impl Segment {
    pub(crate) fn end(&self) -> Time {
        self.start + self.causes.total()
    }
}

/// Segments in order of time, each starting where the one before ends.
#[derive(Clone, Debug)]
pub(crate) struct CriticalPath {
    pub(crate) segments: Vec<Segment>,
}

impl CriticalPath {
    pub(crate) fn of(recording: &Recording<'_>) -> Self {
        Self { segments: walk::segments(recording) }
    }

    /// These add up to the makespan.
    pub(crate) fn causes(&self) -> Causes {
        let mut causes = Causes::default();
        self.segments.iter().for_each(|segment| causes += segment.causes);
        causes
    }

    /// How many latencies of the links of a class, or of any link, lie on the path. `None` unless it
    /// has some latency, and all of that is of messages on a fabric.
    pub(super) fn latencies(&self, run: &Recording<'_>, class: Option<u32>) -> Option<f64> {
        let fabric = run.fabric().filter(|_| self.causes().time(Cause::Latency) > Time::ZERO)?;
        let mut flows = IdleFlows::new(run.schedule, fabric);
        let is_counted = |it: &&LinkUse| class.is_none_or(|c| fabric.links()[it.link].class == c);
        let mut delayed =
            self.segments.iter().filter(|it| it.causes.time(Cause::Latency) > Time::ZERO);
        delayed.try_fold(0.0, |count, &Segment { op, rank, causes, .. }| {
            let flow = flows.of(rank, op).filter(|_| run.schedule.kind(op) == Kind::Send)?;
            let hops: f64 = flow.links.iter().filter(is_counted).map(|it| it.weight).sum();
            Some(count + hops * causes.time(Cause::Latency).as_ns() / flow.latency.as_ns())
        })
    }

    /// The segments added up by operation, the longest first.
    pub(super) fn by_operation(&self) -> Vec<(OpId, Causes)> {
        let mut sums = FxHashMap::<OpId, Causes>::default();
        for segment in &self.segments {
            *sums.entry(segment.op).or_default() += segment.causes;
        }
        let mut shares: Vec<_> = sums.into_iter().collect();
        shares.sort_unstable_by_key(|&(op, causes)| (Reverse(causes.total()), op));
        shares
    }
}
