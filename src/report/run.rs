//! The result of one run.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde::Serialize;

use super::document::machine_name;
use super::plot::{Axis, Canvas, Chart, Color, Series, Unit};
use super::{Document, Report, Table, counted, timeline};
use crate::Time;
use crate::base::units::significant;
use crate::study::{RankFinish, RunAnswer};

const SLOWEST_SHOWN: usize = 5;
/// LogGOPSim prints only the maximum above this many ranks.
const MOST_HOSTS_LISTED: usize = 16;
const MOST_BARS: usize = 128;
pub(super) const APPROXIMATE_SHARING: &str =
    "approximate among so many transfers, usually to about 1 %; --exact takes longer";

#[derive(Serialize)]
#[serde(transparent)]
pub(crate) struct RunReport {
    pub(crate) answer: RunAnswer,
    #[serde(skip)]
    pub(crate) shows_ranks: bool,
}

impl RunReport {
    /// The lines that scripts look for in LogGOPSim's output.
    pub(crate) fn as_loggopsim(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.shows_ranks && self.answer.ranks.len() <= MOST_HOSTS_LISTED {
            writeln!(out, "Times: ")?;
            let mut hosts = self.answer.ranks.iter();
            return hosts.try_for_each(|host| {
                writeln!(out, "Host {}: {}", host.rank, host.finish.exact_ns())
            });
        }
        let host = self
            .answer
            .ranks
            .iter()
            .position(|rank| rank.finish == self.answer.makespan)
            .unwrap_or(0);
        let (time, seconds) =
            (self.answer.makespan.exact_ns(), significant(self.answer.makespan.as_ns() / 1e9, 6));
        writeln!(out, "Maximum finishing time at host {host}: {time} ({seconds} s)")
    }

    fn sentence(&self) -> String {
        let time = |time: Time| Unit::Time.format(time.as_ns());
        let ranks = counted(self.answer.ranks.len() as u64, "rank");
        let spread = self.answer.runs.as_ref().map(|runs| {
            let (count, least, most) =
                (counted(runs.count as u64, "run"), time(runs.min), time(runs.max));
            format!(" That is the median of {count} under noise, which took {least} to {most}.")
        });
        let makespan = time(self.answer.makespan);
        format!("The run is predicted to take {makespan} on {ranks}.{}", spread.unwrap_or_default())
    }

    /// A bar for each rank, or for each group of neighbours.
    fn finish_times(&self) -> Chart {
        let ranks = &self.answer.ranks;
        let group = ranks.len().div_ceil(MOST_BARS).max(1);
        let half = if ranks.len() <= MOST_BARS / 2 { 0.38 } else { 0.5 };
        let bars = |name: &str, pick: fn(Time, Time) -> Time| {
            let bar = |ranks: &[RankFinish]| {
                let time = ranks.iter().map(|rank| rank.finish).fold(ranks[0].finish, pick);
                let [top, bottom] = [ranks[0], ranks[ranks.len() - 1]].map(|it| f64::from(it.rank));
                [(0.0, top - half), (time.as_ns(), bottom + half)]
            };
            let name = if group > 1 {
                format!("the {name} of {}", counted(group as u64, "neighbour"))
            } else {
                String::new()
            };
            Series::boxes(name, ranks.chunks(group).map(bar))
        };
        let latest = (group > 1).then(|| bars("last", Time::max).colored(Color::SKY));
        let axis = Axis::linear("rank", Unit::Count).exactly(-0.5, ranks.len() as f64 - 0.5);
        Chart::new(
            "When each rank finishes",
            Axis::linear("time", Unit::Time),
            axis.reversed().without_grid(),
        )
        .with(latest)
        .with([bars("first", Time::min).colored(Color::BLUE)])
        .with_height((14.0 * ranks.len() as f64).clamp(70.0, 256.0))
    }

    fn slowest(&self) -> String {
        let mut ranks = self.answer.ranks.clone();
        ranks.sort_by_key(|rank| Reverse(rank.finish));
        let last = ranks.iter().take_while(|rank| rank.finish == self.answer.makespan).count();
        if last > 1 && last == ranks.len() {
            return "all ranks finish together".to_owned();
        }
        let shown = ranks
            .iter()
            .take(SLOWEST_SHOWN)
            .map(|rank| format!("rank {} ({})", rank.rank, rank.finish));
        let ties =
            (last > SLOWEST_SHOWN).then(|| format!("and {} more as late", last - SLOWEST_SHOWN));
        shown.chain(ties).collect::<Vec<_>>().join(", ")
    }
}

impl Report for RunReport {
    fn describe(&self, out: &mut Document) {
        let counts = [
            (self.answer.ranks.len() as u64, "rank"),
            (self.answer.operations, "operation"),
            (self.answer.messages, "message"),
        ];
        let counts = counts.map(|(count, noun)| counted(count, noun)).join(", ");
        let RunAnswer { input, machine, bytes, .. } = &self.answer;
        out.summary(format!("{input} on {}", machine_name(machine)), self.sentence());
        out.fact("schedule", format!("{input}: {counts}, {bytes}")).fact("machine", machine);
        out.fact("makespan", self.answer.makespan);
        if self.answer.approximate_sharing {
            out.fact("sharing", APPROXIMATE_SHARING);
        }
        if let Some(runs) = &self.answer.runs {
            out.fact("noise", runs);
        }
        if self.shows_ranks {
            out.fact("slowest", self.slowest());
        }
        super::replay::describe(out, self.answer.recorded.as_ref(), self.answer.simulated);
        self.answer.traffic.iter().for_each(|traffic| traffic.describe(out));
        out.assume(
            "The makespan is the time until the last rank, or process of the job, finishes.",
        );
    }

    fn picture(&self) -> Option<Canvas> {
        let traffic = self.answer.traffic.as_ref();
        let links = traffic.and_then(|it| timeline::busiest_links(&it.busiest(usize::MAX)));
        Some(Canvas::stacked([self.finish_times()].into_iter().chain(links).map(Chart::draw)))
    }

    fn csv(&self) -> Table {
        let row = |rank: &RankFinish| [rank.rank.to_string(), rank.finish.exact_ns().to_string()];
        Table::new(["rank", "finish_ns"]).with_rows(self.answer.ranks.iter().map(row))
    }
}
