//! Lanes, which run one operation at a time in the order in which they became able to run.

use std::collections::VecDeque;
use std::ops::Range;

use super::sharing::Sharing;
use super::{Engine, Event, LOCAL, Task};
use crate::base::ids::Rank;
use crate::base::memory::prefetch;
use crate::engine::observer::{Observer, Resource, Span, Work};
use crate::schedule::{Kind, OpId};
use crate::{Result, Time};

#[derive(Clone, Default)]
pub(super) struct Lane {
    is_held: bool,
    /// A receive waits with the overhead that its message brought.
    waiting: VecDeque<(OpId, Time)>,
}

/// A copy, a reduction or an operation in a switch, which holds its lane while its bytes move.
#[derive(Clone, Copy)]
pub(super) struct LocalWork {
    task: Task,
    started: Time,
    noise: Time,
    /// What follows its last byte.
    latency: Time,
}

impl<O: Observer, S: Sharing> Engine<'_, O, S> {
    /// The index of a task's lane among those of all ranks.
    #[inline]
    pub(super) fn lane_of(&self, task: Task) -> u32 {
        self.schedule.first_lane(task.rank.0) + self.schedule.op(task.op).lane_index()
    }

    /// Runs `task` as soon as its lane is free.
    #[inline]
    pub(super) fn claim_lane(&mut self, task: Task, receive_overhead: Time) -> Result<()> {
        let lane = self.lane_of(task);
        let lane = &mut self.lanes[lane as usize];
        if std::mem::replace(&mut lane.is_held, true) {
            lane.waiting.push_back((task.op, receive_overhead));
            return Ok(());
        }
        self.run_on_lane(task, receive_overhead)
    }

    /// Hands the lane that `task` holds to the next in line.
    #[inline]
    pub(super) fn free_lane(&mut self, task: Task) -> Result<()> {
        let lane = self.lane_of(task);
        let lane = &mut self.lanes[lane as usize];
        let next = lane.waiting.pop_front();
        lane.is_held = next.is_some();
        lane.waiting.front().inspect(|&&(op, _)| self.schedule.prefetch(op));
        prefetch(lane.waiting.as_slices().0, 4);
        next.map_or(Ok(()), |(op, overhead)| self.run_on_lane(Task { op, ..task }, overhead))
    }

    fn run_on_lane(&mut self, task: Task, receive_overhead: Time) -> Result<()> {
        let op = self.schedule.op(task.op);
        if op.kind() != Kind::Recv {
            self.start(task);
        }
        match op.kind() {
            Kind::Send => self.send(task)?,
            Kind::Recv => self.hold_for(task, Work::Receive, receive_overhead),
            Kind::Calc => self.hold_for(task, Work::Local, op.duration()),
            Kind::Collective => unreachable!("a coarse collective claims no lane"),
            Kind::Copy | Kind::Reduce | Kind::Multicast | Kind::SwitchReduce => {
                let cost = self.costs.of(task)?;
                if matches!(op.kind(), Kind::Multicast | Kind::SwitchReduce) {
                    // It counts as one message to or from each other member.
                    for _ in 1..self.schedule.group(op.peer()).len() {
                        self.count_message(op.size(), cost.class);
                    }
                }
                let (started, noise) = (self.now, self.noise_on(task, cost.overhead));
                let work = LocalWork { task, started, noise, latency: cost.latency };
                let work = self.local_work.insert(work);
                self.at(started + cost.overhead + noise, Event::Stream(work));
            }
        }
        Ok(())
    }

    #[inline]
    fn hold_for(&mut self, task: Task, work: Work, duration: Time) {
        let duration = self.costs.slowed(task.rank, duration);
        let noise = self.noise_on(task, duration);
        let end = self.now + duration + noise;
        self.report_hold(task, work, self.now..end, Time::ZERO, noise);
        self.at(end, Event::Done(task));
    }

    pub(super) fn stream(&mut self, work: u32) -> Result<()> {
        let cost = self.costs.of(self.local_work[work].task)?;
        self.count_on_links(&cost);
        self.start_priced_flow(work | LOCAL, cost.demand)
    }

    pub(super) fn end_stream(&mut self, work: u32) {
        let LocalWork { task, started, noise, latency } = self.local_work.remove(work);
        let end = self.now + latency;
        self.report_hold(task, Work::Local, started..end, Time::ZERO, noise);
        self.at(end, Event::Done(task));
    }

    /// What noise adds to work that starts now.
    #[inline]
    pub(super) fn noise_on(&self, task: Task, busy: Time) -> Time {
        self.noise.map_or(Time::ZERO, |noise| noise.extra(task.rank.0, task.op, self.now, busy))
    }

    #[inline]
    pub(super) fn report_hold(
        &mut self,
        Task { rank: Rank(rank), op }: Task,
        work: Work,
        Range { start, end }: Range<Time>,
        per_byte: Time,
        noise: Time,
    ) {
        if O::LISTENS {
            let lane = self.schedule.lanes(rank)[self.schedule.op(op).lane_index() as usize];
            let resource = Resource::Lane(lane.number);
            self.observer.held(Span { op, rank, resource, work, start, end, per_byte, noise });
        }
    }
}
