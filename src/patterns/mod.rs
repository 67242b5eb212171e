//! Schedules that are generated: MPI patterns, halo exchanges and GPU collectives.

pub(crate) mod collectives;
pub(crate) mod halo;
pub(crate) mod mpi;

use crate::{Bytes, Limits, Topology};

/// What the user asked of any pattern or input file, beside its own options.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request<'a> {
    pub(crate) ranks: Option<u32>,
    pub(crate) size: Option<Bytes>,
    pub(crate) root: Option<u32>,
    pub(crate) seed: u64,
    pub(crate) topology: &'a Topology,
    pub(crate) limits: &'a Limits,
}
