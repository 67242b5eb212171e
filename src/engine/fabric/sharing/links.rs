//! Each link's load, and when its flows' rates must be revised.
//!
//! A link is *in balance* if it is not overloaded, and has no room for the flows that it holds
//! back. With no tolerance, a link that is out of balance is revised at once. With one, the bytes
//! that it carries too many or too few add up to its *backlog*, and it is revised only before that
//! outgrows its allowance. One revision then serves many starts and ends, and repays the backlog.
//!
//! A link is *due* if it must be revised now. Its *alarm* is a later time at which that is checked.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hint::select_unpredictable;
use std::ops::{Index, IndexMut};

use crate::Time;
use crate::base::ids::Link;
use crate::base::memory::prefetch;
use crate::engine::queue::{Event, EventQueue};

/// A load this close to the capacity, as a part of it, is off by rounding errors alone.
const ROUNDING: f64 = 1e-13;
/// Marks a link that waits in [`Links::due`].
const DUE: f64 = f64::NEG_INFINITY;

/// Rates are bytes a picosecond, and times picoseconds. It fills one cache line.
#[derive(Clone, Debug)]
#[repr(align(64))]
pub(super) struct LinkState {
    pub(super) capacity: f64,
    /// The rate of the flows whose bottleneck it is, or infinity if there are none.
    pub(super) level: f64,
    /// The number of those flows.
    pub(super) held: u32,
    /// What it carries for its smallest flow, or less.
    pub(super) least_bytes: f32,
    /// Its load less its capacity.
    pub(super) excess: f64,
    /// What its flows had still to send over it at `since`.
    pub(super) pending_bytes: f64,
    /// The bytes that it had carried beyond its capacity at `since`. Negative if its flows were
    /// held back while it had room.
    pub(super) backlog: f64,
    since: f64,
    /// When it is next looked at.
    alarm: f64,
}

impl LinkState {
    pub(super) fn idle(capacity: f64) -> Self {
        Self {
            capacity,
            level: f64::INFINITY,
            held: 0,
            least_bytes: f32::INFINITY,
            excess: -capacity,
            pending_bytes: 0.0,
            backlog: 0.0,
            since: 0.0,
            alarm: f64::INFINITY,
        }
    }

    /// Notes that a flow has left it or found another bottleneck.
    #[inline(always)]
    pub(super) fn release(&mut self, was_held: bool) {
        self.held -= u32::from(was_held);
        self.level = select_unpredictable(self.held == 0, f64::INFINITY, self.level);
    }

    #[inline(always)]
    fn advance(&mut self, now: f64) {
        let elapsed = now - std::mem::replace(&mut self.since, now);
        self.pending_bytes -= (self.capacity + self.excess) * elapsed;
        let backlog = self.backlog + self.excess * elapsed;
        // Room that no flow waits for works off a backlog, but cannot be saved for later.
        let floor = lesser(self.backlog, 0.0);
        self.backlog = select_unpredictable((self.held == 0) & (backlog < floor), floor, backlog);
    }

    /// If the backlog would outgrow the allowance before the alarm, how soon.
    #[inline(always)]
    fn time_left(&self, tolerance: f64) -> Option<f64> {
        let growth = self.excess.abs();
        let room = self.allowance(tolerance) - self.backlog * 1f64.copysign(self.excess);
        // Plain `&`, because branches on these would be mispredicted.
        let is_urgent = ((self.held > 0) | (self.excess > 0.0))
            & (growth > ROUNDING * self.capacity)
            & (growth * (self.alarm - self.since) > room);
        is_urgent.then(|| room / growth)
    }

    /// The largest backlog, either way. Each flow's part of it is at most `tolerance` of its size,
    /// and it shrinks to nothing as the link runs out of work.
    #[inline]
    fn allowance(&self, tolerance: f64) -> f64 {
        let by_size = f64::from(self.least_bytes) * f64::from(self.held.max(1));
        tolerance * lesser(by_size, self.pending_bytes)
    }
}

/// Unlike `f64::min`, this is one instruction.
#[inline(always)]
pub(super) fn lesser<T: PartialOrd>(a: T, b: T) -> T {
    if a < b { a } else { b }
}

/// A round time in the last quarter of the `wait` from `now`. Alarms that need no exact time thus
/// come together, which is far cheaper than one at a time.
#[inline]
pub(super) fn round_time_within(now: Time, wait: Time) -> Time {
    let grain = 1 << (wait.as_ps() / 4).max(1).ilog2();
    Time::from_ps((now + wait).as_ps() & !(grain - 1))
}

/// All links, with those that need revising.
pub(super) struct Links {
    states: Vec<LinkState>,
    now: Time,
    now_ps: f64,
    /// See [`LinkState::allowance`].
    pub(super) tolerance: f64,
    /// Lowest level first, since a revision mostly disturbs higher levels. Positive floats order as
    /// their bits do.
    due: BinaryHeap<Reverse<(u64, Link)>>,
    /// An entry is stale unless its time is its link's `alarm`.
    alarms: EventQueue<Link>,
}

impl Links {
    pub(super) fn new(capacities: impl Iterator<Item = f64>) -> Self {
        let states = capacities.map(LinkState::idle).collect();
        let (now, now_ps, tolerance) = Default::default();
        Self { states, now, now_ps, tolerance, due: BinaryHeap::new(), alarms: EventQueue::new() }
    }

    pub(super) fn push(&mut self, capacity: f64) -> Link {
        self.states.push(LinkState::idle(capacity));
        Link(self.states.len() as u32 - 1)
    }

    pub(super) fn set_time(&mut self, now: Time) {
        (self.now, self.now_ps) = (now, now.as_ps() as f64);
    }

    /// A link as it is now.
    #[inline]
    pub(super) fn current(&mut self, link: Link) -> &mut LinkState {
        let state = &mut self.states[link];
        state.advance(self.now_ps);
        state
    }

    /// Changes a link, and sees that it is revised before its backlog outgrows its allowance.
    #[inline(always)]
    pub(super) fn change(&mut self, link: Link, change: impl FnOnce(&mut LinkState)) {
        let state = &mut self.states[link];
        state.advance(self.now_ps);
        change(state);
        if let Some(wait) = state.time_left(self.tolerance) {
            self.set_alarm(link, wait);
        }
    }

    fn set_alarm(&mut self, link: Link, wait: f64) {
        if self.tolerance == 0.0 || wait < 1.0 {
            return self.make_due(link);
        }
        let time = round_time_within(self.now, Time::from_ps(wait as i64 as u64));
        if time <= self.now {
            // The clock has overflowed, which the run reports when it ends.
            return self.make_due(link);
        }
        self.states[link].alarm = time.as_ps() as f64;
        self.alarms.push(Event { time, order: 0, what: link });
    }

    pub(super) fn make_due(&mut self, link: Link) {
        if std::mem::replace(&mut self.states[link].alarm, DUE) != DUE {
            self.due.push(Reverse((self.states[link].level.to_bits(), link)));
        }
    }

    /// Whether a link has carried too much for one of its flows to end now. If so, it becomes due.
    #[inline]
    pub(super) fn is_overdrawn(&mut self, link: Link) -> bool {
        let tolerance = self.tolerance;
        let state = self.current(link);
        // Ends are rounded to picoseconds, so a picosecond's bytes are no error.
        let is_overdrawn = state.backlog > state.allowance(tolerance).max(0.0) + state.capacity;
        if is_overdrawn {
            self.make_due(link);
        }
        is_overdrawn
    }

    /// Starts a link afresh when its last flow has gone, so that rounding errors do not add up.
    #[inline]
    pub(super) fn reset(&mut self, link: Link) {
        let state = &mut self.states[link];
        *state = LinkState { alarm: state.alarm, ..LinkState::idle(state.capacity) };
    }

    /// The next link to revise now.
    #[inline]
    pub(super) fn next_due(&mut self) -> Option<Link> {
        while self.due.is_empty() {
            self.alarms.next_time().filter(|&time| time <= self.now)?;
            let Event { time, what: link, .. } = self.alarms.pop()?;
            self.upcoming(4).inspect(|&later| self.prefetch(later));
            if self.states[link].alarm == time.as_ps() as f64 {
                self.check(link);
            }
        }
        let Reverse((_, link)) = self.due.pop()?;
        self.states[link].alarm = f64::INFINITY;
        Some(link)
    }

    /// A link that is likely to be revised soon, to prefetch for.
    #[inline]
    pub(super) fn upcoming(&self, distance: usize) -> Option<Link> {
        self.alarms.upcoming(distance).copied()
    }

    /// Answers an alarm. The imbalance that set it may have passed.
    fn check(&mut self, link: Link) {
        let tolerance = self.tolerance;
        let state = self.current(link);
        state.alarm = f64::INFINITY;
        let is_out_of_balance = state.held > 0 || state.excess > 0.0;
        let backlog = state.backlog * 1f64.copysign(state.excess);
        match is_out_of_balance && backlog >= 0.5 * state.allowance(tolerance) {
            true => self.make_due(link),
            false => self.change(link, |_| {}),
        }
    }

    /// No link becomes due before this time.
    pub(super) fn next_alarm(&mut self) -> Option<Time> {
        self.alarms.next_time()
    }

    #[inline]
    pub(super) fn prefetch(&self, link: Link) {
        prefetch(&self.states, link.index());
    }
}

impl Index<Link> for Links {
    type Output = LinkState;
    fn index(&self, link: Link) -> &LinkState {
        &self.states[link]
    }
}

impl IndexMut<Link> for Links {
    fn index_mut(&mut self, link: Link) -> &mut LinkState {
        &mut self.states[link]
    }
}
