//! Which row of a timeline shows what: a lane, a rank, or several ranks together.

use crate::Schedule;
use crate::analysis::Recording;
use crate::schedule::OpId;

/// Up to this many rows stand apart, and may show lanes.
const MOST_DISTINCT: u32 = 64;
const MOST_ROWS: u32 = 128;

/// Heights are in ranks: rank `r` reaches from `r - 0.5` to `r + 0.5`.
pub(super) struct Rows<'a> {
    schedule: &'a Schedule,
    /// 1 unless `ranks_per_row` is.
    rows_per_rank: u32,
    ranks_per_row: u32,
}

impl<'a> Rows<'a> {
    pub(super) fn new(run: &Recording<'a>) -> Self {
        let (schedule, ranks) = (run.schedule, run.schedule.ranks());
        let lanes = (0..ranks).map(|rank| schedule.lanes(rank).len() as u32).max().unwrap_or(1);
        let rows_per_rank = if ranks.saturating_mul(lanes) <= MOST_DISTINCT { lanes } else { 1 };
        Self { schedule, rows_per_rank, ranks_per_row: ranks.div_ceil(MOST_ROWS) }
    }

    pub(super) fn count(&self) -> u32 {
        self.schedule.ranks().div_ceil(self.ranks_per_row) * self.rows_per_rank
    }

    pub(super) fn are_distinct(&self) -> bool {
        self.count() <= MOST_DISTINCT
    }

    /// In pixels.
    pub(super) fn height(&self) -> f64 {
        (f64::from(self.count()) * 30.0).clamp(120.0, 400.0)
    }

    /// The row of an operation of `rank`.
    pub(super) fn of(&self, rank: u32, op: OpId) -> u32 {
        let lane = self.schedule.op(op).lane_index() % self.rows_per_rank;
        rank / self.ranks_per_row * self.rows_per_rank + lane
    }

    /// The first rank of a row, and how many it shows.
    pub(super) fn ranks(&self, row: u32) -> (u32, u32) {
        let first = row / self.rows_per_rank * self.ranks_per_row;
        (first, self.ranks_per_row.min(self.schedule.ranks() - first))
    }

    /// The top and the bottom of a row.
    pub(super) fn extent(&self, row: u32) -> (f64, f64) {
        let (first, count) = self.ranks(row);
        let gap = if self.are_distinct() { 0.36 } else { 0.0 };
        let height = (f64::from(count) - gap) / f64::from(self.rows_per_rank);
        let top = f64::from(first) - 0.5 + gap / 2.0 + f64::from(row % self.rows_per_rank) * height;
        (top, top + height)
    }

    pub(super) fn centre(&self, rank: u32, op: OpId) -> f64 {
        let (top, bottom) = self.extent(self.of(rank, op));
        top.midpoint(bottom)
    }
}
