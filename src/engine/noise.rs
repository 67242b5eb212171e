//! Time that the operating system and slow devices take from a rank.

use crate::Time;
use crate::schedule::OpId;

/// The noise of one run.
#[derive(Clone, Debug)]
pub(crate) struct Noise {}

impl Noise {
    /// How much longer work of length `busy` takes when `rank` starts it at `start` for `op`.
    pub(crate) fn extra(&self, _rank: u32, _op: OpId, _start: Time, _busy: Time) -> Time {
        Time::ZERO
    }
}
