//! What a size costs under G and O, remembered because schedules repeat a few sizes.

use crate::{Bytes, LogGops, PerByte, Time};

const REMEMBERED: usize = 64;

/// LogGOPS charges for the bytes after the first.
#[derive(Clone, Copy)]
pub(super) struct Price {
    size: Bytes,
    /// By G.
    pub(super) on_nic: Time,
    /// By O.
    pub(super) on_lane: Time,
}

pub(super) struct Prices {
    gap_per_byte: PerByte,
    overhead_per_byte: PerByte,
    known: [Price; REMEMBERED],
}

impl Prices {
    pub(super) fn new(&LogGops { gap_per_byte, overhead_per_byte, .. }: &LogGops) -> Self {
        let free = Price { size: Bytes(0), on_nic: Time::ZERO, on_lane: Time::ZERO };
        Self { gap_per_byte, overhead_per_byte, known: [free; REMEMBERED] }
    }

    #[inline(always)]
    pub(super) fn of(&mut self, size: Bytes) -> Price {
        let hash = size.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - REMEMBERED.ilog2());
        let price = &mut self.known[hash as usize];
        if price.size != size {
            let charged = Bytes(size.0.saturating_sub(1));
            let (on_nic, on_lane) =
                (self.gap_per_byte.times(charged), self.overhead_per_byte.times(charged));
            *price = Price { size, on_nic, on_lane };
        }
        *price
    }
}
