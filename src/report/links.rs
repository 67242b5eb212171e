//! What the links of a fabric carried.

use super::{Document, Table};
use crate::Bytes;
use crate::base::units::Rate;
use crate::study::{ClassTraffic, LinkTraffic, Traffic};

pub(super) const UTILISATION: &str =
    "Utilisation is the share of what a link could have carried during the whole run.";

/// Links for people, one to a row.
pub(crate) fn link_table<'a>(links: impl IntoIterator<Item = &'a LinkTraffic>) -> Table {
    let row = |link: &LinkTraffic| {
        [
            link.name.clone(),
            link.class.clone(),
            Bytes(link.bytes).to_string(),
            Rate::from_gigabytes_per_second(link.capacity).to_string(),
            percent(link.utilisation),
        ]
    };
    Table::new(["link", "class", "carried", "capacity", "utilisation"])
        .with_rows(links.into_iter().map(row))
}

impl Traffic {
    pub(super) fn describe(&self, out: &mut Document) {
        out.section("Traffic on the links");
        let row = |class: &ClassTraffic| {
            [
                class.name.clone(),
                Bytes(class.message_bytes).to_string(),
                Bytes(class.link_bytes).to_string(),
                format!("{} of {}", class.links_used, class.links),
                percent(class.mean_utilisation),
                percent(class.peak_utilisation),
            ]
        };
        let mut used = self.link_classes.iter().filter(|class| class.links_used > 0).peekable();
        if used.peek().is_none() {
            out.line("no link carried anything");
            return;
        }
        let header =
            ["link class", "messages", "on all links", "links used", "mean utilisation", "peak"];
        out.gloss(UTILISATION).table(Table::new(header).with_rows(used.map(row)));
    }
}

pub(super) fn percent(fraction: f64) -> String {
    format!("{:.1} %", 100.0 * fraction)
}
