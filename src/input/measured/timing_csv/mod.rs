//! The measurement CSV: `collective,ranks,nodes,bytes,time_us,launch`.

mod header;

use header::{Column, Header};

use super::reading::{Reading, SkipReason};
use super::record::Record;
use super::spreadsheet::{Cells, Notation, Sheet};
use crate::collective::{Collective, Launch};
use crate::input::measured::Forced;
use crate::machine::import::host_list;
use crate::{Bytes, Error, Result, Time};

/// Rows are read in batches of about this many bytes, which show what a comma in a number means.
const BATCH_LENGTH: usize = 1 << 20;
/// What nccl-tests runs beside the collectives that are modelled.
const OTHER_BENCHMARKS: [&str; 4] = ["gather", "scatter", "hypercube", "alltoallv"];

#[derive(Default)]
pub(super) struct Reader {
    table: Option<Table>,
    /// Why a line that looks like a header is none. It may be prose above a log, so this is
    /// reported only if the file holds nothing else.
    bad_header: Option<Error>,
}

struct Table {
    sheet: Sheet,
    header: Header,
    time_unit_ns: f64,
    notation: Option<Notation>,
    /// Whether a launcher's label stood before the header, and so stands before each row.
    is_labelled: bool,
    batch_length: usize,
}

impl Reader {
    /// Says whether the line is part of the table. `unlabelled` is `raw` without any label.
    pub(super) fn read(
        &mut self,
        number: u64,
        raw: &str,
        unlabelled: &str,
        is_ended: bool,
        reading: &mut Reading<'_>,
    ) -> Result<bool> {
        let Some(table) = &mut self.table else {
            let is_labelled = unlabelled.len() != raw.trim().len();
            self.find_header(
                number,
                if is_labelled { unlabelled } else { raw },
                is_labelled,
                reading,
            );
            return Ok(self.table.is_some());
        };
        table.sheet.push(number, if table.is_labelled { unlabelled } else { raw }, is_ended)?;
        table.batch_length += raw.len();
        if table.batch_length >= BATCH_LENGTH {
            table.add_rows(reading)?;
        }
        Ok(true)
    }

    fn find_header(&mut self, number: u64, text: &str, is_labelled: bool, reading: &Reading<'_>) {
        if text.trim_start_matches('[').starts_with('{') {
            return;
        }
        let Some(sheet) = Sheet::headed_by(number, text).find(Header::is_one) else { return };
        let header = Header::new(&sheet.titles);
        match header.check(&sheet, reading) {
            Ok(time_unit_ns) => {
                let (notation, batch_length) = (None, 0);
                self.table = Some(Table {
                    sheet,
                    header,
                    time_unit_ns,
                    notation,
                    is_labelled,
                    batch_length,
                });
            }
            Err(error) => self.bad_header = Some(error),
        }
    }

    pub(super) fn finish(self, reading: &mut Reading<'_>) -> Result<()> {
        let Some(mut table) = self.table else {
            return self.bad_header.filter(|_| !reading.is_recognised()).map_or(Ok(()), Err);
        };
        reading.recognise();
        table.sheet.check_end()?;
        table.add_rows(reading)
    }
}

impl Table {
    fn add_rows(&mut self, reading: &mut Reading<'_>) -> Result<()> {
        let &mut Self { ref sheet, ref header, time_unit_ns, .. } = self;
        let figures = [Column::Time, Column::Bytes].map(|column| header.position(column));
        let notation = sheet.notation(&figures.into_iter().flatten().collect::<Vec<_>>());
        let notation = notation.or(self.notation);
        for cells in &sheet.rows {
            let line = Some(cells.line);
            let row = Row { sheet, header, cells, notation, time_unit_ns };
            match row.read(reading) {
                Ok((record, bytes, time_ns)) => {
                    let hosts = row.hosts().map_err(|error| error.at(reading.place(line)))?;
                    let nodes = record.nodes.map(|nodes| nodes as usize);
                    if !hosts.is_empty() && nodes.is_some_and(|nodes| nodes != hosts.len()) {
                        reading.warn("in some rows, `hosts` does not hold one name for each node");
                    }
                    reading.set_hosts(hosts.iter().map(String::as_str));
                    record.add(line, bytes, time_ns, reading);
                }
                Err(Problem::Skip(reason)) => reading.leave_out(line, reason),
                Err(Problem::Error(error)) => return Err(error.at(reading.place(line))),
            }
            reading.check_rows(0).map_err(|error| error.at(reading.place(line)))?;
        }
        (self.notation, self.batch_length) = (Some(notation), 0);
        self.sheet.rows.clear();
        Ok(())
    }
}

enum Problem {
    /// The row is left out.
    Skip(SkipReason),
    /// The file is refused.
    Error(Error),
}

impl From<SkipReason> for Problem {
    fn from(reason: SkipReason) -> Self {
        Self::Skip(reason)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

struct Row<'a> {
    sheet: &'a Sheet,
    header: &'a Header,
    cells: &'a Cells,
    notation: Notation,
    time_unit_ns: f64,
}

impl Row<'_> {
    fn read(&self, reading: &Reading<'_>) -> Result<(Record, u64, f64), Problem> {
        // A sentence below the table has neither a size nor a time.
        let is_number =
            |column| self.cell(column).is_some_and(|it| it.starts_with(char::is_numeric));
        if self.cells.overflows(self.sheet) && (is_number(Column::Bytes) || is_number(Column::Time))
        {
            let error = Error::refused("this row has more cells than the header");
            return Err(error.hint("write a decimal point, or put the number in quotes").into());
        }
        if self.is_cut_short() {
            return Err(SkipReason::Torn.into());
        }
        let (bytes, time_ns) = (self.bytes()?, self.time_ns()?);
        if self.cell(Column::Wrong).is_some_and(|wrong| !["0", "N/A"].contains(&wrong)) {
            return Err(SkipReason::Failed.into());
        }
        let record = self.record()?;
        if record.nodes.or(reading.given.nodes).is_none() && self.header.has(Column::Nodes) {
            return Err(SkipReason::Torn.into());
        }
        // rccl-tests' own CSV counts processes.
        let gpus = self.count(Column::GpusPerRank)?;
        Ok((gpus.map_or(record, |gpus| record.of_processes(gpus)), bytes, time_ns))
    }

    fn record(&self) -> Result<Record, Problem> {
        let is_yes = |cell: &str| cell.starts_with(['1', 't', 'T', 'y', 'Y']);
        Ok(Record {
            collective: self.collective()?,
            ranks: self.count(Column::Ranks)?,
            nodes: self.count(Column::Nodes)?,
            launch: self.cell(Column::Launch).map(str::parse).transpose()?,
            datatype: self.cell(Column::Datatype).map(str::parse).transpose()?,
            in_place: self.cell(Column::InPlace).map(is_yes),
            forced: Forced {
                algorithm: self.forced(Column::Algorithm)?,
                protocol: self.forced(Column::Protocol)?,
                ..Forced::default()
            },
        })
    }

    /// Reads names, a host list of Slurm's, or a list as Python prints it.
    fn hosts(&self) -> Result<Vec<String>> {
        const MOST: usize = 1 << 16;
        let Some(cell) = self.cell(Column::Hosts) else { return Ok(Vec::new()) };
        let list = cell.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(cell);
        host_list::expand(&list.replace([';', '\'', '"'], " "), 0, MOST)
    }

    /// `None` if there is no such column, or the row ends before it.
    fn raw_cell(&self, column: Column) -> Option<&str> {
        self.cells.get(self.header.position(column)?)
    }

    fn cell(&self, column: Column) -> Option<&str> {
        self.raw_cell(column).filter(|cell| !cell.is_empty())
    }

    fn forced<T: std::str::FromStr>(&self, column: Column) -> Result<Option<T>, SkipReason> {
        let is_free = |cell: &str| {
            ["default", "auto", "n/a", "-"].iter().any(|it| cell.eq_ignore_ascii_case(it))
        };
        self.cell(column).filter(|cell| !is_free(cell)).map(SkipReason::parse).transpose()
    }

    fn is_cut_short(&self) -> bool {
        let is_cut_off =
            |cell| Launch::NAMES.iter().any(|&mode| mode != cell && mode.starts_with(cell));
        let ends_early = self.cells.get(self.sheet.titles.len() - 1).is_none();
        self.cells.is_unended && (ends_early || self.cell(Column::Launch).is_some_and(is_cut_off))
    }

    fn collective(&self) -> Result<Option<Collective>, Problem> {
        let Some(name) = self.cell(Column::Collective) else { return Ok(None) };
        match OTHER_BENCHMARKS.contains(&name.to_lowercase().trim_end_matches("_perf")) {
            true => Err(SkipReason::not_modelled(name).into()),
            false => Ok(Some(name.parse()?)),
        }
    }

    fn count(&self, column: Column) -> Result<Option<u32>> {
        let Some(cell) = self.cell(column) else { return Ok(None) };
        let count = self.notation.whole(cell).and_then(|count| u32::try_from(count).ok());
        let refusal = || Error::refused(format!("`{cell}` is not a count of ranks or nodes"));
        count.filter(|&count| count > 0).map(Some).ok_or_else(refusal)
    }

    fn bytes(&self) -> Result<u64, Problem> {
        // A note or a sum below the table has no size either.
        let cell = self.cell(Column::Bytes).filter(|cell| cell.contains(char::is_numeric));
        let cell = cell.ok_or(SkipReason::Torn)?;
        match self.notation.whole(cell).map_or_else(|| cell.parse(), |bytes| Ok(Bytes(bytes)))? {
            Bytes(0) => Err(SkipReason::Empty.into()),
            Bytes(bytes) => Ok(bytes),
        }
    }

    fn time_ns(&self) -> Result<f64, Problem> {
        let cell = self.raw_cell(Column::Time).ok_or(SkipReason::Torn)?;
        if cell.is_empty() {
            return Err(SkipReason::Empty.into());
        }
        if !cell.starts_with(|first: char| first.is_ascii_digit() || "+.,".contains(first)) {
            return Err(SkipReason::Failed.into());
        }
        let number = cell.trim_end_matches(char::is_alphabetic);
        let value = self.notation.decimal(number.trim_end())?;
        Ok(match &cell[number.len()..] {
            "" => value * self.time_unit_ns,
            unit => value * format!("1{unit}").parse::<Time>()?.as_ns(),
        })
    }
}

#[cfg(test)]
mod tests;
