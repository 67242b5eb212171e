//! Plans, models by name and Hugging Face configurations, and what is refused.

use super::{PLAN, assert_near, number, on_plan};
use crate::support::Folder;

#[test]
fn models_have_their_published_sizes() {
    let qwen = r#"{"model_type": "qwen3_moe", "num_hidden_layers": 48, "hidden_size": 2048,
        "num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128, "num_experts": 128,
        "intermediate_size": 6144, "moe_intermediate_size": 768, "num_experts_per_tok": 8,
        "hidden_act": "silu", "vocab_size": 151936, "mlp_only_layers": []}"#;
    let gpt2 = r#"{"model_type": "gpt2", "n_layer": 24, "n_embd": 1024, "n_head": 16,
        "n_inner": null, "vocab_size": 50257}"#;
    let falcon = r#"{"model_type": "falcon", "num_hidden_layers": 32, "hidden_size": 4544,
        "num_attention_heads": 71, "num_kv_heads": 71, "multi_query": true,
        "new_decoder_architecture": false, "vocab_size": 65024}"#;
    let folder = Folder::new().with("qwen.json", qwen).with("gpt2.json", gpt2);
    let folder = folder.with("falcon.json", falcon);
    for (model, billions) in [
        ("llama3-8b", 8.03),
        ("Llama-3.1-70B", 70.6),
        ("llama3-405b", 405.9),
        ("mixtral-8x7b", 46.7),
        ("qwen3-235b-a22b", 235.1),
        ("qwen.json", 30.5),
        ("gpt2.json", 0.355),
        ("falcon.json", 6.92),
    ] {
        let job = "--gpus 1 --global-batch 1 --topo h100 --format json";
        let step = folder.run(&format!("train --model {model} {job}")).json();
        assert_near(number(&step["memory_use_bytes"]["weights"]) / 2e9, billions, 0.005, model);
    }
}

#[test]
fn llama_4_has_a_shared_expert_and_its_dense_layers_are_pointed_out() {
    let run = |period: u32| {
        let config = format!(
            r#"{{"text_config": {{"model_type": "llama4_text", "num_hidden_layers": 2,
            "hidden_size": 512, "num_attention_heads": 4, "intermediate_size": 768,
            "num_local_experts": 4, "interleave_moe_layer_step": {period}}}}}"#
        );
        let line = "train --model a.json --global-batch 8 --topo h100 --format json";
        Folder::new().with("a.json", config).run(line)
    };
    let every_layer = run(1);
    assert!(!every_layer.stderr.contains("dense layers"));
    assert_eq!(every_layer.json()["shared_ffn"], 768);
    run(2).exits(0, &["its dense layers are taken to have experts too"]);
}

#[test]
fn a_table_of_steps_says_which_columns_it_does_not_read() {
    let run = |titles: &str| {
        let table = format!("model,gpus,global_batch,{titles}\nsmall.json,8,8,16,2\n");
        let model = r#"{"n_layer": 2, "n_embd": 512, "n_head": 4, "kv_lora_rank": 64}"#;
        let folder = Folder::new().with("steps.csv", table).with("small.json", model);
        // From another folder, so that the model is found only beside the table.
        folder.shell(
            "cd / && simgoal validate --measured $OLDPWD/steps.csv --topo h100 --format json",
        )
    };
    let counted = run("Steps,Step (s)").exits(0, &["are not read: Steps", "latent attention"]);
    assert_eq!(number(&counted.json()["points"][0]["measured_ns"]), 2e9);
    run("seq_len,step_s").exits(0, &["are not read: seq_len"]);
    run("gpus_per_node,step_s").exits(0, &["above the topology's 8"]);
    run("steps,step_ms").exits(2, &["no column `step_s`", "steps.csv:1"]);
    run("GPUs,step_s").exits(2, &["the same as `GPUs`"]);
}

#[test]
fn flags_override_the_file_and_defaults_are_stated() {
    let plan = format!("\u{feff}{PLAN}gpus = 8\ndp = 8\ngated = true\nglobal_batch = 8\n")
        .replace('\n', "\r\n");
    let folder = Folder::new().with("plan.toml", plan);
    let step =
        folder.run("train --plan plan.toml --tp 2 --gated false --topo h100 --format json").json();
    assert_eq!((&step["dp"], &step["gated"]), (&4.into(), &false.into()));
    let defaults = step["defaults"].as_array().unwrap();
    assert!(defaults.contains(&"zero".into()) && !defaults.contains(&"seq".into()));
}

#[test]
fn uneven_stages_wait_for_the_fullest() {
    let job = "--gpus 4 --pp 4 --global-batch 64 --vocab 1";
    let step = |flags: &str| number(&on_plan("train", &format!("{job} {flags}")).json()["step_ns"]);
    let (even, three_on_some) = (step("--layers 8"), step("--layers 10"));
    assert!((1.35..1.5).contains(&(three_on_some / even)), "{three_on_some} and {even}");
    assert_near(step("--first-layers 1 --last-layers 1"), three_on_some, 0.03, "light ends");
}

#[test]
fn an_impossible_plan_names_its_numbers() {
    for (flags, message) in [
        ("--gpus 16 --tp 2 --pp 3", "tp 2 x cp 1 x pp 3 = 6 does not divide gpus 16"),
        ("--gpus 12 --tp 3", "tp 3 does not divide heads 16"),
        ("--gpus 8 --global-batch 12", "dp 8 x micro_batch 1 = 8 does not divide global_batch 12"),
        ("--gpus 8 --dp 4", "dp 4 = 4, but gpus is 8"),
        ("--gpus 3 --cp 3", "cp 3 does not divide seq 1024"),
        ("--gpus 8 --experts 6 --ep 4", "ep 4 does not divide experts 6"),
        ("--gpus 4 --pp 4 --vpp 2 --global-batch 6", "pp 4 does not divide global_batch 6"),
        ("--gpus 16 --pp 16", "layers 8 are too few for pp 16"),
        ("--gpus 2 --pp 2 --first-layers 9", "do not add up with layers 8"),
        ("--expert-imbalance nan", "must lie between"),
        ("--gpus 1 --global-batch 60000000", "past the limit"),
        ("--dtype fp8 --topo a100", "no rating for 8-bit"),
    ] {
        on_plan("train", flags).exits(2, &[message]);
    }
}

#[test]
fn a_faulty_file_is_refused_at_its_line() {
    for (flag, text, phrases) in [
        ("--plan", "version = 1\nlayer = 8\n", ["a.txt:2", "did you mean `layers`"]),
        ("--plan", "version = 1\n\ntp = -2\n", ["a.txt:3", "whole number"]),
        ("--plan", "model = \"llama3-8b\"\n", ["a.txt", "version = 1"]),
        ("--model", "{\"n_layer\": 2,\n\"n_embd\": \"wide\"}", ["a.txt:2", "`n_embd` cannot be"]),
        ("--model", "{\"n_layer\": 2}", ["a.txt", "no `hidden_size`"]),
    ] {
        Folder::new()
            .with("a.txt", text)
            .run(&format!("train {flag} a.txt --topo h100"))
            .exits(2, &phrases);
    }
}
