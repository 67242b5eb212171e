//! The result of one run.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde::Serialize;

use super::{Report, Table, counted};
use crate::base::units::significant;
use crate::study::{RankFinish, RunAnswer};

const SLOWEST_SHOWN: usize = 5;
/// LogGOPSim prints only the maximum above this many ranks.
const MOST_HOSTS_LISTED: usize = 16;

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
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let counts = [
            (self.answer.ranks.len() as u64, "rank"),
            (self.answer.operations, "operation"),
            (self.answer.messages, "message"),
        ];
        let counts = counts.map(|(count, noun)| counted(count, noun)).join(", ");
        writeln!(out, "schedule  {}: {counts}, {}", self.answer.input, self.answer.bytes)?;
        writeln!(out, "machine   {}", self.answer.machine)?;
        writeln!(out, "makespan  {}", self.answer.makespan)?;
        if let Some(runs) = &self.answer.runs {
            writeln!(out, "noise     {runs}")?;
        }
        if self.shows_ranks {
            writeln!(out, "slowest   {}", self.slowest())?;
        }
        super::replay::write(out, self.answer.recorded.as_ref(), self.answer.simulated)?;
        self.answer.traffic.as_ref().map_or(Ok(()), |traffic| write!(out, "\n{traffic}"))
    }

    fn csv(&self) -> Table {
        let row = |rank: &RankFinish| [rank.rank.to_string(), rank.finish.exact_ns().to_string()];
        Table::new(["rank", "finish_ns"]).with_rows(self.answer.ranks.iter().map(row))
    }
}
