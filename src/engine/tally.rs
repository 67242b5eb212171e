//! What both engines count as they go, and how a run ends.

use super::dependencies::Dependencies;
use super::matching::Matcher;
use super::{Outcome, stuck};
use crate::base::units::counted;
use crate::schedule::OpId;
use crate::{Bytes, Error, Result, Schedule, Time};

/// The messages of a run.
#[derive(Default)]
pub(crate) struct Tally {
    messages: u64,
    bytes: u64,
    short_receives: u64,
    first_short_receive: Option<(OpId, OpId)>,
}

impl std::ops::Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            messages: self.messages + other.messages,
            bytes: self.bytes.saturating_add(other.bytes),
            short_receives: self.short_receives + other.short_receives,
            first_short_receive: self.first_short_receive.or(other.first_short_receive),
        }
    }
}

impl Tally {
    #[inline(always)]
    pub(crate) fn sent(&mut self, size: Bytes) {
        self.messages += 1;
        self.bytes = self.bytes.saturating_add(size.0);
    }

    pub(crate) fn sent_many(&mut self, messages: u64, bytes: u64) {
        self.messages = self.messages.saturating_add(messages);
        self.bytes = self.bytes.saturating_add(bytes);
    }

    #[inline(always)]
    pub(crate) fn matched(&mut self, send: OpId, size: Bytes, recv: OpId, room: Bytes) {
        if room < size {
            self.short_receives += 1;
            self.first_short_receive.get_or_insert((send, recv));
        }
    }

    /// The outcome, with no link bytes yet, of a run that has no event left.
    /// `is_rendezvous` tells the sends that finish only once they are matched.
    pub(crate) fn conclude<T: Copy>(
        self,
        schedule: &Schedule,
        dependencies: &Dependencies<'_>,
        matcher: &Matcher<T>,
        is_rendezvous: impl Fn(OpId) -> bool,
        finish_times: Vec<Time>,
    ) -> Result<Outcome> {
        if dependencies.finished() < schedule.operations() as u64 || !matcher.is_empty() {
            let (posted, unexpected) = (matcher.posted(), matcher.unexpected());
            return Err(stuck::diagnose(
                schedule,
                dependencies,
                &posted,
                &unexpected,
                &is_rendezvous,
            ));
        }
        self.outcome(schedule, finish_times)
    }

    /// The same for a run in which everything finished.
    pub(crate) fn outcome(self, schedule: &Schedule, finish_times: Vec<Time>) -> Result<Outcome> {
        if finish_times.contains(&Time::OVERFLOW) {
            return Err(Error::refused("the run overflows the clock, which ends at 213 days")
                .hint("bare times are nanoseconds, and G and O are nanoseconds a byte"));
        }
        if self.bytes == u64::MAX {
            return Err(Error::refused("the messages add up to more than 16 EiB"));
        }
        let short = self.first_short_receive.map(|(send, recv)| {
            format!(
                "{} smaller than the message, whose size was used; the first is {}, matched by {}",
                counted(self.short_receives, "receive"),
                schedule.describe(recv),
                schedule.describe(send)
            )
        });
        let Self { messages, bytes, .. } = self;
        Ok(Outcome {
            finish_times,
            messages,
            bytes,
            link_bytes: Vec::new(),
            class_bytes: Vec::new(),
            is_approximate: false,
            warnings: short.into_iter().collect(),
        })
    }
}
