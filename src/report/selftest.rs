//! What a backend's checks found.

use std::io::{self, Write};

use serde::Serialize;

use super::{Report, Table};
use crate::native::Hardware;
use crate::native::selftest::Check;

/// The result of `selftest`.
#[derive(Serialize)]
pub(crate) struct Selftest {
    pub(crate) machine: Hardware,
    pub(crate) passed: bool,
    pub(crate) checks: Vec<Check>,
}

impl Report for Selftest {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        write!(out, "{}: {}\n\n{}", self.machine.backend, self.machine.description, self.csv())
    }

    fn csv(&self) -> Table {
        let row = |check: &Check| {
            [check.name, if check.passed { "passed" } else { "FAILED" }, &check.detail]
                .map(str::to_owned)
        };
        Table::new(["check", "result", "detail"]).with_rows(self.checks.iter().map(row))
    }
}
