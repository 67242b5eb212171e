//! The event queue: a radix heap on time, a byte to a level.
//!
//! An event is filed under the highest byte in which its time differs from the present, so a push
//! is an append. A bucket is spread over the lower levels when its turn comes, unless it is small
//! or holds a single time: then it is sorted and served in place. The events that come next are
//! therefore known, and an engine can prefetch for them.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use crate::Time;

const BUCKETS: usize = 8 * 256;
/// A bucket up to this size is cheaper to sort than to spread.
const SORTED_BUCKET: usize = 64;
/// How far apart buckets may be that are served together. What is pushed into their range while
/// they are served takes the slow way.
const NEIGHBOURS: usize = 8;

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

    /// The time of the event that [`pop`](Self::pop) would return.
    pub(crate) fn next_time(&mut self) -> Option<Time> {
        if self.late_comes_first() {
            return self.late.peek().map(|event| event.time);
        }
        if self.position == self.current.len() {
            self.refill()?;
        }
        Some(self.current[self.position].time)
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
        self.lists[usize::from(self.buckets[bucket]) - 1].push(event);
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

    /// Replaces `current`, which has been served, by the earliest events.
    #[inline(never)]
    fn refill(&mut self) -> Option<()> {
        loop {
            let bucket = self.earliest_bucket()?;
            // Otherwise every list would in time grow to the size of the largest bucket.
            if self.current.capacity() > 4 * self.current.len() + 4096 {
                self.current = Vec::new();
            }
            self.current.clear();
            self.position = 0;
            let list = self.close(bucket);
            std::mem::swap(&mut self.current, &mut self.lists[list]);

            let times = self.current.iter().map(|event| event.time.as_ps());
            let (first, last) =
                times.fold((u64::MAX, 0), |(first, last), time| (time.min(first), time.max(last)));
            if first == last || self.current.len() <= SORTED_BUCKET {
                // The stable sort is the one that merges runs which are in order already.
                self.current.sort_by_key(Event::key);
                self.add_neighbours(bucket);
                self.horizon = self.current.last()?.time.as_ps();
                return Some(());
            }
            self.horizon = first;
            let events = std::mem::take(&mut self.current);
            events.iter().for_each(|&event| self.file(event));
            self.current = events;
        }
    }

    /// Adds the small buckets just after `bucket`, so that there is something to look ahead to.
    fn add_neighbours(&mut self, bucket: usize) {
        let is_near = |next: &usize| next / 256 == bucket / 256 && next - bucket <= NEIGHBOURS;
        while let Some(next) = self.earliest_bucket().filter(is_near)
            && self.lists[usize::from(self.buckets[next]) - 1].len() <= SORTED_BUCKET
        {
            let list = self.close(next);
            self.lists[list].sort_by_key(Event::key);
            self.current.append(&mut self.lists[list]);
        }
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
                    assert_eq!(queue.next_time(), heap.peek().map(|event| event.time));
                    let popped = queue.pop();
                    assert_eq!(popped.map(|event| event.what), heap.pop().map(|event| event.what));
                    let Some(event) = popped else { break };
                    now = event.time.as_ps();
                }
            }
        }
    }
}
