//! Adaptive routing: a flow that a link between switches slows down also sends over detours.
//!
//! Each detour is a flow of its own that helps to move the same bytes. It gets only the capacity
//! that shortest routes leave idle, so detours speed up a shift and do not slow uniform traffic.
//! Max-min sharing gives that priority for free: a detour's weights are scaled down by
//! [`PRIORITY`], so it takes almost nothing until the other flows of its links have stopped rising.

use super::FairSharing;
use super::flow::{Flow, FlowId, Hop, OWN_LIMIT, Role};
use crate::Time;
use crate::base::ids::Link;
use crate::machine::LinkShare;

/// What a detour gets of a full link, as a part of what a shortest route gets.
pub(super) const PRIORITY: f32 = 1.0 / 8192.0;

/// The other routes that a flow may take.
pub(in crate::engine::fabric) struct Detours {
    pub(in crate::engine::fabric) routes: Vec<Vec<LinkShare>>,
    /// What a link carries for each byte of the flow's demand.
    pub(in crate::engine::fabric) wire_bytes_per_byte: f64,
}

/// The detours that a flow has started.
pub(super) struct Started {
    flows: Vec<FlowId>,
    /// The bytes with which each started, enough for the whole transfer.
    bytes: f64,
    /// A link that only this flow and its detours use, and that holds their sum to its limit.
    limiter: Link,
    wire_bytes_per_byte: f64,
}

impl FairSharing {
    /// Asks `find` for the detours of each flow that a link has just slowed down, and starts them.
    /// Returns whether there were any.
    pub(super) fn start_detours(
        &mut self,
        now: Time,
        find: &mut impl FnMut(u32, Link) -> Option<Detours>,
    ) -> bool {
        let before = self.detours.len();
        for index in 0..self.allocation.changed.len() {
            let flow = self.allocation.changed[index];
            let Flow { role, owner, bottleneck, .. } = self.allocation.flows[flow as usize];
            if role == Role::MayDetour
                && bottleneck != OWN_LIMIT
                && let Some(detours) = find(owner, bottleneck)
            {
                self.start_detours_of(flow, detours, now);
            }
        }
        self.detours.len() > before
    }

    fn start_detours_of(&mut self, main: FlowId, detours: Detours, now: Time) {
        let Detours { routes, wire_bytes_per_byte } = detours;
        let flow = &mut self.allocation.flows[main as usize];
        flow.role = if routes.is_empty() { Role::Alone } else { Role::Main };
        if routes.is_empty() {
            return;
        }
        let (limit, bytes) = (flow.limit, flow.bytes_left(now).max(0.0) / f64::from(PRIORITY));
        let limiter = self.allocation.add_private_link(limit);
        self.allocation.add_hop(main, LinkShare::whole(limiter));
        let start = |mut route: Vec<LinkShare>| {
            route.push(LinkShare::whole(limiter));
            route.iter_mut().for_each(|share| share.weight *= PRIORITY);
            let id = self.allocation.add(&route, limit / f64::from(PRIORITY), bytes);
            let flow = &mut self.allocation.flows[id as usize];
            (flow.owner, flow.role) = (main, Role::Detour);
            id
        };
        let flows = routes.into_iter().map(start).collect();
        self.detours.insert(main, Started { flows, bytes, limiter, wire_bytes_per_byte });
    }

    /// When a flow and its detours will together have moved its bytes.
    pub(super) fn end_with_detours(&self, main: FlowId, now: Time) -> Time {
        let (flow, started) = (&self.allocation.flows[main as usize], &self.detours[&main]);
        let (mut bytes, mut rate) = (flow.bytes_left(now), flow.rate);
        for detour in started.flows.iter().map(|&id| &self.allocation.flows[id as usize]) {
            bytes -= (started.bytes - detour.bytes_left(now)) * f64::from(PRIORITY);
            rate += detour.rate * f64::from(PRIORITY);
        }
        now + Time::from_ps_f64(bytes.max(0.0) / rate)
    }

    /// Ends a flow's detours, and notes the bytes that they took off its shortest route.
    pub(super) fn end_detours(&mut self, main: FlowId, now: Time) {
        let Some(started) = self.detours.remove(&main) else { return };
        let mut all_bytes = 0.0;
        for flow in started.flows {
            let left = self.allocation.flows[flow as usize].bytes_left(now);
            let bytes = (started.bytes - left) * started.wire_bytes_per_byte;
            self.count_rerouted(flow, bytes);
            all_bytes += bytes * f64::from(PRIORITY);
            self.allocation.remove(flow, left);
        }
        self.count_rerouted(main, -all_bytes);
        self.allocation.free_private_link(started.limiter);
    }

    fn count_rerouted(&mut self, flow: FlowId, bytes: f64) {
        for &Hop { link, weight, .. } in &self.allocation.flows[flow as usize].hops {
            self.rerouted.resize(self.rerouted.len().max(link.index() + 1), 0.0);
            self.rerouted[link] += bytes * f64::from(weight);
        }
    }
}
