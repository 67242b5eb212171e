//! What `predict --bound` adds to the table.

use super::{Document, Table};
use crate::base::units::significant;
use crate::study::{Bound, Prediction};

/// From this share of the bound on, tuning has little left to gain.
const NEAR: f64 = 0.85;

impl Bound {
    /// `points` are the predictions that it is compared with.
    pub(super) fn describe(&self, points: &[Prediction], out: &mut Document) {
        let [algorithm, bus] =
            [self.algorithm_bandwidth, self.bus_bandwidth].map(|rate| significant(rate, 4));
        out.section("What the links allow");
        out.line(format!("No algorithm can beat an algbw of {algorithm} GB/s (busbw {bus} GB/s):"));
        let rows = self.cut_classes.iter().map(|cut| {
            [
                cut.class.clone(),
                cut.links.to_string(),
                significant(cut.capacity, 4),
                cut.example.clone(),
            ]
        });
        let table = Table::new(["class", "links", "capacity (GB/s)", "such as"]).with_rows(rows);
        out.line(format!("{}.", self.reason)).blank().table(table).blank();
        let rate = |point: &&Prediction| point.algorithm_bandwidth;
        let Some(best) = points.iter().max_by(|one, other| rate(one).total_cmp(&rate(other)))
        else {
            return;
        };
        let share = best.algorithm_bandwidth / self.algorithm_bandwidth;
        let advice = match share >= NEAR {
            true => "Only faster or more links would gain much.".to_owned(),
            false => format!("Other software could be at most {:.1} times as fast.", 1.0 / share),
        };
        let (size, percent) = (best.bytes, 100.0 * share);
        out.line(format!("At {size} the prediction reaches {percent:.0} % of that. {advice}"));
    }
}
