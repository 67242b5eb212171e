//! A plan in the other commands, the search, and fits to measured steps.

use std::fmt::Write;

use super::{PLAN, assert_near, number, on_plan};
use crate::support::{Folder, quoted, shared};

#[test]
fn every_command_gives_a_plan_the_same_time() {
    let flags = "--gpus 32 --tp 4 --pp 2 --global-batch 16 --set link.node1/nic2.slowdown=20";
    let step = on_plan("train", flags).json();
    let parts: f64 = step["breakdown_ns"].as_object().unwrap().values().map(number).sum();
    assert_near(parts, number(&step["step_ns"]), 1e-12, "the breakdown");
    assert_eq!(on_plan("run", flags).json()["makespan_ns"], step["step_ns"]);
    let explanation = on_plan("explain", &format!("{flags} --quick")).json();
    assert_eq!(explanation["makespan_ns"], step["step_ns"]);
    assert_eq!(explanation["culprits"][0]["name"], "node1/nic2");
    let sweep = on_plan("sweep", &format!("{flags} --vary micro_batch=1,2")).json();
    assert_eq!(sweep["points"][0]["makespan_ns"], step["step_ns"]);
    assert_eq!(on_plan("check", flags).json()["verdict"], "ok");
}

#[test]
fn all_ranks_wait_for_one_slow_gpu() {
    let flags = "--gpus 64 --global-batch 4096 --seq 4096 --dp-overlap false";
    let [healthy, slow] =
        ["", "--set rank.9.slowdown=2"].map(|it| on_plan("train", &format!("{flags} {it}")).json());
    let compute = number(&healthy["breakdown_ns"]["compute"]);
    assert_near(number(&slow["breakdown_ns"]["stragglers"]), compute * 63.0 / 64.0, 0.01, flags);
}

#[test]
fn the_wait_for_a_slow_gpu_is_not_taken_for_traffic_when_gradients_overlap() {
    let flags = "--gpus 64 --global-batch 4096 --seq 4096 --dp-overlap true";
    let [healthy, slow] =
        ["", "--set rank.9.slowdown=2"].map(|it| on_plan("train", &format!("{flags} {it}")).json());
    let compute = number(&healthy["breakdown_ns"]["compute"]);
    assert_near(number(&slow["breakdown_ns"]["stragglers"]), compute * 63.0 / 64.0, 0.02, flags);
    assert_eq!(slow["breakdown_ns"]["bubble"], 0, "there is no pipeline");
}

#[test]
fn the_stages_timeline_shows_the_wait_for_a_slow_gpu() {
    let folder = Folder::new().with("plan.toml", PLAN);
    let line = "train --plan plan.toml --topo h100 --gpus 16 --set rank.9.slowdown=2";
    folder.run(&format!("{line} --plot step.svg --format json")).json();
    // Once in the legend of the stages, and once in that of the breakdown.
    assert_eq!(folder.read("step.svg").matches("waiting for slower GPUs").count(), 2);
}

#[test]
fn a_search_finds_what_simulating_every_layout_finds() {
    let flags = "--gpus 8 --global-batch 8 --set gpu.compute.memory=600MiB";
    let [few, all] =
        [3, 1000].map(|top| on_plan("train", &format!("{flags} --search --top {top}")).json());
    let layouts = all["layouts"].as_array().unwrap();
    assert_eq!(few["layouts"].as_array().unwrap()[..], layouts[..3]);
    assert!(layouts.is_sorted_by_key(|layout| number(&layout["step_ns"])));
    assert!(layouts.iter().all(|layout| number(&layout["memory_bytes"]) <= f64::from(600 << 20)));
    assert!(layouts.len() > 10 && (layouts.len() as f64) < number(&all["layouts_tried"]));

    let mut own = flags.to_owned();
    for key in ["tp", "pp", "vpp", "micro_batch", "zero", "recompute"] {
        write!(own, " --{} {}", key.replace('_', "-"), layouts[0][key]).unwrap();
    }
    assert_eq!(on_plan("train", &own).json()["step_ns"], layouts[0]["step_ns"]);
}

#[test]
fn a_fit_recovers_the_efficiency_that_made_the_steps() {
    let mut table =
        "Our runs\n\nLayers;Hidden;Heads;Vocab;Seq;GPUs;Global batch;TP;step_s\n".to_owned();
    for tp in [1, 4] {
        let flags = format!(
            "--gpus 8 --global-batch 64 --seq 8192 --tp {tp} --set gpu.compute.efficiency=0.4"
        );
        let seconds = number(&on_plan("train", &flags).json()["step_ns"]) / 1e9;
        table += &format!("8;1024;16;4096;8192;8;64;{tp};{seconds:.6}\n").replace('.', ",");
    }
    let folder = Folder::new().with("steps.csv", table);
    let fit = folder
        .run("calibrate --measured steps.csv --topo h100 --out fit.toml --format json")
        .json();
    assert_near(number(&fit["parameters"][0]["value"]), 0.4, 0.03, "the efficiency");
    let scored = folder.run("validate --measured steps.csv --topo fit.toml --format json").json();
    assert!(number(&scored["p90_error"]) < 0.01, "{scored}");
}

#[test]
fn published_steps_are_predicted_from_two_of_their_series() {
    let Some(path) = shared("data/training/steps.csv") else { return };
    let mut errors = Vec::new();
    for (series, preset) in [("b200-llama70b-12l", "b200"), ("vtrain-3.6b", "a100")] {
        let rows = |role: &str| format!("grep -E '^id,|,{series},{role},' {}", quoted(&path));
        let (folder, fit, score) = (Folder::new(), rows("fit"), rows("score"));
        folder.shell(&format!("{fit} > fit.csv && {score} > score.csv")).succeeds();
        folder
            .run(&format!("calibrate --measured fit.csv --topo {preset} --out fit.toml"))
            .succeeds();
        let scored =
            folder.run("validate --measured score.csv --topo fit.toml --format json").json();
        errors.extend(scored["points"].as_array().unwrap().iter().map(|it| number(&it["error"])));
    }
    errors.sort_by(f64::total_cmp);
    assert!(errors[errors.len() / 2] < 0.055, "{errors:?}");
}
