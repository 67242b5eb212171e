//! Why a run takes as long as it does, for people and for scripts.

use super::document::machine_name;
use super::links::{UTILISATION, link_table, percent};
use super::plot::{Canvas, Chart, Unit};
use super::{Document, Report, Table, timeline};
use crate::Time;
use crate::base::units::significant;
use crate::study::explain::SLOWDOWNS;
use crate::study::{Bottleneck, Cause, Culprit, ExplainAnswer, Overlap, Tolerance};

/// More culprits than this are counted, and not named.
const MOST_CULPRITS: usize = 3;

const CRITICAL_PATH: &str = "The critical path is the chain of work and messages that ends last. \
    Its length is the makespan, the time until the last rank finishes.";
const TOLERANCES: &str = "How much latency each link could gain, or how much bandwidth it could \
    lose, before the run is 1, 2 or 5 % slower. The sensitivity is what the run gains for each \
    nanosecond of latency, or for each per cent by which bytes take longer.";

impl ExplainAnswer {
    fn answer(&self) -> String {
        let cause = self.critical_path.largest();
        let activity = match cause {
            Cause::Latency => "waiting for messages to arrive (latency)",
            Cause::Transfer => "moving bytes (transfer)",
            Cause::Overhead => "starting messages and kernels (overhead)",
            Cause::Compute => "computing",
            Cause::Queueing => "waiting behind other messages (queueing)",
            Cause::Noise => "noise",
        };
        let (time, share) =
            (Unit::Time.format(self.makespan.as_ns()), self.share(self.critical_path.time(cause)));
        let blame = self.repaired_makespan.map(|_| format!(" To blame: {}.", self.verdict()));
        format!(
            "The run is predicted to take {time}, and {share} of that goes to {activity}.{}",
            blame.unwrap_or_default()
        )
    }

    fn share(&self, time: Time) -> String {
        percent(time.as_ps() as f64 / self.makespan.as_ps().max(1) as f64)
    }

    /// One sentence on what holds the run up.
    fn verdict(&self) -> String {
        if let Some(repaired) = self.repaired_makespan {
            let mut names: Vec<_> =
                self.culprits.iter().take(MOST_CULPRITS).map(describe).collect();
            if self.culprits.len() > names.len() {
                names.push(format!("{} more", self.culprits.len() - names.len()));
            }
            return format!("{}; once repaired, the run takes {repaired}", names.join(", "));
        }
        match self.bottlenecks.first().filter(|it| it.time > self.makespan.scaled(0.5)) {
            Some(Bottleneck { name, count: 1, time, cause }) => {
                format!("{name}, with {} of the critical path, mostly {cause}", self.share(*time))
            }
            Some(Bottleneck { name, count, time, cause }) => format!(
                "no single link or rank: {count} {name} are equally busy, with {} of the critical \
                 path, mostly {cause}",
                self.share(*time)
            ),
            None => "no single link or rank".to_owned(),
        }
    }

    fn path_tables(&self) -> [Table; 3] {
        let causes = self.critical_path.iter();
        let causes = causes.map(|(it, time)| [it.to_string(), time.to_string(), self.share(time)]);
        let row = |name: String, time: Time, cause: Cause| {
            [name, time.to_string(), self.share(time), cause.to_string()]
        };
        let bottlenecks = self.bottlenecks.iter().map(|it| match it.count {
            1 => row(it.name.clone(), it.time, it.cause),
            count => row(format!("{}, {count} equally busy", it.name), it.time, it.cause),
        });
        let operations = self.longest_operations.iter();
        let operations = operations.map(|it| row(it.description.clone(), it.time, it.cause));
        [
            Table::new(["critical path", "time", "share"]).with_rows(causes),
            Table::new(["its links and ranks", "time", "share", "mostly"]).with_rows(bottlenecks),
            Table::new(["its longest operations", "time", "share", "mostly"]).with_rows(operations),
        ]
    }

    fn sensitivity_tables(&self) -> [Table; 2] {
        let header = |what: &str| {
            let slowdowns = SLOWDOWNS.map(|slowdown| format!("{} % slower at", slowdown * 100.0));
            Table::new([what.to_owned(), "sensitivity".to_owned()].into_iter().chain(slowdowns))
        };
        let (mut latency, mut bandwidth) = (header("latency of"), header("bandwidth of"));
        let any = || "never".to_owned();
        for sensitivity in &self.sensitivities {
            let links = sensitivity.class.as_deref().unwrap_or("all links");
            let start = |slope: f64| [links.to_owned(), significant(slope, 4)].into_iter();
            let tolerances = || sensitivity.tolerances.iter();
            let added = |it: &Tolerance| it.added_latency.map_or_else(any, |t| format!("+{t}"));
            latency.push(start(sensitivity.latency).chain(tolerances().map(added)));
            let lost = |it: &Tolerance| it.lost_bandwidth.map_or_else(any, lost_share);
            bandwidth.push(start(sensitivity.bandwidth).chain(tolerances().map(lost)));
        }
        [latency, bandwidth]
    }
}

fn describe(Culprit { name, down, slowdown, added_latency, .. }: &Culprit) -> String {
    if *down {
        return format!("{name} is down");
    }
    let slower =
        (*slowdown > 1.0).then(|| format!("is {} times slower", significant(*slowdown, 3)));
    let later = (*added_latency > Time::ZERO).then(|| format!("adds {added_latency} of latency"));
    format!("{name} {}", slower.into_iter().chain(later).collect::<Vec<_>>().join(" and "))
}

/// With more digits where three would round up to all of it.
fn lost_share(share: f64) -> String {
    format!("-{} %", significant(share * 100.0, if share < 0.999 { 3 } else { 5 }))
}

impl Report for ExplainAnswer {
    fn describe(&self, out: &mut Document) {
        let Self { input, machine, makespan, .. } = self;
        out.summary(
            format!("Where the time goes: {input} on {}", machine_name(machine)),
            self.answer(),
        );
        out.fact("input", input).fact("baseline", machine);
        out.fact("makespan", format!("{makespan}, mostly {}", self.critical_path.largest()));
        if self.approximate_sharing {
            out.fact("sharing", super::run::APPROXIMATE_SHARING);
        }
        out.fact("blame", self.verdict());
        let Overlap { communication, hidden, hidden_fraction } = self.overlap;
        let overlap = format!(
            "the mean rank communicates for {communication}, and hides {hidden} ({}) behind compute",
            percent(hidden_fraction)
        );
        let slope = significant(self.latency_sensitivity, 4);
        out.fact("overlap", overlap);
        out.fact("latency", format!("each 1 ns more on every link adds {slope} ns"));
        super::replay::describe(out, self.recorded.as_ref(), self.simulated);
        out.heading("The critical path").gloss(CRITICAL_PATH);
        for table in self.path_tables() {
            out.blank().table(table);
        }
        if !self.busiest_links.is_empty() {
            out.section("The busiest links")
                .gloss(UTILISATION)
                .table(link_table(&self.busiest_links));
        }
        if !self.sensitivities.is_empty() {
            let [latency, bandwidth] = self.sensitivity_tables();
            out.section("How much worse the links could be").gloss(TOLERANCES);
            out.table(latency).blank().table(bandwidth);
        }
    }

    fn picture(&self) -> Option<Canvas> {
        let links = timeline::busiest_links(&Vec::from_iter(&self.busiest_links));
        let charts = [timeline::causes(self.critical_path)].into_iter().chain(links);
        Some(Canvas::stacked(charts.map(Chart::draw)))
    }

    fn csv(&self) -> Table {
        let causes = self.critical_path.iter();
        let rows = causes.map(|(cause, time)| [cause.to_string(), time.exact_ns().to_string()]);
        Table::new(["cause", "critical_path_ns"]).with_rows(rows)
    }
}
