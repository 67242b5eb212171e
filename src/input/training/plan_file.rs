//! A plan in TOML: `version = 1` and flat keys, named as the flags.

use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::{TrainingOptions, models};
use crate::base::error::Location;
use crate::base::files::{self, Source};
use crate::base::options::Options;
use crate::{Error, Limits, Result};

/// A plan has a few dozen short lines.
const LONGEST_FILE: usize = 1 << 20;

/// Whether a file that was given as a schedule looks like a plan.
pub(crate) fn recognises(source: &Source) -> bool {
    let head = source.head_text();
    let has =
        |key: &str| head.lines().filter_map(|it| it.split_once('=')).any(|it| it.0.trim() == key);
    has("version") && (has("model") || has("layers"))
}

pub(crate) fn misplaced(source: &Source) -> Error {
    let name = source.name();
    Error::refused(format!("{name} is a training plan")).hint(format!("give it as --plan {name}"))
}

/// Sets the keys of the file at `path` that `options` lacks.
pub(super) fn fill(options: &mut TrainingOptions, path: &Path, limits: &Limits) -> Result<()> {
    let (name, text) = (files::name_of(path), files::read_text(path, limits)?);
    if text.len() > LONGEST_FILE {
        return Err(Error::refused(format!("{name} is over 1 MiB long, which no plan is")));
    }
    let place = |span| Location::span(&name, text.as_bytes(), span);
    let table = DeTable::parse(&text).map_err(|error| {
        let place = error.span().map_or_else(|| Location::file(&name), place);
        Error::refused(error.message()).at(place)
    })?;
    // The file's `dp` is what its own degrees leave, so it gives way to a change of any of them.
    let is_rearranged = [options.gpus, options.tp, options.pp, options.cp] != [None; 4];
    let (known, mut version) = (TrainingOptions::flags(), None);
    for (key, value) in table.get_ref() {
        let typed = match value.get_ref() {
            DeValue::String(text) => text.trim().to_owned(),
            _ => text[value.span()].replace('_', ""),
        };
        match key.get_ref().as_ref() {
            "version" => version = Some(typed),
            "dp" if is_rearranged => {}
            "model" if options.model.is_none() => {
                options.model = Some(models::named_in(path, &typed));
            }
            name if name == "plan" || !known.iter().any(|flag| flag.is_named(name)) => {
                let keys: Vec<String> = known.iter().map(|it| it.name.replace('-', "_")).collect();
                let error = Error::refused(format!("a plan has no key `{name}`"));
                return Err(error.suggest(name, keys.iter().map(|it| &**it)).at(place(key.span())));
            }
            // A table of measured steps leaves a key that does not apply empty.
            _ if typed.is_empty() => {}
            name => options.fill(name, &typed).map_err(|error| error.at(place(value.span())))?,
        }
    }
    let fault = match version.as_deref() {
        Some("1") => return Ok(()),
        Some(other) => format!("this simgoal reads plans of version 1, not {other}"),
        None => "a plan begins with `version = 1`".to_owned(),
    };
    Err(Error::refused(fault).at(Location::file(name)))
}
