//! One flow: its links, its rate, and how far it has come.

use smallvec::SmallVec;

use crate::Time;
use crate::base::ids::Link;

pub(super) type FlowId = u32;

/// Stands for a flow's own limit, where a link is expected as its bottleneck.
pub(super) const OWN_LIMIT: Link = Link(u32::MAX);

/// Rates this close count as equal, which keeps rounding errors from spreading as changes.
const EQUAL_RATES: f64 = 1e-10;

pub(super) fn nearly_equal(a: f64, b: f64) -> bool {
    at_most(a, b) && at_most(b, a)
}

pub(super) fn at_most(a: f64, b: f64) -> bool {
    a <= b * (1.0 + EQUAL_RATES)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Role {
    #[default]
    Alone,
    MayDetour,
    /// The shortest route of a flow that has detours.
    Main,
    /// Its `owner` is the main flow.
    Detour,
}

/// One of a flow's links, with the flow's place among that link's users.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hop {
    pub(super) link: Link,
    pub(super) weight: f32,
    pub(super) place: u32,
}

/// Rates are bytes a picosecond. It fills two cache lines.
#[derive(Clone, Debug, Default)]
#[repr(C, align(64))]
pub(super) struct Flow {
    /// The least of its limit and the levels of its links.
    pub(super) rate: f64,
    pub(super) limit: f64,
    /// The link whose level that is, or [`OWN_LIMIT`].
    pub(super) bottleneck: Link,
    /// All its bytes.
    pub(super) size: f32,
    pub(super) hops: SmallVec<[Hop; 4]>,
    /// The bytes that were left at `since`, and the rate at which they have moved from then on.
    pub(super) bytes: f64,
    pub(super) since: Time,
    pub(super) rate_since: f64,
    pub(super) end: Time,
    /// When it is next looked at: no later than its end.
    pub(super) alarm: Time,
    pub(super) owner: u32,
    pub(super) role: Role,
    pub(super) has_alarm: bool,
    /// Whether `end` is out of date.
    pub(super) is_changed: bool,
}

impl Flow {
    #[inline]
    pub(super) fn bytes_left(&self, now: Time) -> f64 {
        self.bytes - self.rate_since * (now - self.since).as_ps() as f64
    }

    /// Lets the bytes move at the present rate from `now` on.
    #[inline]
    pub(super) fn apply_rate(&mut self, now: Time) {
        if !nearly_equal(self.rate, self.rate_since) {
            (self.bytes, self.since, self.rate_since) = (self.bytes_left(now), now, self.rate);
        }
    }
}
