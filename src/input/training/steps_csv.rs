//! A table of measured training steps: the keys of a plan as columns, and `step_s`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{TrainingOptions, models};
use crate::base::error::Location;
use crate::base::files::{self, Source};
use crate::base::options::{Flag, Options};
use crate::input::measured::spreadsheet::{Cells, Notation, Sheet};
use crate::{Error, Limits, Result, Time};

/// As [`Sheet`] spells the title `step_s`.
const TIME: &str = "steps";
const OTHER_COLUMNS: [&str; 6] = [TIME, "id", "preset", "gpuspernode", "nicspernode", "nicgbps"];
const LONGEST_STEP_SECONDS: f64 = 1e6;

/// One row.
#[derive(Debug)]
pub(crate) struct MeasuredStep {
    pub(crate) place: Location,
    pub(crate) id: Option<String>,
    pub(crate) plan: TrainingOptions,
    pub(crate) time: Time,
    /// What the row says about its machine.
    pub(crate) preset: Option<String>,
    pub(crate) gpus_per_node: Option<u64>,
    pub(crate) nics_per_node: Option<u64>,
    pub(crate) nic_gbps: Option<u64>,
}

fn is_header(titles: &[String]) -> bool {
    let has = |wanted: &str| titles.iter().any(|title| title == wanted);
    has("gpus") && (has("layers") || has("model")) && (has(TIME) || has("globalbatch"))
}

/// A pipe is never taken for such a table, since looking would consume it.
pub(crate) fn recognises(path: &Path, limits: &Limits) -> bool {
    let head = (!files::is_pipe(path)).then(|| Source::open(path, limits).ok()).flatten();
    let head = head.map(|source| source.head_text()).unwrap_or_default();
    let mut lines = (1..).zip(files::split_lines(&head));
    lines.any(|(number, line)| Sheet::headed_by(number, line).any(|it| is_header(&it.titles)))
}

/// Also returns a warning for each file with columns that are not read.
pub(crate) fn read(paths: &[PathBuf], limits: &Limits) -> Result<(Vec<MeasuredStep>, Vec<String>)> {
    let (mut steps, mut warnings) = (Vec::new(), Vec::new());
    for path in paths {
        let in_file = |error: Error| error.at(Location::file(path.display()));
        let sheet = Sheet::read(Source::open(path, limits)?, is_header).map_err(in_file)?;
        let sheet = sheet.ok_or_else(|| {
            let error = Error::refused("this is no table of training steps, as another file is");
            in_file(error.hint("fit the collectives first, and then the steps with that topology"))
        })?;
        let (columns, unread) = columns(&sheet)
            .map_err(|error| error.at(Location::line(path.display(), sheet.line)))?;
        if sheet.rows.is_empty() {
            return Err(in_file(Error::refused("this table has a header, but no steps")));
        }
        warnings.extend((!unread.is_empty()).then(|| {
            let (file, unread) = (path.display(), unread.join(", "));
            format!("{file}: these columns are no keys of a plan, and are not read: {unread}")
        }));
        let notation = sheet.notation(&[columns[TIME]]);
        for cells in &sheet.rows {
            let place = Location::line(path.display(), cells.line);
            let row = Row { path, columns: &columns, cells, notation };
            let step = cells.check_width(&sheet).and_then(|()| row.read(place.clone()));
            steps.push(step.map_err(|error| error.at(place))?);
        }
        limits.check_rows(steps.len())?;
    }
    Ok((steps, warnings))
}

/// The position of each column that is read, by its title.
type Columns<'a> = BTreeMap<&'a str, usize>;

/// Also returns the titles of the other columns, one of which may be a misspelt key.
fn columns(sheet: &Sheet) -> Result<(Columns<'_>, Vec<&str>)> {
    let keys: Vec<String> = plan_keys().map(|flag| flag.name.replace('-', "")).collect();
    let (mut columns, mut unread) = (Columns::new(), Vec::new());
    for (at, (title, typed)) in sheet.titles.iter().zip(sheet.typed_titles()).enumerate() {
        // A column `steps` counts them, though `step_s` has the same letters.
        let is_known = keys.contains(title)
            || OTHER_COLUMNS.contains(&title.as_str()) && !typed.eq_ignore_ascii_case(TIME);
        if !is_known {
            unread.extend((!title.is_empty()).then_some(typed));
        } else if columns.insert(title, at).is_some() {
            let message = format!("an earlier column means the same as `{typed}`");
            return Err(Error::refused(message).hint("keep one"));
        }
    }
    match columns.contains_key(TIME) {
        true => Ok((columns, unread)),
        false => Err(Error::refused("the table has no column `step_s`")),
    }
}

fn plan_keys() -> impl Iterator<Item = Flag> {
    TrainingOptions::flags().into_iter().filter(|flag| flag.name != "plan")
}

struct Row<'a> {
    path: &'a Path,
    columns: &'a Columns<'a>,
    cells: &'a Cells,
    notation: Notation,
}

impl Row<'_> {
    fn read(&self, place: Location) -> Result<MeasuredStep> {
        let mut plan = TrainingOptions::default();
        for flag in plan_keys() {
            let Some(cell) = self.cell(&flag.name.replace('-', "")) else { continue };
            let number = match flag.value_name {
                Some("FACTOR") => Some(self.notation.decimal(cell)?.to_string()),
                _ => self.notation.whole(cell).map(|whole| whole.to_string()),
            };
            plan.set(flag.name, number.as_deref().unwrap_or(cell))?;
        }
        plan.model = self.cell("model").map(|name| models::named_in(self.path, name));
        let cell = self.cell(TIME).ok_or_else(|| Error::refused("this row has no step_s"))?;
        let seconds = self.notation.decimal(cell)?;
        if !(1e-6..=LONGEST_STEP_SECONDS).contains(&seconds) {
            return Err(Error::refused(format!("a step cannot take {cell} seconds")));
        }
        Ok(MeasuredStep {
            place,
            id: self.cell("id").map(str::to_owned),
            plan,
            time: Time::from_ns_f64(seconds * 1e9),
            preset: self.cell("preset").map(str::to_lowercase),
            gpus_per_node: self.count("gpuspernode")?,
            nics_per_node: self.count("nicspernode")?,
            nic_gbps: self.count("nicgbps")?,
        })
    }

    /// `None` if there is no such column, or the cell is empty.
    fn cell(&self, title: &str) -> Option<&str> {
        self.cells.get(*self.columns.get(title)?).filter(|cell| !cell.is_empty())
    }

    /// A job on one node may give 0 for its NICs, which says nothing.
    fn count(&self, title: &str) -> Result<Option<u64>> {
        let not_whole = |cell| Error::refused(format!("`{cell}` is not a whole number"));
        let whole = |cell| self.notation.whole(cell).ok_or_else(|| not_whole(cell));
        Ok(self.cell(title).map(whole).transpose()?.filter(|&count| count > 0))
    }
}
