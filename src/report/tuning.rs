//! What `tune` prints.

use super::{Document, Report, Table, counted};
use crate::study::{TuneAnswer, TunedJob, TunedPoint};

/// If forcing the pair that the model takes the library to choose is a gain, the model is wrong.
fn library_choice(point: &TunedPoint) -> String {
    match (point.library_algo, point.library_proto) {
        pair if pair == (point.algo, point.proto) => "unknown".to_owned(),
        (algo, proto) => format!("{algo}/{proto}"),
    }
}

impl TuneAnswer {
    fn points(&self) -> impl Iterator<Item = (&TunedJob, &TunedPoint)> {
        self.jobs.iter().flat_map(|job| job.points.iter().map(move |point| (job, point)))
    }

    fn describe_gains(&self, out: &mut Document) {
        let header = [
            "collective",
            "nodes",
            "ranks",
            "size",
            "library",
            "time",
            "tuned",
            "time",
            "gain",
            "from",
        ];
        let gains = self.points().filter(|(_, point)| point.gain > 0.0).map(|(job, point)| {
            [
                point.collective.to_string(),
                job.nodes.to_string(),
                job.ranks.to_string(),
                point.bytes.to_string(),
                library_choice(point),
                point.library_time.to_string(),
                format!("{}/{}", point.algo, point.proto),
                point.time.to_string(),
                format!("{:.0} %", 100.0 * point.gain),
                if point.is_measured { "runs" } else { "model" }.to_owned(),
            ]
        });
        out.blank().table(Table::new(header).with_rows(gains)).blank();
        out.line("At all other sizes no gain is clear of the error.").blank();
        out.line("To check it, run with the variables and without. Look for \"Applied config\".");
        self.checks.iter().fold(out, Document::verbatim);
    }
}

impl Report for TuneAnswer {
    fn describe(&self, out: &mut Document) {
        let (jobs, lines) = (self.jobs.len() as u64, self.rules.len() as u64);
        let (jobs, lines) = (counted(jobs, "job"), counted(lines, "line"));
        out.line(format!("{}, {jobs}: {lines} for --plugin {}", self.machine, self.plugin));
        if self.points().any(|(_, point)| point.gain > 0.0) {
            self.describe_gains(out);
        } else {
            out.blank().line("No gain is clear of the error at any size, so run without a tuner.");
            for check in &self.checks {
                out.line("To try the file all the same:").verbatim(check);
            }
        }
        out.blank().notes(&self.notes);
    }

    fn csv(&self) -> Table {
        let header = "collective,nodes,ranks,bytes,library_algo,library_proto,library_ns,algo,proto,\
                      time_ns,gain,measured";
        Table::new(header.split(',')).with_rows(self.points().map(|(job, point)| {
            [
                point.collective.to_string(),
                job.nodes.to_string(),
                job.ranks.to_string(),
                point.bytes.0.to_string(),
                point.library_algo.to_string(),
                point.library_proto.to_string(),
                point.library_time.exact_ns().to_string(),
                point.algo.to_string(),
                point.proto.to_string(),
                point.time.exact_ns().to_string(),
                point.gain.to_string(),
                point.is_measured.to_string(),
            ]
        }))
    }
}
