//! Schedgen's patterns.

use super::Request;
use crate::schedule::Generator;
use crate::{Error, Result};

/// The options of these patterns.
#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
pub(crate) struct MpiOptions {}

/// The patterns, each under its main name.
pub(crate) const NAMES: &[&str] = &[];

/// Whether `name` is one of the patterns, in any of its spellings.
pub(crate) fn knows(name: &str) -> bool {
    NAMES.contains(&name)
}

pub(crate) fn generator(_name: &str, _: &Request<'_>, _: &MpiOptions) -> Result<Generator> {
    Err(Error::refused("not built yet"))
}
