//! What a flow asks of an idle machine. `explain` looks this up after a run, which takes less
//! memory than keeping the route of every message.

use std::collections::BTreeMap;

use super::Task;
use super::costs::Costs;
use crate::base::ids::{Link, Rank};
use crate::machine::{Fabric, LinkShare};
use crate::schedule::{Kind, LinkLoad, OpId, Transport};
use crate::{Schedule, Time};

/// The bytes of a send, a copy, a reduction, an operation in a switch or a coarse collective.
#[derive(Clone, Debug, Default)]
pub(crate) struct IdleFlow {
    /// Before its first byte.
    pub(crate) overhead: Time,
    /// What its bytes take with no other traffic.
    pub(crate) transfer: Time,
    /// After its last byte; for a coarse collective, before its first.
    pub(crate) latency: Time,
    /// Whether its GPU sets `transfer`, and not a link.
    pub(crate) is_limited_by_gpu: bool,
    pub(crate) links: Vec<LinkUse>,
}

/// One link's part of a flow that takes no detour.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LinkUse {
    pub(crate) link: Link,
    pub(crate) bytes: f64,
    /// How long those keep the link busy.
    pub(crate) busy_ps: f64,
    /// The part of the flow that crosses the link; zero for a coarse collective.
    pub(crate) weight: f64,
}

pub(crate) struct IdleFlows<'a> {
    schedule: &'a Schedule,
    fabric: &'a Fabric,
    costs: Costs<'a>,
}

impl<'a> IdleFlows<'a> {
    pub(crate) fn new(schedule: &'a Schedule, fabric: &'a Fabric) -> Self {
        Self { schedule, fabric, costs: Costs::new(schedule, fabric) }
    }

    /// `None` for a calc, a receive, or a send that has no route.
    pub(crate) fn of(&mut self, rank: u32, id: OpId) -> Option<IdleFlow> {
        let op = self.schedule.op(id);
        match op.kind() {
            Kind::Calc | Kind::Recv => return None,
            Kind::Collective => return Some(self.of_coarse(rank, op.peer())),
            _ => {}
        }
        let cost = self.costs.of(Task { rank: Rank(rank), op: id }).ok()?;
        let transfer = Time::from_ps_f64(cost.demand.bytes / cost.demand.limit);
        let by_blocks = !matches!(op.transport(), Transport::Plain | Transport::Dma);
        let is_slowed = op.kind() != Kind::Send && self.fabric.slowdown(Rank(rank)) > 1.0;
        let busy = |share: &LinkShare| {
            let (link, weight) = (share.link, f64::from(share.weight));
            let busy_ps = cost.demand.bytes * weight / self.costs.capacities()[link];
            LinkUse { link, bytes: cost.wire_bytes as f64 * weight, busy_ps, weight }
        };
        Some(IdleFlow {
            overhead: cost.overhead,
            transfer,
            latency: cost.latency,
            is_limited_by_gpu: is_slowed || by_blocks && cost.per_byte >= transfer.scaled(0.99),
            links: self.costs.links().iter().map(busy).collect(),
        })
    }

    /// All its flows as one. Its thread blocks are not known, so they are taken to set the rate if
    /// `rank` is slow, or if every link is idle for most of the time.
    fn of_coarse(&self, rank: u32, group: u32) -> IdleFlow {
        let collective = self.schedule.coarse_collective(group);
        let mut links = BTreeMap::new();
        for flow in &collective.flows {
            for &LinkLoad { link, weight, bytes } in &flow.links {
                let sum = links.entry(link).or_insert(LinkUse { link, ..LinkUse::default() });
                sum.bytes += bytes as f64;
                sum.busy_ps += flow.bytes * f64::from(weight) / self.costs.capacities()[link];
            }
        }
        let duration: Time = collective.flows.iter().map(|flow| flow.duration).sum();
        let is_idle = |it: &LinkUse| 2.0 * it.busy_ps < duration.as_ps() as f64;
        IdleFlow {
            overhead: Time::ZERO,
            transfer: duration - collective.flows.iter().map(|flow| flow.queueing).sum(),
            latency: collective.latency,
            is_limited_by_gpu: self.fabric.slowdown(Rank(rank)) > 1.0
                || links.values().all(is_idle),
            links: links.into_values().collect(),
        }
    }
}
