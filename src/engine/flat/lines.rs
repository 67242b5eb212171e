//! Steps that wait for the same thing, in line by sequence number.
//!
//! No step of a line can run before the one with the lowest number has been tried. So only that
//! one, the head, goes back to the event queue, and the rest are parked until it leaves.

use std::collections::BinaryHeap;
use std::hash::Hash;

use super::many_lanes::Step;
use super::resources::Slots;
use crate::Time;
use crate::engine::queue::Event;

/// Sequence numbers start at 1.
const NOBODY: u32 = 0;

#[derive(Clone, Copy, Default)]
pub(super) struct Line {
    head: u32,
    /// One more than an index in `parked`, or 0.
    parked: u32,
}

pub(super) struct Lines<K> {
    pub(super) slots: Slots<K, Line>,
    parked: Vec<BinaryHeap<Event<Step>>>,
    spare: Vec<u32>,
}

impl<K: Hash + Eq> Lines<K> {
    pub(super) fn new(dense: usize) -> Self {
        Self { slots: Slots::new(dense), parked: Vec::new(), spare: Vec::new() }
    }

    /// Puts a blocked step in line, and says whether it is the head.
    #[inline(always)]
    pub(super) fn join(&mut self, line: u32, event: Event<Step>) -> bool {
        let line = &mut self.slots.values[line as usize];
        if line.head == NOBODY || event.order <= line.head {
            line.head = event.order;
            return true;
        }
        if line.parked == 0 {
            line.parked = self.spare.pop().unwrap_or_else(|| {
                self.parked.push(BinaryHeap::new());
                self.parked.len() as u32
            });
        }
        self.parked[line.parked as usize - 1].push(Event { time: Time::ZERO, ..event });
        false
    }

    /// Takes the step numbered `order` out of line. If it was the head, returns the new one.
    #[inline(always)]
    pub(super) fn leave(&mut self, line: u32, order: u32) -> Option<Event<Step>> {
        let line = &mut self.slots.values[line as usize];
        if line.head != order {
            return None;
        }
        line.head = NOBODY;
        let parked = &mut self.parked[line.parked.checked_sub(1)? as usize];
        let next = parked.pop()?;
        line.head = next.order;
        if parked.is_empty() {
            self.spare.push(std::mem::take(&mut line.parked));
        }
        Some(next)
    }
}
