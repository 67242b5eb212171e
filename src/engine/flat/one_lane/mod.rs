//! Orders the steps of a schedule in which every rank has one lane and one NIC.
//!
//! The event queue holds only each rank's next step. If another step gets ahead of it, the old
//! event stays behind, and is dropped when its turn comes.

mod agenda;
pub(super) mod halves;
mod ledger;

use std::ops::Range;

use agenda::{Agendas, Choice, LINES, Line};
use ledger::{Ledger, PROVISIONAL, Record};

use super::Task;
use super::resources::{Side, first_nic};
use super::steps::Steps;
use crate::engine::Outcome;
use crate::engine::matching::Envelope;
use crate::engine::observer::Observer;
use crate::engine::queue::{Event, EventQueue};
use crate::schedule::Kind;
use crate::{Result, Time};

/// The head of one of a rank's lines.
#[derive(Clone, Copy)]
struct Turn(u32);

impl Turn {
    #[inline(always)]
    fn parts(self) -> (u32, Line) {
        (self.0 / 4, LINES[self.0 as usize % 4])
    }
}

struct Engine<'a, O> {
    steps: Steps<'a, O>,
    agendas: Agendas,
    queue: EventQueue<Turn>,
    /// Kept if it runs only half of the ranks. Its messages then go there, and not to their peers.
    ledger: Option<Ledger>,
}

pub(super) fn run<O: Observer>(steps: Steps<'_, O>) -> Result<Outcome> {
    let ranks = 0..steps.schedule.ranks();
    let mut engine = Engine::new(steps, ranks.clone());
    engine.run_roots(ranks);
    engine.run_until(Time::OVERFLOW);
    engine.steps.conclude()
}

#[inline(always)]
fn event(rank: u32, Choice { time, order, line }: Choice) -> Event<Turn> {
    Event { time, order, what: Turn(4 * rank + line as u32) }
}

#[inline(always)]
fn line_of(kind: Kind) -> Line {
    match kind {
        Kind::Send => Line::Send,
        Kind::Recv => Line::Post,
        _ => Line::Work,
    }
}

impl<'a, O: Observer> Engine<'a, O> {
    fn new(steps: Steps<'a, O>, ranks: Range<u32>) -> Self {
        Self { steps, agendas: Agendas::new(ranks), queue: EventQueue::new(), ledger: None }
    }

    /// Operations with no dependency come before all else, so they need no event.
    fn run_roots(&mut self, ranks: Range<u32>) {
        let (schedule, mut roots) = (self.steps.schedule, Vec::new());
        for rank in ranks {
            self.steps.dependencies.begin(rank, &mut roots);
            let orders = schedule.op_range(rank);
            let numbered = || {
                orders.clone().zip(&roots).map(|(order, &op)| {
                    let line = line_of(schedule.kind(op));
                    (Choice { time: Time::ZERO, order, line }, Task { op, rank })
                })
            };
            let is_post = |(step, _): &(Choice, Task)| step.line == Line::Post;
            for (step, task) in numbered().filter(|root| !is_post(root)) {
                self.agendas.join(rank, step, task, true);
            }
            let mut posts = numbered().filter(is_post).peekable();
            self.run_at_zero(rank, posts.peek().map_or(0, |(step, _)| step.order));
            for (step, task) in posts {
                self.steps.post(Time::ZERO, task);
                self.join_released(rank, step, None);
            }
            self.run_at_zero(rank, orders.end);
            self.choose(rank).inspect(|&next| self.push(rank, next, None));
        }
    }

    /// Runs a rank's steps at time zero that are numbered below `end`.
    fn run_at_zero(&mut self, rank: u32, end: u32) {
        let is_due = |step: &Choice| step.time == Time::ZERO && step.order < end;
        while let Some(step) = self.choose(rank).filter(is_due) {
            self.step(rank, step);
        }
    }

    fn run_until(&mut self, last: Time) {
        while let Some(Event { time, order, what }) = self.queue.pop_until(last) {
            let (rank, line) = what.parts();
            self.prefetch();
            let mut step = Choice { time, order, line };
            if !self.agendas.stands(rank, step, self.free_at(rank)) {
                continue;
            }
            loop {
                self.step(rank, step);
                match self.choose(rank) {
                    Some(next)
                        if next.time <= last && self.queue.would_lead(&event(rank, next)) =>
                    {
                        step = next
                    }
                    Some(next) => break self.push(rank, next, Some(last)),
                    None => break,
                }
            }
        }
    }

    /// A turn that lies past the window waits for its final number.
    #[inline(always)]
    fn push(&mut self, rank: u32, next: Choice, last: Option<Time>) {
        match &mut self.ledger {
            Some(ledger) if next.order > PROVISIONAL && Some(next.time) > last => {
                ledger.expect(next.time)
            }
            _ => self.queue.push(event(rank, next)),
        }
    }

    /// Loads what the coming steps will read, each link of the chain a few steps before the next.
    #[inline(always)]
    fn prefetch(&self) {
        let Steps { schedule, dependencies, matcher, resources, .. } = &self.steps;
        let upcoming = |distance| self.queue.upcoming(distance).map(|turn| turn.parts());
        if let Some((rank, _)) = upcoming(12) {
            self.agendas.prefetch(rank);
            resources.prefetch(rank);
            matcher.prefetch_lists(rank);
        }
        if let Some((rank, line)) = upcoming(8) {
            self.agendas.prefetch_last(rank, line);
            schedule.prefetch(self.agendas.head(rank, line).op);
            matcher.prefetch(rank);
        }
        if let Some((rank, line)) = upcoming(4) {
            let Task { op: id, rank: source } = self.agendas.head(rank, line);
            let op = schedule.op(id);
            match line {
                Line::Send => {
                    if self.ledger.is_none() {
                        self.agendas.prefetch(op.peer());
                    }
                    dependencies.prefetch(id);
                }
                Line::Message => {
                    self.agendas.prefetch_following(rank, line);
                    let recv = matcher.likely_receive(rank, Envelope { source, tag: op.tag() });
                    recv.inspect(|&recv| dependencies.prefetch(recv));
                }
                Line::Work | Line::Post => {
                    schedule.prefetch_dependents(id);
                    dependencies.prefetch(id);
                }
            }
        }
    }

    #[inline(always)]
    fn choose(&self, rank: u32) -> Option<Choice> {
        self.agendas.choose(rank, self.free_at(rank))
    }

    /// When the lane and NIC of each line are free.
    #[inline(always)]
    fn free_at(&self, rank: u32) -> [Time; 4] {
        let resources = &self.steps.resources;
        let lane = resources.lanes.values[rank as usize];
        let with = |side: Side| lane.max(resources.nics.values[first_nic(rank, side) as usize]);
        [with(Side::Out), Time::ZERO, lane, with(Side::In)]
    }

    #[inline(always)]
    fn step(&mut self, rank: u32, step: Choice) {
        let (task, now, mut sent) = (self.agendas.take(rank, step.line), step.time, None);
        match step.line {
            Line::Send => {
                let time = self.steps.send(now, task, rank, first_nic(rank, Side::Out));
                let (peer, order) =
                    (self.steps.schedule.op(task.op).peer(), self.steps.next_order());
                match &mut self.ledger {
                    Some(ledger) => ledger.expect(time),
                    None => {
                        self.join_from_afar(peer, Choice { time, order, line: Line::Message }, task)
                    }
                }
                sent = Some((task, peer));
            }
            Line::Post => self.steps.post(now, task),
            Line::Work => self.steps.work(now, task, rank),
            Line::Message => self.steps.handle(now, task, rank, first_nic(rank, Side::In)),
        }
        self.join_released(rank, step, sent);
    }

    /// Numbers what the `running` rank's step has released. Each is due when its lane is free.
    #[inline(always)]
    fn join_released(&mut self, running: u32, step: Choice, sent: Option<(Task, u32)>) {
        let count = self.steps.sort_released();
        for index in 0..count {
            let task = self.steps.released[index];
            let released = Choice {
                time: self.steps.resources.lanes.values[task.rank as usize],
                order: self.steps.next_order(),
                line: line_of(self.steps.schedule.kind(task.op)),
            };
            if task.rank == running {
                self.agendas.join(running, released, task, index > 0);
            } else {
                self.join_from_afar(task.rank, released, task);
            }
        }
        self.steps.released.clear();
        if let Some(ledger) = self.ledger.as_mut().filter(|_| count > 0 || sent.is_some()) {
            let (Choice { time, order, .. }, last_order) = (step, self.steps.last_order);
            ledger.records.push(Record { time, order, last_order, sent });
            ledger.touched.extend((count > 0).then_some(running));
        }
    }

    /// Gives `rank` a new turn if a step that another rank has caused gets ahead of all its own.
    #[inline(always)]
    fn join_from_afar(&mut self, rank: u32, step: Choice, task: Task) {
        if self.agendas.join(rank, step, task, false)
            && let Some(next) = self.choose(rank).filter(|next| next.order == step.order)
        {
            self.queue.push(event(rank, next));
        }
    }
}
