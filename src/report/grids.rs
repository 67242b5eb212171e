//! The process grids of a lattice, from the fastest to the slowest.

use super::{Document, Report, Table};
use crate::base::units::significant;
use crate::study::{GridsAnswer, GridsFit, ProcessGrid};

impl Report for GridsAnswer {
    fn describe(&self, out: &mut Document) {
        if let Some(GridsFit { flags, calibration }) = &self.fit {
            calibration.describe_fit(out);
            out.line(format!("as flags: {flags}")).section("The grids");
        }
        let (per_site, per_call) =
            (significant(self.costs.site_time.as_ns(), 3), self.costs.call_time);
        out.line(format!("lattice {} on {}", self.lattice, self.machine));
        out.line(format!("computation takes {per_site} ns a site and {per_call} a call")).blank();
        let best = self.grids.first().map_or(1.0, |best| best.time.as_ns().max(1.0));
        let row = |grid: &ProcessGrid| {
            [
                grid.mpi.clone(),
                grid.local.clone(),
                grid.node_block.clone(),
                grid.time.to_string(),
                format!("{:+.1} %", 100.0 * (grid.time.as_ns() / best - 1.0)),
                significant(grid.gflops_per_rank, 4),
                format!("{} in {}", grid.off_node_bytes, grid.off_node_messages),
                grid.objection.clone().unwrap_or_default(),
            ]
        };
        let header = [
            "--mpi",
            "local",
            "node block",
            "time",
            "slower",
            "Gflop/s a rank",
            "leaves a node",
            "",
        ];
        out.table(Table::new(header).with_rows(self.grids.iter().map(row)));
    }

    fn csv(&self) -> Table {
        let row = |grid: &ProcessGrid| {
            [
                grid.mpi.clone(),
                grid.local.clone(),
                grid.node_block.clone(),
                grid.time.exact_ns().to_string(),
                grid.gflops_per_rank.to_string(),
                grid.off_node_messages.to_string(),
                grid.off_node_bytes.0.to_string(),
                grid.objection.clone().unwrap_or_default(),
            ]
        };
        let header = "mpi,local,node_block,time_ns,gflops_per_rank,off_node_messages,off_node_bytes,objection";
        Table::new(header.split(',')).with_rows(self.grids.iter().map(row))
    }
}
