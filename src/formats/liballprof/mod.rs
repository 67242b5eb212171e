//! MPI traces of liballprof.

use crate::files::Source;
use crate::patterns::Request;
use crate::{Error, Result, Schedule};

/// The options of this format.
#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
pub(crate) struct TraceOptions {}

pub(crate) fn recognises(_: &Source) -> bool {
    false
}

pub(crate) fn read(_: Source, _: &Request<'_>, _: &TraceOptions) -> Result<Schedule> {
    Err(Error::refused("not built yet"))
}
