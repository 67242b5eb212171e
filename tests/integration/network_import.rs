//! `topo import` of Slurm's `topology.conf` and of `ibnetdiscover`'s output.

use std::fmt::Write;
use std::fs;

use serde_json::Value;

use crate::support::{Folder, in_repository};

fn import(text: &str, flags: &str) -> Folder {
    let folder = Folder::new().with("net.txt", text);
    folder.run(&format!("topo import net.txt --out net.toml {flags}")).succeeds();
    folder
}

fn show(folder: &Folder) -> Value {
    folder.run("topo show net.toml --format json").json()
}

/// The capacity of the links whose names start with `from` and contain `to`, in NICs of preset h100.
fn capacity(shown: &Value, from: &str, to: &str) -> f64 {
    let nic = Folder::new().run("topo show h100 --format json").json();
    let nic = nic["classes"].as_array().unwrap().iter().find(|class| class["name"] == "network");
    let joins = |link: &&Value| {
        let (start, end) = link["name"].as_str().unwrap().split_once("->").unwrap();
        start == from && end.contains(to)
    };
    let links = shown["links"].as_array().unwrap().iter().filter(joins);
    let sum: f64 = links.map(|link| link["capacity_GBps"].as_f64().unwrap()).sum();
    (100.0 * sum / nic.unwrap()["capacity_GBps"][0].as_f64().unwrap()).round() / 100.0
}

/// The time for every rank to send 1 GB to the rank half of the machine away, in units of 20 ms,
/// which is what a NIC of 400 Gb/s takes.
fn bisection_time(folder: Folder, ranks: u32) -> f64 {
    let rank = |rank: u32| {
        let peer = (rank + ranks / 2) % ranks;
        format!(
            "rank {rank} {{\ns: send 1000000000b to {peer}\nr: recv 1000000000b from {peer} cpu 1\n}}\n"
        )
    };
    let goal = format!("num_ranks {ranks}\n{}", (0..ranks).map(rank).collect::<String>());
    let run = "run a.goal --topo net.toml --set class.network.efficiency=1 --format json";
    folder.with("a.goal", goal).run(run).json()["makespan_ns"].as_f64().unwrap() / 20e6
}

fn example() -> String {
    fs::read_to_string(in_repository("goal/topology.conf")).unwrap()
}

#[test]
fn slurms_uplinks_block_only_as_much_as_is_stated() {
    let speeds = example()
        .replace(" Nodes", " LinkSpeed=100 Nodes")
        .replace(" Switches", " LinkSpeed=50 Switches");
    for (text, flags, expected) in [
        (example(), "", 1.0),
        (example(), "--oversubscription 3:1", 3.0),
        (speeds.clone(), "", 4.0),
        (speeds.replace("=50", "=100"), "", 1.0),
    ] {
        let time = bisection_time(import(&text, &format!("--preset h100 {flags}")), 128);
        assert!((time / expected - 1.0).abs() < 0.01, "{time} with {flags}: {text}");
    }
}

#[test]
fn slurms_spellings_give_one_network() {
    let expected = show(&import(&example(), "--preset h100"));
    assert_eq!(expected["nodes"], 16);
    for text in [
        example().to_lowercase().replace('\n', " # Nodes=x\r\n"),
        example()
            .replace("gpu[01-04]", "gpu01,gpu0[2,3],\\\n  gpu[0][4]")
            .replace(" Nodes=", "\tNodes = "),
        format!(
            "$ scontrol show topology\n{}",
            example().replace(" Switches", " Level=1 Nodes=gpu[01-16] Switches")
        ),
    ] {
        assert_eq!(show(&import(&text, "--preset h100")), expected, "{text}");
    }
}

#[test]
fn a_job_may_take_the_first_nodes_of_an_imported_network() {
    let folder = import(&example(), "--preset h100");
    let predict = |topo: &str| {
        let command = format!(
            "predict allgather --algo ring --topo {topo} --nodes 6 -b 4G -e 4G --format json"
        );
        folder.run(&command).json()["points"][0]["time_ns"].as_f64().unwrap()
    };
    assert!((predict("net.toml") / predict("h100") - 1.0).abs() < 0.02);
}

#[test]
fn blocks_become_nvlink_domains_or_leaves() {
    let blocks = "BlockName=a Nodes=r1n[1-3]\nBlockName=b Nodes=r2n[1-2]\nBlockSizes=2,4\n";
    let shown = show(&import(blocks, "--preset gb200-nvl72"));
    let kinds: Vec<_> =
        shown["paths"].as_array().unwrap()[..19].iter().map(|path| &path["kind"]).collect();
    assert_eq!(kinds, [vec!["NVL"; 11], vec!["NET"; 8]].concat());
    let shown = show(&import(blocks, "--preset h100"));
    assert_eq!(
        [capacity(&shown, "leaf0", "spine"), capacity(&shown, "leaf1", "spine")],
        [24.0, 16.0]
    );
}

#[test]
fn an_impossible_slurm_file_is_refused_with_its_line_or_its_cut() {
    for (right, wrong, phrases) in [
        ("spine2 Switches=leaf[1-4]", "spine2 Switches=leaf[1-5]", ["net.txt:7", "leaf5"]),
        ("spine2 Switches=", "spine2 Switches=spine2,", ["net.txt:7", "below itself"]),
        ("=leaf3", "=leaf1", ["net.txt:4", "line 2"]),
        ("[05-08]", "[08-05]", ["net.txt:3", "host list"]),
        ("[05-08]", "[0-99999][0-99999]", ["net.txt:3", "limit"]),
        ("[05-08]", "[05-08] // rack 2", ["net.txt:3", "`//` is not the name of a host"]),
        ("[05-08]\n", "[05-08] ", ["net.txt:3", "a line of its own"]),
        ("[05-08]", "[05-06],\n  gpu[07-08]", ["net.txt:4", "backslash"]),
        ("leaf4 Nodes", "leaf4 Node", ["net.txt:5", "did you mean `Nodes`"]),
        ("leaf[1-4]", "leaf[1-3]", ["nothing joins gpu01", "gpu16 (on leaf4)"]),
    ] {
        let folder = Folder::new().with("net.txt", example().replace(right, wrong));
        folder.run("topo import net.txt --preset h100").exits(2, &phrases);
    }
    Folder::new().with("net.txt", example()).run("topo import net.txt").exits(2, &["--preset"]);
}

/// Four hosts of eight HCAs, with a leaf for each rail of two hosts, and two spines. `speed` gives
/// the width and speed between two devices, or "" for no cable.
fn subnet(speed: impl Fn(&str, &str) -> &'static str) -> String {
    let mut cables = vec![("ufm HCA-1".to_owned(), "leaf0".to_owned())];
    for (host, rail) in (0..32).map(|hca| (hca / 8, hca % 8)) {
        cables.push((
            format!("gpu{} mlx5_{}", host + 8, 2 * rail),
            format!("leaf{}", host / 2 * 8 + rail),
        ));
    }
    cables
        .extend((0..32).map(|cable| (format!("leaf{}", cable / 2), format!("spine{}", cable % 2))));
    cables.push(("Mellanox Technologies Aggregation Node".to_owned(), "spine0".to_owned()));
    cables.retain(|(one, other)| !speed(one, other).is_empty());
    let mut names: Vec<&String> = cables.iter().flat_map(|(one, other)| [one, other]).collect();
    names.sort();
    names.dedup();
    let guid = |name: &String| {
        let kind = if name.contains(' ') { 'H' } else { 'S' };
        format!("{kind}-{:016x}", names.binary_search(&name).unwrap())
    };
    let mut text = "#\n# Topology file: generated on Mon\n#\n".to_owned();
    for &name in names.iter().rev() {
        let kind = if name.contains(' ') { "Ca" } else { "Switch" };
        write!(text, "\nvendid=0x2c9\n{kind}\t65 \"{}\"\t\t# \"{name}\"\n", guid(name)).unwrap();
        for (index, (one, other)) in cables.iter().enumerate() {
            let port = |name: &String| if name.contains(' ') { 1 } else { index + 1 };
            let Some(far) =
                [(one, other), (other, one)].iter().find(|ends| ends.0 == name).map(|ends| ends.1)
            else {
                continue;
            };
            let (near_port, far_port, speed) = (port(name), port(far), speed(one, other));
            writeln!(
                text,
                "[{near_port}]\t\"{}\"[{far_port}](ab) \t\t# \"{far}\" lid 7 {speed}",
                guid(far)
            )
            .unwrap();
        }
    }
    text
}

#[test]
fn traffic_spreads_over_the_spines_of_a_subnet() {
    for (uplink, expected) in [("4xNDR", 1.0), ("4xHDR", 2.0), ("1xNDR", 4.0)] {
        let text = subnet(|_, other| if other.starts_with("spine") { uplink } else { "4xNDR" });
        let time = bisection_time(import(&text, "--preset h100"), 32);
        assert!((time / expected - 1.0).abs() < 0.01, "{time} with {uplink}");
    }
}

#[test]
fn a_subnet_keeps_its_rails_and_its_faults() {
    let text = subnet(|one, other| match (one, other) {
        ("gpu9 mlx5_4", _) => "",
        ("gpu10 mlx5_10", _) => "2xHDR",
        ("leaf3", "spine1") => "4xEDR",
        _ => "4xNDR",
    });
    let folder = import(&text, "--preset h100");
    let (toml, shown) = (folder.read("net.toml"), show(&folder));
    for phrase in [
        "servers: ufm",
        "nic2 of gpu9",
        "gpu10 to leaf13 at 100 of 400",
        "node0 to node3: gpu8 to gpu11",
    ] {
        assert!(toml.contains(phrase), "{phrase}: {toml}");
    }
    assert_eq!(capacity(&shown, "node1/nic3", "leaf3"), 1.0);
    assert_eq!(capacity(&shown, "node2/nic5", "leaf13"), 0.25);
    assert_eq!(capacity(&shown, "leaf3", "spine"), 1.25);
    assert_eq!(shown["rings"].as_array().unwrap().len(), 7);
}

#[test]
fn the_ports_report_gives_a_subnet_too() {
    let line = |host: u32| {
        format!(
            "CA {host} 1 0x000{host} 4x EDR - SW 9 {host} 0x00ff ( 'n{host} HCA-1' - 'MF0;sw:SB7800/U1' )\n"
        )
    };
    let shown = show(&import(&(1..=3).map(line).collect::<String>(), "--preset h100"));
    assert_eq!((shown["gpus"].as_u64(), capacity(&shown, "leaf0", "nic")), (Some(24), 0.75));
}

#[test]
fn an_impossible_subnet_is_refused_with_its_line_or_its_cut() {
    let cut = subnet(|_, other| if other.starts_with("spine") { "" } else { "4xNDR" });
    let twice = subnet(|_, _| "4xNDR").replacen("[1]\t", "[1]\t\"S-1\"[1]\n[1]\t", 1);
    for (text, phrases) in [
        (cut, ["nothing joins gpu8, gpu9", "to gpu10, gpu11"]),
        (twice, ["net.txt:8", "already has a cable"]),
    ] {
        Folder::new()
            .with("net.txt", text)
            .run("topo import net.txt --preset h100")
            .exits(2, &phrases);
    }
}
