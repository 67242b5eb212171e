//! Starts loading what the coming steps will touch. Each rank's operations lie far from the next
//! rank's, so nearly every step would otherwise wait for memory. Nothing here changes a result.

use super::{Engine, Step};

/// How many steps ahead a message is loaded, and then what it points to.
const FAR: usize = 12;
const NEAR: usize = 6;

impl<O, S> Engine<'_, O, S> {
    #[inline(always)]
    pub(super) fn look_ahead(&self) {
        if let Some(&(Step::Ready(id) | Step::Cleared(id) | Step::Receive(id))) =
            self.queue.upcoming(FAR)
        {
            self.messages.prefetch(id);
        }
        match self.queue.upcoming(NEAR) {
            Some(&Step::Done(task)) => self.dependencies.prefetch(task.op),
            Some(&Step::Ready(id)) => {
                self.schedule.prefetch(self.messages[id].send.op);
                self.matcher.prefetch(self.messages[id].to);
            }
            Some(&Step::Cleared(id)) => self.schedule.prefetch(self.messages[id].send.op),
            Some(&Step::Receive(id)) => {
                self.messages[id].recv.inspect(|&recv| self.schedule.prefetch(recv));
            }
            _ => {}
        }
    }
}
