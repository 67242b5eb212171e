//! The flows that cross one link.

use super::flow::FlowId;
use crate::base::memory::prefetch;

const NONE: u32 = u32::MAX;

/// A flow with its weight on the link. A vacant place has no weight, and names the next one.
#[derive(Clone, Copy, Debug)]
pub(super) struct User {
    pub(super) flow: FlowId,
    pub(super) weight: f32,
}

/// A user keeps its place, so that one that leaves touches no other.
#[derive(Clone, Debug)]
pub(super) struct Users {
    places: Vec<User>,
    count: u32,
    first_vacant: u32,
}

impl Default for Users {
    fn default() -> Self {
        Self { places: Vec::new(), count: 0, first_vacant: NONE }
    }
}

impl Users {
    /// Returns its place.
    #[inline]
    pub(super) fn add(&mut self, user: User) -> u32 {
        self.count += 1;
        let place = self.first_vacant;
        if let Some(vacant) = self.places.get_mut(place as usize) {
            self.first_vacant = std::mem::replace(vacant, user).flow;
            return place;
        }
        self.places.push(user);
        self.count - 1
    }

    #[inline]
    pub(super) fn remove(&mut self, place: u32) {
        self.count -= 1;
        if self.count == 0 {
            self.places.clear();
            self.first_vacant = NONE;
        } else {
            let next = std::mem::replace(&mut self.first_vacant, place);
            self.places[place as usize] = User { flow: next, weight: 0.0 };
        }
    }

    pub(super) fn len(&self) -> usize {
        self.count as usize
    }

    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = User> {
        self.places.iter().copied().filter(|user| user.weight > 0.0)
    }

    #[inline]
    pub(super) fn prefetch(&self) {
        [0, 8].into_iter().for_each(|place| prefetch(&self.places, place));
    }

    /// Closes the gaps if they outnumber the users by far, and reports each user's new place.
    #[inline]
    pub(super) fn compact(&mut self, mut moved: impl FnMut(FlowId, u32)) {
        if self.places.len() > 4 * self.count as usize + 16 {
            self.places.retain(|user| user.weight > 0.0);
            self.first_vacant = NONE;
            (0..).zip(&self.places).for_each(|(place, user)| moved(user.flow, place));
        }
    }
}
