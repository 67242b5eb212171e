//! Public files, against verdicts and counts that were worked out apart from this code.

use std::path::PathBuf;

use serde_json::Value;

use crate::support::{quoted, shared, simgoal};

/// Links of 100 GB/s, with nothing else to limit a transfer.
const FAST_BLOCKS: &str = "--set gpu.simple.block_rate=1000GB/s --set gpu.copy_rate=1000GB/s \
    --set gpu.simple.efficiency=1 --set gpu.nvls.efficiency=1 \
    --set nvlink.bandwidth=100GB/s --set nvlink.efficiency=1";

/// How many buffers of 64 MiB such a link carries in this many nanoseconds.
fn buffers_in(time: f64) -> f64 {
    time * 100.0 / f64::from(64 << 20)
}

#[derive(serde::Deserialize)]
struct Row {
    file: String,
    format: String,
    expected: String,
}

struct Sample {
    path: PathBuf,
    expected: String,
}

fn samples(format: &str) -> Vec<Sample> {
    let Some(folder) = shared("data/gpu") else { return Vec::new() };
    let mut index = csv::Reader::from_path(folder.join("index.csv")).unwrap();
    let rows = index.deserialize::<Row>().map(Result::unwrap).filter(|row| row.format == format);
    let samples: Vec<_> =
        rows.map(|row| Sample { path: folder.join(row.file), expected: row.expected }).collect();
    assert!(samples.len() > 20);
    samples
}

impl Sample {
    fn count(&self, name: &str) -> u64 {
        let mut words = self.expected.split([' ', ';']);
        words.find_map(|word| word.strip_prefix(name)?.strip_prefix('=')).unwrap().parse().unwrap()
    }

    /// Holds `check` to the verdict and the counts, and says whether the file is accepted.
    fn check(&self, counts: &[(&str, &str)]) -> bool {
        let (file, run) =
            (self.path.display(), simgoal(&format!("check {} --format json", quoted(&self.path))));
        if self.expected.contains("must be refused") || self.expected.starts_with("invalid") {
            run.exits(2, &[&format!("{file}:")]);
            return false;
        }
        let races = self.expected.contains("+RACE");
        let proof: Value = serde_json::from_str(&run.exits(races.into(), &[]).stdout).unwrap();
        assert_eq!(proof["verdict"], if races { "race" } else { "ok" }, "{file}");
        for (theirs, ours) in [("ranks", "ranks"), ("tbs", "thread_blocks")].iter().chain(counts) {
            assert_eq!(proof[ours], self.count(theirs), "{ours} of {file}");
        }
        let details = proof["details"].to_string();
        for (theirs, ours) in [
            ("inplace:correct", "in-place"),
            ("outofplace:correct", "out-of-place"),
            ("no postcondition", "defines no result"),
        ] {
            assert_eq!(details.contains(ours), self.expected.contains(theirs), "{file}: {details}");
        }
        true
    }
}

#[test]
fn every_msccl_file_has_its_verdict_and_counts_and_sends_its_chunks() {
    let counts = ["steps", "messages", "chunks_sent"].map(|name| (name, name));
    let counts = [&counts[..], &[("nchunksperloop", "chunks")]].concat();
    for sample in samples("msccl-xml").iter().filter(|sample| sample.check(&counts)) {
        let size = 64 * sample.count("nchunksperloop");
        let run = simgoal(&format!("{} --size {size} --format json", quoted(&sample.path))).json();
        assert_eq!(run["bytes"], 64 * sample.count("chunks_sent"), "{}", sample.path.display());
    }
}

#[test]
fn every_plan_has_its_verdict_and_counts_and_runs() {
    let counts = [
        ("gen", "generation"),
        ("ops", "steps"),
        ("signals", "signals"),
        ("remote_writes", "remote_writes"),
        ("remote_reads", "remote_reads"),
        ("switch_ops", "switch_operations"),
    ];
    for sample in samples("mscclpp-plan").iter().filter(|sample| sample.check(&counts)) {
        simgoal(&format!("{} --size 1MiB --topo h100", quoted(&sample.path))).succeeds();
    }
}

#[test]
fn the_races_are_in_the_chunks_that_they_should_be() {
    let Some(folder) = shared("data/gpu/mscclpp-plan") else { return };
    let check = |file| simgoal(&format!("check {}", quoted(folder.join(file))));
    let harmless = check("generated-gen1-allgather_2node_packets.json");
    super::assert_verdict(harmless, "race", &["racing chunks 4", "equal values"]);
    // The index counts 2 chunks. Rank 1's blocks each copy one whole chunk, but rank 0's each take
    // half of both and wait for one block only. So they read scratch 0 and 1 too early, and they
    // also overwrite input 0 and 1, which those copies read: 4 chunks.
    let phrases = ["racing chunks 4", "input chunk 0", "input chunk 1", "scratch chunk 1"];
    super::assert_verdict(check("gen2-reduce_tbg.json"), "race", &phrases);
}

#[test]
fn stores_to_all_peers_use_every_port_at_once() {
    let Some(file) = shared("data/gpu/mscclpp-plan/generated-gen2-allreduce_8.json") else {
        return;
    };
    let flags = format!("--size 64MiB --topo h100 {FAST_BLOCKS} --format json");
    let time = simgoal(&format!("{} {flags}", quoted(file))).makespan_ns();
    // Each port carries 7/8 of the buffer for the loads, and again for the stores.
    assert!((1.75..1.8).contains(&buffers_in(time)), "{}", buffers_in(time));
}

#[test]
fn a_race_with_no_result_at_stake_is_a_warning() {
    let Some(file) = shared("data/gpu/msccl-xml/custom-alltonext_2in.xml") else { return };
    // Line 256 receives rank 8's data into the chunk through which line 262 forwards rank 1's.
    let run = simgoal(&format!("check {}", quoted(file))).exits(0, &["some steps race"]);
    run.prints(&["rank 9, output chunk 2", ":256)", ":262)"]);
}

#[test]
fn the_one_step_allreduce_sends_packets_of_twice_its_payload() {
    let Some(file) = shared("data/gpu/msccl-xml/allreduce-1step-4n-ll-1pass.xml") else { return };
    let run = simgoal(&format!("{} --size 8KiB --topo mi300x --format json", quoted(file))).json();
    assert_eq!((&run["messages"], &run["bytes"]), (&24.into(), &(24 * 4096).into()));
    // Two messages cross each of the 12 directed links between 4 GPUs.
    let links = run["links"].as_array().unwrap();
    assert_eq!(links.iter().filter(|link| link["bytes"] == 2 * 8192).count(), 12);
}

#[test]
fn a_switch_plan_overlaps_loads_with_stores_and_needs_a_switch() {
    let Some(file) = shared("data/gpu/mscclpp-plan/gen1-allreduce_nvls.json") else { return };
    let run = |flags: &str| simgoal(&format!("{} --size 64MiB {flags}", quoted(&file)));
    // Each port carries 9/8 of the buffer each way; were the loads
    // and the stores to take turns, the time would be that of twice the buffer.
    let time = run(&format!("--topo h100 {FAST_BLOCKS} --format json")).makespan_ns();
    let buffers = buffers_in(time);
    assert!((1.125..1.2).contains(&buffers), "{buffers}");
    run("--topo mi300x").exits(2, &["switch", "glres"]);
    run("").exits(2, &["no NVLS switch"]);
}
