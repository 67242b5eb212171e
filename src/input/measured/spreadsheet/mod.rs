//! Tables as people and spreadsheets save them: any usual separator, titles above the header,
//! blank rows, comments, and headers in any letter case.

mod numbers;

use std::io::{Cursor, SeekFrom};

use csv::{Position, Reader, ReaderBuilder, StringRecord};
pub(crate) use numbers::Notation;

use crate::base::files::Source;
use crate::{Error, Result};

const SEPARATORS: [u8; 5] = *b",;\t| ";
/// Titles and notes above a table end well before this many lines.
const MOST_LINES_ABOVE: u64 = 100;
const LONGEST_ROW: usize = 64 << 10;

/// A table that is read a line at a time.
pub(crate) struct Sheet {
    /// The header's line.
    pub(crate) line: u64,
    /// In lower case and with letters and digits only: `Time (µs)` and `time_us` are `timeus`.
    pub(crate) titles: Vec<String>,
    pub(crate) rows: Vec<Cells>,
    pub(super) separator: u8,
    header: StringRecord,
    /// Holds the text of one row. It is reused, since building a parser is slow.
    parser: Reader<Cursor<Vec<u8>>>,
    /// The line of a row whose quoted cell goes on in the next line.
    open_since: Option<u64>,
}

/// One row.
pub(crate) struct Cells {
    pub(crate) line: u64,
    /// Whether the file ends in this row, with no line end.
    pub(crate) is_unended: bool,
    record: StringRecord,
}

impl Sheet {
    /// The table below the first line whose titles `is_header` accepts.
    pub(crate) fn read(
        source: Source,
        is_header: impl Fn(&[String]) -> bool,
    ) -> Result<Option<Self>> {
        let (limits, mut found) = (*source.limits(), None::<Self>);
        source.scan_lines(|number, line, is_ended| match &mut found {
            Some(sheet) => {
                let is_row = sheet.push(number, line, is_ended)?;
                limits.check_rows(sheet.rows.len()).map(|()| is_row)
            }
            None => {
                found = Self::headed_by(number, line).find(|sheet| is_header(&sheet.titles));
                Ok(false)
            }
        })?;
        found.map(|sheet| sheet.check_end().map(|()| sheet)).transpose()
    }

    /// For each separator in a line, the empty table that the line would be the header of.
    pub(crate) fn headed_by(line: u64, text: &str) -> impl Iterator<Item = Self> {
        let is_possible = move |separator: &u8| {
            line <= MOST_LINES_ABOVE
                && text.len() < LONGEST_ROW
                && text.as_bytes().contains(separator)
        };
        SEPARATORS.into_iter().filter(is_possible).map(move |separator| {
            let mut builder = ReaderBuilder::new();
            builder.delimiter(separator).has_headers(false).flexible(true);
            let parser = builder.from_reader(Cursor::new(text.as_bytes().to_vec()));
            let (titles, rows, header, open_since) = Default::default();
            let mut sheet = Self { line, titles, rows, separator, header, parser, open_since };
            sheet.header = sheet.parse();
            sheet.titles = sheet.header.iter().map(plain).collect();
            sheet
        })
    }

    /// Takes the next line, and says whether it completed a row. Blank rows, comments, rules and
    /// repeats of the header are no rows.
    pub(super) fn push(&mut self, number: u64, text: &str, is_ended: bool) -> Result<bool> {
        let (row, line) =
            (self.parser.get_mut().get_mut(), self.open_since.take().unwrap_or(number));
        if line == number {
            row.clear();
        }
        if row.len() + text.len() > LONGEST_ROW {
            let error = Error::refused(format!("the row on line {line} is longer than 64 KiB"));
            return Err(error.hint("look for a quote that is not closed"));
        }
        row.extend(text.bytes().chain([b'\n']));
        if ends_within_quotes(text, self.separator, line != number) {
            self.open_since = Some(line);
            return Ok(false);
        }
        let record = self.parse();
        let first = record.iter().find(|cell| cell.contains(char::is_alphanumeric));
        let is_header = record.iter().map(str::trim).eq(self.header.iter().map(str::trim));
        let is_row = !is_header && first.is_some_and(|first| !first.trim().starts_with(['#', '`']));
        self.rows.extend(is_row.then_some(Cells { line, is_unended: !is_ended, record }));
        Ok(is_row)
    }

    pub(super) fn check_end(&self) -> Result<()> {
        let unclosed = |line| Error::refused(format!("a quote on line {line} is not closed"));
        self.open_since.map(unclosed).map_or(Ok(()), Err)
    }

    fn parse(&mut self) -> StringRecord {
        let length = self.parser.get_ref().get_ref().len();
        let mut record = StringRecord::with_capacity(length, self.titles.len() + 1);
        // Neither can fail: the text is UTF-8 in memory, and rows may have any length.
        let _ = self.parser.seek_raw(SeekFrom::Start(0), Position::new());
        let _ = self.parser.read_record(&mut record);
        match self.separator {
            b' ' => record.iter().filter(|cell| !cell.trim().is_empty()).collect(),
            _ => record,
        }
    }

    /// The titles as they were typed.
    pub(crate) fn typed_titles(&self) -> impl Iterator<Item = &str> {
        self.header.iter().map(str::trim)
    }

    /// How the numbers in these columns are written.
    pub(crate) fn notation(&self, columns: &[usize]) -> Notation {
        let cells = self.rows.iter().flat_map(|row| columns.iter().filter_map(|&at| row.get(at)));
        Notation::of(cells, self.separator)
    }
}

impl Cells {
    /// `None` if the row ends before that column.
    pub(crate) fn get(&self, column: usize) -> Option<&str> {
        // A space before a quoted cell leaves the quotes on; an apostrophe marks text.
        Some(self.record.get(column)?.trim().trim_matches(['"', '\'']))
    }

    /// Whether something stands right of the header, as when a decimal comma splits a cell.
    pub(crate) fn overflows(&self, sheet: &Sheet) -> bool {
        self.record.iter().skip(sheet.titles.len()).any(|cell| !cell.trim().is_empty())
    }

    /// Refuses a row that [overflows](Self::overflows).
    pub(crate) fn check_width(&self, sheet: &Sheet) -> Result<()> {
        if !self.overflows(sheet) {
            return Ok(());
        }
        let error = Error::refused("this row has more cells than the header");
        Err(error.hint("write a decimal point, or put the number in quotes"))
    }
}

/// Only a quote at the start of a cell opens one, and within it a doubled quote does not close it.
fn ends_within_quotes(line: &str, separator: u8, mut is_within: bool) -> bool {
    let mut may_open = true;
    for byte in line.bytes() {
        let is_quote = byte == b'"' && (is_within || may_open);
        is_within ^= is_quote;
        may_open = is_quote || byte == separator;
    }
    is_within
}

fn plain(title: &str) -> String {
    // The one character of a header that a legacy encoding garbles is the micro sign.
    let title = title.to_lowercase().replace(['µ', 'μ', char::REPLACEMENT_CHARACTER], "u");
    title.chars().filter(|c| c.is_alphanumeric()).collect()
}
