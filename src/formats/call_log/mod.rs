//! Logs of the calls that a job made to NCCL or RCCL.

use crate::files::Source;
use crate::patterns::Request;
use crate::patterns::collectives::CollectiveOptions;
use crate::{Error, Result, Schedule};

/// The options of this format.
#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
pub(crate) struct CallLogOptions {}

pub(crate) fn recognises(_: &Source) -> bool {
    false
}

/// `others` are the logs of the other processes.
pub(crate) fn read(
    _first: Source,
    _others: &[std::path::PathBuf],
    _: &Request<'_>,
    _: &CallLogOptions,
    _: &CollectiveOptions,
) -> Result<Schedule> {
    Err(Error::refused("not built yet"))
}
