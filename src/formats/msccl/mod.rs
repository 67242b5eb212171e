//! MSCCL XML.

use crate::dataflow::Proof;
use crate::files::Source;
use crate::patterns::Request;
use crate::{Error, Result, Schedule};

/// The options of this format.
#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
pub(crate) struct MscclOptions {}

pub(crate) fn recognises(_: &Source) -> bool {
    false
}

pub(crate) fn read(_: Source, _: &Request<'_>, _: &MscclOptions) -> Result<Schedule> {
    Err(Error::refused("not built yet"))
}

pub(crate) fn prove(_: Source, _: &Request<'_>, _: &MscclOptions) -> Result<Proof> {
    Err(Error::refused("not built yet"))
}
