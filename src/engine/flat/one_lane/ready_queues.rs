//! The steps that are ready on each rank, where a rank has one lane and one NIC.
//!
//! Steps of one kind wait for the same resources, and become ready in order of both time and
//! sequence number. So each kind has a FIFO queue, and a rank's next step heads one of the four.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::sequence_numbers::PROVISIONAL;
use crate::Time;
use crate::base::memory::{large_vec, prefetch, reserve_large};
use crate::engine::flat::Task;
use crate::schedule::OpId;

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StepKind {
    Send,
    Post,
    Work,
    Message,
}

pub(super) const STEP_KINDS: [StepKind; 4] =
    [StepKind::Send, StepKind::Post, StepKind::Work, StepKind::Message];

/// A step, and `further` ones with the next numbers whose operations lie `stride` apart. A burst of
/// sends or receives thus takes one entry.
#[derive(Clone, Copy)]
struct Entry {
    due: Time,
    order: u32,
    task: Task,
    /// The entries behind a head form a circular list. In a head, this is the list's last entry.
    next: u32,
    stride: u16,
    further: u16,
}

/// Sorts after every step.
const NOTHING: Entry = Entry {
    due: Time::OVERFLOW,
    order: NONE,
    task: Task { op: OpId(0), rank: 0 },
    next: NONE,
    stride: 0,
    further: 0,
};

impl Entry {
    /// Extends this entry by `step`, if that continues its numbers and its stride.
    #[inline(always)]
    fn absorb(&mut self, step: &Self) -> bool {
        let count = u32::from(self.further) + 1;
        if step.order != self.order.wrapping_add(count) || step.due != self.due {
            return false;
        }
        let distance = step.task.op.0.wrapping_sub(self.task.op.0);
        let stride = if count == 1 { distance as u16 } else { self.stride };
        let continues = distance == count * u32::from(stride) && self.further < u16::MAX;
        if continues {
            (self.stride, self.further) = (stride, self.further + 1);
        }
        continues
    }
}

/// The heads of a rank's queues, stored inline so that finding its next step reads nothing else.
#[derive(Clone, Copy)]
#[repr(align(128))]
struct Heads([Entry; 4]);

/// A step whose dependencies are met, with the time at which it can run.
#[derive(Clone, Copy)]
pub(super) struct ReadyStep {
    pub(super) time: Time,
    pub(super) order: u32,
    pub(super) kind: StepKind,
}

pub(super) struct ReadyQueues {
    first_rank: u32,
    ranks: Vec<Heads>,
    /// The entries behind the heads.
    entries: Vec<Entry>,
    vacant: Vec<u32>,
    /// The entries that were filled with provisional numbers.
    provisional: Vec<u32>,
}

impl ReadyQueues {
    pub(super) fn new(ranks: Range<u32>) -> Self {
        let (entries, vacant, provisional) = Default::default();
        let (first_rank, ranks) = (ranks.start, large_vec(Heads([NOTHING; 4]), ranks.len()));
        Self { first_rank, ranks, entries, vacant, provisional }
    }

    #[inline(always)]
    fn index(&self, rank: u32) -> usize {
        rank.wrapping_sub(self.first_rank) as usize
    }

    /// Appends a step to its queue, and says whether it is the head. A burst is what one step
    /// releases.
    #[inline(always)]
    pub(super) fn push(&mut self, rank: u32, step: ReadyStep, task: Task, in_burst: bool) -> bool {
        let index = self.index(rank);
        let entry = Entry { due: step.time, order: step.order, task, ..NOTHING };
        let head = &mut self.ranks[index].0[step.kind as usize];
        if head.order == NONE {
            *head = entry;
            return true;
        }
        let last = head.next;
        if in_burst && self.entries.get_mut(last as usize).unwrap_or(head).absorb(&entry) {
            return false;
        }
        let place = self.vacant.pop().unwrap_or_else(|| {
            reserve_large(&mut self.entries, 1);
            self.entries.push(entry);
            self.entries.len() as u32 - 1
        });
        head.next = place;
        let last = self.entries.get_mut(last as usize);
        let next = last.map_or(place, |last| std::mem::replace(&mut last.next, place));
        self.entries[place as usize] = Entry { next, ..entry };
        self.provisional.extend((step.order > PROVISIONAL).then_some(place));
        false
    }

    /// Removes the first step of a queue.
    #[inline(always)]
    pub(super) fn take(&mut self, rank: u32, kind: StepKind) -> Task {
        let index = self.index(rank);
        let head = &mut self.ranks[index].0[kind as usize];
        let Entry { task, next: last, .. } = *head;
        if head.further > 0 {
            head.task.op.0 += u32::from(head.stride);
            (head.order, head.further) = (head.order + 1, head.further - 1);
        } else if last == NONE {
            *head = NOTHING;
        } else {
            let first = self.entries[last as usize].next;
            let entry = self.entries[first as usize];
            self.entries[last as usize].next = entry.next;
            *head = Entry { next: if first == last { NONE } else { last }, ..entry };
            self.vacant.push(first);
        }
        task
    }

    /// `free_at` says when the lane and NIC are free for each kind of step.
    #[inline(always)]
    pub(super) fn next_step(&self, rank: u32, free_at: [Time; 4]) -> Option<ReadyStep> {
        let queues = &self.ranks[self.index(rank)].0;
        let key = |kind: usize| {
            let head = &queues[kind];
            let time = head.due.max(free_at[kind]).as_ps();
            u128::from(time) << 64 | u128::from(u64::from(head.order) << 2 | kind as u64)
        };
        let lower = |a: u128, b: u128| select_unpredictable(a < b, a, b);
        let key = lower(lower(key(0), key(1)), lower(key(2), key(3)));
        let (time, order) = (Time::from_ps((key >> 64) as u64), (key >> 2) as u32);
        (order != NONE).then_some(ReadyStep { time, order, kind: STEP_KINDS[key as usize % 4] })
    }

    /// Whether a step is still its queue's head, and still due at its time.
    #[inline(always)]
    pub(super) fn is_current(&self, rank: u32, step: ReadyStep, free_at: [Time; 4]) -> bool {
        let head = &self.ranks[self.index(rank)].0[step.kind as usize];
        head.order == step.order && free_at[step.kind as usize] <= step.time
    }

    #[inline(always)]
    pub(super) fn head(&self, rank: u32, kind: StepKind) -> Task {
        self.ranks[self.index(rank)].0[kind as usize].task
    }

    #[inline(always)]
    pub(super) fn renumber_heads(&mut self, rank: u32, final_order: impl Fn(u32) -> u32) {
        let index = self.index(rank);
        for head in &mut self.ranks[index].0[..StepKind::Message as usize] {
            head.order = final_order(head.order);
        }
    }

    #[inline(always)]
    pub(super) fn renumber_entries(&mut self, final_order: impl Fn(u32) -> u32) {
        for place in self.provisional.drain(..) {
            let order = &mut self.entries[place as usize].order;
            *order = final_order(*order);
        }
    }

    /// Starts loading a rank's heads.
    #[inline(always)]
    pub(super) fn prefetch(&self, rank: u32) {
        if let Some(Heads(queues)) = self.ranks.get(self.index(rank)) {
            prefetch(queues, 0);
            prefetch(queues, 2);
        }
    }

    /// Starts loading the entry behind a head, which the last one names.
    #[inline(always)]
    pub(super) fn prefetch_following(&self, rank: u32, kind: StepKind) {
        let last = self.ranks[self.index(rank)].0[kind as usize].next;
        self.entries.get(last as usize).inspect(|last| prefetch(&self.entries, last.next as usize));
    }

    /// Starts loading the last entry of a queue.
    #[inline(always)]
    pub(super) fn prefetch_last(&self, rank: u32, kind: StepKind) {
        let next = self.ranks[self.index(rank)].0[kind as usize].next;
        prefetch(&self.entries, next as usize);
    }
}
