//! The time of chunks that follow each other through a graph of steps: trees, chains and rounds.
//!
//! If no link can be asked for more than it has, the time follows from a formula. Otherwise one
//! step of each kind is simulated, for as many chunks as it takes to reach a steady pace.

use std::collections::BTreeSet;

use super::contention::Contention;
use super::{Cost, NEGLIGIBLE};
use crate::base::call::stop_if_cancelled;

/// With more chunk steps to simulate than this, as in a chain of thousands of members, every step
/// is given its steady share instead.
const MOST_SIMULATED: u64 = 2_000_000;

/// Where the kinds are approximate anyway, events this share of a chunk's time apart count as one.
/// The thousands of kinds of an irregular tree would otherwise refill the rates at every event.
const EVENT_TOLERANCE: f64 = 0.04;

/// Beyond both of these, as in the trees through a rack, chunks spread over so many steps that few
/// are on a link at once. The links then only set the pace, and simulating them would take seconds.
const MOST_CROWDED_DEPTH: u32 = 64;
const MOST_USERS_WHEN_DEEP: usize = 16;

/// Steps that behave alike.
#[derive(Debug)]
pub(super) struct StepKind {
    /// The most steps on a path to its start.
    pub(super) depth: u32,
    /// The kinds of milestone that it leaves and that it leads to.
    pub(super) from: usize,
    pub(super) to: BTreeSet<usize>,
    pub(super) stage: Option<u32>,
}

/// Links that are alike.
#[derive(Debug)]
pub(super) struct SharedLink {
    /// In GB/s.
    pub(super) capacity: f64,
    /// Kinds of step, each with the summed weight of its steps on one such link.
    pub(super) users: Vec<(usize, f64)>,
}

/// When all steps of a kind run at the very same times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fidelity {
    Approximate,
    ExactOnIdleLinks,
    Exact,
}

#[derive(Debug)]
pub(super) struct Pipeline {
    steps: Vec<StepKind>,
    /// The steps by rising depth.
    order: Vec<usize>,
    /// For each milestone, how many steps lead to it and which leave it.
    inputs: Vec<u32>,
    outputs: Vec<Vec<usize>>,
    links: Vec<SharedLink>,
    fidelity: Fidelity,
}

impl Pipeline {
    pub(super) fn new(
        steps: Vec<StepKind>,
        milestones: usize,
        links: Vec<SharedLink>,
        fidelity: Fidelity,
    ) -> Self {
        let mut order: Vec<usize> = (0..steps.len()).collect();
        order.sort_by_key(|&step| steps[step].depth);
        let (mut inputs, mut outputs) = (vec![0; milestones], vec![Vec::new(); milestones]);
        for (index, step) in steps.iter().enumerate() {
            outputs[step.from].push(index);
            step.to.iter().for_each(|&to| inputs[to] += 1);
        }
        Self { steps, order, inputs, outputs, links, fidelity }
    }

    fn cost(&self, step: usize, costs: &[Cost]) -> Cost {
        self.steps[step].stage.map_or(Cost::default(), |stage| costs[stage as usize])
    }

    /// The last chunk leaves a step either as soon as it can cross it, or behind all the others.
    pub(super) fn time_at_fixed_rates(&self, costs: &[Cost], chunks: u64) -> f64 {
        let mut reached = vec![(0.0f64, 0.0f64); self.inputs.len()];
        for &step in &self.order {
            let (cost, (first, last)) = (self.cost(step, costs), reached[self.steps[step].from]);
            let first = first.max(cost.launched);
            let last = last.max(first + (chunks - 1) as f64 * cost.period());
            for &to in &self.steps[step].to {
                reached[to].0 = reached[to].0.max(first + cost.crossing());
                reached[to].1 = reached[to].1.max(last + cost.crossing());
            }
        }
        reached.iter().map(|&(_, last)| last).fold(0.0, f64::max)
    }

    /// The time, and whether it is exact.
    pub(super) fn evaluate(&self, idle: &[Cost], steady: &[Cost], chunks: u64) -> (f64, bool) {
        let costs: Vec<Cost> = (0..self.steps.len()).map(|step| self.cost(step, idle)).collect();
        let rate = |cost: &Cost| if cost.bytes > 0.0 { cost.bytes / cost.wire } else { 0.0 };
        let load = |link: &SharedLink, amount: &dyn Fn(&Cost) -> f64| {
            let amounts = link.users.iter().map(|&(step, weight)| weight * amount(&costs[step]));
            amounts.sum::<f64>() / link.capacity
        };
        let links: Vec<&SharedLink> =
            self.links.iter().filter(|link| load(link, &rate) > 1.0 + 1e-6).collect();
        let unshared = self.time_at_fixed_rates(idle, chunks);
        if links.is_empty() {
            return (unshared, self.fidelity != Fidelity::Approximate);
        }
        let depth = self.order.last().map_or(0, |&step| self.steps[step].depth);
        let on_links = links.iter().map(|link| load(link, &|cost| cost.bytes)).fold(0.0, f64::max);
        let on_lanes = costs.iter().map(Cost::period).fold(0.0, f64::max);
        if depth > MOST_CROWDED_DEPTH
            && links.iter().any(|it| it.users.len() > MOST_USERS_WHEN_DEEP)
        {
            return (unshared + (chunks - 1) as f64 * (on_links - on_lanes).max(0.0), false);
        }
        let followed = chunks.min((3 * u64::from(depth)).max(32));
        if followed * self.steps.len() as u64 > MOST_SIMULATED {
            return (self.time_at_fixed_rates(steady, chunks), false);
        }
        let simulate = |chunks: u64| Run::new(self, &costs, &links, chunks as usize).finish();
        let mut time = simulate(followed);
        if followed < chunks {
            let seen = (time - simulate(followed / 2)) / (followed - followed / 2) as f64;
            time += (chunks - followed) as f64 * seen.max(on_links).max(on_lanes);
        }
        let is_exact = match self.fidelity {
            Fidelity::Approximate => false,
            Fidelity::ExactOnIdleLinks => time <= unshared * NEGLIGIBLE,
            Fidelity::Exact => true,
        };
        (time, is_exact)
    }
}

/// A simulation of one step of each kind. Only steps on links that can fill up need events.
struct Run<'a> {
    pipeline: &'a Pipeline,
    costs: &'a [Cost],
    chunks: usize,
    contention: Contention<'a>,
    lanes: Vec<Lane>,
    /// For each milestone and chunk, the last arrival so far and the number of arrivals.
    arrivals: Vec<(f64, u32)>,
    /// The steps that may be able to start a chunk.
    woken: Vec<usize>,
    end: f64,
}

#[derive(Clone, Copy, Default)]
struct Lane {
    /// The chunks whose last byte has left, and when that of the latest did.
    sent: usize,
    wire_free: f64,
    free: f64,
    is_sending: bool,
}

impl<'a> Run<'a> {
    fn new(
        pipeline: &'a Pipeline,
        costs: &'a [Cost],
        links: &'a [&'a SharedLink],
        chunks: usize,
    ) -> Self {
        let is_exact = pipeline.fidelity == Fidelity::Exact;
        Self {
            pipeline,
            costs,
            chunks,
            contention: Contention::new(costs, links, if is_exact { 0.0 } else { EVENT_TOLERANCE }),
            lanes: costs
                .iter()
                .map(|cost| Lane { free: cost.launched, ..Lane::default() })
                .collect(),
            arrivals: vec![(0.0, 0); pipeline.inputs.len() * chunks],
            woken: pipeline.order.iter().rev().copied().collect(),
            end: 0.0,
        }
    }

    fn finish(mut self) -> f64 {
        loop {
            stop_if_cancelled();
            while let Some(step) = self.woken.pop() {
                self.start_chunks(step);
            }
            let Some((step, time)) = self.contention.next_end() else { return self.end };
            self.lanes[step].is_sending = false;
            self.end_chunk(step, time);
            self.woken.push(step);
        }
    }

    fn start_chunks(&mut self, step: usize) {
        let (cost, from) = (self.costs[step], self.pipeline.steps[step].from);
        while let lane = &mut self.lanes[step]
            && !lane.is_sending
            && lane.sent < self.chunks
            && let (ready, count) = self.arrivals[from * self.chunks + lane.sent]
            && count == self.pipeline.inputs[from]
        {
            let start = ready.max(lane.free);
            lane.free = start + cost.hold;
            let departure = lane.wire_free.max(start + cost.overhead);
            lane.is_sending = self.contention.start(step, departure);
            if !lane.is_sending {
                self.end_chunk(step, departure + cost.wire);
            }
        }
    }

    fn end_chunk(&mut self, step: usize, time: f64) {
        let (cost, lane) = (&self.costs[step], &mut self.lanes[step]);
        let (chunk, arrived) = (lane.sent, time + cost.latency);
        (lane.sent, lane.wire_free) = (chunk + 1, time);
        if !cost.is_send {
            lane.free = arrived;
        }
        self.end = self.end.max(arrived);
        for &to in &self.pipeline.steps[step].to {
            let (last, count) = &mut self.arrivals[to * self.chunks + chunk];
            (*last, *count) = (last.max(arrived), *count + 1);
            if *count == self.pipeline.inputs[to] {
                self.woken.extend(&self.pipeline.outputs[to]);
            }
        }
    }
}
