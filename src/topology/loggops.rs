//! The six parameters of the LogGOPS model.

use crate::units::{Bytes, PerByte, Time};

/// The parameters of a flat machine. The defaults are LogGOPSim's.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct LogGops {
    /// L, the time that a message's first byte travels.
    pub latency: Time,
    /// o, the time that a message holds a lane at each end.
    pub overhead: Time,
    /// g, the least time between two messages on one NIC.
    pub gap: Time,
    /// G, the time that each further byte holds a NIC.
    pub gap_per_byte: PerByte,
    /// O, the time that each further byte holds a lane.
    pub overhead_per_byte: PerByte,
    /// S, the largest message that is sent without waiting for its receive.
    pub eager_limit: Bytes,
}

impl Default for LogGops {
    fn default() -> Self {
        Self {
            latency: Time::from_ns(2500),
            overhead: Time::from_ns(1500),
            gap: Time::from_ns(1000),
            gap_per_byte: PerByte::from_ns(6.0),
            overhead_per_byte: PerByte::ZERO,
            eager_limit: Bytes(65535),
        }
    }
}

impl LogGops {
    /// The body of a `[flat]` table, with every digit.
    pub(super) fn to_toml(self) -> String {
        let [latency, overhead, gap] = [self.latency, self.overhead, self.gap].map(Time::exact_ns);
        format!(
            "L = \"{latency}ns\"\no = \"{overhead}ns\"\ng = \"{gap}ns\"\n\
             G = \"{}ns/B\"\nO = \"{}ns/B\"\nS = \"{}B\"\n",
            self.gap_per_byte.as_ns(),
            self.overhead_per_byte.as_ns(),
            self.eager_limit.0
        )
    }
}
