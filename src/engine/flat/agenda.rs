//! The steps that a rank with one lane and one NIC has before it.
//!
//! Steps of one kind wait for the same thing, and join in the order of their numbers and of their
//! times. So each kind is a plain queue, and the rank's next step is at the head of one of four.

use std::hint::select_unpredictable;

use super::Task;
use crate::Time;
use crate::memory::{large_vec, prefetch, reserve_large};
use crate::schedule::OpId;

const NONE: u32 = u32::MAX;

/// A kind of step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Line {
    Send,
    Post,
    Work,
    Message,
}

pub(super) const LINES: [Line; 4] = [Line::Send, Line::Post, Line::Work, Line::Message];

/// Steps with consecutive numbers, whose operations lie at equal distances. A burst of sends or
/// receives thus takes one entry.
#[derive(Clone, Copy)]
struct Entry {
    due: Time,
    order: u32,
    task: Task,
    /// The entries behind a head form a ring. The head names its last, and the others the next.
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
    /// Takes in `step` if it carries the run on.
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

/// The head of each line, held in place so that choosing a step reads nothing else.
#[derive(Clone, Copy)]
#[repr(align(128))]
struct Agenda([Entry; 4]);

/// The step that a rank takes next, unless another joins first.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub(super) time: Time,
    pub(super) order: u32,
    pub(super) line: Line,
}

pub(super) struct Agendas {
    ranks: Vec<Agenda>,
    /// The entries behind the heads.
    entries: Vec<Entry>,
    vacant: Vec<u32>,
}

impl Agendas {
    pub(super) fn new(ranks: u32) -> Self {
        let empty = Agenda([NOTHING; 4]);
        Self { ranks: large_vec(empty, ranks as usize), entries: Vec::new(), vacant: Vec::new() }
    }

    /// Puts a step in line, and says whether it is the head.
    #[inline(always)]
    pub(super) fn join(&mut self, rank: u32, step: Choice, task: Task) -> bool {
        let entry = Entry { due: step.time, order: step.order, task, ..NOTHING };
        let head = &mut self.ranks[rank as usize].0[step.line as usize];
        if head.order == NONE {
            *head = entry;
            return true;
        }
        let last = head.next;
        if step.line != Line::Message
            && self.entries.get_mut(last as usize).unwrap_or(head).absorb(&entry)
        {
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
        false
    }

    /// Removes the first step of a line.
    #[inline(always)]
    pub(super) fn take(&mut self, rank: u32, line: Line) -> Task {
        let head = &mut self.ranks[rank as usize].0[line as usize];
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

    /// `free_at` says when each line's lane and NIC are free.
    #[inline(always)]
    pub(super) fn choose(&self, rank: u32, free_at: [Time; 4]) -> Option<Choice> {
        let queues = &self.ranks[rank as usize].0;
        let key = |line: usize| {
            let head = &queues[line];
            let time = head.due.max(free_at[line]).as_ps();
            u128::from(time) << 64 | u128::from(u64::from(head.order) << 2 | line as u64)
        };
        let lower = |a: u128, b: u128| select_unpredictable(a < b, a, b);
        let key = lower(lower(key(0), key(1)), lower(key(2), key(3)));
        let (time, order) = (Time::from_ps((key >> 64) as u64), (key >> 2) as u32);
        (order != NONE).then_some(Choice { time, order, line: LINES[key as usize % 4] })
    }

    /// Whether a step is still its line's head, and still due at its time.
    #[inline(always)]
    pub(super) fn stands(&self, rank: u32, step: Choice, free_at: [Time; 4]) -> bool {
        let head = &self.ranks[rank as usize].0[step.line as usize];
        head.order == step.order && free_at[step.line as usize] <= step.time
    }

    #[inline(always)]
    pub(super) fn head(&self, rank: u32, line: Line) -> Task {
        let head = &self.ranks[rank as usize].0[line as usize];
        head.task
    }

    /// Starts loading a rank's heads.
    #[inline(always)]
    pub(super) fn prefetch(&self, rank: u32) {
        if let Some(Agenda(queues)) = self.ranks.get(rank as usize) {
            prefetch(queues, 0);
            prefetch(queues, 2);
        }
    }

    /// Starts loading the entry behind a head, which the last one names.
    #[inline(always)]
    pub(super) fn prefetch_following(&self, rank: u32, line: Line) {
        let last = self.ranks[rank as usize].0[line as usize].next;
        self.entries.get(last as usize).inspect(|last| prefetch(&self.entries, last.next as usize));
    }

    /// Starts loading the last entry of a line.
    #[inline(always)]
    pub(super) fn prefetch_last(&self, rank: u32, line: Line) {
        let next = self.ranks[rank as usize].0[line as usize].next;
        prefetch(&self.entries, select_unpredictable(next == NONE, 0, next) as usize);
    }
}
