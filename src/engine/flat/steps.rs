//! What each step of the flat model costs, and what it releases.

use rustc_hash::FxHashMap;

use super::Task;
use super::prices::{Price, Prices};
use super::resources::{Resources, Side};
use crate::base::call::stop_if_cancelled;
use crate::engine::dependencies::{Dependencies, precedence};
use crate::engine::matching::{Envelope, Matcher, Message};
use crate::engine::noise::Noise;
use crate::engine::observer::{Flight, Observer, Resource, Span, Work};
use crate::engine::tally::Tally;
use crate::engine::{Outcome, Simulation};
use crate::schedule::{Kind, Op, OpId, Transport};
use crate::{Bytes, Error, LogGops, Result, Schedule, Time};

const STEPS_BETWEEN_PROGRESS: u32 = 1 << 16;

/// A message that its receiver has handled.
#[derive(Clone, Copy)]
pub(super) struct Handled {
    /// When it frees the lane.
    end: Time,
    /// A copy, because its send has long left the cache when a late receive is posted.
    size: Bytes,
}

/// The state of a run, with a method for each kind of step.
pub(super) struct Steps<'a, O> {
    pub(super) schedule: &'a Schedule,
    pub(super) dependencies: Dependencies<'a>,
    pub(super) matcher: Matcher<Handled>,
    pub(super) resources: Resources<'a>,
    /// What the present step has released.
    pub(super) released: Vec<Task>,
    parameters: LogGops,
    prices: Prices,
    noise: Option<&'a Noise>,
    progress: Option<&'a (dyn Fn(u64) + Sync)>,
    observer: &'a mut O,
    pub(super) last_order: u32,
    /// When rendezvous sends free their lanes, where that is after their message has arrived.
    slow_sends: FxHashMap<OpId, Time>,
    tally: Tally,
    first_switch_operation: Option<OpId>,
}

#[inline(always)]
fn is_rendezvous(send: Op, parameters: &LogGops) -> bool {
    send.size() > parameters.eager_limit && send.transport() == Transport::Plain
}

impl<'a, O: Observer> Steps<'a, O> {
    pub(super) fn new(
        simulation: &Simulation<'a>,
        parameters: LogGops,
        observer: &'a mut O,
        keep_times: bool,
    ) -> Self {
        let Simulation { schedule, noise, progress, .. } = *simulation;
        Self {
            schedule,
            dependencies: Dependencies::new(schedule, keep_times),
            matcher: Matcher::new(schedule.ranks()),
            resources: Resources::new(schedule),
            released: Vec::new(),
            parameters,
            prices: Prices::new(&parameters),
            noise,
            progress,
            observer,
            // The numbers up to here are kept for the operations that have no dependency.
            last_order: schedule.operations() as u32,
            slow_sends: FxHashMap::default(),
            tally: Tally::default(),
            first_switch_operation: None,
        }
    }

    /// The outcome, once no step is left.
    pub(super) fn conclude(self) -> Result<Outcome> {
        let Self { schedule, ref parameters, ref dependencies, ref matcher, .. } = self;
        if let Some(op) = self.first_switch_operation {
            let what = schedule.describe(op);
            let error = Error::refused(format!("a flat machine has no NVLS switch to run {what}"));
            return Err(error.hint("choose a machine that has one, such as --topo h100"));
        }
        let is_rendezvous = |send: OpId| is_rendezvous(schedule.op(send), parameters);
        let finish_times = self.resources.finish_times();
        self.tally.conclude(schedule, dependencies, matcher, is_rendezvous, finish_times)
    }

    /// The combined outcome of a parallel run, or `None` if it has an error or a warning.
    pub(super) fn conclude_partitions(
        mut partitions: impl Iterator<Item = Self>,
    ) -> Option<Outcome> {
        let first = partitions.next()?;
        let (schedule, mut tally, mut finished) = (first.schedule, Tally::default(), 0);
        let mut finish_times = vec![Time::ZERO; schedule.ranks() as usize];
        for partition in [first].into_iter().chain(partitions) {
            if !partition.matcher.is_empty() || partition.first_switch_operation.is_some() {
                return None;
            }
            for (latest, time) in finish_times.iter_mut().zip(partition.resources.finish_times()) {
                *latest = time.max(*latest);
            }
            finished += partition.dependencies.finished();
            tally = tally + partition.tally;
        }
        let outcome = tally.outcome(schedule, finish_times).ok()?;
        (finished == schedule.operations() as u64 && outcome.warnings.is_empty()).then_some(outcome)
    }

    /// Assigns the next sequence number, which breaks ties between steps.
    #[inline(always)]
    pub(super) fn next_order(&mut self) -> u32 {
        self.last_order += 1;
        if self.last_order.is_multiple_of(STEPS_BETWEEN_PROGRESS) {
            stop_if_cancelled();
            self.progress.inspect(|progress| progress(self.dependencies.finished()));
        }
        self.last_order
    }

    /// Puts `released` in the order in which it is numbered, and returns its length.
    #[inline(always)]
    pub(super) fn sort_released(&mut self) -> usize {
        if self.released.len() > 1 {
            self.released.sort_by_key(|task| (task.rank, precedence(self.schedule.kind(task.op))));
        }
        self.released.len()
    }

    /// A calc takes its time; a copy or a reduction takes O for each byte.
    #[inline(always)]
    pub(super) fn work(&mut self, now: Time, task: Task, lane: u32) {
        let (Task { op: id, rank }, op) = (task, self.schedule.op(task.op));
        let busy = match op.kind() {
            Kind::Calc => op.duration(),
            Kind::Copy | Kind::Reduce => self.prices.of(op.size()).on_lane,
            _ => {
                self.first_switch_operation.get_or_insert(id);
                Time::ZERO
            }
        };
        let span = self.span(now, rank, id, Work::Local, busy, Time::ZERO);
        self.hold_lane(lane, span);
        self.start(task, now);
        self.finish(task, span.end);
    }

    /// Returns when the message arrives.
    #[inline(always)]
    pub(super) fn send(&mut self, now: Time, task: Task, lane: u32, nic: u32) -> Time {
        let Task { op: id, rank } = task;
        let (op, parameters) = (self.schedule.op(task.op), self.parameters);
        let Price { on_nic, on_lane, .. } = self.prices.of(op.size());
        let span = self.span(now, rank, id, Work::Send, parameters.overhead, on_lane);
        self.hold_lane(lane, span);
        self.hold_nic(nic, Resource::NicOut(op.nic()), span, on_nic);

        let departed = now + parameters.overhead;
        let arrived = departed + parameters.latency;
        self.tally.sent(op.size());
        let (latency, transfer) = (parameters.latency, Time::ZERO);
        let flight = Flight {
            send: id,
            from: rank,
            to: op.peer(),
            ready: departed,
            departed,
            left: departed,
            arrived,
            latency,
            transfer,
            ahead: None,
        };
        self.observer.flew(flight, &[]);

        self.start(task, now);
        if !is_rendezvous(op, &parameters) {
            self.finish(task, span.end);
        } else if span.end > arrived {
            self.slow_sends.insert(id, span.end);
        }
        arrived
    }

    /// The receiver handles an arrived message, whether or not its receive is posted.
    #[inline(always)]
    pub(super) fn handle(&mut self, now: Time, task: Task, lane: u32, nic: u32) {
        let (send, op, parameters) = (task.op, self.schedule.op(task.op), self.parameters);
        let Price { on_nic, on_lane, .. } = self.prices.of(op.size());
        let per_byte = on_nic.max(on_lane);
        let rank = op.peer();
        let span = self.span(now, rank, send, Work::Receive, parameters.overhead, per_byte);
        self.hold_lane(lane, span);
        self.hold_nic(nic, Resource::NicIn(op.nic()), span, on_nic);

        let state = Handled { end: span.end, size: op.size() };
        let message = Message { send, source: task.rank, state };
        self.observer.searched(send, now);
        if let Some(recv) = self.matcher.deliver(rank, op.tag(), message) {
            self.complete(now, Task { op: recv, rank }, message);
        }
    }

    #[inline(always)]
    pub(super) fn post(&mut self, now: Time, task: Task) {
        let op = self.schedule.op(task.op);
        self.start(task, now);
        let wanted = Envelope { source: op.peer(), tag: op.tag() };
        self.observer.searched(task.op, now);
        if let Some(message) = self.matcher.post(task.rank, wanted, task.op) {
            self.complete(now, task, message);
        }
    }

    #[inline(always)]
    fn complete(&mut self, now: Time, recv: Task, message: Message<Handled>) {
        let Message { send, source, state: Handled { end, size } } = message;
        self.tally.matched(send, size, recv.op, self.schedule.op(recv.op).size());
        self.observer.matched(send, recv.op);
        if size > self.parameters.eager_limit
            && is_rendezvous(self.schedule.op(send), &self.parameters)
        {
            self.finish_rendezvous(now, source, send);
        }
        self.finish(recv, now.max(end));
    }

    /// Moves the sender's lane and NIC forward to the match.
    fn finish_rendezvous(&mut self, now: Time, rank: u32, send: OpId) {
        let op = self.schedule.op(send);
        let lane = self.resources.lane_of(rank, op);
        let nic = self.resources.nic(rank, op.nic(), Side::Out);
        let (per_byte, noise) = (Time::ZERO, Time::ZERO);
        let resource = Resource::NicOut(op.nic());
        let span = Span {
            op: send,
            rank,
            resource,
            work: Work::Rendezvous,
            start: now,
            end: now,
            per_byte,
            noise,
        };
        if self.resources.lanes.values[lane as usize] < now {
            self.hold_lane(lane, span);
        }
        if self.resources.nics.values[nic as usize] < now {
            self.resources.nics.values[nic as usize] = now;
            self.observer.held(span);
        }
        let lane_freed = self.slow_sends.remove(&send).unwrap_or(now);
        self.finish(Task { op: send, rank }, now.max(lane_freed));
    }

    /// Noise stretches the `fixed` part alone, as in LogGOPSim.
    #[inline(always)]
    fn span(
        &self,
        start: Time,
        rank: u32,
        op: OpId,
        work: Work,
        fixed: Time,
        per_byte: Time,
    ) -> Span {
        let noise = self.noise.map_or(Time::ZERO, |noise| noise.extra(rank, op, start, fixed));
        let end = start + fixed + per_byte + noise;
        Span { op, rank, resource: Resource::Lane(0), work, start, end, per_byte, noise }
    }

    #[inline(always)]
    fn hold_lane(&mut self, lane: u32, span: Span) {
        self.resources.lanes.values[lane as usize] = span.end;
        if O::LISTENS {
            let senders = || self.schedule.operation(self.schedule.rank_of(span.op), span.op).lane;
            let number = self.resources.lane_number(span.rank, lane).unwrap_or_else(senders);
            self.observer.held(Span { resource: Resource::Lane(number), ..span });
        }
    }

    #[inline(always)]
    fn hold_nic(&mut self, nic: u32, resource: Resource, on_lane: Span, per_byte: Time) {
        let end = on_lane.start + self.parameters.gap + per_byte;
        self.resources.nics.values[nic as usize] = end;
        self.observer.held(Span { resource, end, per_byte, noise: Time::ZERO, ..on_lane });
    }

    #[inline(always)]
    fn start(&mut self, Task { op, rank }: Task, time: Time) {
        self.observer.started(op, time);
        self.dependencies.start(op, time, |op| self.released.push(Task { op, rank }));
    }

    #[inline(always)]
    fn finish(&mut self, Task { op, rank }: Task, time: Time) {
        self.observer.finished(op, time);
        self.dependencies.finish(op, time, |op| self.released.push(Task { op, rank }));
    }
}
