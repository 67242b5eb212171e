//! Chooses how a program's NCCL calls run on a machine. Equal calls on a group are planned once.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::coarse::CoarsePlans;
use crate::base::error::Location;
use crate::base::ids::Rank;
use crate::base::units::counted;
use crate::collective::{Bases, Call, CollectiveOptions, Communicator, LaunchTimes, Plan};
use crate::machine::Fabric;
use crate::program::{
    Action, Membership, NcclCall, NcclCollective, NcclWork, Program, RankProgram,
};
use crate::schedule::{Group, Transport};
use crate::{Bytes, Error, Limits, Result};

/// Leaves lane numbers for sends and streams.
const MOST_COLLECTIVE_LANES: u32 = 1 << 31;

/// How many other GPUs a kernel sends to, at least one, and how many of them over the network.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Peers {
    all: u32,
    over_network: u32,
}

/// How a send or a receive runs.
#[derive(Clone, Copy)]
pub(super) struct TransferPlan {
    pub(super) transport: Transport,
    pub(super) blocks: f32,
    pub(super) chunks: u64,
    /// `None` on a flat machine.
    pub(super) launch: Option<LaunchTimes>,
}

/// Groups are named by their index in the program.
#[derive(Default)]
pub(super) struct Plans<'a> {
    pub(super) groups: &'a [Arc<[u32]>],
    fabric: Option<&'a Fabric>,
    /// By group and call. A collective of no bytes has no plan. The base of tags is left at 0.
    pub(super) collectives: FxHashMap<(u32, NcclCollective), (Plan, Bases)>,
    /// By group, size and the peers of the kernel.
    pub(super) transfers: FxHashMap<(u32, Bytes, Peers), TransferPlan>,
    /// By group, the first tag of its collectives, which take consecutive tags.
    pub(super) collective_tags: FxHashMap<u32, u64>,
    /// By group, sender and receiver, the tag of the first message. Each has a tag of its own.
    pub(super) message_tags: BTreeMap<(u32, u32, u32), u64>,
    /// The ranks that each operation in a switch, or each coarse collective, addresses.
    pub(super) switch_groups: Vec<Group>,
    /// Launches and collectives use the lanes below this. Sends and streams use those from here on.
    pub(super) collective_lanes: u32,
    /// If there are these, they serve every call.
    pub(super) coarse: Option<CoarsePlans>,
}

/// What a program does on one group.
#[derive(Default)]
struct Usage<'a> {
    /// Each different collective in the order of first use, with the file and line of that.
    collectives: Vec<(NcclCollective, &'a str, u64)>,
    /// How often the first member makes each.
    counts: FxHashMap<NcclCollective, u64>,
    /// How many sends and receives there are of each kind.
    transfers: FxHashMap<(Bytes, Peers), u64>,
}

impl<'a> Plans<'a> {
    pub(super) fn new(groups: &'a [Arc<[u32]>], fabric: Option<&'a Fabric>) -> Self {
        Self { groups, fabric, collective_lanes: LaunchTimes::LANES, ..Self::default() }
    }

    pub(super) fn coarse(plans: CoarsePlans) -> Self {
        Self { coarse: Some(plans), collective_lanes: CoarsePlans::LANE + 1, ..Self::default() }
    }

    /// Plans every call of `program`, and returns the warnings.
    pub(super) fn add_all(
        &mut self,
        program: &Program,
        options: &CollectiveOptions,
        limits: &Limits,
    ) -> Result<Vec<String>> {
        let usages = self.count_calls(program);
        let mut next_tag = 0u64;
        for count in self.message_tags.values_mut() {
            (*count, next_tag) = (next_tag, next_tag.saturating_add(*count));
        }
        let (mut next_lane, mut operations, mut overruled) = (LaunchTimes::LANES, 0u64, 0);
        let mut add_operations = |each: u64, count: u64| {
            operations = operations.saturating_add(each.saturating_mul(count));
            limits.check_operations(operations)
        };
        let mut warnings = Vec::new();
        for (group, usage) in usages {
            let ranks = Arc::clone(&self.groups[group as usize]);
            let communicator = Communicator::new(self.fabric, ranks, options, limits)?;
            warnings.extend_from_slice(communicator.warnings());
            for ((size, peers), count) in usage.transfers {
                let plan = plan_transfer(&communicator, size, peers, options);
                add_operations(plan.chunks, count)?;
                self.transfers.insert((group, size, peers), plan);
            }
            self.collective_tags.insert(group, next_tag);
            for (call, file, line) in usage.collectives {
                let at =
                    || if line > 0 { Location::line(file, line) } else { Location::file(file) };
                let (runnable, is_overruled) = runnable_call(&communicator, call, options);
                let plan = communicator.plan(&runnable).map_err(|it| it.at(at()))?;
                let count = usage.counts[&call];
                add_operations(plan.operations(), count)?;
                overruled += if is_overruled { count } else { 0 };
                next_tag += plan.tags() * count;
                // A lane has a fixed number of thread blocks, so each plan gets lanes of its own.
                let lane = if self.fabric.is_some() { next_lane } else { 0 };
                next_lane = lane.saturating_add(plan.lanes());
                self.collective_lanes = self.collective_lanes.max(next_lane);
                if next_lane > MOST_COLLECTIVE_LANES {
                    return Err(Error::refused("the job has too many different collectives"));
                }
                let bases = Bases { tag: 0, lane, group: self.switch_groups.len() as u32 };
                self.switch_groups.extend_from_slice(plan.groups());
                self.collectives.insert((group, call), (plan, bases));
            }
        }
        warnings.sort_unstable();
        warnings.dedup();
        warnings.extend((overruled > 0).then(|| {
            let calls = counted(overruled, "collective");
            format!("--algo and --proto cannot run {calls}, for which the library's choice is used")
        }));
        if self.fabric.is_none() {
            warnings.extend(options.unused_on_flat());
        }
        Ok(warnings)
    }

    /// Returns the calls on each group. Leaves the number of messages in `message_tags`.
    fn count_calls<'p>(&mut self, program: &'p Program) -> BTreeMap<u32, Usage<'p>> {
        let mut usages: BTreeMap<u32, Usage<'_>> = BTreeMap::new();
        for (rank, own) in (0..).zip(&program.ranks) {
            let body = &program.bodies[own.body];
            body.for_each(|statement, times| {
                let Action::Kernel(calls) = &statement.action else { return };
                let peers = self.peers(rank, own, calls);
                for call in calls {
                    let Membership { group, member } = own.membership(call.group);
                    let Usage { collectives, counts, transfers } = usages.entry(group).or_default();
                    match &call.work {
                        NcclWork::Collective(it) if it.size.0 == 0 => {}
                        NcclWork::Collective(it) => {
                            let count = counts.entry(*it).or_insert_with(|| {
                                collectives.push((*it, &body.file, call.line));
                                0
                            });
                            *count += if member == 0 { times } else { 0 };
                        }
                        NcclWork::Transfers(all) => all.iter().for_each(|it| {
                            *transfers.entry((it.size, peers)).or_default() += times;
                            let (key, sent) = match it.is_send {
                                true => ((group, member, it.peer), times),
                                false => ((group, it.peer, member), 0),
                            };
                            *self.message_tags.entry(key).or_default() += sent;
                        }),
                    }
                }
            });
        }
        usages
    }

    /// The peers of a kernel that `rank` runs.
    pub(super) fn peers(&self, rank: u32, own: &RankProgram, calls: &[NcclCall]) -> Peers {
        let mut peers = Vec::new();
        for call in calls {
            let NcclWork::Transfers(transfers) = &call.work else { continue };
            let ranks = &self.groups[own.membership(call.group).group as usize];
            let sends = transfers.iter().filter(|transfer| transfer.is_send);
            peers.extend(sends.map(|send| ranks[send.peer as usize]).filter(|&peer| peer != rank));
        }
        peers.sort_unstable();
        peers.dedup();
        let domain = |rank| self.fabric.map(|fabric| fabric.site(Rank(rank)).domain);
        let remote = peers.iter().filter(|&&peer| domain(peer) != domain(rank));
        Peers { all: peers.len().max(1) as u32, over_network: remote.count() as u32 }
    }
}

/// The one place where a program's collective gets its algorithm. Also says whether the options
/// named one that cannot run this call, in which case the library's choice is used.
pub(super) fn runnable_call(
    communicator: &Communicator<'_>,
    NcclCollective { collective, size, root, datatype }: NcclCollective,
    options: &CollectiveOptions,
) -> (Call, bool) {
    let asked = Call { root, datatype, ..options.call(collective, size) };
    let is_overruled = communicator.options(&asked).is_err();
    let free = Call { algorithm: None, protocol: None, ..asked };
    (if is_overruled { free } else { asked }, is_overruled)
}

fn plan_transfer(
    communicator: &Communicator<'_>,
    size: Bytes,
    peers: Peers,
    options: &CollectiveOptions,
) -> TransferPlan {
    let (transport, blocks) = communicator.transfer(size, peers.all, options.proto);
    let mode = options.launch.unwrap_or_default();
    let launch = communicator.transfers_launch(size, peers.all, peers.over_network, mode);
    let chunks = communicator.transfer_chunks(size, options.proto);
    TransferPlan { transport, blocks, chunks, launch }
}
