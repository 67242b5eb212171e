//! What a fit found, and how well it predicts.

use super::plot::Canvas;
use super::validation::{describe, error_in_words};
use super::{Document, Report, Table, counted};
use crate::base::units::significant;
use crate::study::{CalibrateAnswer, Estimate};

const FIXED: &str = "The last column says how closely the measurements fix a value. Where it says \
    no, the value rests more on the starting topology than on them.";

impl CalibrateAnswer {
    /// The errors, a line each.
    pub(crate) fn scores(&self) -> Vec<String> {
        let fitted = format!("fitted to {}: {}", self.fitted.extent(), describe(self.fitted.score));
        let held_out = |score| format!("cross-validated: {}", describe(score));
        [fitted].into_iter().chain(self.cross_validated.map(held_out)).collect()
    }

    /// Gives the error on runs that the fit has not seen, where that is known.
    fn answer(&self) -> String {
        let points = counted(self.fitted.points.len() as u64, "measurement");
        let fitted =
            format!("The fitted topology matches {points} {}", error_in_words(self.fitted.score));
        let unseen = self.outside_fit.as_ref().map(|unseen| unseen.score).or(self.cross_validated);
        match unseen.map(error_in_words) {
            Some(error) => {
                format!("{fitted}. It predicts those that are kept out of the fit {error}.")
            }
            None => format!("{fitted}. Its errors on other runs will be larger."),
        }
    }

    pub(super) fn describe_fit(&self, out: &mut Document) {
        let rows = self.parameters.iter().map(|estimate| {
            let quantity = |value| format!("{} {}", significant(value, 4), estimate.unit);
            let verdict = match estimate.determined {
                true => format!("to {:.0} %", (100.0 * estimate.uncertainty).ceil()),
                false => "no".to_owned(),
            };
            [estimate.name.clone(), quantity(estimate.start), quantity(estimate.value), verdict]
        });
        let table = Table::new(["parameter", "before", "after", "fixed by the data"]);
        out.context("topology", &self.fitted.title).section("The fitted values");
        match self.parameters.is_empty() {
            true => out.line("No value was changed."),
            false => out.gloss(FIXED).table(table.with_rows(rows)).blank(),
        };
        out.heading("The errors").lines(self.scores()).lines(&self.fitted.notes);
        if let Some(unseen) = &self.outside_fit {
            out.section(&unseen.title).terminal_line(&unseen.title).blank();
            unseen.describe_points(out);
        }
    }
}

impl Report for CalibrateAnswer {
    fn describe(&self, out: &mut Document) {
        self.describe_fit(out.summary("A topology fitted to measurements", self.answer()));
        out.assume("The measured machine was healthy. A fault in it is now part of the topology.");
        self.fitted.describe_source(out);
    }

    fn picture(&self) -> Option<Canvas> {
        Some(self.fitted.draw())
    }

    fn csv(&self) -> Table {
        let rows = self.parameters.iter().map(|estimate| {
            let Estimate { name, unit, start, value, uncertainty, determined } = estimate;
            let cells: [&dyn ToString; 6] = [name, unit, start, value, uncertainty, determined];
            cells.map(ToString::to_string)
        });
        Table::new(["name", "unit", "start", "value", "uncertainty", "determined"]).with_rows(rows)
    }
}
