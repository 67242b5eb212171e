//! The flags that choose a machine.

use crate::units::{Bytes, PerByte, Time};
use crate::{LogGops, Result, Topology};

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Machine")]
pub(super) struct MachineArgs {
    /// Latency; a bare number is nanoseconds [default: 2500]
    #[arg(short = 'L', long = "LogGOPS_L", value_name = "TIME")]
    latency: Option<Time>,
    /// Overhead per message [default: 1500]
    #[arg(short = 'o', long = "LogGOPS_o", value_name = "TIME")]
    overhead: Option<Time>,
    /// Gap between messages [default: 1000]
    #[arg(short = 'g', long = "LogGOPS_g", value_name = "TIME")]
    gap: Option<Time>,
    /// Gap per byte, or a rate such as 50GB/s [default: 6]
    #[arg(short = 'G', long = "LogGOPS_G", value_name = "TIME")]
    gap_per_byte: Option<PerByte>,
    /// Overhead per byte [default: 0]
    #[arg(short = 'O', long = "LogGOPS_O", value_name = "TIME")]
    overhead_per_byte: Option<PerByte>,
    /// Largest eager message [default: 65535]
    #[arg(short = 'S', long = "LogGOPS_S", value_name = "BYTES")]
    eager_limit: Option<Bytes>,
}

impl MachineArgs {
    pub(super) fn topology(&self) -> Result<Topology> {
        let default = LogGops::default();
        Ok(Topology::flat(LogGops {
            latency: self.latency.unwrap_or(default.latency),
            overhead: self.overhead.unwrap_or(default.overhead),
            gap: self.gap.unwrap_or(default.gap),
            gap_per_byte: self.gap_per_byte.unwrap_or(default.gap_per_byte),
            overhead_per_byte: self.overhead_per_byte.unwrap_or(default.overhead_per_byte),
            eager_limit: self.eager_limit.unwrap_or(default.eager_limit),
        }))
    }
}
