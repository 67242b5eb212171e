//! The queues in which the messages of one lane wait for one first link.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use crate::Time;

/// Lets one message out at a time.
#[derive(Default)]
pub(super) struct Outlet {
    /// Whether a message is leaving, or the outlet is due to open for one that waits.
    pub(super) is_taken: bool,
    /// The end of the gap after the last message.
    pub(super) free_at: Time,
    /// When the last rendezvous that has been matched joins the queue.
    pub(super) last_cleared: Time,
    /// The first and the last of the messages that wait, each of which names the next.
    pub(super) waiting: Option<(u32, u32)>,
}

/// Outlets come into being as they are used.
#[derive(Default)]
pub(super) struct Outlets {
    indices: FxHashMap<(u32, u32), u32>,
    outlets: Vec<Outlet>,
}

impl Outlets {
    #[inline]
    pub(super) fn of(&mut self, lane: u32, first_link: u32) -> u32 {
        *self.indices.entry((lane, first_link)).or_insert_with(|| {
            self.outlets.push(Outlet::default());
            self.outlets.len() as u32 - 1
        })
    }
}

impl Index<u32> for Outlets {
    type Output = Outlet;
    fn index(&self, index: u32) -> &Outlet {
        &self.outlets[index as usize]
    }
}

impl IndexMut<u32> for Outlets {
    fn index_mut(&mut self, index: u32) -> &mut Outlet {
        &mut self.outlets[index as usize]
    }
}
