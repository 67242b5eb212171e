//! A topology's TOML: its text, its values under dotted keys, and the changes made to them.
//!
//! Changes go to a plain table, which is quick to read again. They reach the text, with its
//! comments, only when that is asked for.

use std::sync::Arc;

use serde::Deserialize;
use toml::{Table, Value};
use toml_edit::{DocumentMut, Item};

use super::spec::{FABRIC_TABLES, Spec, VERSION};
use crate::base::error::Location;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(super) struct Document {
    file: Arc<str>,
    text: Arc<str>,
    values: Value,
    edits: Vec<Edit>,
}

#[derive(Clone, Debug)]
struct Edit {
    path: Vec<String>,
    note: Option<String>,
}

impl Document {
    pub(super) fn parse(file: &str, text: &str) -> Result<(Self, Spec)> {
        let placed = |error: toml::de::Error| {
            let span = error.span().map(|span| Location::span(file, text.as_bytes(), span));
            explain(&error).at(span.unwrap_or_else(|| Location::file(file)))
        };
        let document = Self::new(file, text, text.parse().map_err(placed)?);
        document.check_version()?;
        Ok((document, toml::from_str(text).map_err(placed)?))
    }

    pub(super) fn new(file: &str, text: &str, values: Table) -> Self {
        Self { file: file.into(), text: text.into(), values: values.into(), edits: Vec::new() }
    }

    fn check_version(&self) -> Result<()> {
        let error = match self.values.get("version") {
            Some(Value::Integer(VERSION)) => return Ok(()),
            Some(Value::Integer(later)) if *later > VERSION => {
                Error::refused(format!("version {later} of the format needs a newer simgoal"))
            }
            _ => Error::refused(format!("a topology begins with `version = {VERSION}`")),
        };
        Err(self.place(error, "version"))
    }

    /// Reads the values again, after changes.
    pub(super) fn spec(&self) -> Result<Spec> {
        self.check_version()?;
        Spec::deserialize(self.values.clone()).map_err(|error| explain(&error))
    }

    pub(super) fn get(&self, key: &str) -> Option<&Value> {
        self.value_at(&self.path(key).ok()?)
    }

    /// Whether `key` has been set since the text was read.
    pub(super) fn is_edited(&self, key: &str) -> bool {
        self.path(key).is_ok_and(|path| self.edits.iter().any(|edit| path.starts_with(&edit.path)))
    }

    /// Each edit that has no note, as `key = value`. Those of a calibration have notes.
    pub(super) fn settings(&self) -> Vec<String> {
        let is_setting = |edit: &&Edit| edit.note.is_none() && edit.path[0] != "calibration";
        let text =
            |edit: &Edit| Some(format!("{} = {}", edit.path.join("."), self.value_at(&edit.path)?));
        self.edits.iter().filter(is_setting).filter_map(text).collect()
    }

    fn value_at(&self, path: &[String]) -> Option<&Value> {
        path.iter().try_fold(&self.values, |value, step| child(value, step))
    }

    /// Every key that holds a plain value, in the file's order.
    pub(super) fn keys(&self) -> Vec<String> {
        let mut keys = Vec::new();
        collect_keys("", &self.values, &mut keys);
        keys
    }

    /// The same whatever the comments and the order of the keys.
    pub(super) fn sorted_values(&self) -> String {
        let mut values = serde_json::to_value(&self.values).unwrap_or_default();
        values.sort_all_objects();
        values.to_string()
    }

    /// Sets `key` to what a person typed, which needs no quotes.
    pub(super) fn set_text(&mut self, key: &str, text: &str, note: Option<&str>) -> Result<()> {
        let text = text.trim();
        let is_text = self.get(key).is_some_and(Value::is_str) && !text.starts_with(['"', '[']);
        let typed = text.parse::<Value>().ok().filter(|_| !is_text);
        self.set(self.path(key)?, typed.unwrap_or_else(|| text.into()), note)
    }

    pub(super) fn set(&mut self, path: Vec<String>, new: Value, note: Option<&str>) -> Result<()> {
        let mut value = &mut self.values;
        for step in &path {
            let next = match value {
                Value::Table(table) => Some(table.entry(step).or_insert(Table::new().into())),
                Value::Array(array) => step.parse().ok().and_then(|at: usize| array.get_mut(at)),
                _ => None,
            };
            value = next.ok_or_else(|| Error::refused(format!("there is no `{step}` there")))?;
        }
        *value = new;
        self.edits.retain(|edit| !edit.path.starts_with(&path));
        self.edits.push(Edit { path, note: note.map(|note| note.replace(char::is_control, " ")) });
        Ok(())
    }

    /// Splits a key, and puts in what may be left out: `class.`, `flat.`, and the `0` that picks
    /// the only entry of a list.
    fn path(&self, key: &str) -> Result<Vec<String>> {
        let mut steps: Vec<&str> =
            key.split('.').map(|step| step.trim_matches([' ', '"'])).collect();
        // A link's name may have dots, as in `node1.gpu0`.
        if let Some((name, last)) = key.strip_prefix("link.").and_then(|rest| rest.rsplit_once('.'))
        {
            steps = vec!["link", name.trim_matches('"'), last];
        }
        let classes = self.values.get("class").and_then(Value::as_table);
        let is_class = |name: &str| classes.is_some_and(|classes| classes.contains_key(name));
        // A class may have a table's name, as `network` does. Typos are taken along, to be named.
        let is_class_key = |name, key: &str| {
            let is_near = |known| strsim::damerau_levenshtein(key, known) <= 2;
            let is_long_key =
                ["bandwidth", "efficiency", "latency", "interleave"].into_iter().any(is_near);
            is_long_key || key.len() == 1 || !FABRIC_TABLES.contains(name)
        };
        match &steps[..] {
            [name] if name.len() == 1 && classes.is_none() => steps.insert(0, "flat"),
            [name, key] if is_class(name) && is_class_key(name, key) => steps.insert(0, "class"),
            ["class", name, _] if !is_class(name) && *name != super::MEMORY_CLASS => {
                let known = classes.into_iter().flat_map(Table::keys).map(String::as_str);
                return Err(super::blueprint::unknown_class(name, known));
            }
            _ => {}
        }
        let mut path: Vec<String> = Vec::new();
        for step in steps {
            match self.value_at(&path) {
                Some(Value::Array(entries)) if step.parse::<usize>().is_err() => {
                    if entries.len() > 1 {
                        let (list, count) = (path.join("."), entries.len());
                        return Err(Error::refused(format!("`{list}` has {count} entries"))
                            .hint(format!("say which, as in `{list}.0.{step}`")));
                    }
                    path.push("0".into());
                }
                Some(Value::Table(_)) if path == ["node"] && step == "0" => continue,
                _ => {}
            }
            path.push(step.into());
        }
        Ok(path)
    }

    /// Points `error` at `key` in the file, or at the nearest key above it that the file has.
    pub(super) fn place(&self, error: Error, key: &str) -> Error {
        let path = self.path(key).unwrap_or_default();
        let is_changed =
            |path: &[String]| self.edits.iter().any(|edit| edit.path.starts_with(path));
        let Ok(parsed) = toml_edit::Document::parse(&*self.text) else { return error };
        let (mut item, mut span) = (parsed.as_item(), None);
        for step in path.iter().take_while(|_| !is_changed(&path)) {
            let Some(next) = item_child(item, step) else { break };
            (item, span) = (next, next.span().or(span));
        }
        error.at(match span {
            Some(span) => Location::span(&self.file, self.text.as_bytes(), span),
            None => Location::file(&self.file),
        })
    }

    /// The text with every change made. A changed value's comment gives way to its note.
    pub(super) fn to_toml(&self) -> String {
        let mut document: DocumentMut = self.text.parse().unwrap_or_default();
        for edit in &self.edits {
            if let Some(value) = self.value_at(&edit.path) {
                write(document.as_item_mut(), &edit.path, value, edit.note.as_deref());
            }
        }
        document.to_string()
    }
}

/// Turns serde's words into a user's, with a suggestion for a mistyped name.
fn explain(error: &toml::de::Error) -> Error {
    let message = error.message().replace(" field `", " key `").replace(" variant `", " value `");
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next().filter(|_| message.starts_with("unknown ")) {
        Some(given) => Error::refused(&message).suggest(given, quoted),
        None => Error::refused(&message),
    }
}

fn child<'a>(value: &'a Value, step: &str) -> Option<&'a Value> {
    value.get(step).or_else(|| value.get(step.parse::<usize>().ok()?))
}

fn item_child<'a>(item: &'a Item, step: &str) -> Option<&'a Item> {
    item.get(step).or_else(|| item.get(step.parse::<usize>().ok()?))
}

fn collect_keys(prefix: &str, value: &Value, keys: &mut Vec<String>) {
    match value {
        Value::Table(table) => {
            table
                .iter()
                .for_each(|(key, value)| collect_keys(&format!("{prefix}{key}."), value, keys));
        }
        Value::Array(entries) if entries.iter().any(Value::is_table) => {
            for (index, entry) in entries.iter().enumerate() {
                collect_keys(&format!("{prefix}{index}."), entry, keys);
            }
        }
        _ => keys.push(prefix.trim_end_matches('.').to_owned()),
    }
}

fn write(item: &mut Item, path: &[String], value: &Value, note: Option<&str>) -> Option<()> {
    let (step, rest) = path.split_first()?;
    let takes_comments = item.is_table();
    let slot = match item.is_table_like() {
        true => item.get_mut(step.as_str())?,
        false => item.get_mut(step.parse::<usize>().ok()?)?,
    };
    if !rest.is_empty() {
        if slot.is_none() && takes_comments {
            let mut table = toml_edit::Table::new();
            table.set_implicit(true);
            *slot = table.into();
        }
        return write(slot, rest, value, note);
    }
    let mut new: toml_edit::Value = value.to_string().parse().ok()?;
    if let Some(note) = note.filter(|_| takes_comments) {
        new.decor_mut().set_suffix(format!("  # {note}"));
    }
    *slot = match new {
        toml_edit::Value::InlineTable(table) if takes_comments => table.into_table().into(),
        new => new.into(),
    };
    Some(())
}
