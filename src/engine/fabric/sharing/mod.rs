//! Flows that share links max-min fairly, and when each of them ends.
//!
//! A flow is a fluid: it holds all its links at once and has no packets. It puts a weight on each
//! link: the bytes that the link carries for each byte of the flow. Its rate is set by its own
//! limit or by one link, its bottleneck, which is full and gives no other flow a higher rate.
//! [`filling`] restores that state after a change, [`links`] says how soon it must, and this file
//! turns rates into times.
//!
//! A flow that stands for `n` equal transfers over a link has weight `n` there and the rate of one
//! of them, and so takes the same share from other traffic as they would.

mod claims;
mod detours;
mod filling;
mod flow;
mod links;
#[cfg(test)]
pub(super) mod reference;
#[cfg(test)]
mod tests;
mod users;

use rustc_hash::FxHashMap;

use crate::Time;
use crate::base::ids::Link;
use crate::base::memory::prefetch_whole;
use crate::engine::queue::{Event, EventQueue};
use crate::machine::LinkShare;
pub(super) use detours::Detours;
use filling::Allocation;
use flow::{FlowId, OWN_LIMIT, Role};
use links::round_time_within;

/// How far a link's backlog may put a flow ahead or behind, as a part of its size, once exact
/// sharing has become too slow.
const TOLERANCE: f64 = 0.02;
/// Up to this many flows at once, sharing stays exact.
const FEW_FLOWS: usize = 256;
/// With more, it stays exact until it has weighed this many claims, and this many for each flow.
const FREE_WORK: u64 = 1 << 17;
const WORK_PER_FLOW: u64 = 32;

/// What a flow asks for. Rates are bytes a picosecond.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Demand {
    pub(super) bytes: f64,
    /// Its rate on idle links, so at most the capacity of each over its weight.
    pub(super) limit: f64,
    /// With adaptive routing, the rate that it can reach with detours.
    pub(super) detour_limit: Option<f64>,
}

/// A way to share links. The tests hold the fast one to a slow one.
pub(super) trait Sharing {
    /// Whether flows may leave out the links that can never be overloaded.
    const SKIPS_LINKS: bool = true;

    fn new(capacities: &[f64], must_be_exact: bool) -> Self;

    /// Starts a flow. `settle` must follow before time moves on.
    fn start(&mut self, now: Time, owner: u32, demand: Demand, links: &[LinkShare]);

    /// Ends the flows that are done at `now`, and adds their owners to `owners` in rising order.
    fn finish(&mut self, now: Time, owners: &mut Vec<u32>);

    /// Works out the rates from `now` on. Returns a time before which no flow ends, if any is left.
    ///
    /// When a link slows down a flow that has a `detour_limit`, `find_detours` is called with the
    /// flow's owner and that link. It answers `None` if no detour can avoid the link.
    fn settle(
        &mut self,
        now: Time,
        find_detours: impl FnMut(u32, Link) -> Option<Detours>,
    ) -> Option<Time>;

    /// For the first links, the bytes that detours have added to each, or taken off it.
    fn rerouted_bytes(&self) -> &[f64];

    /// Whether it has given up exact shares for speed.
    fn is_approximate(&self) -> bool {
        false
    }

    /// The owner of a flow that may end about `distance` flows from now, to prefetch for.
    fn upcoming_owner(&self, _distance: usize) -> Option<u32> {
        None
    }
}

/// Sharing that touches only the flows whose rate a change alters.
pub(super) struct FairSharing {
    allocation: Allocation,
    /// An entry is stale unless its time is its flow's `alarm`.
    alarms: EventQueue<FlowId>,
    must_be_exact: bool,
    flows_started: u64,
    /// Whether any flow so far could take detours.
    is_adaptive: bool,
    /// By main flow.
    detours: FxHashMap<FlowId, detours::Started>,
    rerouted: Vec<f64>,
}

impl Sharing for FairSharing {
    fn new(capacities: &[f64], must_be_exact: bool) -> Self {
        Self {
            allocation: Allocation::new(capacities),
            alarms: EventQueue::new(),
            must_be_exact,
            flows_started: 0,
            is_adaptive: false,
            detours: FxHashMap::default(),
            rerouted: Vec::new(),
        }
    }

    #[inline]
    fn start(&mut self, now: Time, owner: u32, demand: Demand, links: &[LinkShare]) {
        let role = if demand.detour_limit.is_some() { Role::MayDetour } else { Role::Alone };
        self.is_adaptive |= role == Role::MayDetour;
        self.flows_started += 1;
        self.allocation.links.set_time(now);
        let limit = demand.detour_limit.unwrap_or(demand.limit);
        let id = self.allocation.add(links, limit, demand.bytes);
        let flow = &mut self.allocation.flows[id as usize];
        (flow.owner, flow.role) = (owner, role);
    }

    fn finish(&mut self, now: Time, owners: &mut Vec<u32>) {
        self.allocation.links.set_time(now);
        while self.alarms.next_time().is_some_and(|time| time <= now)
            && let Some(Event { time, what: id, .. }) = self.alarms.pop()
        {
            self.look_ahead();
            let flow = &mut self.allocation.flows[id as usize];
            if !flow.has_alarm || flow.alarm != time {
                continue;
            }
            flow.has_alarm = false;
            if flow.end > now {
                self.set_alarm(id, now);
            } else if self.allocation.is_overdrawn(id) {
                self.allocation.mark_changed(id);
            } else {
                owners.push(self.end_flow(id, now));
            }
        }
        owners.sort_unstable();
    }

    fn settle(
        &mut self,
        now: Time,
        mut find_detours: impl FnMut(u32, Link) -> Option<Detours>,
    ) -> Option<Time> {
        self.choose_tolerance();
        self.allocation.fill();
        while self.is_adaptive && self.start_detours(now, &mut find_detours) {
            self.allocation.fill();
        }
        while let Some(id) = self.allocation.changed.pop() {
            self.update_end(id, now);
        }
        let next = self.alarms.next_time().filter(|_| self.allocation.in_flight() > 0)?;
        Some(self.allocation.links.next_alarm().map_or(next, |alarm| alarm.min(next)).max(now))
    }

    fn rerouted_bytes(&self) -> &[f64] {
        &self.rerouted
    }

    fn is_approximate(&self) -> bool {
        self.allocation.links.tolerance > 0.0
    }

    #[inline]
    fn upcoming_owner(&self, distance: usize) -> Option<u32> {
        self.alarms.upcoming(distance).map(|&id| self.allocation.flows[id as usize].owner)
    }
}

impl FairSharing {
    #[inline]
    fn choose_tolerance(&mut self) {
        if self.allocation.work > FREE_WORK + WORK_PER_FLOW * self.flows_started
            && self.allocation.in_flight() > FEW_FLOWS
            && !self.must_be_exact
        {
            self.allocation.links.tolerance = TOLERANCE;
        }
    }

    #[inline]
    fn update_end(&mut self, id: FlowId, now: Time) {
        let flow = &mut self.allocation.flows[id as usize];
        flow.is_changed = false;
        flow.apply_rate(now);
        let end = match (flow.role, flow.owner) {
            (Role::Detour, main) => return self.allocation.mark_changed(main),
            (Role::Main, _) => self.end_with_detours(id, now),
            _ => flow.since + Time::from_ps_f64(flow.bytes.max(0.0) / flow.rate_since),
        };
        self.allocation.flows[id as usize].end = end.max(now);
        self.set_alarm(id, now);
    }

    /// Sees that a flow is looked at no later than its end.
    #[inline]
    fn set_alarm(&mut self, id: FlowId, now: Time) {
        let flow = &mut self.allocation.flows[id as usize];
        if flow.has_alarm && flow.alarm <= flow.end {
            return;
        }
        // A flow that a link holds back may speed up many times. An early alarm spares it a new one
        // each time, until it is nearly done.
        let wait = (flow.end - now).as_ps();
        let is_nearly_done = wait as f64 * flow.rate <= f64::from(flow.size) / 8.0;
        flow.alarm = match flow.bottleneck != OWN_LIMIT && !is_nearly_done {
            true => round_time_within(now, Time::from_ps(wait - wait / 16)),
            false => flow.end,
        };
        flow.has_alarm = true;
        self.alarms.push(Event { time: flow.alarm, order: 0, what: id });
    }

    /// Returns the flow's owner.
    #[inline]
    fn end_flow(&mut self, id: FlowId, now: Time) -> u32 {
        if self.allocation.flows[id as usize].role == Role::Main {
            self.end_detours(id, now);
        }
        let flow = &self.allocation.flows[id as usize];
        let owner = flow.owner;
        self.allocation.remove(id, flow.bytes_left(now));
        owner
    }

    /// Starts loading the flows whose alarms come next, and then their links.
    #[inline]
    fn look_ahead(&self) {
        self.alarms.upcoming(5).inspect(|&&id| prefetch_whole(&self.allocation.flows, id as usize));
        self.alarms.upcoming(1).inspect(|&&id| self.allocation.prefetch_links(id));
    }
}
