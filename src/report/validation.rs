//! Measurements beside predictions.

use serde_json::Value;

use super::plot::Canvas;
use super::{Document, Report, Table, counted};
use crate::Time;
use crate::study::calibrate::score::{Point, RankTimes, Score, Spread, signed_error};
use crate::study::{ValidateAnswer, Validation};

/// More ranks than this are listed in JSON only.
const MOST_RANKS_SHOWN: usize = 16;
const RANGE: &str = "10th to 90th percentile";

impl Validation {
    /// As in `32 points (2 rows left out)`.
    pub(super) fn extent(&self) -> String {
        let points = counted(self.points.len() as u64, "point");
        match self.rows_left_out {
            0 => points,
            rows => format!("{points} ({} left out)", counted(rows, "row")),
        }
    }

    /// A table of the columns that some point has a cell in.
    fn table(&self, columns: Vec<Column<'_>>) -> Table {
        let filled = |(_, cell): &Column<'_>| self.points.iter().any(|point| cell(point).is_some());
        let columns: Vec<Column<'_>> = columns.into_iter().filter(filled).collect();
        let row = |point| columns.iter().map(move |(_, cell)| cell(point).unwrap_or_default());
        Table::new(columns.iter().map(|(title, _)| *title)).with_rows(self.points.iter().map(row))
    }
}

type Column<'a> = (&'a str, Box<dyn Fn(&Point) -> Option<String> + 'a>);

fn column<'a, T: ToString>(title: &'a str, cell: impl Fn(&Point) -> Option<T> + 'a) -> Column<'a> {
    (title, Box::new(move |point| Some(cell(point)?.to_string())))
}

fn fact(key: &str) -> Column<'_> {
    column(key, move |point| match point.facts.get(key)? {
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    })
}

fn signed_percent(fraction: f64) -> String {
    format!("{:+.1} %", 100.0 * fraction)
}

/// As in `median error 3.1 %, 90th percentile 12.0 %`.
pub(super) fn describe(score: Score) -> String {
    let [median, high] = [score.median_error, score.p90_error].map(|error| 100.0 * error);
    format!("median error {median:.1} %, 90th percentile {high:.1} %")
}

/// As in `with a median error of 3.1 %, and nine in ten within 12.0 %`.
pub(super) fn error_in_words(score: Score) -> String {
    let [median, high] = [score.median_error, score.p90_error].map(|error| 100.0 * error);
    format!("with a median error of {median:.1} %, and nine in ten within {high:.1} %")
}

fn ranks_table(point: &Point) -> Table {
    let rows = point.ranks.iter().enumerate().map(|(rank, times)| {
        let RankTimes { measured, predicted, spread } = *times;
        let error = signed_percent(signed_error(predicted, measured));
        [rank.to_string(), measured.to_string(), range(spread), predicted.to_string(), error]
    });
    Table::new(["rank", "measured", RANGE, "predicted", "error"]).with_rows(rows)
}

fn range(spread: Spread) -> String {
    format!("{} to {}", spread.low, spread.high)
}

impl Validation {
    pub(super) fn describe_points(&self, out: &mut Document) {
        let points = self.table(vec![
            column("run", |point| Some(point.name.clone())),
            column("size", |point| point.bytes),
            column("measured", |point| Some(point.measured)),
            column(RANGE, |point| point.spread.map(range)),
            column("predicted", |point| Some(point.predicted)),
            column("interval", |point| {
                point.interval.map(|it| format!("{} to {}", it.low, it.high))
            }),
            column("error", |point| Some(signed_percent(point.signed_error()))),
            fact("algo"),
            fact("proto"),
        ]);
        out.table(points).blank();
        if let [point] = &self.points[..]
            && (1..=MOST_RANKS_SHOWN).contains(&point.ranks.len())
        {
            out.table(ranks_table(point)).blank();
        }
        out.line(format!("{}: {}", self.extent(), describe(self.score)));
        let is_inside = |point: &Point| Some(point.interval?.contains(point.measured));
        let inside: Vec<bool> = self.points.iter().filter_map(is_inside).collect();
        if !inside.is_empty() {
            let held = inside.iter().filter(|&&it| it).count();
            out.line(format!("The intervals hold {held} of {}.", inside.len()));
        }
        out.lines(&self.notes);
    }

    /// Says so if a backend made the measurements.
    pub(super) fn describe_source(&self, out: &mut Document) {
        if self.points.iter().any(|point| point.spread.is_some()) {
            out.assume(
                "The command measured these times itself, so a repeat gives slightly different ones. \
                 With `--backend mpi`, start it under the same launcher, such as `mpiexec`.",
            );
        }
    }
}

impl Report for ValidateAnswer {
    fn describe(&self, out: &mut Document) {
        let validation = &self.validation;
        let answer = match &validation.points[..] {
            [point] => {
                let (error, measured) = (signed_percent(point.signed_error()), point.measured);
                format!(
                    "The prediction is {}, and {measured} was measured: an error of {error}.",
                    point.predicted
                )
            }
            points => {
                let points = counted(points.len() as u64, "measurement");
                format!("The model predicts {points} {}.", error_in_words(validation.score))
            }
        };
        out.summary("Predictions against measurements", answer);
        out.context("compared", &validation.title).section("The measurements");
        out.gloss("An error is positive where the predicted time is longer than the measured one.");
        validation.describe_points(out);
        validation.describe_source(out);
    }

    fn picture(&self) -> Option<Canvas> {
        Some(self.validation.draw())
    }

    fn csv(&self) -> Table {
        let mut columns = vec![
            column("name", |point| Some(point.name.clone())),
            column("bytes", |point| Some(point.bytes?.0)),
            column("measured_ns", |point| Some(point.measured.exact_ns())),
            column("predicted_ns", |point| Some(point.predicted.exact_ns())),
            column("error", |point| Some(point.error)),
            column("held_out_ns", |point| point.held_out.map(Time::exact_ns)),
            column("p10_ns", |point| Some(point.spread?.low.exact_ns())),
            column("p90_ns", |point| Some(point.spread?.high.exact_ns())),
        ];
        for key in self.validation.points.iter().flat_map(|point| point.facts.keys()) {
            if columns.iter().all(|(title, _)| title != key) {
                columns.push(fact(key));
            }
        }
        columns.push(column("low_ns", |point| Some(point.interval?.low.exact_ns())));
        columns.push(column("high_ns", |point| Some(point.interval?.high.exact_ns())));
        self.validation.table(columns)
    }
}
