//! What `predict` prints and draws.

use super::document::machine_name;
use super::plot::{Axis, Canvas, Chart, Color, Series, Unit};
use super::{Document, Report, Table, counted};
use crate::Time;
use crate::base::units::significant;
use crate::study::{AlgorithmComparison, PredictAnswer, Prediction};

const BANDWIDTHS: &str = "As in nccl-tests, `algbw` is the size over the time. `busbw`, the bus \
    bandwidth, scales that so that it can be compared with the speed of a link.";

fn microseconds(time: Time) -> String {
    format!("{:.2}", time.as_ns() / 1e3)
}

fn method(point: &Prediction) -> String {
    format!("{}/{}", point.algo, point.proto)
}

impl PredictAnswer {
    fn title(&self) -> String {
        let (ranks, nodes) =
            (counted(self.ranks.into(), "rank"), counted(self.nodes.into(), "node"));
        format!("{} on {ranks}, {nodes}", self.collective)
    }

    /// The largest size and the smallest.
    fn answer(&self) -> String {
        let (Some(first), Some(last)) = (self.points.first(), self.points.last()) else {
            return String::new();
        };
        let time = |time: Time| Unit::Time.format(time.as_ns());
        let mut answer = format!(
            "One call of {} is predicted to take {} (likely {} to {}), a bus bandwidth of {} GB/s.",
            last.bytes,
            time(last.time),
            time(last.interval.low),
            time(last.interval.high),
            significant(last.bus_bandwidth, 3)
        );
        if let Some(bound) = &self.bound {
            answer +=
                &format!(" The links allow {} GB/s at most.", significant(bound.bus_bandwidth, 3));
        }
        if let Some(largest) = self.comparison.as_ref().and_then(|it| it.rankings.last()) {
            answer += &format!(" The fastest algorithm at that size is {}.", largest.winner);
        }
        if first.bytes != last.bytes {
            answer += &format!(" A call of {} takes {}.", first.bytes, time(first.time));
        }
        answer
    }

    /// nccl-tests' table, with units in place of long numbers.
    fn plain_table(&self) -> Table {
        let header =
            ["size", "time", "algbw (GB/s)", "busbw (GB/s)", "algo", "proto", "low", "high"];
        Table::new(header).with_rows(self.points.iter().map(|point| {
            [
                point.bytes.to_string(),
                point.time.to_string(),
                format!("{:.2}", point.algorithm_bandwidth),
                format!("{:.2}", point.bus_bandwidth),
                point.algo.to_string(),
                point.proto.to_string(),
                point.interval.low.to_string(),
                point.interval.high.to_string(),
            ]
        }))
    }

    fn nccl_tests_table(&self) -> Table {
        let shares = u64::from(self.shares);
        let header = [
            "size (B)",
            "count",
            "type",
            "time (us)",
            "algbw (GB/s)",
            "busbw (GB/s)",
            "algo",
            "proto",
            "low (us)",
            "high (us)",
        ];
        Table::new(header).with_rows(self.points.iter().map(|point| {
            [
                point.bytes.0.to_string(),
                (point.bytes.0 / shares / self.datatype.bytes()).to_string(),
                self.datatype.to_string(),
                microseconds(point.time),
                format!("{:.2}", point.algorithm_bandwidth),
                format!("{:.2}", point.bus_bandwidth),
                point.algo.to_string(),
                point.proto.to_string(),
                microseconds(point.interval.low),
                microseconds(point.interval.high),
            ]
        }))
    }

    fn describe_sizes(&self, out: &mut Document) {
        let total: f64 = self.points.iter().map(|point| point.bus_bandwidth).sum();
        out.section("Time by size").gloss(BANDWIDTHS).page_table(self.plain_table());
        out.terminal_table(self.nccl_tests_table()).blank();
        out.line("Four measurements in five should fall between low and high.");
        out.line(format!("Avg bus bandwidth: {:.2} GB/s", total / self.points.len() as f64));
    }

    fn describe_comparison(&self, comparison: &AlgorithmComparison, out: &mut Document) {
        let algorithms = comparison.rankings.iter().take(1).flat_map(|ranking| &ranking.algorithms);
        let names = algorithms.map(|point| point.algo.name());
        let mut table =
            Table::new(["size"].into_iter().chain(names).chain(["winner", "margin", "library"]));
        for (ranking, chosen) in comparison.rankings.iter().zip(&self.points) {
            let times = ranking.algorithms.iter().map(|point| microseconds(point.time));
            let winner = ranking.algorithms.iter().find(|point| point.algo == ranking.winner);
            let margin = ranking.margin.map(|margin| format!("{:.1} %", 100.0 * margin));
            let verdict = [winner.map(method), margin, Some(method(chosen))];
            let verdict = verdict.map(Option::unwrap_or_default);
            table.push([ranking.bytes.to_string()].into_iter().chain(times).chain(verdict));
        }
        let legend = "each with its fastest protocol. The margin is over the runner-up.";
        out.heading("The algorithms by size").gloss(format!("Times in µs, {legend}"));
        out.terminal_line(format!("Times in us, {legend}")).blank().table(table).blank();
        out.lines(comparison.crossovers.is_empty().then_some("No crossover in this range."));
        for change in &comparison.crossovers {
            out.line(format!("{} overtakes {} at about {}", change.to, change.from, change.bytes));
        }
        let excluded = comparison.not_applicable.iter();
        out.lines(excluded.map(|one| format!("Without {}: {}", one.algo, one.reason)));
    }

    /// Time above bus bandwidth.
    pub(crate) fn plot(&self) -> Canvas {
        let panel = |title: String, axis: Axis, value: fn(&Prediction) -> f64| {
            Chart::new(title, Axis::log("size", Unit::Bytes), axis)
                .with([self.band(value)])
                .with(self.series(value))
        };
        let title =
            format!("{}, {}", self.title(), self.machine.split(':').next().unwrap_or_default());
        let time = panel(title, Axis::log("time", Unit::Time), |point| point.time.as_ns());
        let axis = Axis::linear("bus bandwidth (GB/s)", Unit::Plain);
        let bandwidth = panel(String::new(), axis, |point| point.bus_bandwidth);
        Canvas::stacked([time.panel().draw(), bandwidth.panel().draw()])
    }

    /// The intervals around the library's choices.
    fn band(&self, value: fn(&Prediction) -> f64) -> Series {
        let at = |point: &Prediction, time: Time| {
            let bus_bandwidth = point.bus_bandwidth * point.time.as_ns() / time.as_ns();
            (point.bytes.0 as f64, value(&Prediction { time, bus_bandwidth, ..*point }))
        };
        let lows = self.points.iter().map(|point| at(point, point.interval.low));
        let highs = self.points.iter().rev().map(|point| at(point, point.interval.high));
        Series::area("4 in 5 measurements", lows.chain(highs))
            .colored(Color::GREY.with_opacity(0.25))
    }

    /// A line for each algorithm, or one line with the library's choices marked on it.
    fn series(&self, value: fn(&Prediction) -> f64) -> Vec<Series> {
        let xy = |point: &Prediction| (point.bytes.0 as f64, value(point));
        let library =
            |name: &str| Series::line(name, self.points.iter().map(xy)).colored(Color::GREY);
        let Some(comparison) = &self.comparison else {
            let mut methods: Vec<String> = Vec::new();
            for name in self.points.iter().map(method) {
                methods.extend((!methods.contains(&name)).then_some(name));
            }
            let marks = methods.iter().map(|name| {
                Series::points(
                    name,
                    self.points.iter().filter(|point| method(point) == *name).map(xy),
                )
            });
            return [library("")].into_iter().chain(marks).collect();
        };
        let algorithms = comparison.rankings.iter().take(1).flat_map(|ranking| &ranking.algorithms);
        let lines = algorithms.enumerate().map(|(column, first)| {
            let points = comparison.rankings.iter().map(|ranking| xy(&ranking.algorithms[column]));
            Series::line(first.algo.name(), points)
        });
        lines.chain([library("library's choice").dashed()]).collect()
    }
}

impl Report for PredictAnswer {
    fn describe(&self, out: &mut Document) {
        let title = format!("{} of {}", self.title(), machine_name(&self.machine));
        out.summary(title, self.answer());
        out.context("job", format!("{}, {} launch", self.title(), self.launch));
        out.context("machine", &self.machine);
        match &self.comparison {
            Some(comparison) => self.describe_comparison(comparison, out),
            None => self.describe_sizes(out),
        }
        self.bound.iter().for_each(|bound| bound.describe(&self.points, out));
        out.assume(
            "Each time is that of one call. Four measurements in five should fall in its likely \
             range, if the machine is healthy and the topology describes it.",
        );
    }

    fn picture(&self) -> Option<Canvas> {
        Some(self.plot())
    }

    fn csv(&self) -> Table {
        let header = ["bytes", "time_ns", "algo", "proto", "algbw_GBps", "busbw_GBps"];
        // With the job in these, the table reads back as a measurement.
        let last_titles =
            ["collective", "ranks", "nodes", "launch", "datatype", "low_ns", "high_ns"];
        let last_cells = |point: &Prediction| {
            [
                self.collective.clone(),
                self.ranks.to_string(),
                self.nodes.to_string(),
                self.launch.to_string(),
                self.datatype.to_string(),
                point.interval.low.exact_ns().to_string(),
                point.interval.high.exact_ns().to_string(),
            ]
        };
        let cells = |point: &Prediction| {
            [
                point.bytes.0.to_string(),
                point.time.exact_ns().to_string(),
                point.algo.to_string(),
                point.proto.to_string(),
                point.algorithm_bandwidth.to_string(),
                point.bus_bandwidth.to_string(),
            ]
        };
        let Some(comparison) = &self.comparison else {
            let rows =
                self.points.iter().map(|point| cells(point).into_iter().chain(last_cells(point)));
            return Table::new(header.into_iter().chain(last_titles)).with_rows(rows);
        };
        let mut table =
            Table::new(header.into_iter().chain(["winner", "margin"]).chain(last_titles));
        for ranking in &comparison.rankings {
            let margin = ranking.margin.map(|margin| margin.to_string()).unwrap_or_default();
            for point in &ranking.algorithms {
                table.push(
                    cells(point)
                        .into_iter()
                        .chain([ranking.winner.to_string(), margin.clone()])
                        .chain(last_cells(point)),
                );
            }
        }
        table
    }
}
