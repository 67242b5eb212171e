//! Invented Chakra traces, encoded here without the reader's schema, and exports that are read back.

use super::{BYTE_PER_NS, assert_takes};
use crate::support::{Folder, Run, in_repository, quoted};

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn nested(field: u64, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(bytes.as_ref().len() as u64), bytes.as_ref()].concat()
}

fn attribute(name: &str, value: Vec<u8>) -> Vec<u8> {
    nested(10, [nested(1, name), value].concat())
}

/// Its dependencies are not packed, and its attributes are `int64`.
fn node(id: u64, node_type: u64, after: &[u64], attributes: &[(&str, u64)]) -> Vec<u8> {
    let mut fields = vec![number(1, id), nested(2, format!("n{id}")), number(3, node_type)];
    fields.extend(after.iter().map(|&earlier| number(5, earlier)));
    fields.extend(attributes.iter().map(|&(name, value)| attribute(name, number(9, value))));
    fields.concat()
}

fn compute(id: u64, after: &[u64], microseconds: u64) -> Vec<u8> {
    [node(id, 4, after, &[]), number(7, microseconds)].concat()
}

fn allreduce(id: u64, after: &[u64], bytes: u64, group: &str) -> Vec<u8> {
    let call = node(id, 7, after, &[("comm_type", 0), ("comm_size", bytes)]);
    [call, attribute("pg_name", nested(29, group))].concat()
}

fn file(nodes: &[Vec<u8>]) -> Vec<u8> {
    let messages = [nested(1, "0.0.4")].into_iter().chain(nodes.iter().cloned());
    messages.flat_map(|message| [varint(message.len() as u64), message].concat()).collect()
}

fn job(ranks: &[&[Vec<u8>]]) -> Folder {
    let add = |folder: Folder, (rank, nodes): (usize, &&[Vec<u8>])| {
        folder.with(&format!("job.{rank}.et"), file(nodes))
    };
    ranks.iter().enumerate().fold(Folder::new(), add)
}

fn run(folder: &Folder) -> Run {
    folder.run(&format!("run . {BYTE_PER_NS}"))
}

#[test]
fn compute_runs_one_node_at_a_time_and_whichever_is_ready() {
    // Node 9 comes first in the file but needs the allreduce, so nodes 5 and 6 run meanwhile.
    let nodes = [
        compute(9, &[70], 100),
        allreduce(70, &[], 500_000, ""),
        compute(5, &[], 300),
        compute(6, &[], 300),
    ];
    assert_takes(run(&job(&[&nodes, &nodes])), 300 + 300 + 100);
}

#[test]
fn all_members_run_their_collectives_in_one_order() {
    let rank = |first, second| {
        let calls = [allreduce(3, &[1], 100_000, ""), allreduce(4, &[2], 200_000, "")];
        let host = |id, time| {
            [node(id, 4, &[], &[("is_cpu_op", 1), ("tid", id)]), number(7, time)].concat()
        };
        [[host(1, first), host(2, second)], calls].concat()
    };
    // The second is ready on both ranks at 50 us, and the first at 900.
    assert_takes(run(&job(&[&rank(900, 10), &rank(10, 50)])), 900 + 100);
}

#[test]
fn sends_match_by_tag_and_do_not_wait_for_their_receive() {
    let rank = |peer| {
        let send = |id, tag, size| {
            node(id, 5, &[], &[("comm_dst", peer), ("comm_tag", tag), ("comm_size", size)])
        };
        let recv = |id, tag, size| {
            node(id, 6, &[1, 2], &[("comm_src", peer), ("comm_tag", tag), ("comm_size", size)])
        };
        [send(1, 7, 5_000_000), send(2, 8, 1_000_000), recv(3, 8, 1_000_000), recv(4, 7, 5_000_000)]
    };
    let folder = job(&[&rank(1), &rank(0)]);
    assert_eq!(run(&folder).json()["bytes"], 12_000_000);
    assert_eq!(folder.run("run . --topo h100 --format json").json()["bytes"], 12_000_000);
    folder.run("run job.0.et").exits(2, &["rank 0: ", "job.0.et", "other side"]);
}

#[test]
fn groups_come_from_a_file_or_from_the_trace() {
    let call = allreduce(1, &[], 1000, "5");
    let listed =
        job(&[std::slice::from_ref(&call)]).with("groups.json", r#"{"5": [0, 2], "6": [1, 3]}"#);
    assert_eq!(run(&listed).json()["bytes"], 4 * 1000);
    let groups = r#"['[{"pg_name": "0", "ranks": [], "group_size": 6}, {"pg_name": "5", "ranks": [0, 1]}]']"#;
    let init = [nested(2, "## process_group:init ##"), number(3, 1), nested(8, nested(1, groups))]
        .concat();
    assert_eq!(run(&job(&[&[init, call.clone()]])).json()["bytes"], 6 * 1000);
    run(&job(&[&[call]])).exits(0, &["all ranks are assumed", "--ranks"]);
}

#[test]
fn a_files_name_gives_its_rank() {
    for name in ["job.R.et", "rank8.R.et.gz", "job_R.et", "rankR_step100.et", "n7.eth.rank-R.pb"] {
        let add = |folder: Folder, rank: u64| {
            folder.with(&name.replace('R', &rank.to_string()), file(&[compute(1, &[], 9 - rank)]))
        };
        let times = crate::support::finish_times(run(&(0..2).fold(Folder::new(), add)));
        assert_eq!(times, [9e3, 8e3], "{name}");
    }
}

#[test]
fn operation_counts_take_the_time_of_the_gpu() {
    let folder = job(&[&[node(1, 4, &[], &[("num_ops", 2_000_000_000_000), ("tensor_size", 1)])]]);
    let gpu = "--set gpu.compute.bf16_tflops=100 --set gpu.compute.efficiency=0.5 --set gpu.compute.kernel_overhead=1us";
    assert_takes(folder.run(&format!("run . --topo h100 {gpu} --format json")), 40_000 + 1);
}

#[test]
fn a_damaged_or_mismatched_set_names_file_and_rank() {
    let good = [allreduce(1, &[], 64, ""), compute(2, &[1], 5)];
    let whole = file(&good);
    let cases = [
        (whole[..whole.len() - 2].to_vec(), 2, "cut off"),
        (Vec::new(), 2, "empty"),
        (file(&good[1..]), 2, "not in the file"),
        (file(&[allreduce(1, &[], 32, "")]), 2, "32 bytes"),
        (file(&[compute(1, &[], 1), compute(1, &[], 1)]), 2, "two nodes"),
        (file(&[compute(1, &[2], 1), compute(2, &[1], 1)]), 1, "cycle"),
    ];
    for (second, status, cause) in cases {
        run(&job(&[&good]).with("job.1.et", second))
            .exits(status, &["rank 1: ", "job.1.et", cause]);
    }
}

#[test]
fn an_export_replays_in_the_same_time() {
    let [profile, log] =
        ["goal/profile", "goal/training-step.log"].map(|it| quoted(in_repository(it)));
    let patterns =
        ["allgather", "alltoall"].map(|it| format!("--pattern {it} --size 64M --ranks 4"));
    for input in [profile, log].into_iter().chain(patterns) {
        let folder = Folder::new();
        folder.run(&format!("convert {input} --topo h100 --out job.et")).succeeds();
        let [before, after] = [&input, "."]
            .map(|it| folder.run(&format!("run {it} --topo h100 --format json")).json());
        let time = |answer: &serde_json::Value| answer["makespan_ns"].as_f64().unwrap();
        assert!((time(&after) / time(&before) - 1.0).abs() < 0.01, "{input}: {before} {after}");
        assert_eq!(before["bytes"], after["bytes"], "{input}");
    }
}

#[test]
fn a_shift_is_exported_as_sends() {
    let folder = Folder::new();
    folder.run("convert --pattern sendrecv --size 40000 --ranks 4 --out job.et").succeeds();
    assert_eq!(run(&folder).json()["bytes"], 4 * 40_000);
    assert_takes(run(&folder), 40);
}

#[test]
fn goal_is_exported_message_by_message() {
    let goal = "num_ranks 2\nrank 0 {\nl1: calc 7000\nl2: send 3000b to 1 tag 4\nl2 requires l1\n}\n\
                rank 1 {\nl1: recv 3000b from 0 tag 4\nl2: calc 2000\nl2 requires l1\n}\n";
    let folder = Folder::new().with("a.goal", goal);
    folder.run("convert a.goal --out job.et").succeeds();
    assert_takes(run(&folder), 7 + 3 + 2);
}

#[test]
fn an_export_replaces_only_an_export() {
    let line = |ranks| format!("gen --pattern allreduce --size 1K --ranks {ranks} --out job.et");
    job(&[&[compute(1, &[], 1)]]).run(&line(2)).exits(2, &["job.0.et belongs to another trace"]);
    let folder = Folder::new();
    folder.run(&line(3)).succeeds();
    folder.run(&line(3)).succeeds();
    folder.run(&line(2)).exits(2, &["job.2.et"]);
}
