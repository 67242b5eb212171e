//! A topology that outlives a command.

use std::path::Path;

use crate::base::files;
use crate::{Result, Topology};

/// The parts of [`Topology`] that Python needs and the library does not export.
#[derive(Clone)]
pub struct HeldTopology(pub(super) Topology);

impl HeldTopology {
    /// A file or a preset, or for `None` the flat model.
    pub fn load(name: Option<&Path>) -> Result<Self> {
        name.map_or_else(|| Ok(Topology::default()), Topology::load).map(Self)
    }

    /// Reads TOML, which messages and results call `origin`.
    pub fn parse(origin: &str, text: &str) -> Result<Self> {
        Topology::parse(origin, text).map(Self)
    }

    /// A copy with these values, which are checked only in combination.
    pub fn changed(&self, settings: Vec<(String, String)>) -> Result<Self> {
        let mut changed = self.0.clone();
        changed.set_all(settings).map(|()| Self(changed))
    }

    /// Which file or preset it is from.
    pub fn origin(&self) -> String {
        self.0.origin()
    }

    /// The keys to which its file gives a value.
    pub fn keys(&self) -> Vec<String> {
        self.0.keys()
    }

    /// The value of `key` as JSON.
    pub fn value(&self, key: &str) -> Option<String> {
        self.0.get::<serde_json::Value>(key).map(|value| value.to_string())
    }

    /// Its file.
    pub fn to_toml(&self) -> String {
        self.0.to_toml()
    }

    /// Equal for topologies with the same values and placement.
    pub fn fingerprint(&self) -> String {
        self.0.fingerprint()
    }

    /// Writes its file, whole or not at all.
    pub fn save(&self, path: &Path) -> Result<()> {
        files::write_file(path, |out| out.write_all(self.0.to_toml().as_bytes()))
    }
}
