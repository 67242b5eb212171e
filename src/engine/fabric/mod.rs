//! The fabric model: LogGOPS per link class, on a graph of links that transfers share max-min
//! fairly. `docs/fabric-model.md` states the rules.
//!
//! Transfers are fluids, so there are no packets, buffers or congestion control. This file runs
//! the clock; `lanes` runs operations, `messages` moves and matches what they send, `costs` prices
//! both, and `sharing` divides the links.

mod coarse;
mod costs;
mod idle_flows;
mod lanes;
mod lookahead;
mod messages;
mod send_queues;
mod sharing;
mod short_route;
mod slab;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::VecDeque;

use coarse::Gathering;
use costs::{Cost, Costs};
pub(crate) use idle_flows::{IdleFlow, IdleFlows, LinkUse};
use lanes::{Lane, LocalWork};
use messages::Message;
use rustc_hash::FxHashMap;
use send_queues::SendQueues;
use sharing::{Demand, FairSharing, Sharing};
use slab::Slab;
use smallvec::SmallVec;

use super::dependencies::{Dependencies, precedence};
use super::matching::Matcher;
use super::noise::Noise;
use super::observer::Observer;
use super::queue::{self, EventQueue};
use super::tally::Tally;
use super::{Outcome, Simulation};
use crate::base::call::stop_if_cancelled;
use crate::base::ids::Rank;
use crate::machine::{Fabric, LinkShare};
use crate::schedule::{Kind, OpId};
use crate::{Result, Schedule, Time};

const OPERATIONS_BETWEEN_PROGRESS: u64 = 1 << 15;
/// Marks the owner of a flow as local work, not a message.
const LOCAL: u32 = 1 << 31;
/// Marks it as a coarse collective.
const COARSE: u32 = 1 << 30;

/// An operation with the rank that runs it.
#[derive(Clone, Copy, Debug)]
struct Task {
    rank: Rank,
    op: OpId,
}

/// What happens at a known time. The end of a flow is not known, and comes from `sharing`.
#[derive(Clone, Copy, Debug)]
enum Event {
    /// An operation frees its lane and finishes.
    Done(Task),
    /// A rendezvous send frees its lane.
    FreeLane(Task),
    /// A rendezvous send finishes.
    Finish(Task),
    /// The overhead of local work is over, and its bytes start to move.
    Stream(u32),
    /// The overhead of a message's send is over.
    Ready(u32),
    /// A rank that receives with wildcards learns of a message.
    Announce(u32),
    /// The handshake of a message is over.
    Cleared(u32),
    /// A send queue can start the next of its messages.
    SendNext(u32),
    /// One of an interleaver's queues has become free.
    AssignQueues(u32),
    /// A message has both arrived and been matched.
    Receive(u32),
    /// The latency of a coarse collective is over.
    NextFlow(u32),
}

struct Engine<'a, O, S> {
    schedule: &'a Schedule,
    noise: Option<&'a Noise>,
    observer: &'a mut O,
    costs: Costs<'a>,
    now: Time,
    queue: EventQueue<Event>,
    last_order: u32,
    dependencies: Dependencies<'a>,
    /// What the present event has released.
    released: Vec<Task>,
    lanes: Vec<Lane>,
    local_work: Slab<LocalWork>,
    messages: Slab<Message>,
    gatherings: Vec<Gathering>,
    /// The coarse collectives that still wait for members, by group and tag.
    gathering_ids: FxHashMap<(u32, u64), u32>,
    matcher: Matcher<u32>,
    /// For each rank, whether any of its receives has a wildcard.
    has_wildcards: Vec<bool>,
    /// Messages to such ranks that are not matched yet, by lane and destination, as sent.
    unannounced: FxHashMap<(u32, Rank), VecDeque<u32>>,
    send_queues: SendQueues,
    sharing: S,
    flows_changed: bool,
    /// For each link, whether sharing can leave it out.
    is_redundant: Vec<bool>,
    link_bytes: Vec<u64>,
    class_bytes: Vec<u64>,
    finish_times: Vec<Time>,
    tally: Tally,
}

pub(super) fn run(
    simulation: &Simulation<'_>,
    fabric: &Fabric,
    observer: &mut impl Observer,
) -> Result<Outcome> {
    let engine = Engine::<_, FairSharing>::new(simulation, fabric, observer);
    let mut outcome = engine.run(simulation.progress)?;
    outcome.warnings.extend_from_slice(fabric.warnings());
    Ok(outcome)
}

impl<'a, O: Observer, S: Sharing> Engine<'a, O, S> {
    fn new(simulation: &Simulation<'a>, fabric: &'a Fabric, observer: &'a mut O) -> Self {
        let schedule = simulation.schedule;
        let costs = Costs::new(schedule, fabric);
        // Detours take any room that a link seems to have, so they would magnify a small error.
        let must_be_exact = fabric.is_exact() || fabric.takes_detours();
        // A flow that stands for many need not take out of a switch what it puts in.
        let is_aggregated = schedule.is_coarse() || schedule.folding().is_some();
        Self {
            schedule,
            noise: simulation.noise,
            observer,
            sharing: S::new(costs.capacities(), must_be_exact),
            costs,
            now: Time::ZERO,
            queue: EventQueue::new(),
            last_order: 0,
            dependencies: Dependencies::new(schedule, false),
            released: Vec::new(),
            lanes: vec![Lane::default(); schedule.total_lanes()],
            local_work: Slab::default(),
            messages: Slab::default(),
            gatherings: Vec::new(),
            gathering_ids: FxHashMap::default(),
            matcher: Matcher::new(schedule.ranks()),
            has_wildcards: messages::ranks_with_wildcards(schedule),
            unannounced: FxHashMap::default(),
            send_queues: SendQueues::default(),
            flows_changed: false,
            is_redundant: match S::SKIPS_LINKS && !is_aggregated {
                true => fabric.redundant_links(),
                false => vec![false; fabric.links().len()],
            },
            link_bytes: vec![0; fabric.links().len()],
            class_bytes: vec![0; fabric.classes().len()],
            finish_times: vec![Time::ZERO; schedule.ranks() as usize],
            tally: Tally::default(),
        }
    }

    fn run(mut self, progress: Option<&(dyn Fn(u64) + Sync)>) -> Result<Outcome> {
        self.admit_roots()?;
        let (mut flows_due, mut owners, mut reported) = (None, Vec::new(), 0);
        loop {
            self.run_events()?;
            // Rates are worked out once for all that happens at one moment.
            if std::mem::take(&mut self.flows_changed) {
                flows_due = self.sharing.settle(self.now, |message, link| {
                    self.costs.detours(self.messages[message].send, link)
                });
            }
            let Some(next) = self.queue.next_time().into_iter().chain(flows_due).min() else {
                return self.conclude();
            };
            self.now = next;
            stop_if_cancelled();
            if flows_due == Some(next) {
                self.end_flows(&mut owners)?;
            }
            let finished = self.dependencies.finished();
            if finished >= reported + OPERATIONS_BETWEEN_PROGRESS {
                reported = finished;
                progress.inspect(|progress| progress(finished));
            }
        }
    }

    fn admit_roots(&mut self) -> Result<()> {
        let mut roots = Vec::new();
        Rank::all(self.schedule.ranks()).try_for_each(|rank| {
            self.dependencies.begin(rank.0, &mut roots);
            self.released.extend(roots.iter().map(|&op| Task { rank, op }));
            self.admit_released()
        })
    }

    /// Runs the events of the present moment.
    fn run_events(&mut self) -> Result<()> {
        while self.queue.next_time() == Some(self.now)
            && let Some(event) = self.queue.pop()
        {
            self.look_ahead();
            match event.what {
                Event::Done(task) => {
                    self.finish(task);
                    self.free_lane(task)?;
                }
                Event::FreeLane(task) => self.free_lane(task)?,
                Event::Finish(task) => self.finish(task),
                Event::Stream(work) => self.stream(work)?,
                Event::Ready(message) => self.offer(message)?,
                Event::Announce(message) => self.announce(message),
                Event::Cleared(message) => self.enqueue(message)?,
                Event::SendNext(queue) => self.send_next(queue)?,
                Event::AssignQueues(interleaver) => self.assign_queues(interleaver)?,
                Event::Receive(message) => self.receive(message)?,
                Event::NextFlow(collective) => self.next_flow(collective),
            }
            self.admit_released()?;
        }
        Ok(())
    }

    fn end_flows(&mut self, owners: &mut Vec<u32>) -> Result<()> {
        self.flows_changed = true;
        self.sharing.finish(self.now, owners);
        self.look_ahead_of_flows();
        owners.drain(..).try_for_each(|owner| {
            self.end_flow(owner)?;
            self.admit_released()
        })
    }

    /// Counts the bytes that `costs` priced last on their links.
    #[inline]
    fn count_on_links(&mut self, cost: &Cost) {
        for share in self.costs.links() {
            let bytes = &mut self.link_bytes[share.link];
            *bytes = bytes.saturating_add(share.of(cost.wire_bytes));
        }
    }

    /// The links that `costs` priced last, without those that can never be overloaded.
    #[inline]
    fn contested_links(&self) -> impl Iterator<Item = LinkShare> {
        self.costs.links().iter().copied().filter(|share| !self.is_redundant[share.link])
    }

    #[inline]
    fn start_flow(&mut self, owner: u32, demand: Demand, links: &[LinkShare]) -> Result<()> {
        if demand.bytes == 0.0 {
            return self.end_flow(owner);
        }
        self.flows_changed = true;
        self.sharing.start(self.now, owner, demand, links);
        Ok(())
    }

    /// Sets the bytes that `costs` priced last moving.
    fn start_priced_flow(&mut self, owner: u32, demand: Demand) -> Result<()> {
        let links: SmallVec<[LinkShare; 16]> = self.contested_links().collect();
        self.start_flow(owner, demand, &links)
    }

    fn end_flow(&mut self, owner: u32) -> Result<()> {
        match owner & (LOCAL | COARSE) {
            0 => return self.end_message(owner),
            COARSE => self.next_flow(owner & !COARSE),
            _ => self.end_stream(owner & !LOCAL),
        }
        Ok(())
    }

    /// Posts what has been released, or lines it up for its lane. That may release more.
    #[inline(always)]
    fn admit_released(&mut self) -> Result<()> {
        if self.released.is_empty() { Ok(()) } else { self.admit() }
    }

    fn admit(&mut self) -> Result<()> {
        let (schedule, mut next) = (self.schedule, 0);
        while next < self.released.len() {
            let end = self.released.len();
            if end - next > 1 {
                self.released[next..].sort_by_key(|task| precedence(schedule.op(task.op).kind()));
            }
            for index in std::mem::replace(&mut next, end)..end {
                let task = self.released[index];
                match schedule.op(task.op).kind() {
                    Kind::Recv => self.post(task),
                    Kind::Collective => self.join(task),
                    _ => self.claim_lane(task, Time::ZERO)?,
                }
            }
        }
        self.released.clear();
        Ok(())
    }

    #[inline(always)]
    fn at(&mut self, time: Time, what: Event) {
        self.last_order = self.last_order.wrapping_add(1);
        self.queue.push(queue::Event { time, order: self.last_order, what });
    }

    #[inline]
    fn start(&mut self, Task { rank, op }: Task) {
        self.observer.started(op, self.now);
        self.dependencies.start(op, self.now, |op| self.released.push(Task { rank, op }));
    }

    #[inline]
    fn finish(&mut self, Task { rank, op }: Task) {
        self.observer.finished(op, self.now);
        self.finish_times[rank] = self.now;
        self.dependencies.finish(op, self.now, |op| self.released.push(Task { rank, op }));
    }

    fn conclude(mut self) -> Result<Outcome> {
        for (bytes, change) in self.link_bytes.iter_mut().zip(self.sharing.rerouted_bytes()) {
            *bytes = bytes.saturating_add_signed(change.round() as i64);
        }
        if let Some(folding) = self.schedule.folding() {
            folding.unfold(&mut self.finish_times, &mut self.link_bytes);
        }
        let is_rendezvous = |op: OpId| self.costs.is_rendezvous(op);
        let outcome = self.tally.conclude(
            self.schedule,
            &self.dependencies,
            &self.matcher,
            is_rendezvous,
            self.finish_times,
        )?;
        let (link_bytes, class_bytes) = (self.link_bytes, self.class_bytes);
        let is_approximate = self.sharing.is_approximate();
        Ok(Outcome { link_bytes, class_bytes, is_approximate, ..outcome })
    }
}
