//! `simgoal explain`, against closed forms and plain reruns.

use serde_json::{Value, json};

use crate::support::{Folder, simgoal};

/// Rank 0 computes, sends, and waits for the answer. Rank 1 computes while its answer travels.
const PING_PONG: &str = "num_ranks 2
rank 0 {
think: calc 20000
ping: send 1001b to 1
ping requires think
back: recv 1001b from 1
}
rank 1 {
got: recv 1001b from 0
pong: send 1001b to 0
pong requires got
rest: calc 4000
rest requires pong
}
";

/// Eight GPUs on a switch, on which a byte takes 1 ns and a hop 500 ns.
const SWITCH: &str = r#"version = 1
[class.wire]
bandwidth = "1GB/s"
latency = "500ns"
o = "100ns"
g = "0ns"
[node]
gpus = 8
links = [{ from = "gpu*", to = "switch", class = "wire" }]
"#;

fn folder() -> Folder {
    Folder::new().with("p.goal", PING_PONG).with("switch.toml", SWITCH)
}

fn causes([latency, transfer, overhead, compute, queueing]: [u64; 5]) -> Value {
    json!({
        "latency": latency, "transfer": transfer, "overhead": overhead,
        "compute": compute, "queueing": queueing, "noise": 0,
    })
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_flat_ping_pong_splits_as_its_formula() {
    let report = folder().run("explain p.goal --format json").json();
    assert_eq!(report["critical_path_ns"], causes([2 * 2500, 2 * 6000, 4 * 1500, 20_000, 0]));
    assert_eq!(report["makespan_ns"], 43_000);
    assert_eq!(report["latency_sensitivity"], 2.0);
    let longest = &report["longest_operations"][0];
    assert_eq!(
        [&longest["rank"], &longest["label"], &longest["line"]],
        [&json!(0), &json!("think"), &json!(3)]
    );
    assert_eq!(report["blamed_ranks"][0]["rank"], 0);
    // Rank 1's NIC is busy for 7000 ns from its send, which covers all of its calc.
    assert_eq!(report["overlap"]["hidden_ns"], 4000 / 2);
    // Two latencies share the 430 ns of 1 %.
    let added = number(&report["sensitivities"][0]["tolerances"][0]["added_latency_ns"]);
    assert!((214.5..=215.0).contains(&added), "{added}");
}

#[test]
fn a_rendezvous_on_a_fabric_pays_three_latencies() {
    let eager = folder().run("explain p.goal --topo switch.toml --format json").json();
    assert_eq!(eager["critical_path_ns"], causes([1000, 1000, 300, 24_000, 0]));
    let line = "explain p.goal --topo switch.toml --set wire.S=8 --format json";
    let report = folder().run(line).json();
    // Rank 1's calc follows the last byte of its answer, a round trip after the send.
    assert_eq!(report["critical_path_ns"], causes([3000 + 2000, 2000, 300, 24_000, 0]));
    assert_eq!(report["latency_sensitivity"], 10.0);
}

#[test]
fn an_incast_queues_at_the_link_to_its_root() {
    let line = "explain --pattern gather --ranks 8 --size 1001 --topo switch.toml --format json";
    let report = folder().run(line).json();
    assert_eq!(report["critical_path_ns"], causes([1000, 1000, 100 + 7 * 100, 0, 6 * 1000]));
    assert_eq!(report["busiest_links"][0]["bytes"], 7 * 1001);
}

#[test]
fn a_slow_rank_or_link_is_blamed() {
    let ring = "explain --pattern allreduce_ring --ranks 8 --size 8K --topo switch.toml --quick";
    let slowed = |setting| folder().run(&format!("{ring} --set {setting} --format json")).json();
    assert_eq!(slowed("rank.5.slowdown=50")["blamed_ranks"][0]["rank"], 5);
    let report = slowed("link.gpu3-switch.bandwidth=0.1GB/s");
    assert!(report["busiest_links"][0]["name"].as_str().unwrap().contains("gpu3"));
}

#[test]
fn the_path_adds_up_under_noise() {
    for machine in ["", "--topo h100"] {
        let input =
            format!("--pattern dissemination --ranks 24 --size 8 --jitter 1us --runs 5 {machine}");
        let report = simgoal(&format!("explain {input} --quick --format json")).json();
        let parts = report["critical_path_ns"].as_object().unwrap().values();
        let picoseconds: f64 = parts.map(|part| (number(part) * 1e3).round()).sum();
        assert_eq!(picoseconds / 1e3, simgoal(&format!("{input} --format json")).makespan_ns());
        assert!(number(&report["critical_path_ns"]["noise"]) > 0.0);
    }
}

/// At each tolerance a plain run is within its slowdown, and a little beyond it is not.
fn check_tolerances(input: &str, row: usize, latency: fn(f64) -> String, rate: fn(f64) -> String) {
    let folder = folder();
    let report = folder.run(&format!("explain {input} --format json")).json();
    let baseline = number(&report["makespan_ns"]);
    let rerun = |flags: String| folder.run(&format!("{input} {flags} --format json")).makespan_ns();
    let sensitivity = &report["sensitivities"][row];
    let slope = (rerun(latency(5.0)) - baseline) / 5.0;
    assert!((slope - number(&sensitivity["latency"])).abs() < 0.01, "{slope}: {sensitivity}");
    let slope = (rerun(rate(1.0 / 1.002)) / baseline - 1.0) / 0.002;
    assert!((slope - number(&sensitivity["bandwidth"])).abs() < 0.01, "{slope}: {sensitivity}");
    for tolerance in sensitivity["tolerances"].as_array().unwrap() {
        let limit = baseline * (1.0 + number(&tolerance["slowdown"]));
        let [added, lost] =
            ["added_latency_ns", "lost_bandwidth"].map(|key| number(&tolerance[key]));
        for (excess, is_within) in [(1.0, true), (1.01, false)] {
            assert_eq!(rerun(latency(added * excess)) <= limit, is_within, "{tolerance}");
            assert_eq!(rerun(rate(1.0 - lost * excess)) <= limit, is_within, "{tolerance}");
        }
    }
}

#[test]
fn flat_tolerances_agree_with_plain_reruns() {
    for input in ["p.goal", "--pattern allreduce_recdoub --ranks 16 --size 64K"] {
        let latency = |added| format!("-L {}", 2500.0 + added);
        check_tolerances(input, 0, latency, |share| format!("-G {}", 6.0 / share));
    }
}

#[test]
fn a_link_class_s_tolerances_agree_with_plain_reruns() {
    for input in ["p.goal", "--pattern linear_alltoall --ranks 8 --size 4K"] {
        let latency = |added| format!("--set wire.latency={}", 500.0 + added);
        let rate = |share| format!("--set wire.bandwidth={share}GB/s");
        check_tolerances(&format!("{input} --topo switch.toml"), 1, latency, rate);
    }
}

#[test]
fn a_run_without_messages_or_time_tolerates_anything() {
    for work in ["l1: calc 5", ""] {
        let folder = folder().with("a.goal", format!("num_ranks 1\nrank 0 {{\n{work}\n}}\n"));
        folder.run("explain a.goal --plot a.svg --trace a.json").prints(&["never"]);
        folder.run("explain a.goal --topo h100 --plot a.png").prints(&["never"]);
    }
}

#[test]
fn text_names_the_baseline_and_each_operation_s_place() {
    folder().run("explain p.goal -L 1us").prints(&["L 1 us", "rank 0, think", "p.goal:3"]);
    let stuck = folder().with("s.goal", "num_ranks 1\nrank 0 {\nl1: recv 8b from 0\n}\n");
    stuck.run("explain s.goal").exits(1, &["s.goal:3"]);
}
