//! What each step of the flat model costs, and what it releases.

use super::messages::InFlight;
use super::resources::Side;
use super::{Engine, Step, is_rendezvous};
use crate::engine::matching::{Envelope, Message};
use crate::engine::observer::{Flight, Observer, Resource, Span, Work};
use crate::schedule::{Kind, Op, OpId};
use crate::{Bytes, Time};

/// LogGOPS charges for the bytes after the first.
#[inline(always)]
fn charged_bytes(op: &Op) -> Bytes {
    Bytes(op.size().0.saturating_sub(1))
}

impl<O: Observer> Engine<'_, O> {
    /// A calc takes its time; a copy or a reduction takes O for each byte.
    #[inline(always)]
    pub(super) fn work(&mut self, now: Time, Step { op: id, rank, .. }: Step, lane: u32) {
        let op = self.schedule.op(id);
        let busy = match op.kind() {
            Kind::Calc => op.duration(),
            Kind::Copy | Kind::Reduce => self.parameters.overhead_per_byte.times(charged_bytes(op)),
            _ => {
                self.first_switch_operation.get_or_insert(id);
                Time::ZERO
            }
        };
        let span = self.span(now, rank, id, Work::Local, busy, Time::ZERO);
        self.hold_lane(lane, span);
        self.start(rank, id, now);
        self.finish(rank, id, span.end);
    }

    #[inline(always)]
    pub(super) fn send(&mut self, now: Time, Step { op: id, rank, .. }: Step, lane: u32, nic: u32) {
        let (op, parameters) = (self.schedule.op(id), self.parameters);
        let per_byte = parameters.overhead_per_byte.times(charged_bytes(op));
        let span = self.span(now, rank, id, Work::Send, parameters.overhead, per_byte);
        self.hold_lane(lane, span);
        let transfer = parameters.gap_per_byte.times(charged_bytes(op));
        self.hold_nic(nic, Resource::NicOut(op.nic()), span, transfer);

        let departed = now + parameters.overhead;
        let arrived = departed + parameters.latency;
        let message = self.messages.add(op);
        self.push(arrived, Step { op: id, rank, message });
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
        };
        self.observer.flew(flight, &[]);

        self.start(rank, id, now);
        if !is_rendezvous(op, &parameters) {
            self.finish(rank, id, span.end);
        } else if span.end > arrived {
            self.slow_sends.insert(id, span.end);
        }
    }

    /// The receiver takes in a message.
    #[inline(always)]
    pub(super) fn handle(&mut self, now: Time, step: Step, lane: u32, nic: u32) {
        let (send, op, parameters) =
            (step.op, &{ self.messages[step.message].send }, self.parameters);
        let transfer = parameters.gap_per_byte.times(charged_bytes(op));
        let per_byte = transfer.max(parameters.overhead_per_byte.times(charged_bytes(op)));
        let rank = op.peer();
        let span = self.span(now, rank, send, Work::Receive, parameters.overhead, per_byte);
        self.hold_lane(lane, span);
        self.hold_nic(nic, Resource::NicIn(op.nic()), span, transfer);

        self.messages[step.message].handled = span.end;
        let message = Message { send, source: step.rank, state: step.message };
        if let Some(recv) = self.matcher.deliver(rank, op.tag(), message) {
            self.complete(now, rank, recv, message);
        }
    }

    #[inline(always)]
    pub(super) fn post(&mut self, now: Time, Step { op: recv, rank, .. }: Step) {
        let op = self.schedule.op(recv);
        self.start(rank, recv, now);
        let wanted = Envelope { source: op.peer(), tag: op.tag() };
        if let Some(message) = self.matcher.post(rank, wanted, recv) {
            self.complete(now, rank, recv, message);
        }
    }

    #[inline(always)]
    fn complete(&mut self, now: Time, rank: u32, recv: OpId, message: Message<u32>) {
        let InFlight { send, handled, .. } = self.messages.remove(message.state);
        self.tally.matched(message.send, send.size(), recv, self.schedule.op(recv).size());
        self.observer.matched(message.send, recv);
        if is_rendezvous(&send, &self.parameters) {
            self.finish_rendezvous(now, message.source, message.send);
        }
        self.finish(rank, recv, now.max(handled));
    }

    /// Moves the sender's lane and NIC forward to the match.
    fn finish_rendezvous(&mut self, now: Time, rank: u32, send: OpId) {
        let op = self.schedule.op(send);
        let (lane, nic) = (self.lane_of(rank, op), self.resources.nic(rank, op.nic(), Side::Out));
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
        self.finish(rank, send, now.max(lane_freed));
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
    fn start(&mut self, rank: u32, op: OpId, time: Time) {
        self.observer.started(op, time);
        self.dependencies.start(op, time, |later| self.released.push((rank, later)));
    }

    #[inline(always)]
    fn finish(&mut self, rank: u32, op: OpId, time: Time) {
        self.observer.finished(op, time);
        self.dependencies.finish(op, time, |later| self.released.push((rank, later)));
    }
}
