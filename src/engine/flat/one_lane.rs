//! Orders the steps of a schedule in which every rank has one lane and one NIC.
//!
//! The event queue holds only each rank's next step. If another step gets ahead of it, the old
//! event stays behind, and is dropped when its turn comes.

use super::Task;
use super::agenda::{Agendas, Choice, LINES, Line};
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
}

pub(super) fn run<O: Observer>(steps: Steps<'_, O>) -> Result<Outcome> {
    let agendas = Agendas::new(steps.schedule.ranks());
    let mut engine = Engine { steps, agendas, queue: EventQueue::new() };
    engine.run_roots();
    engine.run_queue();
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

impl<O: Observer> Engine<'_, O> {
    /// Operations with no dependency come before all else, so they need no event.
    fn run_roots(&mut self) {
        let (schedule, mut roots, mut order) = (self.steps.schedule, Vec::new(), 0);
        for rank in 0..schedule.ranks() {
            self.steps.dependencies.begin(rank, &mut roots);
            let first = order + 1;
            order += roots.len() as u32;
            let numbered = || {
                (first..).zip(&roots).map(|(order, &op)| {
                    let task = Task { op, rank };
                    (Choice { time: Time::ZERO, order, line: line_of(schedule.kind(op)) }, task)
                })
            };
            let is_post = |(step, _): &(Choice, Task)| step.line == Line::Post;
            for (step, task) in numbered().filter(|root| !is_post(root)) {
                self.agendas.join(rank, step, task);
            }
            let mut posts = numbered().filter(is_post).peekable();
            self.run_at_zero(rank, posts.peek().map_or(0, |(step, _)| step.order));
            for (_, task) in posts {
                self.steps.post(Time::ZERO, task);
                self.join_released(rank);
            }
            self.run_at_zero(rank, order);
            self.choose(rank).inspect(|&next| self.queue.push(event(rank, next)));
        }
    }

    /// Runs a rank's steps at time zero up to a number.
    fn run_at_zero(&mut self, rank: u32, last_order: u32) {
        let is_due = |step: &Choice| step.time == Time::ZERO && step.order <= last_order;
        while let Some(step) = self.choose(rank).filter(is_due) {
            self.step(rank, step);
        }
    }

    fn run_queue(&mut self) {
        while let Some(Event { time, order, what }) = self.queue.pop() {
            let (rank, line) = what.parts();
            self.prefetch();
            let mut step = Choice { time, order, line };
            if !self.agendas.stands(rank, step, self.free_at(rank)) {
                continue;
            }
            loop {
                self.step(rank, step);
                match self.choose(rank) {
                    Some(next) if self.queue.would_lead(&event(rank, next)) => step = next,
                    Some(next) => break self.queue.push(event(rank, next)),
                    None => break,
                }
            }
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
                    self.agendas.prefetch(op.peer());
                    resources.prefetch(op.peer());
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
    fn step(&mut self, rank: u32, Choice { time, line, .. }: Choice) {
        let task = self.agendas.take(rank, line);
        match line {
            Line::Send => {
                let arrival = self.steps.send(time, task, rank, first_nic(rank, Side::Out));
                let peer = self.steps.schedule.op(task.op).peer();
                self.join(rank, peer, Line::Message, arrival, task);
            }
            Line::Post => self.steps.post(time, task),
            Line::Work => self.steps.work(time, task, rank),
            Line::Message => self.steps.handle(time, task, rank, first_nic(rank, Side::In)),
        }
        self.join_released(rank);
    }

    /// What a step has released is due when its lane is free.
    #[inline(always)]
    fn join_released(&mut self, running: u32) {
        for index in 0..self.steps.sort_released() {
            let task = self.steps.released[index];
            let line = line_of(self.steps.schedule.kind(task.op));
            let due = self.steps.resources.lanes.values[task.rank as usize];
            self.join(running, task.rank, line, due, task);
        }
        self.steps.released.clear();
    }

    /// Numbers a step of `rank`. The `running` rank gets its event once its own step is over.
    #[inline(always)]
    fn join(&mut self, running: u32, rank: u32, line: Line, time: Time, task: Task) {
        let order = self.steps.next_order();
        if self.agendas.join(rank, Choice { time, order, line }, task)
            && rank != running
            && let Some(next) = self.choose(rank).filter(|next| next.order == order)
        {
            self.queue.push(event(rank, next));
        }
    }
}
