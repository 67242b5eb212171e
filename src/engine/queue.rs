//! The event queue: a radix heap on time, a byte to a level.
//!
//! An event is filed under the highest byte in which its time differs from the present, so a push
//! is an append. A bucket is spread over the lower levels when its turn comes, unless it is small
//! or holds a single time: then it is sorted and served in place. The events that come next are
//! therefore known, and an engine can prefetch for them.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use crate::Time;
use crate::base::memory::prefetch;

const BUCKETS: usize = 8 * 256;
/// A bucket up to this size is cheaper to sort than to spread.
const SMALL_BUCKET: usize = 128;
/// How far apart buckets may be that are served together. What is pushed into their range while
/// they are served takes the slow way.
const NEIGHBOURS: usize = 12;

/// Events run in order of `time`, then of `order`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Event<T> {
    pub(crate) time: Time,
    pub(crate) order: u32,
    pub(crate) what: T,
}

impl<T> Event<T> {
    #[inline(always)]
    fn key(&self) -> u128 {
        u128::from(self.time.as_ps()) << 64 | u128::from(self.order)
    }
}

/// Reversed, so that a `BinaryHeap` yields the earliest.
impl<T> Ord for Event<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.key().cmp(&self.key())
    }
}

impl<T> PartialOrd for Event<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Event<T> {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl<T> Eq for Event<T> {}

/// Pending events. Any time may be pushed, even one before the last that was popped.
pub(crate) struct EventQueue<T> {
    /// Sorted; the part from `position` on is pending.
    current: Vec<Event<T>>,
    position: usize,
    /// Events up to `horizon` that came too late for their place in `current`.
    late: BinaryHeap<Event<T>>,
    /// Buckets hold what comes after this time.
    horizon: u64,
    /// For each bucket, one more than its index in `lists`; 0 if it is empty.
    buckets: Box<[u16; BUCKETS]>,
    occupied: [u64; BUCKETS / 64],
    occupied_words: u32,
    lists: Vec<Vec<Event<T>>>,
    /// Emptied lists, the one most likely to be in the cache last.
    spare: Vec<u16>,
    /// Room for sorting.
    keys: Vec<u64>,
}

impl<T: Copy> EventQueue<T> {
    pub(crate) fn new() -> Self {
        Self {
            current: Vec::new(),
            position: 0,
            late: BinaryHeap::new(),
            horizon: 0,
            buckets: Box::new([0; BUCKETS]),
            occupied: [0; BUCKETS / 64],
            occupied_words: 0,
            lists: Vec::new(),
            spare: Vec::new(),
            keys: Vec::new(),
        }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, event: Event<T>) {
        if event.time.as_ps() > self.horizon {
            self.file(event);
        } else if self.current.last().is_none_or(|last| last.key() <= event.key()) {
            self.current.push(event);
        } else {
            self.late.push(event);
        }
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<Event<T>> {
        if !self.late.is_empty() && self.late_comes_first() {
            return self.late.pop();
        }
        if self.position == self.current.len() {
            self.refill()?;
        }
        self.position += 1;
        Some(self.current[self.position - 1])
    }

    /// The next event, unless it is later than `last`. Later buckets are left as they are, since
    /// more may be pushed before them.
    #[inline(always)]
    pub(crate) fn pop_until(&mut self, last: Time) -> Option<Event<T>> {
        let is_due = |time: Time| time <= last;
        if self.position == self.current.len() && self.late.is_empty() {
            self.lower_bound().filter(|&time| is_due(time))?;
        }
        self.next_time().filter(|&time| is_due(time)).and_then(|_| self.pop())
    }

    /// A time before which no event is due, if any is pending.
    pub(crate) fn lower_bound(&mut self) -> Option<Time> {
        if self.position < self.current.len() || !self.late.is_empty() {
            return self.next_time();
        }
        let bucket = self.earliest_bucket()?;
        let shift = 8 * (bucket / 256);
        Some(Time::from_ps((((self.horizon >> shift) & !255) | (bucket as u64 % 256)) << shift))
    }

    /// The time of the event that [`pop`](Self::pop) would return.
    #[inline(always)]
    pub(crate) fn next_time(&mut self) -> Option<Time> {
        if self.late_comes_first() {
            return self.late.peek().map(|event| event.time);
        }
        if self.position == self.current.len() {
            self.earliest_bucket()?;
            self.refill()?;
        }
        Some(self.current[self.position].time)
    }

    /// Whether `event` is sure to come before all that are pending.
    #[inline(always)]
    pub(crate) fn would_lead(&self, event: &Event<T>) -> bool {
        let next = self.current.get(self.position);
        event.time.as_ps() <= self.horizon
            && self.late.is_empty()
            && next.is_none_or(|next| event.key() <= next.key())
    }

    /// An event that is about `distance` pops away, if one is known yet.
    #[inline(always)]
    pub(crate) fn upcoming(&self, distance: usize) -> Option<&T> {
        self.current.get(self.position + distance).map(|event| &event.what)
    }

    #[inline(always)]
    fn late_comes_first(&self) -> bool {
        let next = self.current.get(self.position);
        self.late.peek().is_some_and(|late| next.is_none_or(|next| late.key() < next.key()))
    }

    #[inline(always)]
    fn file(&mut self, event: Event<T>) {
        let time = event.time.as_ps();
        let level = ((time ^ self.horizon) | 1).ilog2() / 8;
        let bucket = (level as usize * 256 + usize::from((time >> (8 * level)) as u8)) % BUCKETS;
        if self.buckets[bucket] == 0 {
            self.open(bucket);
        }
        let list = &mut self.lists[usize::from(self.buckets[bucket]) - 1];
        list.push(event);
        // Too many lists grow at once for the processor to follow them.
        prefetch(list.spare_capacity_mut(), 4);
    }

    #[inline]
    fn open(&mut self, bucket: usize) {
        self.occupied[bucket / 64] |= 1 << (bucket % 64);
        self.occupied_words |= 1 << (bucket / 64);
        self.buckets[bucket] = self.spare.pop().unwrap_or_else(|| {
            self.lists.push(Vec::new());
            self.lists.len() as u16
        });
    }

    fn earliest_bucket(&self) -> Option<usize> {
        let word = self.occupied_words.trailing_zeros() as usize;
        Some(word * 64 + self.occupied.get(word)?.trailing_zeros() as usize)
    }

    /// Marks a bucket empty, and returns the index of its list, which the caller must empty.
    fn close(&mut self, bucket: usize) -> usize {
        self.occupied[bucket / 64] &= !(1 << (bucket % 64));
        self.occupied_words &= !(u32::from(self.occupied[bucket / 64] == 0) << (bucket / 64));
        let list = std::mem::take(&mut self.buckets[bucket]);
        self.spare.push(list);
        usize::from(list) - 1
    }

    fn list(&self, bucket: usize) -> &[Event<T>] {
        &self.lists[usize::from(self.buckets[bucket]) - 1]
    }

    /// Replaces `current`, which has been served, by the earliest events.
    #[inline(never)]
    fn refill(&mut self) -> Option<()> {
        // Otherwise every list would in time grow to the size of the largest bucket.
        if self.current.capacity() > 4 * self.current.len() + 4096 {
            self.current = Vec::new();
        }
        self.current.clear();
        self.position = 0;
        while self.current.is_empty() {
            let bucket = self.earliest_bucket()?;
            if self.is_small(bucket) {
                self.take_small(bucket)
            } else {
                self.take_or_spread(bucket)
            }
        }
        self.horizon = self.current.last()?.time.as_ps();
        Some(())
    }

    /// Whether a bucket's events fit the keys of [`take_small`](Self::take_small).
    fn is_small(&self, bucket: usize) -> bool {
        bucket < 4 * 256 && self.list(bucket).len() <= SMALL_BUCKET
    }

    /// Takes the small buckets from `first` on, so that there is something to look ahead to.
    fn take_small(&mut self, first: usize) {
        let is_near = |bucket: usize| bucket / 256 == first / 256 && bucket - first <= NEIGHBOURS;
        while let Some(bucket) =
            self.earliest_bucket().filter(|&it| is_near(it) && self.is_small(it))
        {
            let list = self.close(bucket);
            let events = &mut self.lists[list];
            // Plain integers sort without branches: three bytes of time, the order, the index.
            let key = |(index, event): (u64, &Event<T>)| {
                event.time.as_ps() << 40 | u64::from(event.order) << 8 | index
            };
            self.keys.clear();
            self.keys.extend((0..).zip(events.iter()).map(key));
            self.keys.sort_unstable();
            self.current.extend(self.keys.iter().map(|&key| events[usize::from(key as u8)]));
            events.clear();
        }
    }

    /// Takes a bucket that holds a single time, and spreads any other over the lower levels.
    fn take_or_spread(&mut self, bucket: usize) {
        let list = self.close(bucket);
        let mut events =
            std::mem::replace(&mut self.lists[list], std::mem::take(&mut self.current));
        let times = events.iter().map(|event| event.time.as_ps());
        let (first, last) =
            times.fold((u64::MAX, 0), |(first, last), time| (time.min(first), time.max(last)));
        if first == last {
            // The stable sort is the one that merges runs which are in order already.
            events.sort_by_key(|event| event.order);
        } else {
            self.horizon = first;
            events.drain(..).for_each(|event| self.file(event));
        }
        self.current = events;
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn agrees_with_a_binary_heap() {
        for seed in 0..60 {
            let mut random = ChaCha8Rng::seed_from_u64(seed);
            let (mut queue, mut heap) = (EventQueue::new(), BinaryHeap::new());
            let (mut now, grain) = (0u64, 1 << (seed % 4 * 9));
            for count in 0..3000u32 {
                let delay = random.random_range(0..2 << (seed % 30)) * grain;
                let time = Time::from_ps((now + delay).saturating_sub(grain));
                let event = Event { time, order: count.reverse_bits(), what: count };
                queue.push(event);
                heap.push(event);
                while random.random_ratio(if count == 2999 { 9 } else { 4 }, 9) {
                    let next = heap.peek().map(|event| event.time);
                    let bound = queue.lower_bound();
                    assert!(bound <= next && bound.is_some() == next.is_some());
                    assert_eq!(queue.next_time(), next);
                    let popped = queue.pop();
                    assert_eq!(popped.map(|event| event.what), heap.pop().map(|event| event.what));
                    let Some(event) = popped else { break };
                    now = event.time.as_ps();
                }
            }
        }
    }
}
