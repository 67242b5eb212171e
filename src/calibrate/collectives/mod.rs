//! Fits a topology's `[gpu]` table to timings of collectives.

use super::Calibration;
use super::score::Point;
use crate::patterns::collectives::{Collective, CollectiveOptions, Datatype, Launch};
use crate::{Bytes, Error, Limits, Result, Time, Topology};

/// One measured collective.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Row {
    pub(crate) collective: Collective,
    pub(crate) ranks: u32,
    pub(crate) nodes: u32,
    /// The `size` column of nccl-tests.
    pub(crate) bytes: Bytes,
    pub(crate) launch: Launch,
    pub(crate) datatype: Datatype,
    pub(crate) measured: Time,
}

/// Every row beside its prediction. `options` may force an algorithm, a protocol or rings.
pub(crate) fn compare(
    _: &Topology,
    _: &[Row],
    _: &CollectiveOptions,
    _: &Limits,
) -> Result<Vec<Point>> {
    Err(Error::refused("not built yet"))
}

/// Fits `start` to the rows, which the points follow in order.
pub(crate) fn fit(
    _: &Topology,
    _: &[Row],
    _: &CollectiveOptions,
    _: &Limits,
) -> Result<Calibration> {
    Err(Error::refused("not built yet"))
}
