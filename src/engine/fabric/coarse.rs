//! Coarse collectives. One starts when its last member has joined, and ends for all at once.

use super::sharing::{Demand, Sharing};
use super::{COARSE, Engine, Event, Task};
use crate::Time;
use crate::engine::observer::{Observer, Work};
use crate::machine::LinkShare;

/// A collective that some members have joined.
#[derive(Default)]
pub(super) struct Gathering {
    /// In the order in which they joined, each with that time.
    members: Vec<(Task, Time)>,
    flows_started: usize,
}

impl<O: Observer, S: Sharing> Engine<'_, O, S> {
    pub(super) fn join(&mut self, task: Task) {
        self.start(task);
        let op = self.schedule.op(task.op);
        let id = *self.gathering_ids.entry((op.peer(), op.tag())).or_insert_with(|| {
            self.gatherings.push(Gathering::default());
            self.gatherings.len() as u32 - 1
        });
        let members = &mut self.gatherings[id as usize].members;
        members.push((task, self.now));
        if members.len() < self.schedule.group(op.peer()).len() {
            return;
        }
        self.gathering_ids.remove(&(op.peer(), op.tag()));
        let collective = self.schedule.coarse_collective(op.peer());
        for (total, &bytes) in self.class_bytes.iter_mut().zip(&collective.class_bytes) {
            *total = total.saturating_add(bytes);
        }
        let bytes = collective.class_bytes.iter().copied().fold(0, u64::saturating_add);
        self.tally.sent_many(collective.messages, bytes);
        self.at(self.now + collective.latency, Event::NextFlow(id));
    }

    /// Starts a collective's next flow, or finishes it after the last.
    pub(super) fn next_flow(&mut self, id: u32) {
        let gathering = &mut self.gatherings[id as usize];
        let group = self.schedule.op(gathering.members[0].0.op).peer();
        let collective = self.schedule.coarse_collective(group);
        let Some(flow) = collective.flows.get(gathering.flows_started) else {
            let (_, started) = gathering.members[gathering.members.len() - 1];
            if self.now < started + collective.least {
                return self.at(started + collective.least, Event::NextFlow(id));
            }
            for (task, joined) in std::mem::take(&mut gathering.members) {
                self.report_hold(task, Work::Local, joined..self.now, Time::ZERO, Time::ZERO);
                self.finish(task);
            }
            return;
        };
        gathering.flows_started += 1;
        let mut links = Vec::with_capacity(flow.links.len());
        for load in &flow.links {
            self.link_bytes[load.link] = self.link_bytes[load.link].saturating_add(load.bytes);
            links.push(LinkShare { link: load.link, weight: load.weight });
        }
        // The links may have been slowed since the collective was lowered.
        let rates = links.iter().map(|it| self.costs.capacities()[it.link] / f64::from(it.weight));
        let limit = rates.fold(flow.bytes / flow.duration.as_ps() as f64, f64::min);
        self.flows_changed = true;
        self.sharing.start(
            self.now,
            id | COARSE,
            Demand { bytes: flow.bytes, limit, detour_limit: None },
            &links,
        );
    }
}
