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

/// A warning for each flag marked as given in vain to `subject`.
pub(crate) fn unused_flags(subject: &str, flags: &[(&str, bool)]) -> Vec<String> {
    let unused = flags.iter().filter(|(_, unused)| *unused);
    unused.map(|(flag, _)| format!("{flag} has no effect on {subject}")).collect()
}
