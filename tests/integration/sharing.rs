//! Runs with so many contending transfers that links are shared within a tolerance.

use std::fmt::Write;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::support::{Folder, simgoal};

const RANKS: usize = 320;
const MACHINES: [&str; 4] = [
    "--set network.kind=fat-tree --set network.nodes_per_leaf=4 --set network.oversubscription=4",
    "--set network.routing=ecmp --set network.nodes_per_leaf=4 --set node.nics=1",
    "--set network.kind=torus --set network.dimensions=[5,8]",
    "--set network.kind=dragonfly --set network.nodes_per_leaf=2 --set network.nodes_per_group=8",
];

/// Each rank sends three messages to random peers.
fn scatter() -> Folder {
    let (mut random, mut blocks) = (ChaCha8Rng::seed_from_u64(1), vec![String::new(); RANKS]);
    for (tag, from) in (0..3).flat_map(|tag| (0..RANKS).map(move |from| (tag, from))) {
        let to = (from + random.random_range(1..RANKS)) % RANKS;
        let bytes = random.random_range(100_000..4_000_000);
        writeln!(blocks[from], "send {bytes}b to {to} tag {tag}").unwrap();
        writeln!(blocks[to], "recv {bytes}b from {from} tag {tag}").unwrap();
    }
    let blocks = blocks.iter().enumerate().map(|(rank, ops)| format!("rank {rank} {{\n{ops}}}\n"));
    Folder::new().with("s.goal", format!("num_ranks {RANKS}\n{}", blocks.collect::<String>()))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn peak_utilisation(report: &Value) -> f64 {
    let links = report["links"].as_array().unwrap().iter();
    links.map(|link| number(&link["utilisation"])).fold(0.0, f64::max)
}

#[test]
fn the_makespan_is_within_three_per_cent_of_the_exact_one_on_every_kind_of_network() {
    let folder = scatter();
    for machine in MACHINES {
        let run = |flag| folder.run(&format!("s.goal --topo h100 {machine} --format json {flag}"));
        let [near, exact] = ["", "--exact"].map(|flag| run(flag).json());
        assert_eq!(exact["approximate_sharing"], false);
        // A dragonfly takes detours, and so stays exact.
        assert_eq!(near["approximate_sharing"], !machine.contains("dragonfly"), "{machine}");
        let error = number(&near["makespan_ns"]) / number(&exact["makespan_ns"]) - 1.0;
        assert!(error.abs() < 0.03, "{machine}: {error}");
        assert!(peak_utilisation(&near) <= 1.0, "{machine}");
    }
}

#[test]
fn an_incast_of_thousands_takes_what_its_bytes_take_on_the_last_link() {
    let line = "--pattern gather --ranks 4000 --size 1M --topo h100 --jitter 10% --format json";
    let report = simgoal(line).json();
    assert_eq!(report["approximate_sharing"], true);
    // The root's NIC takes in the messages of all other nodes, and each then costs the root 200 ns
    // and its jitter.
    let on_the_link = 3992.0 * 1_048_576.0 / (50.0 * 0.976);
    let rest = number(&report["makespan_ns"]) - on_the_link;
    assert!((0.0..4000.0 * 230.0).contains(&rest), "{rest}");
}

#[test]
fn run_and_explain_agree_and_say_that_they_approximate() {
    let (folder, machine) = (scatter(), MACHINES[0]);
    let line = |command| format!("{command} s.goal --topo h100 {machine}");
    let [run, explained] =
        ["run", "explain --quick"].map(|it| folder.run(&(line(it) + " --format json")).json());
    assert_eq!(run["makespan_ns"], explained["makespan_ns"]);
    // At most three messages follow each other, each crossing ten links three times.
    assert!((1.0..=90.0).contains(&number(&explained["latency_sensitivity"])), "{explained}");
    folder.run(&line("run")).prints(&["sharing   approximate"]);
}

#[test]
fn a_clock_that_overflows_after_a_contended_phase_is_an_error() {
    let late = "a: calc 10000000000000000\nb: calc 10000000000000000\nb requires a\n\
        c: send 9b to 0 tag 9\nc requires b\nd: send 99b to 0 tag 9 cpu 1\nd requires b\n";
    let goal = scatter().read("s.goal").replace("rank 9 {\n", &format!("rank 9 {{\n{late}"));
    let receives = "rank 0 {\nrecv 99b from 9 tag 9\nrecv 99b from 9 tag 9\n";
    let folder = Folder::new().with("s.goal", goal.replace("rank 0 {\n", receives));
    folder.run(&format!("s.goal --topo h100 {}", MACHINES[0])).exits(2, &["213 days"]);
}

#[test]
fn messages_that_turn_back_at_a_nic_without_a_cable_share_its_link() {
    let topology = r#"version = 1
        class.wide = { bandwidth = "100GB/s", S = "1GiB" }
        class.narrow = { bandwidth = "1GB/s" }
        [node]
        gpus = 1
        links = [{ from = "gpu0", to = "nic0", class = "wide" }, { from = "gpu0", to = "nic1", class = "narrow" }]
        [network]
        links = [{ from = "node[0-1]/nic0", to = "leaf0", class = "wide" }]"#;
    let goal = "num_ranks 2\nrank 0 {\nsend 1000001b to 1 nic 1\nsend 1000001b to 1 cpu 1 nic 1\n}\n\
        rank 1 {\nrecv 1000001b from 0\nrecv 1000001b from 0\n}\n";
    let folder = Folder::new().with("m.toml", topology).with("a.goal", goal);
    let report = folder.run("a.goal --topo m.toml --format json").json();
    assert!(peak_utilisation(&report) <= 1.0001, "{report}");
}
