//! The flat model: LogGOPS as LogGOPSim (spcl/LogGOPSim `76451de`) computes it, without that
//! program's faults. Any two ranks are L apart, and only lanes and NICs are contended.
//!
//! This file decides when a step runs; `steps` says what it does.

mod lines;
mod messages;
#[cfg(test)]
pub(crate) mod reference;
mod resources;
mod steps;

use lines::Lines;
use messages::{InFlight, Messages};
use resources::{Resources, Side};
use rustc_hash::FxHashMap;

use super::dependencies::{Dependencies, precedence};
use super::matching::{Envelope, Matcher};
use super::noise::Noise;
use super::observer::Observer;
use super::queue::{Event, EventQueue};
use super::tally::Tally;
use super::{Outcome, Simulation};
use crate::schedule::{Kind, Op, OpId, Transport};
use crate::{Error, LogGops, Result, Schedule, Time};

const STEPS_BETWEEN_PROGRESS: u32 = 1 << 16;

/// An operation that is due, or the message of a send.
#[derive(Clone, Copy, Debug)]
struct Step {
    op: OpId,
    /// The owner of `op`.
    rank: u32,
    /// The message's place in `messages`, or `NO_MESSAGE` for the operation itself.
    message: u32,
}

const NO_MESSAGE: u32 = u32::MAX;

/// What a step that holds a lane waits for.
#[derive(Clone, Copy)]
struct Claim {
    lane: u32,
    nic: Option<u32>,
    /// Shared by the steps with the same lane and NIC side.
    line: u32,
}

struct Engine<'a, O> {
    schedule: &'a Schedule,
    parameters: LogGops,
    noise: Option<&'a Noise>,
    observer: &'a mut O,
    one_lane_each: bool,
    queue: EventQueue<Step>,
    last_order: u32,
    dependencies: Dependencies<'a>,
    /// What the present step has released, with their ranks.
    released: Vec<(u32, OpId)>,
    messages: Messages,
    /// An unexpected message keeps its place in `messages`.
    matcher: Matcher<u32>,
    resources: Resources<'a>,
    lines: Lines<(u32, u32)>,
    /// The heads of lines wait here for a NIC, since any number of lanes can share one.
    nic_lines: Lines<u32>,
    /// When rendezvous sends free their lanes, where that is after their message has arrived.
    slow_sends: FxHashMap<OpId, Time>,
    tally: Tally,
    first_switch_operation: Option<OpId>,
}

pub(super) fn run<O: Observer>(
    simulation: &Simulation<'_>,
    parameters: &LogGops,
    observer: &mut O,
) -> Result<Outcome> {
    let schedule = simulation.schedule;
    let mut engine = Engine::new(simulation, *parameters, observer);
    engine.run_roots();
    while engine.run_steps(STEPS_BETWEEN_PROGRESS) {
        simulation.progress.inspect(|progress| progress(engine.dependencies.finished()));
    }
    if let Some(op) = engine.first_switch_operation {
        let message = format!("a flat machine has no NVLS switch to run {}", schedule.describe(op));
        return Err(
            Error::refused(message).hint("choose a machine that has one, such as --topo h100")
        );
    }
    let is_rendezvous = |send: OpId| is_rendezvous(schedule.op(send), parameters);
    let finish_times = engine.resources.finish_times();
    engine.tally.conclude(
        schedule,
        &engine.dependencies,
        &engine.matcher,
        is_rendezvous,
        finish_times,
    )
}

#[inline(always)]
fn is_rendezvous(send: &Op, parameters: &LogGops) -> bool {
    send.size() > parameters.eager_limit && send.transport() == Transport::Plain
}

impl<'a, O: Observer> Engine<'a, O> {
    fn new(simulation: &Simulation<'a>, parameters: LogGops, observer: &'a mut O) -> Self {
        let schedule = simulation.schedule;
        let one_lane_each = schedule.total_lanes() == schedule.ranks() as usize;
        Self {
            schedule,
            parameters,
            noise: simulation.noise,
            observer,
            one_lane_each,
            queue: EventQueue::new(),
            // The numbers up to here are kept for the operations that have no dependency.
            last_order: schedule.operations() as u32,
            // A rank's only lane is never free before a predecessor has finished.
            dependencies: Dependencies::new(schedule, !one_lane_each),
            released: Vec::new(),
            messages: Messages::default(),
            matcher: Matcher::new(schedule.ranks()),
            resources: Resources::new(schedule),
            lines: Lines::new(3 * schedule.total_lanes()),
            nic_lines: Lines::new(0),
            slow_sends: FxHashMap::default(),
            tally: Tally::default(),
            first_switch_operation: None,
        }
    }

    /// Operations with no dependency come before all else, so they need no queue.
    fn run_roots(&mut self) {
        let (mut roots, mut order) = (Vec::new(), 0);
        for rank in 0..self.schedule.ranks() {
            self.dependencies.begin(rank, &mut roots);
            for &op in &roots {
                order += 1;
                self.step(Event {
                    time: Time::ZERO,
                    order,
                    what: Step { op, rank, message: NO_MESSAGE },
                });
            }
        }
    }

    /// Says whether there may be more.
    fn run_steps(&mut self, count: u32) -> bool {
        for _ in 0..count {
            let Some(event) = self.queue.pop() else { return false };
            self.prefetch();
            self.step(event);
        }
        true
    }

    /// Loads what the coming steps will read, each link of the chain a few steps before the next.
    #[inline(always)]
    fn prefetch(&self) {
        let upcoming = |distance| {
            self.queue.upcoming(distance).map(|step| (step, self.messages.get(step.message)))
        };
        match self.queue.upcoming(20) {
            Some(step) if step.message == NO_MESSAGE => self.dependencies.prefetch(step.op),
            Some(step) => self.messages.prefetch(step.message),
            None => {}
        }
        match upcoming(13) {
            Some((_, Some(message))) => self.matcher.prefetch(message.send.peer()),
            Some((step, None)) => self.dependencies.prefetch_list(step.op),
            None => {}
        }
        match upcoming(7) {
            Some((step, Some(InFlight { send, .. }))) => {
                let envelope = Envelope { source: step.rank, tag: send.tag() };
                self.matcher
                    .likely_receive(send.peer(), envelope)
                    .inspect(|&recv| self.dependencies.prefetch(recv));
            }
            Some((step, None)) => self.dependencies.prefetch_dependents(step.op),
            None => {}
        }
    }

    #[inline(always)]
    fn step(&mut self, event: Event<Step>) {
        let Event { time, what: step, .. } = event;
        let claim = if step.message != NO_MESSAGE {
            self.claim_for_message(step)
        } else if self.schedule.op(step.op).kind() == Kind::Recv {
            self.post(time, step);
            return self.queue_released();
        } else {
            self.claim_for_operation(step)
        };
        if self.free_at(claim) > time {
            return self.wait(event, claim);
        }
        match claim.nic {
            None => self.work(time, step, claim.lane),
            Some(nic) if step.message == NO_MESSAGE => self.send(time, step, claim.lane, nic),
            Some(nic) => self.handle(time, step, claim.lane, nic),
        }
        if let Some(next) = self.lines.leave(claim.line, event.order) {
            self.queue.push(Event { time: self.free_at(claim), ..next });
        }
        self.leave_nic_line(event, claim);
        self.queue_released();
    }

    /// The lane of the receive that a message would take as it arrives, or else the sender's.
    #[inline(always)]
    fn choose_lane(&mut self, source: u32, send: &Op) -> u32 {
        let rank = send.peer();
        if self.one_lane_each {
            return rank;
        }
        match self.matcher.receive_for(rank, Envelope { source, tag: send.tag() }) {
            Some(recv) => self.lane_of(rank, self.schedule.op(recv)),
            None => {
                let number = self.schedule.lanes(source)[send.lane_index() as usize].number;
                self.resources.lane_numbered(rank, number)
            }
        }
    }

    #[inline(always)]
    fn lane_of(&self, rank: u32, op: &Op) -> u32 {
        if self.one_lane_each { rank } else { self.schedule.first_lane(rank) + op.lane_index() }
    }

    #[inline(always)]
    fn claim_for_operation(&mut self, step: Step) -> Claim {
        let op = self.schedule.op(step.op);
        let lane = self.lane_of(step.rank, op);
        match op.kind() {
            Kind::Send => self.claim_with_nic(step.rank, lane, op.nic(), Side::Out),
            _ => Claim { lane, nic: None, line: 3 * lane + 2 },
        }
    }

    #[inline(always)]
    fn claim_for_message(&mut self, step: Step) -> Claim {
        let InFlight { send, lane, .. } = self.messages[step.message];
        let lane = lane.unwrap_or_else(|| self.choose_lane(step.rank, &send));
        self.messages[step.message].lane = Some(lane);
        self.claim_with_nic(send.peer(), lane, send.nic(), Side::In)
    }

    #[inline(always)]
    fn claim_with_nic(&mut self, rank: u32, lane: u32, number: u32, side: Side) -> Claim {
        let nic = self.resources.nic(rank, number, side);
        let line = if number == 0 && (lane as usize) < self.schedule.total_lanes() {
            3 * lane + side as u32
        } else {
            self.lines.slots.extra((lane, nic))
        };
        Claim { lane, nic: Some(nic), line }
    }

    #[inline(always)]
    fn free_at(&self, claim: Claim) -> Time {
        let nic = claim.nic.map_or(Time::ZERO, |nic| self.resources.nics.values[nic as usize]);
        nic.max(self.resources.lanes.values[claim.lane as usize])
    }

    #[inline(always)]
    fn wait(&mut self, event: Event<Step>, claim: Claim) {
        let retry = Event { time: self.free_at(claim), ..event };
        if !self.lines.join(claim.line, event) {
            return self.leave_nic_line(event, claim);
        }
        match claim.nic.filter(|_| !self.one_lane_each) {
            Some(nic) if self.resources.nics.values[nic as usize] == retry.time => {
                let line = self.nic_lines.slots.extra(nic);
                if self.nic_lines.join(line, event) {
                    self.queue.push(retry);
                }
            }
            _ => {
                self.leave_nic_line(event, claim);
                self.queue.push(retry);
            }
        }
    }

    #[inline(always)]
    fn leave_nic_line(&mut self, event: Event<Step>, claim: Claim) {
        let Some(nic) = claim.nic.filter(|_| !self.one_lane_each) else { return };
        let line = self.nic_lines.slots.extra(nic);
        if let Some(next) = self.nic_lines.leave(line, event.order) {
            let time = self.resources.nics.values[nic as usize].max(event.time);
            self.queue.push(Event { time, ..next });
        }
    }

    #[inline(always)]
    fn push(&mut self, time: Time, what: Step) {
        self.last_order += 1;
        self.queue.push(Event { time, order: self.last_order, what });
    }

    /// Numbers what a step has released, and makes each due when its lane and NIC are free.
    #[inline(always)]
    fn queue_released(&mut self) {
        let schedule = self.schedule;
        if self.released.len() > 1 {
            self.released.sort_by_key(|&(rank, op)| (rank, precedence(schedule.op(op).kind())));
        }
        for index in 0..self.released.len() {
            let (rank, id) = self.released[index];
            let op = schedule.op(id);
            let mut due = self.resources.lanes.values[self.lane_of(rank, op) as usize];
            if op.kind() == Kind::Send {
                let nic = self.resources.nic(rank, op.nic(), Side::Out);
                due = due.max(self.resources.nics.values[nic as usize]);
            }
            self.push(
                due.max(self.dependencies.earliest(id)),
                Step { op: id, rank, message: NO_MESSAGE },
            );
        }
        self.released.clear();
    }
}
