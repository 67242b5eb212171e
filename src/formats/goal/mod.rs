//! GOAL, as text and in the binary form of txt2bin.

use crate::files::Source;
use crate::{Error, Result, Schedule};

pub(crate) fn read(_: Source) -> Result<Schedule> {
    Err(Error::refused("not built yet"))
}
