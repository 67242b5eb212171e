//! The messages that have been sent and not matched yet.

use std::ops::{Index, IndexMut};

use crate::Time;
use crate::memory::{prefetch, reserve_large};
use crate::schedule::Op;

#[derive(Clone, Copy)]
pub(super) struct InFlight {
    /// A copy, because the original lies on a page of its sender's that has gone cold.
    pub(super) send: Op,
    /// The lane that handles it, once it has arrived.
    pub(super) lane: Option<u32>,
    /// When it frees that lane, once it has been handled.
    pub(super) handled: Time,
}

#[derive(Default)]
pub(super) struct Messages {
    places: Vec<InFlight>,
    vacant: Vec<u32>,
}

impl Messages {
    /// Returns the message's place.
    #[inline(always)]
    pub(super) fn add(&mut self, send: &Op) -> u32 {
        let message = InFlight { send: *send, lane: None, handled: Time::ZERO };
        if let Some(place) = self.vacant.pop() {
            self[place] = message;
            return place;
        }
        reserve_large(&mut self.places, 1);
        self.places.push(message);
        self.places.len() as u32 - 1
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, place: u32) -> InFlight {
        self.vacant.push(place);
        self[place]
    }

    #[inline(always)]
    pub(super) fn get(&self, place: u32) -> Option<&InFlight> {
        self.places.get(place as usize)
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, place: u32) {
        prefetch(&self.places, place as usize);
    }
}

impl Index<u32> for Messages {
    type Output = InFlight;

    fn index(&self, place: u32) -> &InFlight {
        &self.places[place as usize]
    }
}

impl IndexMut<u32> for Messages {
    fn index_mut(&mut self, place: u32) -> &mut InFlight {
        &mut self.places[place as usize]
    }
}
