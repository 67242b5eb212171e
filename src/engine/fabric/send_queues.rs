//! The queues in which the messages of one lane wait for one first link.
//!
//! A queue lets one message out at a time. Where a class has `interleave` above 1, the lane has up
//! to that many queues for the link, each serving one destination, as a NIC's queue pairs do.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::Time;
use crate::base::ids::{Link, Rank};
use crate::base::memory::{prefetch, prefetch_whole};
use crate::schedule::OpId;

#[derive(Default)]
#[repr(align(64))]
pub(super) struct SendQueue {
    /// Whether a message is leaving, or an event is due that starts one.
    pub(super) is_taken: bool,
    /// The end of the gap after the last message.
    pub(super) free_at: Time,
    /// When the last rendezvous that has been matched joins the queue.
    pub(super) last_cleared: Time,
    /// The first and the last of the messages that wait, each of which names the next.
    pub(super) waiting: Option<(u32, u32)>,
    pub(super) last_sent: Option<OpId>,
    /// The [`Interleaver`] that it belongs to.
    pub(super) interleaver: Option<u32>,
}

/// One of an interleaver's queues.
struct Assignment {
    queue: u32,
    /// The destination that it serves or last served.
    to: Rank,
    /// The opposite of the queue's `is_taken`, kept here so that a search need not load each queue.
    is_idle: bool,
}

impl Assignment {
    fn idle(queue: u32) -> Self {
        Self { queue, to: Rank(u32::MAX), is_idle: true }
    }
}

/// Deals the messages of one lane and link to several queues, in the order sent.
struct Interleaver {
    assignments: SmallVec<[Assignment; 8]>,
    most_queues: usize,
    /// The messages for which there is no queue yet, each with its destination.
    waiting: VecDeque<(u32, Rank)>,
    /// Messages still start a gap apart, so that the NIC's message rate holds.
    next_start: Time,
}

/// Queues are created when they are first used.
#[derive(Default)]
pub(super) struct SendQueues {
    indices: FxHashMap<(u32, Link, u32), u32>,
    queues: Vec<SendQueue>,
    interleavers: Vec<Interleaver>,
}

impl SendQueues {
    /// The queue of a lane and link, or the first of up to `interleave` queues.
    #[inline]
    pub(super) fn of(&mut self, lane: u32, first_link: Link, interleave: u32) -> u32 {
        *self.indices.entry((lane, first_link, interleave)).or_insert_with(|| {
            let queue = self.queues.len() as u32;
            let interleaver = (interleave > 1).then(|| {
                self.interleavers.push(Interleaver {
                    assignments: smallvec![Assignment::idle(queue)],
                    most_queues: interleave as usize,
                    waiting: VecDeque::new(),
                    next_start: Time::ZERO,
                });
                self.interleavers.len() as u32 - 1
            });
            self.queues.push(SendQueue { interleaver, ..SendQueue::default() });
            queue
        })
    }

    pub(super) fn waiting(&mut self, interleaver: u32) -> &mut VecDeque<(u32, Rank)> {
        &mut self.interleavers[interleaver as usize].waiting
    }

    /// The queue for a message to rank `to`: the one that serves that rank, or else an idle one.
    /// `None` if all are busy with other ranks.
    pub(super) fn assign(&mut self, index: u32, to: Rank) -> Option<u32> {
        let Interleaver { assignments, most_queues, .. } = &mut self.interleavers[index as usize];
        let serving = assignments.iter().position(|it| it.to == to);
        let place = match serving.or_else(|| assignments.iter().position(|it| it.is_idle)) {
            Some(place) => place,
            None if assignments.len() == *most_queues => return None,
            None => {
                assignments.push(Assignment::idle(self.queues.len() as u32));
                self.queues.push(SendQueue { interleaver: Some(index), ..SendQueue::default() });
                assignments.len() - 1
            }
        };
        let assignment = &mut assignments[place];
        (assignment.to, assignment.is_idle) = (to, false);
        Some(assignment.queue)
    }

    /// Frees an interleaver's empty queue for other ranks. Returns whether a message waits for one.
    pub(super) fn release(&mut self, interleaver: u32, queue: u32) -> bool {
        let Interleaver { assignments, waiting, .. } = &mut self.interleavers[interleaver as usize];
        assignments.iter_mut().for_each(|it| it.is_idle |= it.queue == queue);
        let (first, _) = waiting.as_slices();
        prefetch(first, 0);
        !waiting.is_empty()
    }

    /// Delays an idle queue of an interleaver until a `gap` after the one that started last.
    pub(super) fn stagger(&mut self, interleaver: u32, queue: u32, now: Time, gap: Time) {
        let next_start = &mut self.interleavers[interleaver as usize].next_start;
        let queue = &mut self.queues[queue as usize];
        if !queue.is_taken {
            queue.free_at = queue.free_at.max(*next_start);
            *next_start = queue.free_at.max(now) + gap;
        }
    }

    #[inline]
    pub(super) fn prefetch(&self, queue: u32) {
        prefetch_whole(&self.queues, queue as usize);
    }

    /// Starts loading the interleaver of a queue, if it has one.
    #[inline]
    pub(super) fn prefetch_interleaver(&self, queue: u32) {
        self[queue]
            .interleaver
            .inspect(|&index| prefetch_whole(&self.interleavers, index as usize));
    }
}

impl Index<u32> for SendQueues {
    type Output = SendQueue;
    fn index(&self, index: u32) -> &SendQueue {
        &self.queues[index as usize]
    }
}

impl IndexMut<u32> for SendQueues {
    fn index_mut(&mut self, index: u32) -> &mut SendQueue {
        &mut self.queues[index as usize]
    }
}
