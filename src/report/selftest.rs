//! What a backend's checks found.

use super::{Document, Report, Table};
use crate::study::{SelftestAnswer, SelftestCheck};

impl Report for SelftestAnswer {
    fn describe(&self, out: &mut Document) {
        out.line(format!("{}: {}", self.machine.backend, self.machine.description));
        out.blank().table(self.csv());
    }

    fn csv(&self) -> Table {
        let row = |check: &SelftestCheck| {
            [check.name, if check.passed { "passed" } else { "FAILED" }, &check.detail]
                .map(str::to_owned)
        };
        Table::new(["check", "result", "detail"]).with_rows(self.checks.iter().map(row))
    }
}
