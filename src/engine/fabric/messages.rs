//! A message's life: sent, matched, let out of its send queue, arrived, received.
//!
//! A receive that names its source and tag can only ever take the next such message, so the two
//! are matched as soon as the message is sent. Only a rank that uses wildcards has to wait and see
//! which message reaches it first.

use super::sharing::Sharing;
use super::short_route::ShortRoute;
use super::{Engine, Event, Task};
use crate::base::ids::Rank;
use crate::engine::matching::{self, Envelope};
use crate::engine::observer::{Flight, Observer, Work};
use crate::schedule::{Kind, Op, OpId, Transport};
use crate::{Bytes, Operation, Result, Schedule, Time};

/// It fills two cache lines.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Message {
    pub(super) send: Task,
    pub(super) to: Rank,
    pub(super) recv: Option<OpId>,
    route: Option<ShortRoute>,
    pub(super) queue: u32,
    /// The message that waits behind it there.
    next: u32,
    is_rendezvous: bool,
    /// Whether its match came after its handshake's request had arrived.
    was_matched_late: bool,
    is_announced: bool,
    has_left: bool,
    /// One way.
    latency: Time,
    gap: Time,
    receive_overhead: Time,
    /// When its send frees the lane.
    lane_free: Time,
    /// See [`Flight`].
    ready: Time,
    departed: Time,
    arrived: Time,
}

pub(super) fn ranks_with_wildcards(schedule: &Schedule) -> Vec<bool> {
    let has_wildcard = |op: Op| {
        op.kind() == Kind::Recv
            && (op.peer() == Operation::ANY_SOURCE || op.tag() == Operation::ANY_TAG)
    };
    let any_in = |rank| schedule.op_ids(rank).any(|op| has_wildcard(schedule.op(op)));
    (0..schedule.ranks()).map(any_in).collect()
}

impl<O: Observer, S: Sharing> Engine<'_, O, S> {
    /// Starts a send, which has its lane.
    pub(super) fn send(&mut self, task: Task) -> Result<()> {
        let op = self.schedule.op(task.op);
        let cost = self.costs.of(task)?;
        let noise = self.noise_on(task, cost.overhead);
        let ready = self.now + cost.overhead + noise;
        let lane_free = ready + cost.per_byte;
        self.report_hold(task, Work::Send, self.now..lane_free, cost.per_byte, noise);
        self.count_message(op.size(), cost.class);
        self.count_on_links(&cost);
        let message = self.messages.insert(Message {
            send: task,
            to: Rank(op.peer()),
            recv: None,
            route: ShortRoute::new(cost.demand, self.contested_links()),
            queue: self.send_queues.of(
                self.lane_of(task),
                self.costs.links()[0].link,
                cost.interleave,
            ),
            next: 0,
            is_rendezvous: cost.is_rendezvous,
            was_matched_late: false,
            is_announced: false,
            has_left: false,
            latency: cost.latency,
            gap: cost.gap,
            receive_overhead: cost.receive_overhead,
            lane_free,
            ready,
            departed: ready,
            arrived: ready,
        });
        self.at(ready, Event::Ready(message));
        Ok(())
    }

    #[inline(always)]
    pub(super) fn count_message(&mut self, size: Bytes, class: u32) {
        self.tally.sent(size);
        let class_bytes = &mut self.class_bytes[class as usize];
        *class_bytes = class_bytes.saturating_add(size.0);
    }

    /// Offers a message to its receiver and, if it is eager, to its send queue.
    pub(super) fn offer(&mut self, id: u32) -> Result<()> {
        let Message { send, to, is_rendezvous, latency, lane_free, .. } = self.messages[id];
        if self.has_wildcards[to] {
            self.unannounced.entry((self.lane_of(send), to)).or_default().push_back(id);
            if is_rendezvous {
                self.at(self.now + latency, Event::Announce(id));
            }
        } else {
            self.deliver(id);
        }
        if !is_rendezvous {
            self.enqueue(id)?;
        }
        if lane_free > self.now {
            self.at(
                lane_free,
                if is_rendezvous { Event::FreeLane(send) } else { Event::Done(send) },
            );
            return Ok(());
        }
        if !is_rendezvous {
            self.finish(send);
        }
        self.free_lane(send)
    }

    /// Lets a message be matched, once those that its lane sent to that rank before it have been.
    pub(super) fn announce(&mut self, id: u32) {
        self.messages[id].is_announced = true;
        let key = (self.lane_of(self.messages[id].send), self.messages[id].to);
        let mut line = self.unannounced.remove(&key).unwrap_or_default();
        while let Some(first) = line.pop_front_if(|first| self.messages[*first].is_announced) {
            self.deliver(first);
        }
        if !line.is_empty() {
            self.unannounced.insert(key, line);
        }
    }

    #[inline]
    fn deliver(&mut self, id: u32) {
        let Message { send, to, .. } = self.messages[id];
        let message = matching::Message { send: send.op, source: send.rank.0, state: id };
        self.observer.searched(send.op, self.now);
        if let Some(recv) = self.matcher.deliver(to.0, self.schedule.op(send.op).tag(), message) {
            self.pair(id, recv);
        }
    }

    #[inline]
    pub(super) fn post(&mut self, task: Task) {
        self.start(task);
        let op = self.schedule.op(task.op);
        let wanted = Envelope { source: op.peer(), tag: op.tag() };
        self.observer.searched(task.op, self.now);
        if let Some(message) = self.matcher.post(task.rank.0, wanted, task.op) {
            self.pair(message.state, task.op);
        }
    }

    #[inline]
    fn pair(&mut self, id: u32, recv: OpId) {
        let message = &mut self.messages[id];
        message.recv = Some(recv);
        self.observer.matched(message.send.op, recv);
        let size = |op: OpId| self.schedule.op(op).size();
        self.tally.matched(message.send.op, size(message.send.op), recv, size(recv));
        if message.is_rendezvous {
            let requested = message.ready + message.latency;
            if self.now > requested {
                (message.was_matched_late, message.ready) = (true, self.now);
            }
            // A shorter handshake must not undo the order in which the sends were issued.
            let last_cleared = &mut self.send_queues[message.queue].last_cleared;
            let cleared = (requested.max(self.now) + message.latency).max(*last_cleared);
            *last_cleared = cleared;
            self.at(cleared, Event::Cleared(id));
        } else if message.has_left {
            let arrived = message.arrived;
            self.at(arrived.max(self.now), Event::Receive(id));
        }
    }

    #[inline]
    pub(super) fn enqueue(&mut self, id: u32) -> Result<()> {
        let Some(interleaver) = self.send_queues[self.messages[id].queue].interleaver else {
            return self.join_queue(id);
        };
        let waiting = self.send_queues.waiting(interleaver);
        waiting.push_back((id, self.messages[id].to));
        // If others wait ahead of it, all queues are busy, and the next one to free assigns them.
        if waiting.len() > 1 { Ok(()) } else { self.assign_queues(interleaver) }
    }

    pub(super) fn assign_queues(&mut self, interleaver: u32) -> Result<()> {
        while let Some(&(id, to)) = self.send_queues.waiting(interleaver).front() {
            let Some(queue) = self.send_queues.assign(interleaver, to) else {
                self.messages.prefetch(id);
                break;
            };
            self.send_queues.waiting(interleaver).pop_front();
            self.send_queues.stagger(interleaver, queue, self.now, self.messages[id].gap);
            self.messages[id].queue = queue;
            self.join_queue(id)?;
        }
        Ok(())
    }

    #[inline]
    fn join_queue(&mut self, id: u32) -> Result<()> {
        let index = self.messages[id].queue;
        let queue = &mut self.send_queues[index];
        let (was_taken, free_at) = (std::mem::replace(&mut queue.is_taken, true), queue.free_at);
        if !was_taken && free_at <= self.now {
            return self.depart(id);
        }
        let (first, last) = queue.waiting.unwrap_or((id, id));
        queue.waiting = Some((first, id));
        self.messages[last].next = id;
        if !was_taken {
            self.at(free_at, Event::SendNext(index));
        }
        Ok(())
    }

    pub(super) fn send_next(&mut self, queue: u32) -> Result<()> {
        let waiting = &mut self.send_queues[queue].waiting;
        let Some((first, last)) = *waiting else { return Ok(()) };
        let next = self.messages[first].next;
        *waiting = (first != last).then_some((next, last));
        self.messages.prefetch(next);
        self.depart(first)
    }

    fn depart(&mut self, id: u32) -> Result<()> {
        self.messages[id].departed = self.now;
        if let Some(route) = self.messages[id].route {
            return route.with(|demand, links| self.start_flow(id, demand, links));
        }
        let cost = self.costs.of(self.messages[id].send)?;
        self.start_priced_flow(id, cost.demand)
    }

    /// The last byte of a message has left.
    pub(super) fn end_message(&mut self, id: u32) -> Result<()> {
        let message = &mut self.messages[id];
        (message.has_left, message.arrived) = (true, self.now + message.latency);
        let message = *message;
        let queue = &mut self.send_queues[message.queue];
        (queue.free_at, queue.is_taken) = (self.now + message.gap, queue.waiting.is_some());
        let ahead = queue.last_sent.replace(message.send.op);
        if let Some((next, _)) = queue.waiting {
            self.dependencies.prefetch(self.messages[next].send.op);
            self.at(self.now + message.gap, Event::SendNext(message.queue));
        } else if let Some(interleaver) = queue.interleaver
            && self.send_queues.release(interleaver, message.queue)
        {
            self.at(self.now + message.gap, Event::AssignQueues(interleaver));
        }
        if message.recv.is_some() {
            self.at(message.arrived, Event::Receive(id));
        } else if self.has_wildcards[message.to] {
            self.at(message.arrived, Event::Announce(id));
        }
        match message.is_rendezvous {
            true if message.lane_free > self.now => {
                self.at(message.lane_free, Event::Finish(message.send));
            }
            true => self.finish(message.send),
            false => {}
        }
        if O::LISTENS { self.report_flight(&message, ahead) } else { Ok(()) }
    }

    pub(super) fn receive(&mut self, id: u32) -> Result<()> {
        let message = self.messages.remove(id);
        let Some(op) = message.recv else { return Ok(()) };
        let task = Task { rank: message.to, op };
        // Thread blocks and copy engines write straight into the receiver's memory.
        if self.schedule.op(op).transport() != Transport::Plain {
            self.finish(task);
            return Ok(());
        }
        self.claim_lane(task, message.receive_overhead)
    }

    fn report_flight(&mut self, message: &Message, ahead: Option<OpId>) -> Result<()> {
        let Message { send, to, ready, departed, arrived, .. } = *message;
        let crossings = match (message.is_rendezvous, message.was_matched_late) {
            (false, _) => 1,
            (true, true) => 2,
            (true, false) => 3,
        };
        let latency = std::iter::repeat_n(message.latency, crossings).sum();
        let demand = self.costs.of(send)?.demand;
        let transfer = Time::from_ps_f64(demand.bytes / demand.limit).min(self.now - departed);
        let (send, from, to) = (send.op, send.rank.0, to.0);
        let flight = Flight {
            send,
            from,
            to,
            ready,
            departed,
            left: self.now,
            arrived,
            latency,
            transfer,
            ahead,
        };
        self.observer.flew(flight, self.costs.links());
        Ok(())
    }
}
