//! Short-lived records in one array, so that a run allocates no more than it holds at once.

use std::ops::{Index, IndexMut};

use crate::base::memory::{prefetch_whole, reserve_large};

/// The slot freed last, which is likeliest to be in the cache, is used first.
pub(super) struct Slab<T> {
    slots: Vec<T>,
    free: Vec<u32>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: Vec::new() }
    }
}

impl<T: Copy> Slab<T> {
    #[inline]
    pub(super) fn insert(&mut self, value: T) -> u32 {
        if let Some(index) = self.free.pop() {
            self[index] = value;
            return index;
        }
        reserve_large(&mut self.slots, 1);
        self.slots.push(value);
        self.slots.len() as u32 - 1
    }

    #[inline]
    pub(super) fn get(&self, index: u32) -> Option<&T> {
        self.slots.get(index as usize)
    }

    #[inline]
    pub(super) fn prefetch(&self, index: u32) {
        prefetch_whole(&self.slots, index as usize);
    }

    #[inline]
    pub(super) fn remove(&mut self, index: u32) -> T {
        self.free.push(index);
        self[index]
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;
    fn index(&self, index: u32) -> &T {
        &self.slots[index as usize]
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    fn index_mut(&mut self, index: u32) -> &mut T {
        &mut self.slots[index as usize]
    }
}
