//! Which row of a timeline shows what: some lanes of a rank, a rank, or several ranks together.

use crate::engine::observer::Resource;
use crate::schedule::{Kind, OpId};
use crate::study::explain::Recording;
use crate::{Schedule, Time};

/// Up to this many rows stand apart, and may show lanes.
const MOST_DISTINCT: u32 = 64;
const MOST_ROWS: u32 = 128;

/// Heights are in ranks: rank `r` reaches from `r - 0.5` to `r + 0.5`.
pub(super) struct Rows<'a> {
    schedule: &'a Schedule,
    /// 1 unless `ranks_per_row` is.
    rows_per_rank: u32,
    ranks_per_row: u32,
    /// For each rank and lane, its row within the rank. Empty if a rank has one row.
    lane_rows: Vec<Vec<u32>>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(run: &Recording<'a>) -> Self {
        let (schedule, ranks) = (run.schedule, run.schedule.ranks());
        let mut lane_rows: Vec<Vec<u32>> =
            (0..ranks).take_while(|_| ranks <= MOST_DISTINCT).map(|rank| pack(run, rank)).collect();
        let mut rows_per_rank = lane_rows.iter().flatten().max().map_or(1, |last| last + 1);
        if ranks.saturating_mul(rows_per_rank) > MOST_DISTINCT {
            (lane_rows, rows_per_rank) = (Vec::new(), 1);
        }
        Self { schedule, rows_per_rank, ranks_per_row: ranks.div_ceil(MOST_ROWS), lane_rows }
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
        let lane = self.schedule.op(op).lane_index() as usize;
        let within = self.lane_rows.get(rank as usize).map_or(0, |rows| rows[lane]);
        rank / self.ranks_per_row * self.rows_per_rank + within
    }

    /// The first rank of a row, and how many it shows.
    pub(super) fn ranks(&self, row: u32) -> (u32, u32) {
        let first = row / self.rows_per_rank * self.ranks_per_row;
        (first, self.ranks_per_row.min(self.schedule.ranks() - first))
    }

    /// One rank for each stand-in within each row, with the number of the row's ranks that share it.
    pub(super) fn distinct_ranks(&self) -> impl Iterator<Item = (u32, u32)> {
        let firsts = (0..self.schedule.ranks()).step_by(self.ranks_per_row as usize);
        firsts.flat_map(|first| {
            let end = (first + self.ranks_per_row).min(self.schedule.ranks());
            let mut ranks = Vec::from_iter(first..end);
            let stand_in = |rank: &u32| self.schedule.stand_in(*rank);
            ranks.sort_by_key(stand_in);
            let alike = ranks.chunk_by(|one, other| stand_in(one) == stand_in(other));
            Vec::from_iter(alike.map(|ranks| (ranks[0], ranks.len() as u32)))
        })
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

/// A row for each lane of a rank. A lane that starts after another has ended shares its row.
fn pack(run: &Recording<'_>, rank: u32) -> Vec<u32> {
    let (schedule, rank) = (run.schedule, run.schedule.stand_in(rank));
    let held = run.spans(rank).iter().filter(|span| matches!(span.resource, Resource::Lane(_)));
    let sends = schedule.op_ids(rank).filter(|&op| schedule.op(op).kind() == Kind::Send);
    let work = held
        .map(|span| (run.owner(span), span.start, span.end))
        .chain(sends.map(|send| (send, run.flight(send).departed, run.flight(send).left)));
    let mut periods = vec![(Time::OVERFLOW, Time::ZERO); schedule.lanes(rank).len()];
    for (op, start, end) in work.filter(|(_, start, end)| start < end) {
        let period = &mut periods[schedule.op(op).lane_index() as usize];
        *period = (period.0.min(start), period.1.max(end));
    }
    let mut lanes: Vec<usize> = (0..periods.len()).collect();
    lanes.sort_by_key(|&lane| periods[lane].0);
    // If the rows run out, a lane takes one more than can be shown, so the caller merges all lanes.
    let mut free_at = [Time::ZERO; MOST_DISTINCT as usize + 1];
    let mut rows = vec![0; periods.len()];
    for lane in lanes {
        let (start, end) = periods[lane];
        let row = free_at.iter().position(|&free| free <= start).unwrap_or(free_at.len() - 1);
        (rows[lane], free_at[row]) = (row as u32, free_at[row].max(end));
    }
    rows
}
