//! Finds the calls that each NCCL kernel ran, and their groups.
//!
//! Since 2024 a kernel describes its call. Otherwise the ranges around its launch do. A batch of
//! sends and receives is launched after its ranges have ended, as one kernel.

use rustc_hash::FxHashMap;

use super::description::{Description, leading_numbers};
use super::profile::{CallRange, GpuKind, HostCall, HostKind, Profile};
use crate::input::gpu_trace::{Call, Group, Members, Numbering, RankTrace};

const NO_GROUPS: &str = "the trace names no process groups, so every collective is assumed to span \
    all ranks; PyTorch has recorded them since 2024";
const NO_RANKS: &str =
    "the trace gives a group's size but not its ranks, so neighbours are assumed";

/// Returns the calls of each NCCL kernel, by its index among the work. Marks the stream waits that
/// belong to the launch of a collective.
pub(super) fn describe(
    profile: &mut Profile,
    trace: &mut RankTrace,
) -> FxHashMap<usize, Vec<Call>> {
    let ranges = merged(std::mem::take(&mut profile.ranges));
    let around = |call: &HostCall| {
        let after = ranges.partition_point(|it| (it.thread, it.start) <= (call.thread, call.start));
        let encloses = |range: &CallRange| range.thread == call.thread && call.start <= range.end;
        (after, after.checked_sub(1).filter(|&index| encloses(&ranges[index])))
    };
    let mut kernels: Vec<_> =
        profile.work.iter().enumerate().filter(|it| it.1.kind == GpuKind::Nccl).collect();
    let launch_of = |launch: Option<u32>| launch.map(|index| profile.host_calls[index as usize]);
    kernels.sort_by_key(|(_, work)| {
        launch_of(work.launch).map(|launch| (launch.thread, launch.start))
    });

    let configured = configured_groups(profile);
    let mut resolver = Resolver { configured: &configured, streams: Numbering::default(), trace };
    let (mut calls, mut unused_from) = (FxHashMap::default(), 0);
    for (index, work) in kernels {
        let (launch, mut own) =
            (launch_of(work.launch), work.description.as_deref().cloned().unwrap_or_default());
        let mut all = Vec::new();
        if let Some(launch) = launch {
            let (after, enclosing) = around(&launch);
            enclosing.inspect(|&range| own.complete(&ranges[range].description));
            if own.kind.is_none_or(|kind| kind.is_transfer()) {
                // Going back from the launch also ends the batch at the edge of a chosen step.
                let is_in_batch = |it: &&CallRange| {
                    it.thread == launch.thread
                        && it.description.kind.is_none_or(|kind| kind.is_transfer())
                        && step_of(profile, it.start) == step_of(profile, launch.start)
                };
                let earlier =
                    ranges[unused_from.min(after)..after].iter().rev().take_while(is_in_batch);
                all.extend(earlier.map(|it| it.description.clone()).filter(|it| it.kind.is_some()));
                all.reverse();
            }
            unused_from = after;
        }
        if all.len() <= 1 && own.kind.is_some() {
            all = vec![own];
        }
        let is_at_edge = launch.is_none_or(|launch| step_of(profile, launch.start).is_none());
        let all = all.iter().filter_map(|it| resolver.call(it, work.stream));
        calls.insert(
            index,
            all.map(|call| Call { ran: Some((work.start, work.end)), is_at_edge, ..call })
                .collect(),
        );
    }
    for wait in profile.host_calls.iter_mut().filter(|call| call.kind == HostKind::StreamWait) {
        if around(wait).1.is_some_and(|range| ranges[range].is_record) {
            wait.kind = HostKind::InternalWait;
        }
    }
    calls
}

fn step_of(profile: &Profile, time: i64) -> Option<usize> {
    let after = profile.steps.partition_point(|step| step.during.start <= time);
    after.checked_sub(1).filter(|&index| profile.steps[index].during.contains(&time))
}

/// One range for each call, by thread and start. `record_param_comms` takes in the ranges that are
/// nested in it; it also marks waits, which are dropped.
fn merged(mut ranges: Vec<CallRange>) -> Vec<CallRange> {
    ranges.sort_by_key(|it| (it.thread, it.start, std::cmp::Reverse(it.end), !it.is_record));
    ranges.dedup_by(|inner, outer| {
        let is_nested = outer.is_record && outer.thread == inner.thread && inner.start < outer.end;
        if is_nested && inner.is_record && inner.description.kind.is_some() {
            outer.description = std::mem::take(&mut inner.description);
        } else if is_nested {
            outer.description.complete(&inner.description);
        }
        is_nested
    });
    ranges.retain(|range| range.description.kind.is_some() || !range.is_record);
    ranges
}

/// The ranks of the groups in `pg_config`, which is a string in traces taken on demand.
fn configured_groups(profile: &Profile) -> FxHashMap<String, Vec<u32>> {
    let groups = profile.job.pg_config.as_array().into_iter().flatten();
    let named = groups.filter_map(|group| {
        let ranks = group["ranks"].to_string();
        (!ranks.contains("..."))
            .then_some((group["pg_name"].as_str()?.to_owned(), leading_numbers(&ranks)))
    });
    named.collect()
}

struct Resolver<'a> {
    configured: &'a FxHashMap<String, Vec<u32>>,
    /// Each communicator has a stream of its own, which tells apart those that have no name.
    streams: Numbering<u32>,
    trace: &'a mut RankTrace,
}

impl Resolver<'_> {
    fn call(&mut self, description: &Description, stream: u32) -> Option<Call> {
        let (kind, (bytes, datatype)) = (description.kind?, description.input.unzip());
        let mut name = description.group_name.clone();
        let members = if kind.is_transfer() {
            self.peer(description).filter(|&peer| peer != self.trace.rank).map(Members::Pair)
        } else {
            if name.is_empty() {
                name = format!("stream {}", self.streams.number(stream));
            }
            Some(
                self.listed(description).map_or_else(|| self.assumed(description), Members::Listed),
            )
        };
        Some(Call {
            group: members.map(|members| self.trace.groups.number(Group { name, members })),
            splits: description.splits.clone(),
            ..Call::new(kind, bytes, datatype.unwrap_or_default())
        })
    }

    fn peer(&self, description: &Description) -> Option<u32> {
        description.peer.or_else(|| {
            let (own, peer) = description.members?;
            match self.listed(description) {
                Some(ranks) => ranks.get(peer as usize).copied(),
                None => (own == self.trace.rank).then_some(peer),
            }
        })
    }

    /// The group's ranks, if the trace states them in any of its ways.
    fn listed(&self, description: &Description) -> Option<Vec<u32>> {
        let Description { group_name, group_ranks, group_stride, .. } = description;
        if let Some(ranks) = self.configured.get(group_name).filter(|ranks| !ranks.is_empty()) {
            return Some(ranks.clone());
        }
        let size = self.size(description)?;
        if group_ranks.len() >= size as usize {
            return Some(group_ranks.clone());
        }
        let of_list =
            || Some((*group_ranks.first()?, group_ranks.get(1)?.checked_sub(group_ranks[0])?));
        let (first, stride) = group_stride.or_else(of_list).filter(|_| size <= MOST_MEMBERS)?;
        let ranks = (0..size).map(|member| stride.checked_mul(member)?.checked_add(first));
        ranks.collect::<Option<Vec<_>>>().filter(|ranks| ranks.starts_with(group_ranks))
    }

    /// A group that is larger than the job is refused later, for which one member too many will do.
    fn size(&self, description: &Description) -> Option<u32> {
        let most = self.trace.world.unwrap_or(u32::MAX).saturating_add(1);
        description.group_size.map(|size| size.min(most))
    }

    fn assumed(&mut self, description: &Description) -> Members {
        let Some(size) = self.size(description).filter(|&size| size <= MOST_MEMBERS) else {
            self.trace.warn(NO_GROUPS);
            return Members::All;
        };
        if self.trace.world == Some(size) {
            return Members::All;
        }
        self.trace.warn(NO_RANKS);
        let first = self.trace.rank / size * size;
        Members::Listed((first..first.saturating_add(size)).collect())
    }
}

/// A larger group size is taken as not stated, since its list would fill the memory.
const MOST_MEMBERS: u32 = 1 << 20;
