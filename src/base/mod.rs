//! What every module shares: units, errors, limits, options and files. Nothing here knows the domain.

pub(crate) mod call;
pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod hash;
pub(crate) mod ids;
pub(crate) mod limits;
pub(crate) mod memo;
pub(crate) mod memory;
pub(crate) mod options;
pub(crate) mod random;
pub(crate) mod statistics;
pub(crate) mod table;
pub(crate) mod units;
