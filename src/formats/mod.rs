//! One reader for each format of schedule.

pub(crate) mod call_log;
mod chunked;
pub(crate) mod goal;
pub(crate) mod liballprof;
pub(crate) mod msccl;
pub(crate) mod mscclpp;
