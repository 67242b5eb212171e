//! Proves that a schedule computes its collective, by following every chunk.

/// What `check` answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Ok,
    Wrong,
    Race,
    Stuck,
}

/// A verdict with its evidence.
#[derive(Clone, Debug)]
pub(crate) struct Proof {
    pub(crate) verdict: Verdict,
    pub(crate) ranks: u32,
    /// What was proved, or what is wrong and where, a sentence to a line.
    pub(crate) details: Vec<String>,
    /// What the input holds, such as its steps, under names that serve as JSON keys.
    pub(crate) counts: Vec<(&'static str, u64)>,
    pub(crate) warnings: Vec<String>,
}
