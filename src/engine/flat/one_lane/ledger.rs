//! What half of the ranks did in a window of time, and the numbers that this earns.
//!
//! Sequence numbers are handed out in the order of all steps, which a half cannot know while it
//! runs. So it hands out provisional ones, which are in the right order among themselves and above
//! all final ones. Merging both halves' ledgers then gives the final numbers.

use crate::Time;
use crate::engine::flat::Task;

/// Provisional numbers count on from here, anew in each window.
pub(super) const PROVISIONAL: u32 = 1 << 31;

/// A step that handed out numbers.
#[derive(Clone, Copy)]
pub(super) struct Record {
    pub(super) time: Time,
    pub(super) order: u32,
    /// The last number that it handed out.
    pub(super) last_order: u32,
    /// A send and its peer. The message has the first number.
    pub(super) sent: Option<(Task, u32)>,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// In the order in which they ran.
    pub(super) records: Vec<Record>,
    /// The ranks whose agendas got provisional numbers.
    pub(super) touched: Vec<u32>,
    /// The first of the arrivals and turns that lie past the window and wait for their numbers.
    pub(super) earliest: Option<Time>,
}

impl Ledger {
    #[inline(always)]
    pub(super) fn expect(&mut self, time: Time) {
        self.earliest = Some(self.earliest.map_or(time, |earliest| earliest.min(time)));
    }
}

/// The final numbers of a window.
#[derive(Default)]
pub(super) struct Numbering {
    last_order: u32,
    /// For each half, in the order of its provisional numbers.
    finals: [Vec<u32>; 2],
}

impl Numbering {
    pub(super) fn after(last_order: u32) -> Self {
        Self { last_order, ..Self::default() }
    }

    #[inline(always)]
    pub(super) fn final_order(&self, half: usize, order: u32) -> u32 {
        let place = order.wrapping_sub(PROVISIONAL + 1);
        self.finals[half].get(place as usize).copied().unwrap_or(order)
    }

    /// Goes through the steps of both halves in order, and passes on each with its first number.
    #[inline(always)]
    pub(super) fn merge(
        &mut self,
        mut records: [&[Record]; 2],
        mut each: impl FnMut(&Record, u32),
    ) {
        self.finals.iter_mut().for_each(Vec::clear);
        loop {
            let key = |half: usize| {
                records[half].first().map_or(u128::MAX, |record| {
                    u128::from(record.time.as_ps()) << 64
                        | u128::from(self.final_order(half, record.order))
                })
            };
            let half = usize::from(key(1) < key(0));
            let Some(record) = records[half].split_off_first() else { return };
            let (finals, first) = (&mut self.finals[half], self.last_order + 1);
            while finals.len() < (record.last_order - PROVISIONAL) as usize {
                self.last_order += 1;
                finals.push(self.last_order);
            }
            each(record, first);
        }
    }
}
