//! Finds the critical path by walking back from the end of a run.
//!
//! An engine reports when things happened, not why. But an operation starts as soon as it can, so
//! something that it waited for ended at exactly that time: a predecessor, a message, or whatever
//! held the lane or the NIC. Where several did, the walk prefers them in that order.

use rustc_hash::FxHashSet;

use super::{Cause, Causes, Place, Recording, Segment};
use crate::base::call::stop_if_cancelled;
use crate::engine::fabric::IdleFlows;
use crate::engine::observer::{Flight, Resource, Span, Work};
use crate::machine::Machine;
use crate::schedule::{Kind, OpId};
use crate::{Bytes, Time};

/// Something that happened at the time that the walk has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Event {
    Started(OpId),
    Finished(OpId),
    /// The end of a rank's span, by its index.
    Freed(u32, usize),
    /// The receiver begins to take in the message of a send.
    TakenIn(OpId),
    // The stages of a send's message, from last to first.
    Arrived(OpId),
    Left(OpId),
    Departed(OpId),
    Ready(OpId),
}

/// What led to an event.
enum Reason {
    /// Other events at the same time, the likeliest first.
    AtOnce(Vec<Event>),
    /// A stretch of time, and the event at its start.
    After(Segment, Event),
}

struct Walk<'a> {
    run: &'a Recording<'a>,
    /// For each operation, the start or finish of a predecessor that it followed without delay.
    releasers: Vec<Option<(OpId, bool)>>,
    /// `None` on a flat machine.
    flows: Option<IdleFlows<'a>>,
    now: Time,
}

pub(super) fn segments(run: &Recording<'_>) -> Vec<Segment> {
    let now = run.outcome.makespan();
    let flows = run.fabric().map(|fabric| IdleFlows::new(run.schedule, fabric));
    let mut walk = Walk { run, releasers: releasers(run), flows, now };
    let rank = run.outcome.finish_times().iter().position(|&time| time == now).unwrap_or(0) as u32;
    let last_ops = run.schedule.op_ids(rank).filter(|&op| run.finish(op) == now);
    let mut open: Vec<Event> = last_ops.map(Event::Finished).chain(walk.freed(rank)).collect();
    open.reverse();
    let (mut segments, mut seen) = (Vec::new(), FxHashSet::default());
    while walk.now > Time::ZERO {
        stop_if_cancelled();
        // Events at one instant can form cycles and dead ends, so they are searched depth first.
        let reason = match open.pop() {
            Some(event) if !seen.insert(event) => continue,
            Some(event) => walk.reason(event),
            None => walk.idle(segments.last().map_or(rank, |last: &Segment| last.rank)),
        };
        match reason {
            Reason::AtOnce(events) => open.extend(events.into_iter().rev()),
            Reason::After(segment, event) => {
                if segment.start < walk.now {
                    (walk.now, seen) = (segment.start, FxHashSet::default());
                    segments.push(segment);
                    open.clear();
                }
                open.push(event);
            }
        }
    }
    segments.reverse();
    segments
}

fn releasers(run: &Recording<'_>) -> Vec<Option<(OpId, bool)>> {
    let mut releasers = vec![None; run.schedule.operations()];
    for op in (0..run.schedule.operations() as u32).map(OpId) {
        for edge in run.schedule.dependents(op) {
            let time = if edge.on_start() { run.start(op) } else { run.finish(op) };
            let releaser = &mut releasers[edge.of(op).index()];
            let is_recv = run.schedule.op(op).kind() == Kind::Recv;
            if time == run.start(edge.of(op)) && (releaser.is_none() || is_recv) {
                *releaser = Some((op, edge.on_start()));
            }
        }
    }
    releasers
}

impl Walk<'_> {
    fn reason(&mut self, event: Event) -> Reason {
        match event {
            Event::Started(op) => Reason::AtOnce(self.causes_of_start(op)),
            Event::Finished(op) => Reason::AtOnce(self.causes_of_finish(op)),
            Event::TakenIn(send) => Reason::AtOnce(self.causes_of_intake(send)),
            Event::Freed(rank, index) => self.held(&self.run.spans(rank)[index]),
            Event::Arrived(send) => {
                let flight = self.run.flight(send);
                let segment = self.sent(flight, flight.left, &[], Cause::Latency);
                Reason::After(Segment { place: Place::Wire, ..segment }, Event::Left(send))
            }
            Event::Left(send) => {
                let flight = self.run.flight(send);
                let alone = [(Cause::Transfer, flight.transfer)];
                let segment = self.sent(flight, flight.departed, &alone, Cause::Queueing);
                Reason::After(Segment { place: Place::Links, ..segment }, Event::Departed(send))
            }
            Event::Departed(send) => self.departed(self.run.flight(send)),
            Event::Ready(send) => self.ready(self.run.flight(send)),
        }
    }

    /// What can have let `op` start now.
    fn causes_of_start(&self, op: OpId) -> Vec<Event> {
        let rank = self.run.schedule.rank_of(op);
        let operation = self.run.schedule.operation(rank, op);
        let releaser = self.releasers[op.index()].map(|(earlier, on_start)| {
            if on_start { Event::Started(earlier) } else { Event::Finished(earlier) }
        });
        let needed = [Resource::Lane(operation.lane), Resource::NicOut(operation.nic)];
        releaser.into_iter().chain(self.freed_for(rank, needed)).collect()
    }

    /// What can have made `op` finish now.
    fn causes_of_finish(&self, op: OpId) -> Vec<Event> {
        let rank = self.run.schedule.rank_of(op);
        let own = self.spans_ending_now(rank).filter(|(_, span)| {
            matches!(span.resource, Resource::Lane(_)) && self.run.owner(span) == op
        });
        let mut events: Vec<_> = own.map(|(index, _)| Event::Freed(rank, index)).collect();
        match self.run.schedule.op(op).kind() {
            Kind::Recv => events.extend(self.meeting(self.run.partner(op))),
            Kind::Send if self.is_flat() => events.push(Event::TakenIn(op)),
            Kind::Send if self.run.flight(op).left == self.now => events.push(Event::Left(op)),
            _ => {}
        }
        events
    }

    /// The arrival of a send's message and the posting of its receive, if they are now.
    fn meeting(&self, send: OpId) -> impl Iterator<Item = Event> + use<> {
        let recv = self.run.partner(send);
        let arrived = self.run.flight(send).arrived == self.now;
        let posted = self.run.start(recv) == self.now;
        arrived
            .then_some(Event::Arrived(send))
            .into_iter()
            .chain(posted.then_some(Event::Started(recv)))
    }

    /// What a message can have waited for before its receiver took it in.
    fn causes_of_intake(&self, send: OpId) -> Vec<Event> {
        let (schedule, rank) = (self.run.schedule, self.run.flight(send).to);
        let lane = schedule.operation(rank, self.run.partner(send)).lane;
        let needed = [Resource::Lane(lane), Resource::NicIn(schedule.op(send).nic())];
        self.meeting(send).chain(self.freed_for(rank, needed)).collect()
    }

    fn held(&mut self, span: &Span) -> Reason {
        let op = self.run.last_joiner(self.run.owner(span));
        let began = match span.work {
            Work::Local | Work::Send => Event::Started(op),
            Work::Receive => Event::TakenIn(self.run.partner(op)),
            Work::Rendezvous => Event::TakenIn(op),
        };
        let rank = self.run.schedule.rank_of(op);
        if span.work == Work::Local
            && let Some(flow) = self.flows.as_mut().and_then(|flows| flows.of(rank, op))
        {
            let parts = [
                (Cause::Noise, span.noise),
                (Cause::Overhead, flow.overhead),
                (Cause::Latency, flow.latency),
                (Cause::Transfer, flow.transfer),
            ];
            let segment = self.until_now(op, rank, self.run.start(op), &parts, Cause::Queueing);
            return Reason::After(Segment { place: Place::Links, ..segment }, began);
        }
        let size = self.run.schedule.op(span.op).size();
        let (transfer, rest) = match (span.resource, span.work, self.run.machine) {
            (Resource::NicIn(_) | Resource::NicOut(_), ..) => (span.per_byte, Cause::Queueing),
            _ if self.run.schedule.op(op).is_compute() => (Time::ZERO, Cause::Compute),
            (_, Work::Receive, Machine::Flat(flat)) => {
                (flat.gap_per_byte.times(Bytes(size.0.saturating_sub(1))), Cause::Overhead)
            }
            (.., Machine::Flat(_)) => (Time::ZERO, Cause::Overhead),
            (.., Machine::Fabric(_)) => (span.per_byte, Cause::Overhead),
        };
        let parts = [(Cause::Noise, span.noise), (Cause::Transfer, transfer)];
        Reason::After(self.until_now(op, span.rank, span.start, &parts, rest), began)
    }

    /// A message leaves after its handshake, and g after the one that it queued behind.
    fn departed(&self, flight: &Flight) -> Reason {
        let handshake = flight.latency - (flight.arrived - flight.left);
        if let Some(ahead) = self.run.ahead_of(flight.send)
            && self.now > flight.ready + handshake
        {
            let gap = self.sent(flight, self.run.flight(ahead).left, &[], Cause::Queueing);
            return Reason::After(gap, Event::Left(ahead));
        }
        let wait = self.sent(flight, flight.ready, &[(Cause::Latency, handshake)], Cause::Queueing);
        Reason::After(wait, Event::Ready(flight.send))
    }

    /// A message is ready after its send's overhead, or when a late receive is posted.
    fn ready(&self, flight: &Flight) -> Reason {
        let (send, spans) = (flight.send, self.run.spans(flight.from));
        let start = self.run.start(send);
        let later = &spans[spans.partition_point(|span| span.end < start)..];
        let on_lane = later.iter().find(|span| {
            span.op == send && span.work == Work::Send && matches!(span.resource, Resource::Lane(_))
        });
        let overhead = on_lane.map_or(self.now, |span| span.end - span.per_byte) - start;
        if self.now > start + overhead {
            return Reason::AtOnce(vec![Event::Started(self.run.partner(send))]);
        }
        let quiet = overhead - on_lane.map_or(Time::ZERO, |span| span.noise);
        let segment = self.sent(flight, start, &[(Cause::Overhead, quiet)], Cause::Noise);
        Reason::After(segment, Event::Started(send))
    }

    /// If no cause is found, the time since the rank last did anything counts as queueing. This
    /// happens when a wildcard receive waits for an earlier message of the same sender.
    fn idle(&self, rank: u32) -> Reason {
        let spans = self.run.spans(rank);
        let earlier = spans.partition_point(|span| span.end < self.now).checked_sub(1);
        let first_op = OpId(self.run.schedule.op_range(rank).start);
        let (op, start) = earlier.map_or((first_op, Time::ZERO), |index| {
            (self.run.owner(&spans[index]), spans[index].end)
        });
        let segment = self.until_now(op, rank, start, &[], Cause::Queueing);
        Reason::After(segment, Event::Freed(rank, earlier.unwrap_or(0)))
    }

    fn is_flat(&self) -> bool {
        self.flows.is_none()
    }

    fn spans_ending_now(&self, rank: u32) -> impl Iterator<Item = (usize, &Span)> {
        let spans = self.run.spans(rank);
        let first = spans.partition_point(|span| span.end < self.now);
        (first..).zip(&spans[first..]).take_while(|(_, span)| span.end == self.now)
    }

    fn freed(&self, rank: u32) -> impl Iterator<Item = Event> {
        self.spans_ending_now(rank).map(move |(index, _)| Event::Freed(rank, index))
    }

    /// The spans that end now, those that held the `needed` resources first.
    fn freed_for(&self, rank: u32, needed: [Resource; 2]) -> impl Iterator<Item = Event> {
        let holders = needed.into_iter().flat_map(move |resource| {
            self.spans_ending_now(rank).filter(move |(_, span)| span.resource == resource)
        });
        holders.map(move |(index, _)| Event::Freed(rank, index)).chain(self.freed(rank))
    }

    fn sent(&self, flight: &Flight, start: Time, parts: &[(Cause, Time)], rest: Cause) -> Segment {
        self.until_now(flight.send, flight.from, start, parts, rest)
    }

    fn until_now(
        &self,
        op: OpId,
        rank: u32,
        start: Time,
        parts: &[(Cause, Time)],
        rest: Cause,
    ) -> Segment {
        let causes = Causes::split(self.now - start, parts, rest);
        Segment { op, rank, place: Place::Rank, start, causes }
    }
}
