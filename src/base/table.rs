//! Rows of cells, printed in aligned columns or as CSV.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Write};

/// A header and rows of equal length.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { rows: vec![header.into_iter().map(Into::into).collect()] }
    }

    pub(crate) fn push(&mut self, row: impl IntoIterator<Item = String>) {
        self.rows.push(row.into_iter().collect());
    }

    pub(crate) fn with_rows<R: IntoIterator<Item = String>>(
        mut self,
        rows: impl IntoIterator<Item = R>,
    ) -> Self {
        rows.into_iter().for_each(|row| self.push(row));
        self
    }

    pub(crate) fn header(&self) -> &[String] {
        &self.rows[0]
    }

    pub(crate) fn rows(&self) -> &[Vec<String>] {
        &self.rows[1..]
    }

    pub(crate) fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut text = csv::Writer::from_writer(Vec::new());
        for row in &self.rows {
            text.write_record(row.iter().map(|cell| spreadsheet_safe(cell).into_owned()))?;
        }
        // Written in one piece, because the CSV library would hide that an error is a closed pipe.
        out.write_all(&text.into_inner().map_err(csv::IntoInnerError::into_error)?)
    }
}

/// Keeps a spreadsheet from running a cell as a formula, by the apostrophe that marks text.
pub(crate) fn spreadsheet_safe(cell: &str) -> Cow<'_, str> {
    if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) && cell.parse::<f64>().is_err() {
        Cow::Owned(format!("'{cell}"))
    } else {
        Cow::Borrowed(cell)
    }
}

/// Whether a cell is empty, or starts with a number.
pub(crate) fn is_figure(cell: &str) -> bool {
    cell.trim_start_matches(['+', '-']).chars().next().is_none_or(|c| c.is_ascii_digit())
}

/// Columns of figures align right, others left.
impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout = |column: usize| {
            let cells = || self.rows.iter().filter_map(move |row| row.get(column));
            let width = cells().map(|cell| cell.chars().count()).max().unwrap_or(0);
            // The formatter takes no wider padding.
            (width.min(u16::MAX.into()), cells().skip(1).all(|cell| is_figure(cell)))
        };
        let columns: Vec<(usize, bool)> = (0..self.rows[0].len()).map(layout).collect();
        self.rows.iter().try_for_each(|row| {
            let cells = row.iter().zip(&columns).map(|(cell, &(width, figures))| {
                if figures { format!("{cell:>width$}  ") } else { format!("{cell:<width$}  ") }
            });
            writeln!(out, "{}", cells.collect::<String>().trim_end())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Table {
        let rows = [["=cmd()", "-1.5"], ["a,b", "20"]];
        Table::new(["name", "ns"]).with_rows(rows.map(|row| row.map(String::from)))
    }

    #[test]
    fn figures_align_right() {
        assert_eq!(sample().to_string(), "name      ns\n=cmd()  -1.5\na,b       20\n");
    }

    #[test]
    fn text_stays_text_in_csv() {
        let mut csv = Vec::new();
        sample().write_csv(&mut csv).unwrap();
        assert_eq!(csv, b"name,ns\n'=cmd(),-1.5\n\"a,b\",20\n");
    }
}
