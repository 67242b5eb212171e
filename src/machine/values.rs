//! Reading, changing and writing a topology's values by their keys.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::{Model, Topology, not_for_flat};
use crate::base::error::Location;
use crate::{Error, Result};

/// The flat model's parameters, and the keys of a link class that stand for them.
const SYMBOLS: [(&str, &str); 2] = [("L", "latency"), ("G", "bandwidth")];

impl Topology {
    /// Changes several values, and checks only their combination.
    pub(crate) fn set_all(
        &mut self,
        settings: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<()> {
        self.change(settings, None)
    }

    /// Changes a value and gives it `note` as its comment, to say where it is from.
    pub(crate) fn set_noted(&mut self, key: &str, value: &str, note: &str) -> Result<()> {
        self.change([(key, value)], Some(note))
    }

    fn change(
        &mut self,
        settings: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
        note: Option<&str>,
    ) -> Result<()> {
        let settings: Vec<_> = settings.into_iter().collect();
        let settings: Vec<_> =
            settings.iter().map(|(key, value)| (key.as_ref().trim(), value.as_ref())).collect();
        let mut changed = self.clone();
        for &(key, value) in &settings {
            changed.put(key, value, note).map_err(|error| self.blame(error, &[(key, value)]))?;
        }
        if !Arc::ptr_eq(&changed.document, &self.document) {
            let spec = changed.document.spec().map_err(|error| self.blame(error, &settings))?;
            changed.model = Model::new(spec, &changed.document)?;
        }
        *self = changed;
        Ok(())
    }

    /// Stores a value, and leaves the model to be worked out again.
    fn put(&mut self, key: &str, value: &str, note: Option<&str>) -> Result<()> {
        if !self.placement.set(key, value)? {
            return Arc::make_mut(&mut self.document).set_text(key, value, note);
        }
        if self.is_flat() && !self.placement.shapes_only_patterns() {
            return Err(not_for_flat(key));
        }
        Ok(())
    }

    /// Names the `settings` as the place of `error`, and the keys that a mistyped one may mean.
    fn blame(&self, mut error: Error, settings: &[(&str, &str)]) -> Error {
        let known = self.keys();
        for (key, _) in settings.iter().filter(|(key, _)| self.document.get(key).is_none()) {
            if let Some((symbol, _)) = SYMBOLS.iter().find(|pair| self.is_flat() && pair.1 == *key)
            {
                error = error.hint(format!("the flat model calls it `{symbol}`"));
            }
            let name = SYMBOLS.iter().find(|(symbol, _)| symbol == key).map_or(*key, |pair| pair.1);
            let ending = format!(".{name}");
            let longer: Vec<&str> =
                known.iter().map(String::as_str).filter(|known| known.ends_with(&ending)).collect();
            if !longer.is_empty() {
                error = error.hint(format!("this topology has {}", longer.join(", ")));
            }
        }
        let typed: Vec<String> =
            settings.iter().map(|(key, value)| format!("{key}={value}")).collect();
        error.at(Location::file(typed.join(" ")))
    }

    /// The value of `key`, if the file gives one of that type.
    pub(crate) fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        T::deserialize(self.document.get(key)?.clone()).ok()
    }

    /// The keys to which the file gives a value.
    pub(crate) fn keys(&self) -> Vec<String> {
        self.document.keys()
    }

    /// Equal for topologies with the same values and placement.
    pub(crate) fn fingerprint(&self) -> String {
        format!("{} {:?}", self.document.sorted_values(), self.placement)
    }

    /// What has been set since the file was read, each as `key = value`.
    pub(crate) fn settings(&self) -> Vec<String> {
        self.document.settings()
    }

    /// The file with its comments, and with every change but those of placement.
    pub fn to_toml(&self) -> String {
        self.document.to_toml()
    }
}
