//! `simgoal explain`, against closed forms and plain reruns.

use serde_json::{Value, json};

use crate::support::{Folder, in_repository, simgoal};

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

fn name(entry: &Value) -> &str {
    entry["name"].as_str().unwrap_or("none")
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
    let blamed = json!([{
        "name": "node0/switch0->node0/gpu0", "class": "wire",
        "time_ns": 7000, "queueing_ns": 6000, "equally_busy": 0,
    }]);
    assert_eq!(report["blamed_links"], blamed);
}

#[test]
fn a_slow_rank_or_link_is_blamed() {
    let ring = "explain --pattern allreduce_ring --ranks 8 --size 8K --topo switch.toml --quick";
    let slowed = |setting| folder().run(&format!("{ring} --set {setting} --format json")).json();
    assert_eq!(slowed("rank.5.slowdown=50")["blamed_ranks"][0]["rank"], 5);
    let report = slowed("link.gpu3-switch.bandwidth=0.1GB/s");
    assert!(name(&report["busiest_links"][0]).contains("gpu3"));
    assert!(name(&report["blamed_links"][0]).contains("gpu3"));
    assert_eq!(report["culprits"][0]["slowdown"], 10.0);
}

#[test]
fn a_slow_nic_is_named_first_with_any_algorithm() {
    for input in [
        "allreduce",
        "allreduce --algo ring",
        "allreduce --algo tree",
        "allreduce --detail coarse",
        "allreduce --algo tree --detail coarse",
        "alltoall --detail coarse",
        "allgather",
        "alltoall",
        "linear_alltoall",
    ] {
        let size = if input == "linear_alltoall" { "1M" } else { "32M" };
        let line = format!(
            "explain --pattern {input} --size {size} --ranks 32 --topo h100 --quick \
             --set link.node3/nic2.slowdown=4"
        );
        let report = simgoal(&format!("{line} --format json")).json();
        assert_eq!(name(&report["culprits"][0]), "node3/nic2", "{input}");
        assert!(name(&report["blamed_links"][0]).contains("node3/nic2"), "{input}");
        assert!(name(&report["bottlenecks"][0]).contains("node3/nic2"), "{input}");
    }
    let line = "explain --pattern allreduce --size 32M --ranks 64 --topo h100 --quick";
    simgoal(&format!("{line} --set link.node3/nic2.slowdown=4"))
        .prints(&["blame     node3/nic2 is 4 times slower"]);
}

#[test]
fn every_kind_of_slow_part_is_the_culprit() {
    let tree = "--topo h100 --nodes 4 --set network.nodes_per_leaf=2 --set network.kind=fat-tree";
    for (machine, part, culprit) in [
        ("--topo h100 --algo nvls", "link.gpu5-switch", "node0/gpu5-node0/switch0"),
        ("--topo h100 --algo ring", "link.gpu5->switch", "node0/gpu5->node0/switch0"),
        ("--topo mi300x --algo allpairs", "link.gpu1-gpu2", "node0/gpu1-node0/gpu2"),
        ("--topo mi300x", "link.gpu6", "node0/gpu6"),
        (tree, "link.node2/gpu1-nic1", "node2/gpu1-node2/nic1"),
        (tree, "link.leaf1-spine0", "leaf1-spine0"),
        ("--topo h100 --nodes 2 --detail coarse", "rank.9", "rank 9"),
        (tree, "rank.9", "rank 9"),
    ] {
        let line =
            format!("explain --pattern allreduce --size 32M {machine} --quick --format json");
        let report = simgoal(&format!("{line} --set '{part}.slowdown=20'")).json();
        assert_eq!(report["culprits"].as_array().unwrap().len(), 1, "{part}");
        assert_eq!(name(&report["culprits"][0]), culprit);
        let on_path = number(&report["culprits"][0]["time_ns"]) / number(&report["makespan_ns"]);
        assert!(on_path > 0.5, "{part}: {on_path}");
    }
}

#[test]
fn repairing_a_slow_cable_gives_the_healthy_time() {
    let line = "explain p.goal --topo switch.toml --quick --format json";
    let healthy = folder().run(line).makespan_ns();
    // The path crosses rank 1's cable once, with 1000 bytes.
    for (setting, added, on_path) in
        [("slowdown=3", 2000.0, 3000.0), ("latency=900", 400.0, 1400.0)]
    {
        let report = folder().run(&format!("{line} --set 'link.switch->gpu1.{setting}'")).json();
        assert_eq!(number(&report["makespan_ns"]), healthy + added);
        assert_eq!(number(&report["repaired_makespan_ns"]), healthy);
        assert_eq!(name(&report["culprits"][0]), "node0/switch0->node0/gpu1");
        let time = number(&report["culprits"][0]["time_ns"]);
        assert!(time >= added && time <= on_path, "{time}");
    }
    let unused = folder().run(&format!("{line} --set link.gpu7-switch.slowdown=3")).json();
    assert_eq!(unused["culprits"], json!([]));
}

#[test]
fn a_listed_cable_that_is_narrower_than_its_peers_is_a_culprit() {
    let cables = r#"[{ from = "gpu[0,2-7]", to = "switch", class = "wire" },
        { from = "gpu1", to = "switch", class = "wire", bandwidth = "0.25GB/s" }]"#;
    let narrow = SWITCH.replace(r#"[{ from = "gpu*", to = "switch", class = "wire" }]"#, cables);
    let report = folder().with("n.toml", narrow).run("explain p.goal --topo n.toml --quick");
    report.prints(&["node0/gpu1-node0/switch0 is 4 times slower"]);
}

#[test]
fn a_healthy_machine_has_no_culprit() {
    for machine in ["h100 --nodes 4", "mi250x --nodes 2", "mi300x"] {
        for input in ["allreduce --size 8", "allreduce --size 32M", "alltoall --size 32M"] {
            let line = format!("explain --pattern {input} --topo {machine} --quick");
            simgoal(&line).prints(&["blame     no single link or rank"]);
        }
    }
}

#[test]
fn the_loss_behind_thin_uplinks_is_queueing_on_them() {
    for detail in ["full", "coarse"] {
        let explain = |ratio: u32| {
            let line = format!(
                "explain --pattern alltoall --size 128M --ranks 32 --topo h100 --detail {detail} \
                 --set network.kind=fat-tree --set network.nodes_per_leaf=2 \
                 --set network.oversubscription={ratio} --quick --format json"
            );
            simgoal(&line).json()
        };
        let (wide, thin) = (explain(1), explain(4));
        let growth =
            |key: &str| number(thin.pointer(key).unwrap()) - number(wide.pointer(key).unwrap());
        // A leaf's 16 GPUs send half of their buffers through uplinks worth 4 NICs of 48.8 GB/s.
        let on_uplinks = 16.0 * f64::from(64 << 20) / (4.0 * 48.8);
        assert!(number(&thin["makespan_ns"]) > on_uplinks, "{detail}");
        let as_queueing = growth("/critical_path_ns/queueing") / growth("/makespan_ns");
        assert!((as_queueing - 1.0).abs() < 0.1, "{detail}: {as_queueing}");
        let links = thin["blamed_links"].as_array().unwrap();
        assert!(name(&links[0]).contains("spine"), "{detail}: {links:?}");
        let uplinks = links.iter().filter(|link| name(link).contains("spine"));
        let queueing: f64 = uplinks.map(|link| number(&link["queueing_ns"])).sum();
        assert!(queueing > 0.9 * growth("/makespan_ns"), "{detail}: {links:?}");
    }
}

#[test]
fn the_repaired_time_is_that_of_the_healthy_machine() {
    for detail in ["full", "coarse"] {
        let job = format!(
            "--pattern allreduce --algo ring --size 32M --topo h100 --nodes 2 --detail {detail}"
        );
        let healthy = simgoal(&format!("{job} --format json")).makespan_ns();
        for fault in ["slowdown=4", "down=true"] {
            let line = format!("explain {job} --set link.node1/nic2.{fault} --quick --format json");
            let report = simgoal(&line).json();
            assert_eq!(name(&report["culprits"][0]), "node1/nic2", "{detail}, {fault}");
            assert_eq!(number(&report["repaired_makespan_ns"]), healthy, "{detail}, {fault}");
        }
    }
}

#[test]
fn a_coarse_collective_is_as_sensitive_to_latency_as_a_full_one() {
    let line =
        "explain --pattern allgather --algo ring --size 64K --topo h100 --quick --format json";
    // Seven hops, each over two links.
    for detail in ["full", "coarse"] {
        let report = simgoal(&format!("{line} --detail {detail}")).json();
        assert!((number(&report["latency_sensitivity"]) - 14.0).abs() < 0.1, "{detail}: {report}");
    }
}

#[test]
fn a_bare_collective_computes_nothing() {
    let patterns = [
        "allreduce",
        "allreduce --algo ring",
        "allreduce --algo tree",
        "alltoall",
        "allreduce --detail coarse",
    ]
    .map(|pattern| format!("--pattern {pattern} --size 4M --nodes 2"));
    let files =
        ["msccl-allreduce.xml --size 4M", "mscclpp-allreduce.json --size 4M", "training-step.log"]
            .map(|file| format!("{}/{file}", in_repository("goal").display()));
    for input in patterns.iter().chain(&files) {
        let (folder, line) = (Folder::new(), format!("explain {input} --topo h100 --quick"));
        let report =
            folder.run(&format!("{line} --trace t.json --plot t.svg --format json")).json();
        assert_eq!(report["overlap"]["hidden_ns"], 0, "{input}");
        assert_eq!(report["critical_path_ns"]["compute"], 0, "{input}");
        assert!(!folder.read("t.json").contains(r#""cat":"compute""#), "{input}");
        assert!(!folder.read("t.svg").contains("compute"), "{input}");
    }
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

#[test]
fn the_streams_of_a_trace_have_small_lane_numbers() {
    let line = format!("explain {} --topo h100 --quick", in_repository("goal/profile").display());
    let text = Folder::new().run(&line).stdout;
    let lanes = text.split(" cpu ").skip(1).map(|rest| rest.split(' ').next().unwrap());
    assert_eq!(lanes.map(|lane| lane.parse::<u32>().unwrap() < 100).min(), Some(true), "{text}");
}
