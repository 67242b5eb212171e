//! What `topo list` and `topo show` print.

mod paths;
mod picture;
mod presets;

pub(crate) use picture::{draw, draw_loads};

use super::plot::Canvas;
use super::{Document, Report, Table, counted};
use crate::base::units::{Rate, significant};
use crate::study::{LinkClass, MachineLink, TopoShowAnswer};

impl TopoShowAnswer {
    fn describe_rings(&self, out: &mut Document) {
        const MOST_RANKS: usize = 32;
        if !self.rings.is_empty() {
            out.blank().line(format!("{}, by rank:", counted(self.rings.len() as u64, "ring")));
        }
        for ring in &self.rings {
            let ranks: Vec<String> = ring.iter().take(MOST_RANKS).map(u32::to_string).collect();
            out.verbatim(ranks.join(" ") + if ring.len() > MOST_RANKS { " ..." } else { "" });
        }
    }
}

impl LinkClass {
    fn cells(&self) -> [String; 8] {
        let [least, most] = self.capacity;
        let from =
            if least == most { String::new() } else { format!("{} to ", significant(least, 4)) };
        [
            self.name.clone(),
            self.links.to_string(),
            match most.is_finite() {
                true => format!("{from}{}", Rate::from_gigabytes_per_second(most)),
                false => "unlimited".to_owned(),
            },
            self.latency.to_string(),
            self.overhead.to_string(),
            self.gap.to_string(),
            format!("{} ns/B", significant(self.overhead_per_byte, 4)),
            format!("{} B", self.eager_limit.0),
        ]
    }
}

impl Report for TopoShowAnswer {
    fn describe(&self, out: &mut Document) {
        out.line(match &self.fabric {
            Some(fabric) => fabric.description(),
            None => format!("{}: a flat LogGOPS machine, for any number of ranks", self.topology),
        });
        out.lines(&self.description);
        if let Some(network) = self.network.as_ref().filter(|_| self.nodes > 1) {
            out.line(format!("network: {}; {} routing", network.description, network.routing));
        }
        out.lines((!self.down.is_empty()).then(|| format!("down: {}", self.down.join(", "))));
        let classes = Table::new(["class", "links", "usable rate", "latency", "o", "g", "O", "S"]);
        out.blank().table(classes.with_rows(self.classes.iter().map(LinkClass::cells)));
        paths::describe(&self.paths, self.fabric.as_ref().map_or(0, |fabric| fabric.ranks()), out);
        self.describe_rings(out);
    }

    fn picture(&self) -> Option<Canvas> {
        self.fabric.as_ref().map(draw)
    }

    fn csv(&self) -> Table {
        let row = |link: &MachineLink| {
            [
                link.name.clone(),
                link.class.clone(),
                link.capacity.to_string(),
                link.latency.exact_ns().to_string(),
            ]
        };
        Table::new(["name", "class", "capacity_GBps", "latency_ns"])
            .with_rows(self.links.iter().map(row))
    }
}
