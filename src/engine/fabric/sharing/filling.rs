//! Max-min fair rates by progressive filling, redone only where a change has an effect.
//!
//! Progressive filling raises all rates together like a water level, and stops the flows of each
//! link as it becomes full. Here every flow is presumed to stop where it stopped last time, and a
//! new one at its own limit. Only links on which that leaves too much load, or room for a flow
//! that they hold down, are looked at, in order of level. A change thus spreads only as far as it
//! alters rates.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub(super) type FlowId = u32;

/// Rates this close count as equal, which keeps rounding errors from spreading as changes.
const TOLERANCE: f64 = 1e-10;

pub(super) fn nearly_equal(a: f64, b: f64) -> bool {
    at_most(a, b) && at_most(b, a)
}

fn at_most(a: f64, b: f64) -> bool {
    a <= b * (1.0 + TOLERANCE)
}

#[derive(Clone, Debug, Default)]
struct Flow {
    rate: f64,
    limit: f64,
    /// None while it runs at its limit.
    bottleneck: Option<u32>,
    hops: Vec<Hop>,
}

/// One of a flow's links, with the flow's place among that link's users.
#[derive(Clone, Copy, Debug)]
struct Hop {
    link: u32,
    place: u32,
}

#[derive(Clone, Debug, Default)]
struct Link {
    capacity: f64,
    /// The sum of its users' rates.
    load: f64,
    /// The rate of the `held` flows whose bottleneck it is.
    level: f64,
    held: u32,
    /// The level at which it is next looked at, or infinity.
    due: f64,
    /// The last round of filling in which it became full. It cannot have room again in that round.
    full_in: u64,
    users: Vec<FlowId>,
}

impl Link {
    fn is_overloaded(&self) -> bool {
        !at_most(self.load, self.capacity)
    }

    fn held_level(&self) -> f64 {
        if self.held > 0 { self.level } else { f64::INFINITY }
    }

    /// A level below which nothing happens on this link.
    fn first_concern(&self) -> f64 {
        if self.is_overloaded() {
            self.held_level().min(self.capacity / self.users.len() as f64)
        } else {
            self.held_level()
        }
    }
}

/// The links to look at, lowest level first. Positive floats order as their bits do.
#[derive(Default)]
struct Agenda(BinaryHeap<Reverse<(u64, u32)>>);

impl Agenda {
    #[inline]
    fn add(&mut self, index: u32, link: &mut Link, level: f64) {
        if level < link.due {
            link.due = level;
            self.0.push(Reverse((level.to_bits(), index)));
        }
    }

    fn next(&mut self, links: &mut [Link]) -> Option<(u32, f64)> {
        loop {
            let Reverse((bits, index)) = self.0.pop()?;
            let link = &mut links[index as usize];
            if link.due.to_bits() == bits {
                link.due = f64::INFINITY;
                return Some((index, f64::from_bits(bits)));
            }
        }
    }
}

/// Indices to come back to, each once.
#[derive(Default)]
pub(super) struct Changed {
    indices: Vec<u32>,
    listed: Vec<bool>,
}

impl Changed {
    #[inline]
    fn add(&mut self, index: u32) {
        if !std::mem::replace(&mut self.listed[index as usize], true) {
            self.indices.push(index);
        }
    }

    pub(super) fn pop(&mut self) -> Option<u32> {
        self.indices.pop().inspect(|&index| self.listed[index as usize] = false)
    }
}

/// The rates of all flows.
#[derive(Default)]
pub(super) struct Allocation {
    links: Vec<Link>,
    flows: Vec<Flow>,
    unused: Vec<FlowId>,
    agenda: Agenda,
    round: u64,
    /// Flows that are new, or have another rate or bottleneck.
    pub(super) changed_flows: Changed,
    /// Links that gained or lost a flow to hold down, or hold theirs at another level.
    pub(super) changed_links: Changed,
}

impl Allocation {
    pub(super) fn new(capacities: impl Iterator<Item = f64>) -> Self {
        let idle = |capacity| Link { capacity, due: f64::INFINITY, ..Link::default() };
        let links: Vec<Link> = capacities.map(idle).collect();
        let changed_links = Changed { indices: Vec::new(), listed: vec![false; links.len()] };
        Self { links, changed_links, ..Self::default() }
    }

    pub(super) fn rate(&self, flow: FlowId) -> f64 {
        self.flows[flow as usize].rate
    }

    pub(super) fn is_at_limit(&self, flow: FlowId) -> bool {
        self.flows[flow as usize].bottleneck.is_none()
    }

    /// The flows whose bottleneck is `link`.
    pub(super) fn held_by(&self, link: u32) -> impl Iterator<Item = FlowId> {
        let Link { users, held, .. } = &self.links[link as usize];
        let is_held = move |flow: &FlowId| self.flows[*flow as usize].bottleneck == Some(link);
        users.iter().copied().filter(is_held).take(*held as usize)
    }

    /// Adds a flow over distinct `links`, none of which has a capacity below `limit`.
    pub(super) fn add(&mut self, links: &[u32], limit: f64) -> FlowId {
        let id = self.unused.pop().unwrap_or_else(|| {
            self.flows.push(Flow::default());
            self.changed_flows.listed.push(false);
            self.flows.len() as FlowId - 1
        });
        let flow = &mut self.flows[id as usize];
        (flow.rate, flow.limit) = (limit, limit);
        flow.hops.extend(links.iter().map(|&index| {
            let link = &mut self.links[index as usize];
            link.users.push(id);
            link.load += limit;
            let level = link.first_concern();
            self.agenda.add(index, link, level);
            Hop { link: index, place: link.users.len() as u32 - 1 }
        }));
        self.changed_flows.add(id);
        id
    }

    pub(super) fn remove(&mut self, id: FlowId) {
        self.set_bottleneck(id, None);
        let rate = self.rate(id);
        while let Some(hop) = self.flows[id as usize].hops.pop() {
            let link = &mut self.links[hop.link as usize];
            link.users.swap_remove(hop.place as usize);
            link.load = if link.users.is_empty() { 0.0 } else { link.load - rate };
            if let Some(&moved) = link.users.get(hop.place as usize) {
                let hops = self.flows[moved as usize].hops.iter_mut();
                hops.filter(|own| own.link == hop.link).for_each(|own| own.place = hop.place);
            }
            let level = link.held_level();
            self.agenda.add(hop.link, link, level);
        }
        self.unused.push(id);
    }

    /// Makes the rates max-min fair again.
    pub(super) fn fill(&mut self) {
        self.round += 1;
        let mut water = 0.0f64;
        while let Some((index, due)) = self.agenda.next(&mut self.links) {
            water = water.max(due);
            let link = &mut self.links[index as usize];
            match link.first_concern() {
                level if level > water => self.agenda.add(index, link, level),
                _ => self.revise(index, water),
            }
        }
    }

    /// Decides what happens on a link when the water stands at `water`.
    fn revise(&mut self, index: u32, water: f64) {
        let (share, others_above) = self.share(index, water);
        let link = &mut self.links[index as usize];
        let reached = at_most(link.held_level(), water);
        if at_most(share, water) {
            link.full_in = self.round;
            let level = if nearly_equal(share, link.held_level()) { link.level } else { share };
            self.hold(index, level, |flow| !at_most(flow.rate, level));
        } else if !reached {
            let level = share.min(link.held_level());
            self.agenda.add(index, link, level);
        } else if link.full_in != self.round {
            // Faster flows of other links wait: the water may stop them before it gets to `share`.
            let held = link.held;
            self.hold(index, share, |_| false);
            let link = &mut self.links[index as usize];
            if others_above || link.held < held {
                self.agenda.add(index, link, share);
            }
        }
    }

    /// The level that fills a link if its own flows and all above `water` get the same, and
    /// whether any of the latter is another link's.
    fn share(&self, index: u32, water: f64) -> (f64, bool) {
        let link = &self.links[index as usize];
        let (mut room, mut sharers) = (link.capacity, link.held);
        if link.users.len() > link.held as usize {
            for flow in link.users.iter().map(|&flow| &self.flows[flow as usize]) {
                match flow.bottleneck {
                    Some(bottleneck) if bottleneck == index => {}
                    _ if at_most(flow.rate, water) => room -= flow.rate,
                    _ => sharers += 1,
                }
            }
        }
        let share = if sharers == 0 { f64::INFINITY } else { room / f64::from(sharers) };
        (share.max(water), sharers > link.held)
    }

    /// Sets a link's own flows, and those that it `takes` over, to `level` or their limit.
    fn hold(&mut self, index: u32, level: f64, takes: impl Fn(&Flow) -> bool) {
        self.links[index as usize].level = level;
        self.changed_links.add(index);
        let mut load = 0.0;
        for place in 0..self.links[index as usize].users.len() {
            let id = self.links[index as usize].users[place];
            let flow = &self.flows[id as usize];
            if flow.bottleneck == Some(index) || takes(flow) {
                let (rate, bottleneck) = match flow.limit {
                    limit if at_most(limit, level) => (limit, None),
                    _ => (level, Some(index)),
                };
                self.set_bottleneck(id, bottleneck);
                self.set_rate(id, rate, index);
            }
            load += self.rate(id);
        }
        self.links[index as usize].load = load;
    }

    fn set_bottleneck(&mut self, id: FlowId, bottleneck: Option<u32>) {
        let old = std::mem::replace(&mut self.flows[id as usize].bottleneck, bottleneck);
        if old != bottleneck {
            old.into_iter().for_each(|link| self.links[link as usize].held -= 1);
            bottleneck.into_iter().for_each(|link| self.links[link as usize].held += 1);
            old.into_iter().for_each(|link| self.changed_links.add(link));
        }
    }

    /// Changes a rate on behalf of the link `by`, and tells the flow's other links.
    fn set_rate(&mut self, id: FlowId, rate: f64, by: u32) {
        self.changed_flows.add(id);
        let flow = &mut self.flows[id as usize];
        let change = rate - std::mem::replace(&mut flow.rate, rate);
        if change == 0.0 {
            return;
        }
        for hop in flow.hops.iter().filter(|hop| hop.link != by) {
            let link = &mut self.links[hop.link as usize];
            link.load += change;
            let level = if change > 0.0 { link.first_concern() } else { link.held_level() };
            self.agenda.add(hop.link, link, level);
        }
    }
}
