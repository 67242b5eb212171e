//! The list of presets.

use crate::report::{Document, Report, Table};
use crate::study::{Preset, TopoListAnswer};

impl Report for TopoListAnswer {
    fn describe(&self, out: &mut Document) {
        let width = self.presets.iter().map(|preset| preset.name.len()).max().unwrap_or(0);
        for Preset { name, description, .. } in &self.presets {
            out.terminal_line(format!("{name:width$}  {description}"));
        }
        out.page_table(self.csv());
    }

    fn csv(&self) -> Table {
        let row = |preset: &Preset| {
            [preset.name.clone(), preset.gpus_per_node.to_string(), preset.description.clone()]
        };
        Table::new(["name", "gpus_per_node", "description"]).with_rows(self.presets.iter().map(row))
    }
}
