//! A square matrix of sizes, as spreadsheets, pandas and NumPy save one.
//!
//! Titles, a header row and a first column of labels or rank numbers are passed over. An empty cell
//! or a dash is 0, and a size may have a unit.

use std::collections::BTreeSet;

use csv::{ReaderBuilder, StringRecord};

use crate::base::error::Location;
use crate::base::files::{Source, split_lines};
use crate::input::measured::spreadsheet::Notation;
use crate::{Bytes, Error, Result};

/// The first of these that the last row holds parts the cells. Numbers may hold the later ones.
const SEPARATORS: [u8; 5] = *b"\t;|, ";

/// What one rank sends to each.
pub(super) struct Row {
    pub(super) line: u64,
    pub(super) sizes: Vec<Bytes>,
}

struct Table {
    rows: Vec<(u64, StringRecord)>,
    /// The lines with nothing but separators.
    empty_rows: Vec<(u64, StringRecord)>,
    notation: Notation,
}

pub(super) fn read(source: Source) -> Result<Vec<Row>> {
    let (file, limits) = (source.name(), *source.limits());
    let text = source.text()?;
    let is_uncommented = |(_, line): &(u64, &str)| !line.trim_start().starts_with('#');
    let lines = || (1..).zip(split_lines(&text)).filter(is_uncommented);
    let is_content = |line: &str| line.contains(char::is_alphanumeric);
    let last = lines().filter(|it| is_content(it.1)).last().map_or("", |it| it.1.trim_matches(' '));
    let separator = SEPARATORS.into_iter().find(|it| last.as_bytes().contains(it)).unwrap_or(b',');
    let is_markdown = last.starts_with('|') && last.ends_with('|');
    let lines = || lines().filter(|it| is_content(it.1) || it.1.contains(char::from(separator)));
    limits.check_ranks(lines().count().max(1) as u64)?;
    limits.check_operations(text.bytes().filter(|&byte| byte == separator).count() as u64)?;
    let (mut rows, mut empty_rows) = (Vec::new(), Vec::new());
    for (number, line) in lines() {
        let within_bars = || line.trim().strip_prefix('|')?.strip_suffix('|');
        let cells = cells(within_bars().filter(|_| is_markdown).unwrap_or(line), separator);
        let is_rule = is_markdown && rows.len() == 1;
        if is_content(line) || has_only_dashes(&cells, 0) && !is_rule {
            rows.push((number, cells));
        } else if width(&cells) == 0 {
            empty_rows.push((number, cells));
        }
    }
    let notation = Notation::of(rows.iter().flat_map(|(_, cells)| cells), separator);
    Table { rows, empty_rows, notation }.matrix(&file)
}

fn cells(line: &str, separator: u8) -> StringRecord {
    // Building a parser takes far longer than splitting a short line.
    let record = match line.contains('"') {
        true => {
            let mut builder = ReaderBuilder::new();
            let parser =
                builder.delimiter(separator).has_headers(false).from_reader(line.as_bytes());
            parser.into_records().find_map(Result::ok).unwrap_or_default()
        }
        false => line.split(char::from(separator)).collect(),
    };
    // A space before a quoted cell leaves the quotes on; an apostrophe marks text.
    let cells = record.iter().map(|cell| cell.trim().trim_matches(['"', '\'']));
    cells.filter(|cell| separator != b' ' || !cell.is_empty()).collect()
}

impl Table {
    fn size(&self, cell: &str) -> Option<u64> {
        let with_unit = || cell.ends_with(char::is_alphabetic).then(|| cell.parse::<Bytes>().ok());
        self.notation.whole(cell).or_else(|| Some(with_unit()??.0))
    }

    /// Whether the cells count up from 0 or from 1.
    fn are_numbers_of_ranks<'a>(&self, cells: impl Iterator<Item = &'a str>) -> bool {
        let numbers: Vec<Option<u64>> = cells.map(|cell| self.size(cell)).collect();
        (0..2).any(|first| numbers.iter().zip(first..).all(|(&it, rank)| it == Some(rank)))
    }

    fn matrix(&self, file: &str) -> Result<Vec<Row>> {
        let refuse = |message: String, line: u64| {
            Error::refused(message).at(Location::line(file, line)).hint(
                "a matrix has a row and a column for each rank: row i, column j is the bytes from \
                 rank i to rank j",
            )
        };
        let has_sizes = |(_, cells): &(u64, StringRecord)| {
            cells.iter().any(|it| self.size(it).is_some()) || has_only_dashes(cells, 1)
        };
        let Some(start) = self.rows.iter().position(has_sizes) else {
            return Err(refuse(format!("{file} holds no matrix of sizes"), 1));
        };
        if let Some((line, header)) = self.rows[..start].last()
            && matches!(header.get(2).map(str::to_lowercase).as_deref(), Some("bytes" | "size"))
        {
            return Err(refuse(format!("{file} lists pairs of ranks, and is no matrix"), *line));
        }
        let (rows, labels) = self.without_labels(&self.rows[start..]);
        if let Some((line, header)) = self.rows[..self.rows.len() - rows.len()].last()
            && labels == 1
            && is_reordered(header, rows)
        {
            return Err(refuse("the columns are not in the order of the rows".to_owned(), *line));
        }
        if let Some(line) = self.ambiguous_empty_row(rows, labels) {
            let message = "this row has no sizes: delete it, or write 0s if its rank sends nothing";
            return Err(refuse(message.to_owned(), line));
        }
        if labels == 0 && self.has_ranks_as_labels(rows) {
            let message =
                "the first row and column look like ranks, but do not count up from 0 or 1";
            return Err(refuse(message.to_owned(), rows[0].0));
        }
        let row = |(line, cells): &(u64, StringRecord)| {
            let (count, ranks) = (width(cells).max(labels) - labels, rows.len());
            if count > ranks || cells.len() < labels + ranks {
                let count = if count > ranks { count } else { cells.len() - labels };
                let message =
                    format!("this row has {count} sizes, and the matrix has {ranks} rows");
                return Err(refuse(message, *line));
            }
            let size = |cell: &str| match self.size(cell) {
                None if !matches!(cell, "" | "-") => {
                    Err(refuse(format!("`{cell}` is not a whole number of bytes"), *line))
                }
                size => Ok(Bytes(size.unwrap_or(0))),
            };
            let sizes = cells.iter().skip(labels).take(ranks).map(size);
            Ok(Row { line: *line, sizes: sizes.collect::<Result<_>>()? })
        };
        rows.iter().map(row).collect()
    }

    /// The line of a row that was passed over as blank or as a title, although the matrix has room
    /// for it as a rank that sends nothing.
    fn ambiguous_empty_row(&self, rows: &[(u64, StringRecord)], labels: usize) -> Option<u64> {
        let (above, top) = (&self.rows[..self.rows.len() - rows.len()], &rows[0].1);
        let header = above.iter().rfind(|(_, cells)| width(cells) > 1);
        let columns = header.map_or(top.len(), |(_, cells)| width(cells));
        // A header of rank numbers and a missing row make a square too.
        let has_room = columns > labels + rows.len()
            || header.is_none() && columns > 2 && self.are_numbers_of_ranks(top.iter());
        let lines = header.map_or(0, |it| it.0)..rows[rows.len() - 1].0;
        let could_be_a_rank = |(line, cells): &&(u64, StringRecord)| {
            lines.contains(line) && cells.len() == top.len() && width(cells) == labels
        };
        above
            .iter()
            .chain(&self.empty_rows)
            .find(could_be_a_rank)
            .filter(|_| has_room)
            .map(|it| it.0)
    }

    /// Whether a blank corner leads the same distinct numbers across and down. The sizes of a
    /// symmetric matrix do so too, but they are not consecutive, and the whole diagonal is blank.
    fn has_ranks_as_labels(&self, rows: &[(u64, StringRecord)]) -> bool {
        let (top, below) = (&rows[0].1, &rows[1..]);
        let across: BTreeSet<u64> = top.iter().skip(1).filter_map(|it| self.size(it)).collect();
        let down: BTreeSet<u64> = below.iter().filter_map(|it| self.size(&it.1[0])).collect();
        let span = down.last().zip(down.first()).map(|(last, first)| last - first);
        let has_diagonal =
            (1..).zip(below).any(|(at, row)| row.1.get(at).is_some_and(|it| !it.is_empty()));
        top[0].is_empty()
            && across == down
            && down.len() == below.len().max(2)
            && (has_diagonal || span == Some(down.len() as u64 - 1))
    }

    /// The rows below a header of rank numbers, and how many columns of labels they start with.
    fn without_labels<'a>(
        &self,
        rows: &'a [(u64, StringRecord)],
    ) -> (&'a [(u64, StringRecord)], usize) {
        let (top, columns) = (&rows[0].1, rows.iter().map(|(_, it)| width(it)).max().unwrap_or(0));
        let first_cells = |from: usize| rows[from..].iter().map(|(_, cells)| &cells[0]);
        let top_cells = |from: usize| top.iter().take(columns).skip(from);
        let is_label = |cell: &str| cell.contains(char::is_alphabetic) && self.size(cell).is_none();
        let has_names = rows.len() > 1 && first_cells(1).all(is_label);
        if rows.len() > 1
            && columns == rows.len()
            && self.size(&top[0]).is_none()
            && self.are_numbers_of_ranks(top_cells(1))
            && (has_names || self.are_numbers_of_ranks(first_cells(1)))
        {
            (&rows[1..], 1)
        } else if has_names
            || columns == rows.len() + 1 && self.are_numbers_of_ranks(first_cells(0))
        {
            (rows, 1)
        } else if rows.len() == columns + 1 && self.are_numbers_of_ranks(top_cells(0)) {
            (&rows[1..], 0)
        } else {
            (rows, 0)
        }
    }
}

/// Whether the header names the ranks that the rows do, in another order.
fn is_reordered(header: &StringRecord, rows: &[(u64, StringRecord)]) -> bool {
    let names: Vec<&str> = rows.iter().map(|(_, cells)| &cells[0]).collect();
    let known = BTreeSet::from_iter(names.iter().copied());
    let titles: Vec<&str> = header.iter().filter(|title| known.contains(title)).collect();
    titles.len() == names.len() && titles != names
}

/// Whether the row is that of a rank that sends nothing, after so many cells of labels.
fn has_only_dashes(cells: &StringRecord, labels: usize) -> bool {
    let mut sizes = cells.iter().skip(labels).filter(|cell| !cell.is_empty()).peekable();
    sizes.peek().is_some() && sizes.all(|cell| cell == "-")
}

/// The cells up to the last that is not empty.
fn width(cells: &StringRecord) -> usize {
    cells.len() - cells.iter().rev().take_while(|cell| cell.is_empty()).count()
}
