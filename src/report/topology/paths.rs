//! The matrix of paths between ranks, with the names that NCCL and RCCL give them.

use crate::base::units::significant;
use crate::report::{Document, Table};
use crate::study::RankPath;

const MOST_RANKS_IN_TEXT: u32 = 16;

const MEANINGS: [(&str, &str); 10] = [
    ("LOC", "on one GPU"),
    ("NVL", "NVLink, directly or through a switch"),
    ("XGMI", "xGMI"),
    ("NVB", "through another GPU"),
    ("PIX", "through one PCIe switch"),
    ("PXB", "through several PCIe switches"),
    ("PHB", "through a CPU"),
    ("SYS", "between CPUs"),
    ("NET", "through the network"),
    ("DIS", "no route"),
];

/// `ranks` is the number of all ranks, of which `paths` may cover only the first.
pub(super) fn describe(paths: &[RankPath], ranks: u32, out: &mut Document) {
    if paths.is_empty() {
        return;
    }
    let shown = ranks.min(MOST_RANKS_IN_TEXT);
    let paths: Vec<_> = paths.iter().filter(|path| path.from.max(path.to) < shown).collect();
    let mut table =
        Table::new(["rank".to_owned()].into_iter().chain((0..shown).map(|to| to.to_string())));
    for row in paths.chunk_by(|one, other| one.from == other.from) {
        let cell = |path: &&RankPath| match path.bandwidth {
            Some(bandwidth) => format!("{} {}", path.kind, significant(bandwidth, 3)),
            None => path.kind.to_owned(),
        };
        let mut cells: Vec<String> = row.iter().map(cell).collect();
        cells.insert(row[0].from as usize, "-".to_owned());
        table.push([row[0].from.to_string()].into_iter().chain(cells));
    }
    let which = if shown < ranks { format!("the first {shown} ranks") } else { "ranks".to_owned() };
    out.blank().line(format!("Paths between {which}, from row to column, in GB/s:")).table(table);
    let used = MEANINGS.iter().filter(|(name, _)| paths.iter().any(|path| path.kind == *name));
    let legend: Vec<String> = used.map(|(name, meaning)| format!("{name}: {meaning}")).collect();
    out.line(legend.join("; "));
}
