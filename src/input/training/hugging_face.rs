//! The dimensions in a Hugging Face `config.json`, under the names that the model families use.

use std::path::Path;

use serde_json::{Map, Value};

use super::TrainingOptions;
use crate::base::error::Location;
use crate::base::files::{self, json};
use crate::{Error, Limits, Result};

/// Each key of a plan, with its names in a configuration. The first that is there counts.
const NAMES: [(&str, &[&str]); 10] = [
    ("layers", &["num_hidden_layers", "n_layer", "n_layers", "num_layers"]),
    ("hidden", &["hidden_size", "n_embd", "d_model", "n_embed"]),
    ("heads", &["num_attention_heads", "n_head", "n_heads"]),
    ("kv_heads", &["num_key_value_heads", "num_kv_heads", "kv_n_heads", "multi_query_group_num"]),
    ("head_dim", &["head_dim", "kv_channels", "v_head_dim"]),
    (
        "ffn",
        &["moe_intermediate_size", "intermediate_size", "ffn_hidden_size", "ffn_dim", "n_inner"],
    ),
    ("vocab", &["vocab_size", "padded_vocab_size"]),
    ("experts", &["num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts"]),
    ("top_k", &["num_experts_per_tok", "experts_per_token", "moe_top_k", "moe_k"]),
    ("shared_ffn", &["shared_expert_intermediate_size", "shared_intermediate_size"]),
];
const REQUIRED: usize = 3;
/// The tables in which multimodal models and DBRX keep some of those.
const NESTED: [&str; 4] = ["text_config", "llm_config", "attn_config", "ffn_config"];
/// Families whose MLP is gated although its activation is not SiLU, or is not named.
const GATED_FAMILIES: [&str; 7] =
    ["llama", "mistral", "mixtral", "qwen", "gemma", "dbrx", "chatglm"];
/// Families that tie their embeddings unless told otherwise, and whose files therefore do not say so.
const TIED_FAMILIES: [&str; 11] = [
    "gpt2",
    "gpt_bigcode",
    "bert",
    "roberta",
    "opt",
    "bloom",
    "falcon",
    "mpt",
    "gemma",
    "cohere",
    "starcoder2",
];
/// Keys that give experts to only one layer in so many.
const EXPERT_PERIODS: [&str; 4] =
    ["interleave_moe_layer_step", "decoder_sparse_step", "moe_layer_freq", "expert_layer_period"];
const DENSE_LAYERS: &str = "its dense layers are taken to have experts too";
/// Keys that show a feature which a plan cannot describe, and how it is taken instead.
const APPROXIMATED: [(&[&str], &str); 3] = [
    (&["kv_lora_rank"], "latent attention is taken as plain attention with the same heads"),
    (&["first_k_dense_replace", "mlp_only_layers"], DENSE_LAYERS),
    (&["mamba_d_state", "linear_key_head_dim"], "every layer is taken to have full attention"),
];

/// Parsed JSON takes many times the memory of its text.
const LONGEST_FILE: usize = 16 << 20;

/// Keys of a plan with their values.
type Keys = Vec<(&'static str, u32)>;

/// Reads a file, or the `config.json` in a folder. Also returns what a plan leaves out of it.
pub(super) fn read(path: &Path, limits: &Limits) -> Result<(Keys, Vec<String>)> {
    let path = &if path.is_dir() { path.join("config.json") } else { path.to_owned() };
    let (name, text) = (files::name_of(path), files::read_text(path, limits)?);
    if text.len() > LONGEST_FILE {
        return Err(Error::refused(format!("{name} is over 16 MiB long, which no config.json is")));
    }
    let document = json::Document::new(&name, &text, limits)?;
    let mut config: Map<String, Value> = document.parse("model configuration")?;
    for table in NESTED {
        if let Some(Value::Object(inner)) = config.remove(table) {
            config.extend(inner);
        }
    }
    config.retain(|_, value| !value.is_null());
    // In Falcon's first architecture, `multi_query` overrides the stated key heads.
    if config.get("new_decoder_architecture").is_some_and(|it| it == false) {
        config.remove("num_kv_heads");
    }

    let mut keys = Keys::new();
    for (index, (key, names)) in NAMES.into_iter().enumerate() {
        let Some((&found, value)) = names.iter().find_map(|it| Some((it, config.get(*it)?))) else {
            if index < REQUIRED {
                let error = Error::refused(format!("the configuration has no `{}`", names[0]));
                return Err(error.at(Location::file(name)).hint("it must describe a transformer"));
            }
            continue;
        };
        let number = value.as_f64().filter(|number| number.fract() == 0.0 && *number >= 0.0);
        let number = number.map(|number| number as u32);
        let is_valid = |it: &u32| TrainingOptions::default().with(key, &it.to_string()).is_ok();
        let number = number.filter(is_valid).ok_or_else(|| {
            let place = document.location_of(document.key(found, 0));
            Error::refused(format!("`{found}` cannot be {value}")).at(place)
        })?;
        keys.push((key, number));
    }
    keys.extend(implied(&config, &keys));
    Ok((keys, approximations(&config).map(|note| format!("in {name}, {note}")).collect()))
}

fn approximations(config: &Map<String, Value>) -> impl Iterator<Item = &'static str> {
    let is_on = |key: &&str| config.get(*key).is_some_and(is_switched_on);
    let skips_layers =
        EXPERT_PERIODS.iter().any(|key| config.get(*key).and_then(Value::as_u64) > Some(1));
    APPROXIMATED.into_iter().filter_map(move |(keys, note)| {
        (keys.iter().any(is_on) || skips_layers && note == DENSE_LAYERS).then_some(note)
    })
}

fn is_switched_on(value: &Value) -> bool {
    value == true || value.as_f64() > Some(0.0) || value.as_array().is_some_and(|it| !it.is_empty())
}

/// The keys that follow from several of the configuration's. A key that is `stated` overrides them.
fn implied(config: &Map<String, Value>, stated: &Keys) -> Keys {
    let text =
        |key: &str| config.get(key).and_then(Value::as_str).unwrap_or_default().to_lowercase();
    let is_on = |key: &str| config.get(key).is_some_and(is_switched_on);
    let is_of = |families: &[&str]| families.iter().any(|it| text("model_type").starts_with(it));
    let width = |key: &str| stated.iter().find(|(name, _)| *name == key).map(|it| it.1);
    let times = |factor: &str, key: &str| {
        Some((config.get(factor)?.as_f64()? * f64::from(width(key)?)) as u32)
    };
    let is_gated = ["silu", "swish", "swiglu"].iter().any(|name| text("hidden_act").contains(name))
        || is_of(&GATED_FAMILIES);
    let is_tied = config.get("tie_word_embeddings").map_or(is_of(&TIED_FAMILIES), is_switched_on);
    let keys = [
        ("gated", Some(is_gated.into())),
        ("tied_embeddings", Some(is_tied.into())),
        ("ffn", times("expansion_ratio", "hidden")),
        ("shared_ffn", times("n_shared_experts", "ffn")),
        ("shared_ffn", times("num_shared_experts", "ffn")),
        ("shared_ffn", width("ffn").filter(|_| is_of(&["llama4"]))),
        ("kv_heads", is_on("multi_query").then_some(1)),
    ];
    keys.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}
