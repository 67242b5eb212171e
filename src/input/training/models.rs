//! Models that are known by name.

use std::path::{Path, PathBuf};

use super::{TrainingOptions, hugging_face};
use crate::base::options::{Choice, find_choice};
use crate::{Limits, Result};

const KEYS: [&str; 11] = [
    "layers", "hidden", "heads", "kv_heads", "head_dim", "ffn", "gated", "vocab", "seq", "experts",
    "top_k",
];

/// The dimensions are those of each model's published configuration.
#[rustfmt::skip]
const MODELS: [(&[&str], [u32; KEYS.len()]); 11] = [
    (&["llama3-8b", "llama3.1-8b"],     [ 32,  4096,  32,  8, 128, 14336, 1, 128_256, 8192,   0, 0]),
    (&["llama3-70b", "llama3.1-70b"],   [ 80,  8192,  64,  8, 128, 28672, 1, 128_256, 8192,   0, 0]),
    (&["llama3-405b", "llama3.1-405b"], [126, 16384, 128,  8, 128, 53248, 1, 128_256, 8192,   0, 0]),
    (&["llama2-7b"],                    [ 32,  4096,  32, 32, 128, 11008, 1,  32_000, 4096,   0, 0]),
    (&["llama2-13b"],                   [ 40,  5120,  40, 40, 128, 13824, 1,  32_000, 4096,   0, 0]),
    (&["llama2-70b"],                   [ 80,  8192,  64,  8, 128, 28672, 1,  32_000, 4096,   0, 0]),
    (&["gpt3-175b"],                    [ 96, 12288,  96, 96, 128, 49152, 0,  50_257, 2048,   0, 0]),
    (&["mixtral-8x7b"],                 [ 32,  4096,  32,  8, 128, 14336, 1,  32_000, 4096,   8, 2]),
    (&["mixtral-8x22b"],                [ 56,  6144,  48,  8, 128, 16384, 1,  32_768, 4096,   8, 2]),
    (&["qwen3-30b-a3b"],                [ 48,  2048,  32,  4, 128,   768, 1, 151_936, 4096, 128, 8]),
    (&["qwen3-235b-a22b"],              [ 94,  4096,  64,  4, 128,  1536, 1, 151_936, 4096, 128, 8]),
];

/// Sets the keys of `model` that `options` lacks, and returns what the plan leaves out of it.
pub(super) fn fill(
    options: &mut TrainingOptions,
    model: &Path,
    limits: &Limits,
) -> Result<Vec<String>> {
    // A head's width follows the hidden size or the heads, if either is changed.
    let is_reshaped = options.hidden.is_some() || options.heads.is_some();
    let (keys, warnings) = match names_a_file(model) {
        true => hugging_face::read(model, limits)?,
        false => (named(&model.to_string_lossy())?, Vec::new()),
    };
    for (key, value) in keys.into_iter().filter(|(key, _)| !is_reshaped || *key != "head_dim") {
        options.fill(key, &value.to_string())?;
    }
    Ok(warnings)
}

/// The model that a plan or a table at `file` means by `name`.
pub(super) fn named_in(file: &Path, name: &str) -> PathBuf {
    let beside = file.with_file_name(name);
    if beside.exists() { beside } else { name.into() }
}

fn names_a_file(model: &Path) -> bool {
    model == "-" || model.exists() || model.extension().is_some_and(|it| it == "json")
}

fn named(name: &str) -> Result<Vec<(&'static str, u32)>> {
    let choices = MODELS.map(|(names, _)| Choice { names, help: "" });
    let index = find_choice(name, &choices, "file or model", &[])?;
    Ok(KEYS.into_iter().zip(MODELS[index].1).collect())
}
