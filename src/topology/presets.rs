//! The topologies that are compiled in.

use crate::Error;

macro_rules! presets {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../topologies/", $name, ".toml")))),*]
    };
}

/// Each preset's name and text.
pub(crate) const PRESETS: [(&str, &str); 9] =
    presets!["mi250x", "mi300x", "mi355x", "a100", "h100", "h200", "b200", "gh200", "gb200-nvl72"];

/// The preset called `name`, in any letter case and with or without `.toml`.
pub(super) fn find(name: &str) -> Option<(&'static str, &'static str)> {
    let name = name.to_lowercase().replace('_', "-");
    let name = name.strip_suffix(".toml").unwrap_or(&name);
    PRESETS.into_iter().find(|(known, _)| *known == name)
}

/// The error for a name that is no preset's.
pub(super) fn unknown(message: String, given: &str) -> Error {
    let names = PRESETS.map(|(name, _)| name);
    let error = Error::refused(message).suggest(given.trim_end_matches(".toml"), names);
    error.hint(format!("the presets are: {}", names.join(", ")))
}
