//! `topo import`, on the project's own example and on files from real machines.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::support::{Folder, in_repository, quoted, shared};

fn example() -> String {
    fs::read_to_string(in_repository("goal/nccl-topology.xml")).unwrap()
}

/// The TOML, and what `topo show` says of it.
fn import(xml: &str, flags: &str) -> (String, Value) {
    let folder = Folder::new().with("node.xml", xml);
    folder.run(&format!("topo import node.xml --out node.toml {flags}")).succeeds();
    (folder.read("node.toml"), folder.run("topo show node.toml --format json").json())
}

fn path(shown: &Value, from: u32, to: u32) -> (&str, f64) {
    let paths = shown["paths"].as_array().unwrap();
    let path = paths.iter().find(|path| path["from"] == from && path["to"] == to).unwrap();
    (path["kind"].as_str().unwrap(), path["bandwidth_GBps"].as_f64().unwrap())
}

/// The capacities of the links from one kind of device to another.
fn links(shown: &Value, from: &str, to: &str) -> Vec<f64> {
    let joins = |link: &&Value| {
        let (start, end) = link["name"].as_str().unwrap().split_once("->").unwrap();
        start.contains(from) && end.contains(to)
    };
    let links = shown["links"].as_array().unwrap().iter().filter(joins);
    links.map(|link| link["capacity_GBps"].as_f64().unwrap()).collect()
}

#[test]
fn a_path_is_as_wide_as_its_slowest_hop() {
    let (toml, shown) = import(&example(), "");
    let a100 = Folder::new().run("topo show a100 --format json").json();
    assert_eq!(path(&shown, 0, 1), path(&a100, 0, 1), "twelve links are all that an A100 has");
    // AMD's sockets count as 16 GB/s, and eight lanes of PCIe 4.0 as 12.
    assert_eq!([path(&shown, 0, 2), path(&shown, 0, 3)], [("SYS", 16.0), ("SYS", 12.0)]);
    assert!(toml.contains("from preset a100") && toml.contains("\"100Gb/s\""), "{toml}");
}

#[test]
fn ranks_keep_their_gpus_and_other_gpus_get_generic_figures() {
    let swapped = example().replace("rank=\"1\"", "rank=\"9\"").replace("sm=\"80\"", "sm=\"86\"");
    let (toml, shown) = import(&swapped, "");
    assert_eq!([path(&shown, 0, 3), path(&shown, 1, 2)], [("NVL", 12.0 * 12.0); 2]);
    assert!(toml.contains("generic defaults"), "{toml}");
}

#[test]
fn the_hosts_of_a_superchip_domain_become_nodes_on_one_switch() {
    let host = |hash: u32| {
        format!(
            "<cpu host_hash='{hash}' arch='arm64'><pci busid='1' class='0x030200'>
             <gpu dev='0' sm='100' rank='{hash}'><c2c count='5' bw='45000'/>
             <nvlink target='f' count='18' tclass='0x068000'/></gpu></pci></cpu>"
        )
    };
    let (toml, shown) = import(&format!("<system>{}{}</system>", host(0), host(1)), "");
    assert_eq!((shown["nodes"].as_u64(), path(&shown, 0, 1).0), (Some(2), "NVL"));
    assert_eq!(links(&shown, "gpu", "cpu"), [225.0; 2]);
    assert!(toml.contains("preset gb200-nvl72") && toml.contains("lists no NIC"), "{toml}");
}

#[test]
fn a_skeleton_needs_a_preset() {
    let is_probed = |line: &&str| {
        !["<gpu", "</gpu", "<nvlink", "nic>", "<net"].iter().any(|tag| line.contains(tag))
    };
    let skeleton: String = example().lines().filter(is_probed).collect();
    let folder = Folder::new().with("node.xml", &skeleton);
    folder
        .run("topo import node.xml --out node.toml")
        .exits(2, &["skeleton", "GPU model", "--preset"]);
    assert!(!folder.path("node.toml").exists());
    let (_, shown) = import(&skeleton, "--preset h100");
    assert_eq!([links(&shown, "gpu", "switch").len(), links(&shown, "nic", "leaf").len()], [4, 1]);
}

#[test]
fn bad_xml_is_refused_at_its_line() {
    for (right, wrong, phrases) in [
        ("count=\"12\"", "count=\"many\"", ["node.xml:7", "number of links"]),
        ("link_width=\"8\"", "link_width=\"-8\"", ["node.xml:28", "number of lanes"]),
        ("system", "graphs", ["node.xml:2", "graph XML"]),
    ] {
        let folder = Folder::new().with("node.xml", example().replace(right, wrong));
        folder.run("topo import node.xml").exits(2, &phrases);
    }
}

#[test]
fn real_files_give_the_counts_of_their_index() {
    let Some(data) = shared("data/gpu") else { return };
    let mut checked = 0;
    for row in csv::Reader::from_path(data.join("index.csv")).unwrap().records().map(Result::unwrap)
    {
        let (file, expected) = (&row[0], &row[6]);
        if &row[1] != "nccl-topology" {
            continue;
        }
        let field = |name: &str| {
            expected.split([' ', ';']).find_map(|part| part.strip_prefix(name)).unwrap()
        };
        let count = |name: &str| field(name).parse::<usize>().unwrap();
        let xml = fs::read_to_string(data.join(file)).unwrap();
        checked += 1;
        if expected.starts_with("skeleton") {
            Folder::new()
                .run(&format!("topo import {}", quoted(data.join(file))))
                .exits(2, &["skeleton"]);
            assert_eq!(import(&xml, "--preset a100").1["gpus"], 8, "{file}");
            continue;
        }
        let (_, shown) = import(&xml, "");
        assert_eq!(shown["gpus"], count("gpus="), "{file}");
        assert_eq!(links(&shown, "gpu", "switch").len(), count("switch_links="), "{file}");
        // The index counts a link from a GPU to itself.
        let direct = links(&shown, "gpu", "gpu");
        let self_links = if expected.contains("self-link") { count("gpus=") } else { 0 };
        assert_eq!(direct.len() + self_links, count("directed_gpu_links="), "{file}");
        // The libraries plan with up to a quarter less than links carry.
        let rates: BTreeSet<u64> = direct.iter().map(|rate| rate.round() as u64).collect();
        for (rate, planned) in rates.iter().zip(field("link_GBps=").split('/')) {
            let ratio = *rate as f64 / planned.parse::<f64>().unwrap();
            assert!((0.95..1.3).contains(&ratio), "{file}: {rate} against {planned}");
        }
    }
    assert!(checked >= 25, "{checked}");
}

#[test]
fn the_gigaio_system_is_two_meshes_joined_by_pcie() {
    let Some(file) = shared("data/gpu/nccl-topology/topo_16p_gio-1s-1rp-cascade.xml") else {
        return;
    };
    let (toml, shown) = import(&fs::read_to_string(file).unwrap(), "");
    // Its hops of 6 GB/s lie within Broadcom switches; the slowest real one is PCIe 4.0 x16.
    assert_eq!((path(&shown, 0, 7).0, path(&shown, 0, 8)), ("XGMI", ("PXB", 24.0)));
    assert!(toml.contains("a hop of 6 GB/s"), "{toml}");
}
