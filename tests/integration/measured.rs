//! `validate --measured` and `calibrate --measured`.

use std::fmt::Write;

use serde_json::Value;

use crate::support::{Folder, in_repository, quoted, shared, simgoal};

const HEADER: &str = "collective,ranks,nodes,bytes,time_us,launch\n";

fn example(name: &str) -> String {
    quoted(in_repository("goal").join(name))
}

fn points(report: &Value) -> &[Value] {
    report["points"].as_array().unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// What `predict` says of a machine, as a measurement CSV with every fifth row `outlier` times slower.
fn simulated(collective: &str, machine: &str, ranks: u32, nodes: u32, outlier: f64) -> String {
    let job = format!("{machine} --ranks {ranks} --nodes {nodes} -b 1K -e 4G");
    let table = simgoal(&format!("predict {collective} {job} --format json")).json();
    let mut csv = HEADER.to_owned();
    for (row, point) in points(&table).iter().enumerate() {
        let time = number(&point["time_ns"]) / 1e3 * if row % 5 == 2 { outlier } else { 1.0 };
        writeln!(csv, "{collective},{ranks},{nodes},{},{time},process", point["bytes"]).unwrap();
    }
    csv
}

#[test]
fn validate_predicts_as_predict_does_and_scores_by_the_definition() {
    let folder = Folder::new().with("t.csv", simulated("allgather", "--topo h100", 8, 2, 2.0));
    let report = folder.run("validate --measured t.csv --topo h100 --format json").json();
    assert_eq!(points(&report).len(), 23);
    // Five rows of 23 took twice as long as predicted, and the others just as long.
    assert!(number(&report["median_error"]) < 1e-4);
    assert!((number(&report["p90_error"]) - 0.5).abs() < 1e-4);
}

#[test]
fn a_fit_to_one_collective_predicts_another_despite_outliers() {
    let slower = "--topo h100 --set gpu.launch.kernel=9us --set gpu.simple.efficiency=0.65";
    let folder = Folder::new()
        .with("fit.csv", simulated("allgather", slower, 8, 1, 5.0))
        // One rank count cannot tell a slow launch from slow hops.
        .with("pair.csv", simulated("allgather", slower, 2, 1, 5.0))
        .with("score.csv", simulated("reducescatter", slower, 4, 1, 1.0));
    let fit = folder
        .run("calibrate --measured fit.csv pair.csv --topo h100 --out m.toml --format json")
        .json();
    assert!(number(&fit["cross_validated"]["median_error"]) < 0.05);
    let error = |topology| {
        let line = format!("validate --measured score.csv --topo {topology} --format json");
        number(&folder.run(&line).json()["median_error"])
    };
    assert!(error("m.toml") < 0.06 && error("h100") > 0.12);
}

#[test]
fn a_ping_pong_on_a_flat_machine_takes_two_overheads_a_latency_and_its_bytes() {
    let log = "# OSU MPI Latency Test\n# Size Latency (us)\n1001 2.00\n";
    let line = "validate --measured osu.txt -L 1000 -o 200 -g 0 -G 0.1 --nodes 2 --format json";
    let report = Folder::new().with("osu.txt", log).run(line).json();
    assert_eq!(number(&points(&report)[0]["predicted_ns"]), 200.0 + 1000.0 + 200.0 + 100.0);
}

#[test]
fn files_of_several_kinds_are_fitted_together_and_recorded() {
    let files = ["osu-two-nodes.txt", "rccl-tests-allreduce.txt", "timings.csv"].map(example);
    let flags = format!("--measured {} --nodes 2 --format json", files.join(" "));
    let folder = Folder::new();
    let fit =
        folder.run(&format!("calibrate {flags} --topo mi300x --out m.toml --plot m.svg")).json();
    let again = folder.run(&format!("validate {flags} --topo m.toml")).json();
    assert_eq!(points(&fit).len(), 24 + 23 + 14);
    assert_eq!(fit["median_error"], again["median_error"]);
    assert!(number(&fit["median_error"]) < 0.08);
    let record = &folder.read("m.toml").parse::<toml::Table>().unwrap()["calibration"];
    assert_eq!(record["started_from"].as_str(), Some("preset mi300x"));
    assert_eq!(record["files"].as_array().unwrap().len(), 3);
    assert!(folder.read("m.svg").contains("osu_latency"));
}

#[test]
fn npkit_events_give_the_rates_that_they_were_made_up_from() {
    let line =
        format!("calibrate --measured {} --topo mi300x --out m.toml", example("npkit-trace.json"));
    let fit = simgoal(&format!("{line} --format json")).json();
    let values = fit["parameters"].as_array().unwrap().iter().map(|it| number(&it["value"]));
    for (value, made_up) in values.zip([1600.0, 14.0, 22.0]) {
        assert!((value / made_up - 1.0).abs() < 0.03, "{value} is not {made_up}");
    }
}

#[test]
fn what_cannot_be_scored_is_refused_and_writes_nothing() {
    let folder =
        Folder::new().with("failed.csv", format!("{HEADER}allreduce,8,1,8,NaN,process\n")).with(
            "crowded.csv",
            format!("{HEADER}allreduce,8,1,8,9,process\nallreduce,64,1,8,9,process\n"),
        );
    for (flags, phrase) in [
        ("--measured failed.csv --topo h100", "1 failed (line 2)"),
        ("--measured crowded.csv --topo h100", "crowded.csv:3"),
        ("--measured crowded.csv", "--topo"),
        ("--measured absent.csv --topo h100", "absent.csv"),
        ("--measured crowded.csv --backend host", "cannot be used with"),
        ("--topo h100", "--measured"),
    ] {
        folder.run(&format!("calibrate {flags} --out m.toml")).exits(2, &[phrase]);
    }
    assert!(!folder.path("m.toml").exists());
    folder.run("validate --pattern allreduce --measured crowded.csv").exits(2, &["--backend"]);
}

#[test]
fn published_link_tests_are_near_their_presets() {
    let Some(logs) = shared("data/measured/logs") else { return };
    for (log, machine, rows) in [
        ("mi300x-amdblog-transferbench-a2a", "mi300x", 8),
        ("mi250-amdblog-osu_bw-kernel", "mi250x", 7),
        ("h100-anon-nvbandwidth-write_ce", "h100", 56),
        ("h100-anon-nvbandwidth-latency_sm", "h100", 56),
        ("a100-azure-ib_read_lat", "a100", 1),
    ] {
        let log = quoted(logs.join(log).with_extension("txt"));
        let report =
            simgoal(&format!("validate --measured {log} --topo {machine} --format json")).json();
        assert_eq!(points(&report).len(), rows, "{log}");
        assert!(number(&report["median_error"]) < 0.1, "{log}: {}", report["median_error"]);
    }
}

#[test]
fn published_size_sweeps_can_be_fitted() {
    let Some(logs) = shared("data/measured/logs") else { return };
    for (log, machine) in [
        ("a100-azure-ib_write_bw", "--topo a100"),
        ("gh200-cscsdoc-osu_bw-2n", "--topo gh200 --nodes 2"),
        ("tukey-netgauge-loggp", ""),
    ] {
        let log = quoted(logs.join(log).with_extension("txt"));
        let fit =
            simgoal(&format!("calibrate --measured {log} {machine} --out m.toml --format json"));
        let error = number(&fit.json()["cross_validated"]["median_error"]);
        assert!(error < 0.1, "{log}: {error}");
    }
}

#[test]
fn the_scenarios_meet_their_targets() {
    let Some(scenarios) = shared("data/measured/scenarios") else { return };
    for (name, median, high) in [
        ("mi300x-sizes", 0.06, 0.25),
        ("mi355x-node", 0.06, 0.25),
        ("a100-node", 0.08, 0.25),
        ("h100-node", 0.08, 0.25),
        ("b200-node", 0.08, 0.25),
        ("h100-cluster", 0.08, 0.25),
        ("gh200-scale", 0.20, 0.60),
    ] {
        let [fit, score] =
            ["fit", "score"].map(|part| quoted(scenarios.join(format!("{name}.{part}.csv"))));
        let (folder, preset) = (Folder::new(), name.split('-').next().unwrap());
        folder.run(&format!("calibrate --measured {fit} --topo {preset} --out m.toml")).succeeds();
        let report =
            folder.run(&format!("validate --measured {score} --topo m.toml --format json")).json();
        let errors = ["median_error", "p90_error"].map(|key| number(&report[key]));
        assert!(errors[0] <= median && errors[1] <= high, "{name}: {errors:?}");
    }
}
