//! The verdict of `check`.

use super::{Document, Report, Table, counted};
use crate::study::{CheckAnswer, Verdict};

fn name(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Ok => "ok",
        Verdict::Wrong => "wrong",
        Verdict::Race => "race",
        Verdict::Stuck => "stuck",
    }
}

impl Report for CheckAnswer {
    fn describe(&self, out: &mut Document) {
        let ranks = counted(self.ranks.into(), "rank");
        let counts =
            self.counts.iter().map(|(name, count)| format!(", {} {count}", name.replace('_', " ")));
        let limit = self.eager_limit.map(|limit| format!(", at S = {} bytes", limit.0));
        let rest: String = counts.chain(limit).collect();
        out.line(format!("{}: {ranks}{rest}", name(self.verdict))).lines(&self.details);
    }

    fn csv(&self) -> Table {
        let header =
            ["verdict", "ranks"].into_iter().chain(self.counts.iter().map(|count| count.0));
        let row = [name(self.verdict).to_owned(), self.ranks.to_string()].into_iter();
        let row = row.chain(self.counts.iter().map(|count| count.1.to_string()));
        Table::new(header.chain(["details"])).with_rows([row.chain([self.details.join("\n")])])
    }
}
