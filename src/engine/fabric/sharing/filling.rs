//! Max-min fair rates, revised one link at a time and only where a change has an effect.
//!
//! A full link has a *level*, and every flow runs at the lowest level among its links, or at its
//! own limit. A flow of rate `r` and weight `w` takes `w * r` of a link. To revise a link is to
//! find the level that fills it, given the others' levels. That may put further links out of
//! balance. Once all are in balance the rates are max-min fair: each flow is at its limit, or
//! crosses a full link on which no flow is faster.
//!
//! The revisions end, because the link with the lowest fair level reaches it once every link has
//! been revised, and then keeps it; the same then holds for the next lowest.

use std::hint::select_unpredictable;

use super::claims::{Claim, filling_level, repay};
use super::flow::{Flow, FlowId, Hop, OWN_LIMIT, nearly_equal};
use super::links::{Links, lesser};
use super::users::{User, Users};
use crate::base::ids::Link;
use crate::base::memory::{prefetch, prefetch_whole, reserve_large};
use crate::machine::LinkShare;

/// The rates of all flows.
pub(super) struct Allocation {
    pub(super) links: Links,
    users: Vec<Users>,
    pub(super) flows: Vec<Flow>,
    unused: Vec<FlowId>,
    unused_links: Vec<Link>,
    claims: Vec<Claim>,
    /// The flows whose `is_changed` is set.
    pub(super) changed: Vec<FlowId>,
    /// How many claims all revisions have weighed.
    pub(super) work: u64,
}

impl Allocation {
    pub(super) fn new(capacities: &[f64]) -> Self {
        let (flows, unused, unused_links, claims, changed, work) = Default::default();
        let links = Links::new(capacities.iter().copied());
        let users = vec![Users::default(); capacities.len()];
        Self { links, users, flows, unused, unused_links, claims, changed, work }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.flows.len() - self.unused.len()
    }

    /// Adds a flow of `bytes` over distinct `links`, whose rate is at most `limit`.
    #[inline]
    pub(super) fn add(&mut self, links: &[LinkShare], limit: f64, bytes: f64) -> FlowId {
        links.iter().for_each(|share| self.users[share.link].prefetch());
        let id = self.unused.pop().unwrap_or_else(|| {
            reserve_large(&mut self.flows, 1);
            self.flows.push(Flow::default());
            self.flows.len() as FlowId - 1
        });
        let (rate, bottleneck) = lowest_level(&self.links, links.iter().map(|it| it.link), limit);
        let flow = &mut self.flows[id as usize];
        (flow.rate, flow.limit, flow.bottleneck) = (rate, limit, bottleneck);
        (flow.size, flow.bytes, flow.rate_since, flow.has_alarm) =
            (bytes as f32, bytes, 0.0, false);
        links.iter().for_each(|&share| self.add_hop(id, share));
        self.mark_changed(id);
        id
    }

    /// The link's level must not be below the flow's rate.
    #[inline]
    pub(super) fn add_hop(&mut self, id: FlowId, LinkShare { link, weight }: LinkShare) {
        let flow = &mut self.flows[id as usize];
        let place = self.users[link].add(User { flow: id, weight });
        flow.hops.push(Hop { link, weight, place });
        self.links.change(link, |state| {
            state.held += u32::from(flow.bottleneck == link);
            state.excess += flow.rate * f64::from(weight);
            state.pending_bytes += flow.bytes * f64::from(weight);
            state.least_bytes = lesser(state.least_bytes, flow.size * weight);
        });
        // A small flow must not inherit the backlog that is allowed to large ones.
        let (state, bytes) = (&self.links[link], f64::from(flow.size * weight));
        let most = most_backlog(bytes, self.users[link].len(), self.links.tolerance);
        if state.backlog.abs() > most + state.capacity {
            self.links.make_due(link);
        }
    }

    /// A link that is not one of the fabric's.
    pub(super) fn add_private_link(&mut self, capacity: f64) -> Link {
        let link = self.unused_links.pop().unwrap_or_else(|| {
            self.users.push(Users::default());
            self.links.push(capacity)
        });
        self.links[link].capacity = capacity;
        self.links.reset(link);
        link
    }

    /// The link must have no flows by the next call to `fill`.
    pub(super) fn free_private_link(&mut self, link: Link) {
        self.unused_links.push(link);
    }

    /// Removes a flow that has `bytes_left`.
    #[inline]
    pub(super) fn remove(&mut self, id: FlowId, bytes_left: f64) {
        let flow = &mut self.flows[id as usize];
        // A repayment can give a flow more bytes than it needs. Its links get them back.
        let unused = if self.links.tolerance > 0.0 { lesser(bytes_left, 0.0) } else { 0.0 };
        for &Hop { link, weight, place } in &flow.hops {
            self.users[link].remove(place);
            if self.users[link].is_empty() {
                self.links.reset(link);
                continue;
            }
            self.links.change(link, |state| {
                state.excess -= flow.rate * f64::from(weight);
                state.pending_bytes -= bytes_left * f64::from(weight);
                state.backlog += unused * f64::from(weight);
                state.release(flow.bottleneck == link);
            });
        }
        flow.hops.clear();
        flow.has_alarm = false;
        self.unused.push(id);
    }

    /// Whether a link must repay its backlog before this flow may end. If so, `fill` sees to it.
    #[inline]
    pub(super) fn is_overdrawn(&mut self, id: FlowId) -> bool {
        let mut hops = self.flows[id as usize].hops.iter();
        self.links.tolerance > 0.0 && hops.any(|hop| self.links.is_overdrawn(hop.link))
    }

    #[inline]
    pub(super) fn mark_changed(&mut self, id: FlowId) {
        if !std::mem::replace(&mut self.flows[id as usize].is_changed, true) {
            self.changed.push(id);
        }
    }

    /// Starts loading what the end of a flow touches.
    #[inline]
    pub(super) fn prefetch_links(&self, id: FlowId) {
        for hop in &self.flows[id as usize].hops {
            self.links.prefetch(hop.link);
            prefetch(&self.users, hop.link.index());
        }
    }

    /// Revises the links that are due.
    #[inline]
    pub(super) fn fill(&mut self) {
        while let Some(link) = self.links.next_due() {
            self.look_ahead();
            self.revise(link);
        }
    }

    /// Prefetches for the coming revisions in two stages; the second reads what the first loaded.
    #[inline]
    fn look_ahead(&self) {
        self.links.upcoming(2).inspect(|link| prefetch(&self.users, link.index()));
        self.links.upcoming(1).inspect(|&link| self.users[link].prefetch());
    }

    fn revise(&mut self, link: Link) {
        let (old, tolerance) = (self.links.current(link).clone(), self.links.tolerance);
        self.collect_claims(link);
        let level = filling_level(old.capacity, &self.claims, old.level);
        let level = if nearly_equal(level, old.level) { old.level } else { level };
        self.claims.iter_mut().for_each(|claim| claim.cut_to(level, link));
        let backlog = if tolerance > 0.0 { repay(&old, tolerance, &mut self.claims) } else { 0.0 };

        let (mut held, mut load, mut least_bytes) = (0, 0.0, f64::from(f32::MAX));
        for index in 0..self.claims.len() {
            let claim = self.claims[index];
            if claim.changes_its_flow() {
                self.change_flow(&claim, link);
            }
            held += u32::from(claim.bottleneck == link);
            load += claim.rate * claim.weight;
            least_bytes = lesser(least_bytes, claim.size * claim.weight);
        }
        let state = &mut self.links[link];
        (state.held, state.least_bytes) = (held, least_bytes as f32);
        (state.level, state.excess) = match held {
            0 => (f64::INFINITY, lesser(load - state.capacity, 0.0)),
            _ => (level, 0.0),
        };
        state.pending_bytes -= backlog - old.backlog;
        state.backlog = backlog.max(-most_backlog(least_bytes, self.claims.len(), tolerance));
    }

    /// Fills `claims` with what each of a link's flows could reach on its other links.
    fn collect_claims(&mut self, link: Link) {
        self.users[link].compact(|flow, place| {
            let hops = self.flows[flow as usize].hops.iter_mut();
            hops.filter(|hop| hop.link == link).for_each(|hop| hop.place = place);
        });
        // Loading all at once is quicker than waiting for each in turn.
        self.users[link].iter().for_each(|user| prefetch_whole(&self.flows, user.flow as usize));
        self.claims.clear();
        self.links[link].level = f64::INFINITY;
        for User { flow: id, weight } in self.users[link].iter() {
            let flow = &self.flows[id as usize];
            flow.hops.iter().for_each(|hop| self.links.prefetch(hop.link));
            let (rate, bottleneck) = match flow.bottleneck == link {
                true => lowest_level(&self.links, flow.hops.iter().map(|it| it.link), flow.limit),
                false => (flow.rate, flow.bottleneck),
            };
            self.claims.push(Claim {
                flow: id,
                weight: f64::from(weight),
                size: f64::from(flow.size),
                old_rate: flow.rate,
                old_bottleneck: flow.bottleneck,
                rate,
                bottleneck,
                gain: 0.0,
            });
        }
        self.work += self.claims.len() as u64;
    }

    /// Grants a claim on the link `by`, and tells the flow's other links.
    #[inline]
    fn change_flow(&mut self, claim: &Claim, by: Link) {
        let Claim { flow: id, rate, old_rate, bottleneck, old_bottleneck, gain, .. } = *claim;
        self.mark_changed(id);
        let flow = &mut self.flows[id as usize];
        (flow.rate, flow.bottleneck) = (rate, bottleneck);
        flow.bytes -= gain;
        for &Hop { link, weight, .. } in flow.hops.iter().filter(|hop| hop.link != by) {
            self.links.change(link, |state| {
                state.excess += (rate - old_rate) * f64::from(weight);
                // On a link with room this can leave a credit, which lets a later overload pass. It
                // offsets the opposite error: a flow that ends before a revision never gets its gain.
                state.backlog += gain * f64::from(weight);
                state.pending_bytes -= gain * f64::from(weight);
                state.held += u32::from(link == bottleneck);
                state.release(link == old_bottleneck);
            });
        }
    }
}

/// The largest backlog that a link may have while it carries a flow of `bytes`. It is looser than
/// the link's allowance, which drops whenever a flow finds another bottleneck.
#[inline]
fn most_backlog(bytes: f64, users: usize, tolerance: f64) -> f64 {
    2.0 * tolerance * bytes * users as f64
}

/// The least of `limit` and the levels of a route, and the link that has it.
#[inline]
fn lowest_level(links: &Links, route: impl Iterator<Item = Link>, limit: f64) -> (f64, Link) {
    route.fold((limit, OWN_LIMIT), |lowest, link| {
        let level = links[link].level;
        select_unpredictable(level < lowest.0, (level, link), lowest)
    })
}
