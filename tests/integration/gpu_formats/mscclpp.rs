//! MSCCL++ plans of our own.

use serde_json::{Value, json};

use super::{FLAT, assert_verdict, on};

fn edited(edits: &[(&str, &str)]) -> String {
    super::edited("mscclpp-allreduce.json", edits)
}

/// An out-of-place sendrecv in which both ranks run `blocks`. Each has a semaphore, a channel of
/// each kind to the other, and the other's output (0) and scratch (1) as remote buffers.
fn exchange(blocks: &[Vec<Value>]) -> String {
    let kinds = ["memory", "port"];
    let block = |(id, ops): (usize, &Vec<Value>)| {
        let channels = kinds.map(|kind| json!({"channel_type": kind, "channel_ids": [0]}));
        let buffers =
            kinds.map(|kind| json!({"access_channel_type": kind, "remote_buffer_ids": [0, 1]}));
        json!({"id": id, "ops": ops, "channels": channels, "remote_buffer_refs": buffers})
    };
    let blocks: Vec<Value> = blocks.iter().enumerate().map(block).collect();
    let gpus = [0, 1].map(|rank| {
        let channels = kinds.map(|kind| json!({"channel_type": kind, "connected_to": [1 - rank]}));
        let buffers = ["o", "s"].map(|buffer| json!({"rank": 1 - rank, "type": buffer}));
        json!({
            "id": rank, "input_chunks": 1, "output_chunks": 1, "scratch_chunks": 1,
            "channels": channels, "remote_buffers": buffers, "semaphores": [{"init_value": 0}],
            "threadblocks": blocks,
        })
    });
    json!({"collective": "sendrecv", "inplace": false, "gpus": gpus}).to_string()
}

/// `from` and `to` are a local buffer's letter, or a capital for the peer's.
fn moves(name: &str, kind: &str, from: &str, to: &str) -> Value {
    let range = |buffer| match buffer {
        "O" | "S" => json!([{"buffer_id": u8::from(buffer == "S"), "index": 0, "size": 1}]),
        _ => json!([{"type": buffer, "index": 0, "size": 1}]),
    };
    json!({"name": name, "channel_type": kind, "channel_ids": [0], "src_buff": range(from), "dst_buff": range(to)})
}

fn copy(from: &str, to: &str) -> Value {
    moves("copy", "memory", from, to)
}

fn syncs(name: &str, kind: &str) -> Value {
    json!({"name": name, "channel_type": kind, "channel_ids": [0]})
}

fn semaphore(name: &str) -> Value {
    json!({"name": name, "semaphore_ids": [0]})
}

fn pipeline(unit_size: u32, ops: &[Value]) -> Value {
    json!({"name": "pipeline", "iter_context": {"unit_size": unit_size, "num_chunks": 1}, "ops": ops})
}

#[track_caller]
fn assert_proves(blocks: &[Vec<Value>], verdict: &str, phrases: &[&str]) {
    assert_verdict(on(&exchange(blocks), "check", ""), verdict, phrases);
}

#[test]
fn the_example_is_right_and_takes_six_message_times() {
    assert_verdict(on(&edited(&[]), "check", ""), "ok", &["in-place allreduce"]);
    // A signal, a request, its reply, the write, its acknowledgement, and a signal.
    let time = on(&edited(&[]), "run", &format!("--size 2048 {FLAT} --format json")).makespan_ns();
    assert_eq!(time, 6.0 * 1200.0 + 2.0 * 1023.0);
}

#[test]
fn a_sum_that_is_not_sent_is_missing() {
    let run = on(&edited(&[("\"rres\"", "\"rre\"")]), "check", "");
    assert_verdict(run, "wrong", &["rank 1, output chunk 0: input chunk 0 of rank 0 missing"]);
}

#[test]
fn a_put_needs_a_signal_and_the_signal_a_wait() {
    let (put, signal, wait) =
        (moves("put", "memory", "i", "S"), syncs("signal", "memory"), syncs("wait", "memory"));
    assert_proves(&[vec![put.clone(), signal.clone(), wait.clone(), copy("s", "o")]], "ok", &[]);
    assert_proves(&[vec![put.clone(), signal, copy("s", "o")]], "race", &["`put`", "`copy`"]);
    assert_proves(&[vec![put, wait.clone()]], "stuck", &["signal 1 on its channel from rank 1"]);
    assert_proves(
        &[vec![wait, syncs("signal", "memory")]],
        "stuck",
        &["cycle", "the signal of rank 1"],
    );
}

#[test]
fn packets_need_no_signal_and_travel_twice_as_large() {
    let (send, unpack) = (moves("ppkt", "memory", "i", "S"), moves("upkt", "memory", "s", "o"));
    let plan = [vec![send], vec![unpack.clone()]];
    assert_proves(&plan, "ok", &[]);
    assert_proves(&[vec![unpack]], "stuck", &["packets in its scratch buffer that nothing writes"]);
    let run = on(&exchange(&plan), "run", "--size 4096 --topo mi300x --format json").json();
    assert_eq!(run["bytes"], 2 * 4096);
    assert_eq!(
        run["links"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|link| link["bytes"] == 8192 && !link["name"].to_string().contains("mem"))
            .count(),
        2
    );
}

#[test]
fn a_barrier_lets_one_block_signal_for_another() {
    let barrier =
        |blocks: u32| json!({"name": "barrier", "barrier_id": 0, "num_threadblocks": blocks});
    for kind in ["memory", "port"] {
        let plan = |blocks| {
            let rest =
                vec![barrier(blocks), syncs("signal", kind), syncs("wait", kind), copy("s", "o")];
            [vec![moves("put", kind, "i", "S"), barrier(blocks)], rest]
        };
        assert_proves(&plan(2), "ok", &[]);
        assert_proves(&plan(1), "race", &[]);
        assert_proves(&plan(3), "stuck", &["3 blocks at barrier 0, which only 2 reach"]);
    }
}

#[test]
fn the_proxy_may_read_its_source_until_the_flush() {
    let plan = |put| {
        [vec![copy("i", "s"), moves(put, "port", "s", "O"), moves("copy", "memory", "o", "s")]]
    };
    assert_proves(&plan("put"), "race", &["rank 0, scratch chunk 0", "in the proxy"]);
    let flushed =
        [copy("i", "s"), moves("pwsf", "port", "s", "O"), syncs("wait", "port"), copy("o", "s")];
    assert_proves(&[flushed.to_vec()], "ok", &[]);
}

#[test]
fn pipelines_overlap_through_a_semaphore() {
    let plan = |unit| {
        let stage = pipeline(1024, &[copy("i", "s"), semaphore("sem_release")]);
        exchange(&[
            vec![stage],
            vec![pipeline(unit, &[semaphore("sem_acquire"), moves("put", "memory", "s", "O")])],
        ])
    };
    let run = on(&plan(1024), "run", "--size 4096 -L 0 -o 0 -g 0 -G 0 -O 1 --format json").json();
    assert_eq!((&run["messages"], &run["bytes"]), (&8.into(), &8192.into()));
    // Four copies and four puts of 1023 ns each run one behind the other, and the last put lands
    // while it is being sent.
    assert_eq!(run["makespan_ns"], 5.0 * 1023.0);
    assert_verdict(on(&plan(1024), "check", "--size 4096"), "ok", &[]);
    assert_verdict(on(&plan(2048), "check", "--size 4096"), "race", &["pass 1"]);
    assert_verdict(on(&plan(512), "check", "--size 4096"), "stuck", &["release 5 of semaphore 0"]);
    on(&plan(512), "check", "").exits(0, &["where its pipelines run several times"]);
}

#[test]
fn a_wait_may_take_the_signal_of_either_block() {
    let (signal, wait) = (syncs("signal", "memory"), syncs("wait", "memory"));
    let late = [vec![semaphore("sem_release"); 3], vec![signal.clone()]].concat();
    let early = vec![moves("put", "memory", "i", "S"), signal];
    let hasty = vec![wait.clone(), copy("s", "o"), wait.clone()];
    assert_proves(&[early.clone(), late.clone(), hasty], "race", &["timing decides"]);
    assert_proves(&[early, late, vec![wait.clone(), wait, copy("s", "o")]], "ok", &[]);
}

#[test]
fn a_memory_channel_does_not_cross_the_network() {
    on(&edited(&[]), "run", "--size 1KiB --topo h100 --nodes 2")
        .exits(0, &["cannot cross the network"]);
}

#[test]
fn faults_are_refused_with_their_line() {
    for (from, to, line, cause) in [
        ("\"rres\"", "\"rrcs\"", 19, "unknown operation `rrcs`"),
        ("\"index\": 0", "\"index\": 2", 19, "chunk 2 is out of range"),
        ("\"size\": 1", "\"size\": 2", 19, "mismatched counts"),
        ("\"buffer_id\": 0", "\"buffer_id\": 1", 19, "remote buffer 1 is out of range"),
        ("[0]},\n", "[4]},\n", 16, "channel 4 is out of range"),
        ("\"connected_to\": [1]", "\"connected_to\": [2]", 8, "rank 2, out of range"),
        ("\"rres\"", "\"glres\"", 19, "a switch channel is missing"),
        ("\"index\": 0", "\"index\": -1", 20, "malformed MSCCL++ plan"),
    ] {
        on(&edited(&[(from, to)]), "check", "").exits(2, &[cause, &format!("f:{line}")]);
    }
}
