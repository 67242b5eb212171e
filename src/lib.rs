//! Predicts how long HPC and AI communication takes, and why.

#![allow(dead_code, unused_imports)]

mod analysis;
mod calibrate;
#[doc(hidden)]
pub mod cli;
mod dataflow;
mod engine;
mod error;
mod files;
mod formats;
mod limits;
mod measured;
mod memory;
mod native;
mod patterns;
mod predict;
mod random;
mod report;
#[cfg(test)]
#[path = "../tests/integration/support/requirements.rs"]
mod requirements;
mod schedule;
mod sweep;
mod topology;
mod units;
mod workload;

pub use engine::{Outcome, simulate};
pub use error::{Error, ErrorKind, Result};
pub use limits::Limits;
pub use schedule::{OpHandle, Operation, RankBuilder, Schedule};
pub use topology::{LogGops, Topology};
pub use units::{Bytes, PerByte, Time};
