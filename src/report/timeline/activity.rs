//! What the ranks do, averaged over a grid of cells, so that a picture's size does not grow with
//! the run.

use super::Rows;
use crate::Time;
use crate::engine::observer::{Resource, Work};
use crate::report::plot::Color;
use crate::schedule::{Kind, Op};
use crate::study::explain::Recording;

/// The cells of a picture with many rows; one with few has finer ones.
const MOST_CELLS: usize = 36_000;
const MOST_COLUMNS: usize = 1300;
/// Shares are rounded to so many steps, so that like neighbours join into one shape.
const SHADES: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    Compute,
    /// A kernel launch, or another fixed cost of the communication library.
    Overhead,
    /// A collective's own copies and reductions.
    Copy,
    Send,
    Receive,
    Noise,
    /// Shows only where a lane does nothing else.
    Transfer,
}

impl Activity {
    const ALL: [Self; 7] = {
        use Activity::*;
        [Compute, Overhead, Copy, Send, Receive, Noise, Transfer]
    };

    /// That of anything but a send or a receive.
    pub(crate) fn of_local(op: Op) -> Self {
        match op.kind() {
            // A calc that takes no time only joins dependencies.
            _ if op.is_compute() && op.duration() > Time::ZERO => Self::Compute,
            Kind::Calc => Self::Overhead,
            Kind::Multicast | Kind::SwitchReduce | Kind::Collective => Self::Transfer,
            _ => Self::Copy,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        ["compute", "overhead", "copy or reduce", "send", "receive", "noise", "transfer"]
            [self as usize]
    }

    pub(super) fn color(self) -> Color {
        let amber = Color::ORANGE.towards(Color::WHITE, 0.25);
        let pale_blue = Color::SKY.towards(Color::WHITE, 0.3);
        let slate = Color::BLUE.towards(Color::GREY, 0.6);
        [Color::GREEN, Color::PURPLE, slate, Color::BLUE, amber, Color::PINK, pale_blue]
            [self as usize]
    }
}

type Shares = [f64; Activity::ALL.len()];

pub(super) struct Cells {
    columns: usize,
    columns_per_picosecond: f64,
    /// For each row and column, the change of the shares from the column before.
    changes: Vec<Vec<Shares>>,
    present: [bool; Activity::ALL.len()],
}

impl Cells {
    pub(super) fn new(run: &Recording<'_>, rows: &Rows<'_>) -> Self {
        let columns = (MOST_CELLS / rows.count() as usize).min(MOST_COLUMNS);
        let mut cells = Self {
            columns,
            columns_per_picosecond: columns as f64 / run.outcome.makespan().as_ps().max(1) as f64,
            changes: vec![vec![Shares::default(); columns + 2]; rows.count() as usize],
            present: Default::default(),
        };
        let spans = |(rank, count)| {
            run.spans(run.schedule.stand_in(rank)).iter().map(move |span| (rank, count, span))
        };
        for (rank, count, span) in rows.distinct_ranks().flat_map(spans) {
            let activity = match (span.resource, span.work) {
                (Resource::Lane(_), Work::Local) => Activity::of_local(run.schedule.op(span.op)),
                (Resource::Lane(_), Work::Send) => Activity::Send,
                (Resource::Lane(_), Work::Receive) => Activity::Receive,
                (Resource::NicOut(_), Work::Send) => Activity::Transfer,
                _ => continue,
            };
            let (row, quiet_end) = (rows.of(rank, run.owner(span)), span.end - span.noise);
            cells.add(rows, row, count, activity, [span.start, quiet_end]);
            cells.add(rows, row, count, Activity::Noise, [quiet_end, span.end]);
        }
        for flight in run.flights() {
            let row = rows.of(flight.from, flight.send);
            cells.add(rows, row, 1, Activity::Transfer, [flight.departed, flight.left]);
        }
        cells
    }

    /// Those that show in some cell.
    pub(super) fn activities(&self) -> impl Iterator<Item = Activity> {
        Activity::ALL.into_iter().filter(|&activity| self.present[activity as usize])
    }

    /// Stretches of one colour: the row, and the start and end as shares of the makespan.
    pub(super) fn runs(&self) -> Vec<(u32, [f64; 2], Color)> {
        let mut runs = Vec::new();
        for (row, changes) in (0..).zip(&self.changes) {
            let mut shares = Shares::default();
            let cell = |change: &Shares| {
                shares.iter_mut().zip(change).for_each(|(share, change)| *share += change);
                color_of(shares)
            };
            let (colors, mut start): (Vec<Color>, _) =
                (changes[..self.columns].iter().map(cell).collect(), 0);
            for run in colors.chunk_by(|a, b| a == b) {
                let ends = [start, start + run.len()].map(|end| end as f64 / self.columns as f64);
                runs.extend((run[0] != Color::WHITE).then_some((row, ends, run[0])));
                start += run.len();
            }
        }
        runs
    }

    /// Adds what `ranks` of a row's ranks do.
    fn add(
        &mut self,
        rows: &Rows<'_>,
        row: u32,
        ranks: u32,
        activity: Activity,
        [start, end]: [Time; 2],
    ) {
        self.present[activity as usize] |= end > start;
        let weight = f64::from(ranks) / f64::from(rows.ranks(row).1);
        for (time, weight) in [(start, weight), (end, -weight)] {
            let position =
                (time.as_ps() as f64 * self.columns_per_picosecond).min(self.columns as f64);
            let cells = &mut self.changes[row as usize][position as usize..];
            cells[0][activity as usize] += weight * (1.0 - position.fract());
            cells[1][activity as usize] += weight * position.fract();
        }
    }
}

/// The colour of the cell's main activity, paler the more of its time is idle.
fn color_of(mut shares: Shares) -> Color {
    let working: f64 = shares[..Activity::Transfer as usize].iter().sum();
    let transfer = &mut shares[Activity::Transfer as usize];
    *transfer = transfer.min(1.0 - working).max(0.0);
    // Rounded, so that the error of a long sum neither shows as a shade nor decides a tie.
    let shares = shares.map(|share| (share * 1e4).round() as u32);
    let main = Activity::ALL.into_iter().max_by_key(|&activity| shares[activity as usize]);
    let busy = (f64::from(shares.iter().sum::<u32>()) / 1e4 * SHADES).ceil() / SHADES;
    main.map_or(Color::WHITE, |main| Color::WHITE.towards(main.color(), busy.min(1.0)))
}
