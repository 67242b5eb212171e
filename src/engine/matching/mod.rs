//! Pairs messages with receives as MPI does: each takes the oldest of the other side that matches.
//!
//! A rank's entries wait in a list, since the match is nearly always at its front. A list that has
//! to be searched deeply turns into an index, so no order of arrival costs more than a logarithm.

mod index;
mod pending;

use pending::Pending;

use crate::Operation;
use crate::schedule::OpId;

/// What matching goes by. A receive's may hold wildcards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(4))]
pub(crate) struct Envelope {
    /// The tag is first because a copy of this struct reads eight bytes and then four. A read that
    /// spans two fields which were just written would stall the processor.
    pub(crate) tag: u64,
    pub(crate) source: u32,
}

impl Envelope {
    /// Symmetric, because a message's envelope has no wildcards.
    #[inline(always)]
    fn matches(self, other: Self) -> bool {
        (self.source == other.source || self.source.max(other.source) == Operation::ANY_SOURCE)
            && (self.tag == other.tag || self.tag.max(other.tag) == Operation::ANY_TAG)
    }
}

/// A message that waits for its receive, with whatever the engine wants back when it is matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Message<T> {
    pub(crate) send: OpId,
    pub(crate) source: u32,
    pub(crate) state: T,
}

/// The posted receives and unexpected messages of every rank.
pub(crate) struct Matcher<T> {
    posted: Pending<OpId>,
    unexpected: Pending<Message<T>>,
}

impl<T: Copy> Matcher<T> {
    pub(crate) fn new(ranks: u32) -> Self {
        Self { posted: Pending::new(ranks), unexpected: Pending::new(ranks) }
    }

    /// Takes the oldest unexpected message that matches a receive, or else posts the receive.
    #[inline(always)]
    pub(crate) fn post(&mut self, rank: u32, wanted: Envelope, recv: OpId) -> Option<Message<T>> {
        let message = self.unexpected.take(rank, wanted);
        if message.is_none() {
            self.posted.push(rank, wanted, recv);
        }
        message
    }

    /// Takes the oldest posted receive that matches a message, or else keeps the message.
    #[inline(always)]
    pub(crate) fn deliver(&mut self, rank: u32, tag: u64, message: Message<T>) -> Option<OpId> {
        let envelope = Envelope { source: message.source, tag };
        let recv = self.posted.take(rank, envelope);
        if recv.is_none() {
            self.unexpected.push(rank, envelope, message);
        }
        recv
    }

    /// The receive that such a message would take now.
    pub(crate) fn receive_for(&mut self, rank: u32, envelope: Envelope) -> Option<OpId> {
        self.posted.find(rank, envelope)
    }

    /// As [`receive_for`](Self::receive_for), if it is found quickly; to prefetch for.
    #[inline(always)]
    pub(crate) fn likely_receive(&self, rank: u32, envelope: Envelope) -> Option<OpId> {
        self.posted.find_in_list(rank, envelope)
    }

    /// Starts loading where a rank's entries are.
    #[inline(always)]
    pub(crate) fn prefetch_lists(&self, rank: u32) {
        self.posted.prefetch_list(rank);
        self.unexpected.prefetch_list(rank);
    }

    /// Starts loading a rank's entries.
    #[inline(always)]
    pub(crate) fn prefetch(&self, rank: u32) {
        self.posted.prefetch(rank);
        self.unexpected.prefetch(rank);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.posted.is_empty() && self.unexpected.is_empty()
    }

    /// The receives that no message has matched, by rank and age.
    pub(crate) fn posted(&self) -> Vec<OpId> {
        self.posted.all()
    }

    /// The sends that no receive has matched, by destination and age.
    pub(crate) fn unexpected(&self) -> Vec<OpId> {
        self.unexpected.all().iter().map(|message| message.send).collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn take_oldest(entries: &mut Vec<(Envelope, OpId)>, wanted: Envelope) -> Option<OpId> {
        let position = entries.iter().position(|(envelope, _)| envelope.matches(wanted))?;
        Some(entries.remove(position).1)
    }

    #[test]
    fn agrees_with_plain_lists() {
        for seed in 0..100 {
            let mut random = ChaCha8Rng::seed_from_u64(seed);
            let mut matcher = Matcher::new(1);
            let (mut posted, mut unexpected) = (Vec::new(), Vec::new());
            for op in (0..1500).map(OpId) {
                let source = random.random_range(0..1 + seed as u32 % 9);
                let tag = random.random_range(0..1 + seed % 13);
                // Receives and messages take turns to lead, so that both sides grow and drain.
                if random.random_ratio(if op.0 / 150 % 4 % 3 == 0 { 9 } else { 1 }, 10) {
                    let wanted = Envelope {
                        source: if random.random_ratio(1, 9) {
                            Operation::ANY_SOURCE
                        } else {
                            source
                        },
                        tag: if random.random_ratio(1, 9) { Operation::ANY_TAG } else { tag },
                    };
                    let expected = take_oldest(&mut unexpected, wanted);
                    posted.extend(expected.is_none().then_some((wanted, op)));
                    assert_eq!(matcher.post(0, wanted, op).map(|message| message.send), expected);
                } else {
                    let envelope = Envelope { source, tag };
                    let expected = take_oldest(&mut posted, envelope);
                    unexpected.extend(expected.is_none().then_some((envelope, op)));
                    assert_eq!(matcher.receive_for(0, envelope), expected);
                    let message = Message { send: op, source, state: () };
                    assert_eq!(matcher.deliver(0, tag, message), expected);
                }
            }
            assert!(matcher.posted().iter().eq(posted.iter().map(|(_, op)| op)));
            assert!(matcher.unexpected().iter().eq(unexpected.iter().map(|(_, op)| op)));
        }
    }
}
