//! What `diagnose` prints and draws.

use std::collections::BTreeMap;

use super::plot::{Axis, Canvas, Chart, Color, HeatMap, Series, Unit};
use super::{Document, Report, Table, counted};
use crate::study::{DiagnoseAnswer, Health, JudgedRun, LikelyCause};

/// Text shows so many of each; JSON has all.
const MOST_ROWS: usize = 20;
const MOST_CAUSES: usize = 5;
const MOST_PRINTED_HOSTS: usize = 16;
const MOST_DRAWN_HOSTS: usize = 128;
const MOST_DRAWN_RUNS: usize = 8;

const SLOWDOWN_GLOSS: &str = "The slowdown is the measured time over the expected time. The \
    bandwidths are those at the largest size.";
const CAUSES_GLOSS: &str = "Each fault was simulated. It fits to 1 % if it leaves a mean error of \
    1 %. The runs cannot tell tied causes apart.";

/// For each two hosts, the least slowdown of the runs that had both; NaN if none had.
struct Matrix<'a> {
    names: Vec<&'a str>,
    slowdowns: Vec<Vec<f64>>,
}

fn job(run: &JudgedRun) -> String {
    let (ranks, nodes) = (counted(run.ranks.into(), "rank"), counted(run.nodes.into(), "node"));
    format!("{}, {ranks} on {nodes}", run.collective)
}

fn describe_rows(
    header: &[&str],
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    out: &mut Document,
) {
    let hidden = rows.len().saturating_sub(MOST_ROWS);
    out.table(Table::new(header.iter().copied()).with_rows(rows.take(MOST_ROWS)));
    out.lines((hidden > 0).then(|| format!("and {hidden} more; --format json has all")));
}

fn describe_cause(place: usize, cause: &LikelyCause, out: &mut Document) {
    let tied = if cause.is_tied { ", tied" } else { "" };
    let LikelyCause { kind, description, .. } = cause;
    out.item(format!(
        "{place}. {kind}: {description} (fits to {:.0} %{tied})",
        100.0 * cause.error
    ));
    if let Some(line) = &cause.evidence {
        out.detail("Shown by", line);
    }
    let flag = |set: &String| match set.contains(['*', '[', '>']) {
        true => format!("--set '{set}'"),
        false => format!("--set {set}"),
    };
    out.detail("Reproduce", Vec::from_iter(cause.set.iter().map(flag)).join(" "));
    out.detail("Confirm", &cause.confirm);
}

impl DiagnoseAnswer {
    /// Of at most `most` hosts: the suspects and those with the most slow runs. A run on one host is on
    /// the diagonal. Of several collectives, the worst counts.
    fn matrix(&self, most: usize) -> Matrix<'_> {
        let mut hosts: Vec<_> = self.hosts.iter().collect();
        hosts.sort_by_key(|host| std::cmp::Reverse((host.is_suspect, host.slow_runs)));
        let mut names: Vec<&str> = hosts.iter().take(most).map(|host| &*host.name).collect();
        names.sort_by_key(|name| (name.len(), *name));
        let numbers: BTreeMap<&str, usize> = names.iter().copied().zip(0..).collect();
        let mut least = BTreeMap::new();
        for run in &self.runs {
            let members =
                || run.hosts.iter().filter_map(|host| numbers.get(host.as_str()).copied());
            let pairs = members().flat_map(|row| members().map(move |column| (row, column)));
            for (row, column) in pairs.filter(|(row, column)| row != column || run.nodes == 1) {
                let cell = least.entry((row, column, run.collective, run.ranks / run.nodes));
                let cell = cell.or_insert(run.slowdown);
                *cell = run.slowdown.min(*cell);
            }
        }
        let mut slowdowns = vec![vec![f64::NAN; names.len()]; names.len()];
        for ((row, column, ..), slowdown) in least {
            slowdowns[row][column] = slowdown.max(slowdowns[row][column]);
        }
        Matrix { names, slowdowns }
    }

    fn answer(&self) -> String {
        let verdict = match self.verdict {
            Health::Healthy => "The cluster looks healthy",
            Health::Unclear => "It is unclear whether the cluster is healthy",
            Health::Degraded => "The cluster is degraded",
        };
        let suspects = match &self.suspect_hosts[..] {
            [] => String::new(),
            [host] => format!(" The suspect host is {host}."),
            hosts => format!(" {} are suspect.", counted(hosts.len() as u64, "host")),
        };
        let cause = self.causes.first().filter(|_| self.verdict == Health::Degraded);
        let cause = cause.map(|cause| match cause.is_tied {
            true => format!(" Several causes fit equally well, such as: {}.", cause.description),
            false => format!(" The likeliest cause: {}.", cause.description),
        });
        format!("{verdict}: {}.{suspects}{}", self.summary, cause.unwrap_or_default())
    }

    fn describe_hosts(&self, out: &mut Document) {
        out.section("The hosts").line(match self.suspect_hosts.is_empty() {
            true => format!("None of {} stands out.", counted(self.hosts.len() as u64, "host")),
            false => format!("Suspect hosts: {}", self.suspect_hosts.join(" ")),
        });
        let Matrix { names, slowdowns } = self.matrix(MOST_PRINTED_HOSTS);
        let numbers = (1..=names.len()).map(|number| number.to_string());
        let mut table =
            Table::new([String::new(), "host".to_owned()].into_iter().chain(numbers.clone()));
        for ((number, &name), row) in numbers.zip(&names).zip(&slowdowns) {
            let mark = if self.suspect_hosts.iter().any(|it| it == name) { " *" } else { "" };
            let cell = |slowdown: &f64| {
                if slowdown.is_nan() { "-".to_owned() } else { format!("{slowdown:.2}") }
            };
            table.push([number, format!("{name}{mark}")].into_iter().chain(row.iter().map(cell)));
        }
        let shown = match names.len() < self.hosts.len() {
            true => format!(", for {} of {} hosts", names.len(), self.hosts.len()),
            false => String::new(),
        };
        out.line(format!("Time over the expected time of the best run with both hosts{shown}:"));
        out.blank().table(table);
    }

    /// The worst first.
    fn worst_runs(&self) -> Vec<&JudgedRun> {
        let mut runs: Vec<&JudgedRun> = self.runs.iter().collect();
        runs.sort_by(|one, other| {
            other.verdict.cmp(&one.verdict).then(other.slowdown.total_cmp(&one.slowdown))
        });
        runs
    }

    fn describe_runs(&self, out: &mut Document) {
        let rows = self.worst_runs().into_iter().map(|run| {
            let last = run.points[run.points.len() - 1];
            let bus = |time: crate::Time| {
                format!(
                    "{:.1}",
                    last.bytes.0 as f64 / time.as_ns() * run.collective.bus_factor(run.ranks)
                )
            };
            let (slowdown, reference) = (format!("{:.2}", run.slowdown), run.reference.to_string());
            let figures =
                [last.bytes.to_string(), bus(last.measured), bus(last.expected), slowdown];
            [job(run)]
                .into_iter()
                .chain(figures)
                .chain([reference, run.verdict.to_string()])
                .collect()
        });
        let header =
            ["run", "largest", "busbw (GB/s)", "expected", "slowdown", "against", "verdict"];
        describe_rows(&header, rows, out.section("The runs").gloss(SLOWDOWN_GLOSS));
    }

    fn describe_shortfalls(&self, out: &mut Document) {
        let rows = self.shortfalls.iter().map(|short| {
            let place = match &short.hosts[..] {
                hosts @ ([_] | [_, _]) => hosts.join(" "),
                _ => counted(short.nodes.into(), "node"),
            };
            let run =
                format!("{}, {} on {place}", short.collective, counted(short.ranks.into(), "rank"));
            vec![
                run,
                short.min_bytes.to_string(),
                short.max_bytes.to_string(),
                format!("{:.2}", short.slowdown),
            ]
        });
        out.section("The sizes at which runs fall short");
        describe_rows(&["falls short", "from", "to", "slowdown"], rows, out);
    }

    /// The slowdown by size of the worst runs, below the matrix of hosts if there is one.
    pub(crate) fn plot(&self) -> Canvas {
        const SLOWDOWN: &str = "measured / expected time";
        let curve = |run: &JudgedRun| {
            let points = run
                .points
                .iter()
                .map(|it| (it.bytes.0 as f64, it.measured.as_ns() / it.expected.as_ns()));
            let name = match &run.hosts[..] {
                hosts @ ([_] | [_, _]) if !self.hosts.is_empty() => {
                    format!("{} on {}", run.collective, hosts.join(" "))
                }
                _ => job(run),
            };
            Series::line(name, points).with_points()
        };
        let sizes = self.runs.iter().flat_map(|run| &run.points).map(|point| point.bytes);
        let level = [sizes.clone().min(), sizes.max()]
            .into_iter()
            .flatten()
            .map(|size| (size.0 as f64, 1.0));
        let title = format!("{}: {}", self.machine, self.verdict);
        let curves =
            Chart::new(title, Axis::log("size", Unit::Bytes), Axis::linear(SLOWDOWN, Unit::Plain))
                .with(self.worst_runs().into_iter().take(MOST_DRAWN_RUNS).map(curve))
                .with([Series::line("", level).dashed().colored(Color::GREY)]);
        if self.hosts.is_empty() {
            return curves.draw();
        }
        let Matrix { names, slowdowns } = self.matrix(MOST_DRAWN_HOSTS);
        let axis = || Axis::named("host", names.iter().map(|&name| name.to_owned()).collect());
        let rounded =
            |row: &Vec<f64>| row.iter().map(|cell| (100.0 * cell).round() / 100.0).collect();
        let matrix = HeatMap {
            title: "The best run with both hosts".to_owned(),
            x: axis(),
            y: axis().reversed(),
            value: Axis::linear(SLOWDOWN, Unit::Plain).without_zero().including([1.0, 1.5]),
            rows: slowdowns.iter().map(rounded).collect(),
        };
        Canvas::stacked([matrix.draw(), curves.panel().draw()])
    }
}

impl Report for DiagnoseAnswer {
    fn describe(&self, out: &mut Document) {
        out.summary(format!("Health of a cluster: {}", self.verdict), self.answer());
        out.terminal_line(format!("{}: {}", self.verdict, self.summary));
        let runs = counted(self.runs.len() as u64, "run");
        out.context("compared", format!("{runs} against {}", self.machine));
        if self.hosts.is_empty() {
            self.describe_runs(out)
        } else {
            self.describe_hosts(out)
        };
        if !self.shortfalls.is_empty() {
            self.describe_shortfalls(out);
        }
        if !self.causes.is_empty() {
            let condition =
                if self.verdict == Health::Degraded { "" } else { ", if there is a fault" };
            let heading = format!("Likely causes{condition}");
            out.section(&heading).terminal_line(heading + ":").gloss(CAUSES_GLOSS);
            out.assume("There is one fault. Combinations of faults were not tried.");
        }
        let causes = self.causes.iter().take(MOST_CAUSES);
        (1..).zip(causes).for_each(|(place, cause)| describe_cause(place, cause, out));
        if !self.notes.is_empty() {
            out.section("What stays open").notes(&self.notes);
        }
        out.assume("The topology describes the cluster as it should be.");
    }

    fn picture(&self) -> Option<Canvas> {
        Some(self.plot())
    }

    fn csv(&self) -> Table {
        let header = "collective,ranks,nodes,hosts,bytes,measured_ns,expected_ns,reference,verdict";
        let mut table = Table::new(header.split(','));
        for (run, point) in
            self.runs.iter().flat_map(|run| run.points.iter().map(move |it| (run, it)))
        {
            table.push([
                run.collective.to_string(),
                run.ranks.to_string(),
                run.nodes.to_string(),
                run.hosts.join(" "),
                point.bytes.0.to_string(),
                point.measured.exact_ns().to_string(),
                point.expected.exact_ns().to_string(),
                run.reference.to_string(),
                run.verdict.to_string(),
            ]);
        }
        table
    }
}
