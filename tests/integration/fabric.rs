//! The fabric model as a user meets it: whole machines, against closed forms.

use std::fmt::Write;

use serde_json::Value;

use crate::support::{Folder, simgoal};

const GIGABYTE: u64 = 1_000_000_000;

/// GOAL in which each pair's first rank sends a gigabyte to its second, on a lane of its own.
fn transfers(ranks: u32, pairs: &[(u32, u32)]) -> String {
    let mut text = format!("num_ranks {ranks}\n");
    for rank in 0..ranks {
        writeln!(text, "rank {rank} {{").unwrap();
        for (index, &(from, to)) in pairs.iter().enumerate() {
            if rank == from {
                writeln!(text, "s{index}: send {GIGABYTE}b to {to} tag 0 cpu {index}").unwrap();
            } else if rank == to {
                writeln!(text, "r{index}: recv {GIGABYTE}b from {from} tag 0").unwrap();
            }
        }
        text.push_str("}\n");
    }
    text
}

/// Nodes of two GPUs, each with a NIC of 10 GB/s, two nodes to a leaf.
const CLUSTER: &str = r#"version = 1
[class.pcie]
bandwidth = "100GB/s"
[class.network]
bandwidth = "10GB/s"
[node]
gpus = 2
nics = 2
links = [{ mesh = "gpu*", class = "pcie" }, { from = "gpu*", to = "nic*", class = "pcie" }]
[network]
class = "network"
nodes_per_leaf = 2
"#;

fn run(ranks: u32, pairs: &[(u32, u32)], machine: &str) -> Value {
    let folder = Folder::new().with("a.goal", transfers(ranks, pairs)).with("c.toml", CLUSTER);
    folder.run(&format!("a.goal --format json --topo {machine}")).json()
}

fn seconds(report: &Value) -> f64 {
    report["makespan_ns"].as_f64().unwrap() / 1e9
}

#[track_caller]
fn assert_close(value: f64, expected: f64) {
    assert!((value / expected - 1.0).abs() < 1e-3, "{value} is not {expected}");
}

#[test]
fn a_mesh_gives_bandwidth_per_pair_and_a_switch_per_gpu() {
    let incast: Vec<_> = (1..8).map(|from| (from, 0)).collect();
    for (preset, factor) in [("mi300x", 1.0), ("h100", 7.0)] {
        let [one, seven] = [&incast[..1], &incast].map(|pairs| seconds(&run(8, pairs, preset)));
        assert_close(seven / one, factor);
    }
}

#[test]
fn a_two_to_one_uplink_takes_twice_as_long() {
    let across: Vec<_> = (0..4).map(|from| (from, from + 4)).collect();
    assert_close(seconds(&run(8, &across, "c.toml")), 0.1);
    assert_close(seconds(&run(8, &across, "c.toml --set network.oversubscription=2")), 0.2);
}

#[test]
fn two_gpus_behind_one_nic_get_half_each() {
    let report = run(4, &[(0, 2), (1, 3)], "c.toml --set node.nics=1");
    for rank in report["ranks"].as_array().unwrap() {
        assert_close(rank["finish_ns"].as_f64().unwrap() / 1e9, 0.2);
    }
}

#[test]
fn a_slow_link_delays_its_own_traffic_and_shows_as_the_fullest() {
    let pairs = [(0, 1), (2, 3)];
    let healthy = run(4, &pairs, "mi300x");
    let report = run(4, &pairs, "mi300x --set link.gpu2-gpu3.slowdown=4");
    assert_eq!(report["ranks"][1], healthy["ranks"][1]);
    assert_close(seconds(&report), 4.0 * seconds(&healthy));
    let links = report["links"].as_array().unwrap().iter();
    let full: Vec<_> = links.filter(|link| link["utilisation"].as_f64().unwrap() > 0.99).collect();
    assert_eq!(full.len(), 1);
    assert_eq!(full[0]["name"], "node0/gpu2->node0/gpu3");
}

#[test]
fn the_report_says_how_much_crosses_nodes() {
    let pairs = [(0, 1), (0, 2), (1, 3)];
    let report = run(4, &pairs, "c.toml");
    let class = |name: &str| {
        let mut classes = report["link_classes"].as_array().unwrap().iter();
        classes.find(|class| class["name"] == name).unwrap().clone()
    };
    assert_eq!(class("network")["message_bytes"], 2 * GIGABYTE);
    assert_eq!(class("pcie")["message_bytes"], GIGABYTE);
    // Up to the leaf and down again.
    assert_eq!(class("network")["link_bytes"], 4 * GIGABYTE);
    let folder = Folder::new().with("a.goal", transfers(4, &pairs)).with("c.toml", CLUSTER);
    folder.run("a.goal --topo c.toml").prints(&["network", "1.863 GiB", "100.0 %"]);
}

#[test]
fn no_link_of_a_preset_carries_more_than_its_capacity() {
    for preset in ["mi250x", "mi300x", "h100", "gh200", "gb200-nvl72"] {
        let line = format!("--pattern linear_alltoall --ranks 80 --size 1MiB --topo {preset}");
        let report = simgoal(&format!("{line} --format json")).json();
        for link in report["links"].as_array().unwrap() {
            let gigabytes = link["bytes"].as_f64().unwrap() / 1e9;
            let possible = link["capacity_GBps"].as_f64().unwrap() * seconds(&report);
            assert!(gigabytes <= possible, "{preset}: {link}");
        }
    }
}

#[test]
fn a_ring_on_one_switch_takes_its_closed_form() {
    let switch = r#"version = 1
        [class.wire]
        bandwidth = "50GB/s"
        latency = "500ns"
        S = "1GiB"
        [node]
        gpus = 128
        links = [{ from = "gpu*", to = "switch", class = "wire" }]"#;
    let line = "--pattern allreduce_ring --ranks 128 --size 8MiB --topo s.toml --format json";
    let makespan = Folder::new().with("s.toml", switch).run(line).makespan_ns();
    assert!((makespan - 254.0 * (1000.0 + 65535.0 / 50.0)).abs() < 1e-3, "{makespan}");
}

#[test]
fn noise_slows_a_fabric_run() {
    let goal = "num_ranks 2\nrank 0 {\nc: calc 1000\ns: send 1b to 1 tag 0\ns requires c\n}\n\
                rank 1 {\nr: recv 1b from 0 tag 0\n}\n";
    let folder = Folder::new().with("a.goal", goal).with("c.toml", CLUSTER);
    let line = "a.goal --topo c.toml --set pcie.o=100ns --format json";
    assert_eq!(folder.run(line).makespan_ns(), 1200.0);
    let slowed = format!("{line} --stragglers 100% --straggler-slowdown 3");
    assert_eq!(folder.run(&slowed).makespan_ns(), 3600.0);
}
