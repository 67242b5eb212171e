//! The steps that a rank with one lane and one NIC has before it.
//!
//! Steps of one kind wait for the same thing, and join in the order of their numbers and of their
//! times. So each kind is a plain queue, and the rank's next step is at the head of one of four.

use std::hint::select_unpredictable;

use super::Task;
use crate::Time;
use crate::memory::{large_vec, prefetch, reserve_large};
use crate::schedule::{OpId, Packed};

const NONE: u32 = u32::MAX;

/// A kind of step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Line {
    Send,
    Post,
    Work,
    Message,
}

const LINES: [Line; 4] = [Line::Send, Line::Post, Line::Work, Line::Message];

#[derive(Clone, Copy)]
struct Entry {
    due: Time,
    order: u32,
    task: Task,
    next: u32,
}

/// Sorts after every step.
const NOTHING: Entry =
    Entry { due: Time::OVERFLOW, order: NONE, task: Task { op: OpId(0), rank: 0, packed: Packed::BLANK }, next: NONE };

#[derive(Clone, Copy)]
struct Queue {
    /// Held in place, so that choosing a step reads nothing else.
    head: Entry,
    last: u32,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Agenda([Queue; 4]);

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
        let empty = Agenda([Queue { head: NOTHING, last: NONE }; 4]);
        Self { ranks: large_vec(empty, ranks as usize), entries: Vec::new(), vacant: Vec::new() }
    }

    /// Puts a step in line, and says whether it is the head.
    #[inline(always)]
    pub(super) fn join(&mut self, rank: u32, step: Choice, task: Task) -> bool {
        let entry = Entry { due: step.time, order: step.order, task, next: NONE };
        let queue = &mut self.ranks[rank as usize].0[step.line as usize];
        if queue.head.order == NONE {
            queue.head = entry;
            return true;
        }
        let place = self.vacant.pop().unwrap_or_else(|| {
            reserve_large(&mut self.entries, 1);
            self.entries.push(entry);
            self.entries.len() as u32 - 1
        });
        self.entries[place as usize] = entry;
        let last = std::mem::replace(&mut queue.last, place);
        match queue.head.next {
            NONE => queue.head.next = place,
            _ => self.entries[last as usize].next = place,
        }
        false
    }

    /// Removes the head of a line.
    #[inline(always)]
    pub(super) fn take(&mut self, rank: u32, line: Line) -> Task {
        let head = &mut self.ranks[rank as usize].0[line as usize].head;
        let Entry { task, next, .. } = *head;
        *head = match self.entries.get(next as usize) {
            Some(&entry) => {
                self.vacant.push(next);
                entry
            }
            None => NOTHING,
        };
        task
    }

    /// `free_at` says when each line's lane and NIC are free.
    #[inline(always)]
    pub(super) fn choose(&self, rank: u32, free_at: [Time; 4]) -> Option<Choice> {
        let queues = &self.ranks[rank as usize].0;
        let key = |line: usize| {
            let head = &queues[line].head;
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
        let head = &self.ranks[rank as usize].0[step.line as usize].head;
        head.order == step.order && free_at[step.line as usize] <= step.time
    }

    #[inline(always)]
    pub(super) fn head(&self, rank: u32, line: Line) -> &Task {
        &self.ranks[rank as usize].0[line as usize].head.task
    }

    /// Starts loading a rank's heads.
    #[inline(always)]
    pub(super) fn prefetch(&self, rank: u32) {
        if let Some(Agenda(queues)) = self.ranks.get(rank as usize) {
            prefetch(queues, 0);
            prefetch(queues, 2);
            prefetch(queues, 3);
        }
    }

    /// Starts loading the entry behind a head.
    #[inline(always)]
    pub(super) fn prefetch_behind(&self, rank: u32, line: Line) {
        let next = self.ranks[rank as usize].0[line as usize].head.next;
        prefetch(&self.entries, select_unpredictable(next == NONE, 0, next) as usize);
    }
}
