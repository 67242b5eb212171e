//! Starts loading what the coming events will touch. Each rank's operations lie far from the next
//! rank's, so nearly every event would otherwise wait for memory. Nothing here changes a result.

use super::sharing::Sharing;
use super::{Engine, Event};
use crate::base::memory::prefetch;

/// How many events ahead a message is loaded, and then what it points to.
const FAR: usize = 12;
const NEAR: usize = 6;

impl<O, S: Sharing> Engine<'_, O, S> {
    /// Prefetches for the flows that end next in three stages, each of which reads what the last loaded.
    #[inline]
    pub(super) fn look_ahead_of_flows(&self) {
        let owner = |distance| self.sharing.upcoming_owner(distance);
        let message = |distance| self.messages.get(owner(distance)?);
        owner(3).inspect(|&id| self.messages.prefetch(id));
        if let Some(message) = message(1) {
            self.send_queues.prefetch(message.queue);
            self.dependencies.prefetch(message.send.op);
        }
        if let Some(message) = message(0) {
            self.send_queues.prefetch_interleaver(message.queue);
            self.schedule.prefetch_dependents(message.send.op);
        }
    }

    #[inline(always)]
    pub(super) fn look_ahead(&self) {
        if let Some(&(Event::Ready(id) | Event::Cleared(id) | Event::Receive(id))) =
            self.queue.upcoming(FAR)
        {
            self.messages.prefetch(id);
        }
        match self.queue.upcoming(NEAR) {
            Some(&Event::Done(task)) => {
                self.dependencies.prefetch(task.op);
                prefetch(&self.lanes, self.schedule.first_lane(task.rank.0) as usize);
            }
            Some(&Event::Ready(id)) => {
                self.schedule.prefetch(self.messages[id].send.op);
                self.matcher.prefetch(self.messages[id].to.0);
            }
            Some(&Event::Cleared(id)) => self.schedule.prefetch(self.messages[id].send.op),
            Some(&Event::Receive(id)) => {
                self.messages[id].recv.inspect(|&recv| self.schedule.prefetch(recv));
            }
            _ => {}
        }
    }
}
