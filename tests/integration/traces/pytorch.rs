//! The rules of a replay, each on an invented trace.

use serde_json::json;

use super::profile::{COMPUTE, NETWORK, Profile, call, folder};
use super::{BYTE_PER_NS, assert_takes};
use crate::support::{Folder, Run};

fn run(profiles: impl IntoIterator<Item = Profile>, flags: &str) -> Run {
    folder(profiles).run(&format!("run . {BYTE_PER_NS} {flags}"))
}

/// 1000 us of compute; an allreduce beside 500 more; then 200 that need its result.
fn overlapped(rank: u32, bytes: u64) -> Profile {
    let start = Profile::new(rank, 2).step(1, [0, 100]).compute(0, [0, 1000]);
    let both =
        start.nccl(10, [1000, 1100], call("allreduce", bytes, &[0, 1])).compute(20, [1000, 1500]);
    both.wait(30).compute(40, [1500, 1700])
}

#[test]
fn a_slower_network_adds_what_the_bytes_require_beyond_the_overlap() {
    for (bytes, exposed) in [(100_000, 0), (500_000, 0), (800_000, 300), (8_000_000, 7500)] {
        assert_takes(run([overlapped(0, bytes)], ""), 1700 + exposed);
        let simulated = &run([overlapped(0, bytes)], "").json()["simulated"];
        assert!((simulated["exposed_ns"].as_f64().unwrap() / 1e3 - exposed as f64).abs() < 0.1);
        assert_eq!(simulated["compute_ns"], 1_700_000);
    }
}

#[test]
fn compute_scales_and_the_job_widens() {
    assert_takes(run([overlapped(0, 800_000)], "--compute-scale 0.5"), 500 + 800 + 100);
    // A ring of n ranks moves 2 (n - 1) / n of the buffer.
    let wide = run([overlapped(0, 800_000)], "--ranks 8 --algo ring");
    assert_takes(wide.exits(0, &["stands for the rest", "data-parallel"]), 1000 + 1400 + 200);
}

#[test]
fn a_sharded_buffer_keeps_its_size_and_inner_groups_theirs() {
    let hybrid = || {
        let inner = Profile::new(0, 4).nccl(0, [0, 10], call("allreduce", 1000, &[0, 1]));
        inner.nccl(5, [10, 20], call("_allgather_base", 4000, &[0, 2]))
    };
    // Each rank sends the allreduce's 1000 bytes, and (n - 1) / n of the 8000 that are gathered.
    assert_eq!(run([hybrid()], "").json()["bytes"], 4 * (1000 + 4000));
    assert_eq!(run([hybrid()], "--ranks 16").json()["bytes"], 16 * (1000 + 7000));
    run([hybrid()], "--ranks 7").exits(2, &["cannot be replayed on 7"]);
}

#[test]
fn a_blocked_host_waits_for_the_replay_and_keeps_its_gaps() {
    for name in ["cudaDeviceSynchronize", "hipStreamSynchronize", "cudaEventSynchronize"] {
        let blocked = || Profile::new(0, 2).nccl(0, [0, 5000], call("allreduce", 300_000, &[0, 1]));
        let then = || blocked().wait(5).host(name, [10, 5000]).compute(5400, [5400, 5500]);
        assert_takes(run([then()], ""), 300 + 400 + 100);
        assert_takes(run([then()], "--host-scale 0.5"), 300 + 200 + 100);
    }
}

#[test]
fn a_launch_that_waited_for_a_full_queue_does_not_pin_the_time() {
    // The host is 300 kernels ahead, and each further launch returns when a kernel ends.
    let mut profile = Profile::new(0, 1);
    let returns = |index: u64| if index < 300 { index + 1 } else { (index - 299) * 1000 };
    for index in 0..900 {
        let launch = if index == 0 { 0 } else { returns(index - 1) };
        let during = [index * 1000, (index + 1) * 1000];
        profile = profile.host("cudaLaunchKernel", [launch, returns(index)]);
        profile = profile.on_gpu("gemm", COMPUTE, launch, during, json!({}));
    }
    assert_takes(run([profile], "--compute-scale 0.1"), 90_000);
}

#[test]
fn recorded_waits_name_their_streams() {
    // Only a side stream needs the result, so the main one runs on.
    let details = json!({"correlation": 21, "stream": 9, "wait_on_stream": NETWORK, "wait_on_cuda_event_record_corr_id": 15});
    let start = Profile::new(0, 2).nccl(0, [0, 10], call("allreduce", 900_000, &[0, 1]));
    let waits = start.wait(20).event("cuda_sync", "Stream Wait Event", [20, 21], details);
    let profile = waits.compute(30, [30, 830]).kernel("cast", 9, 40, [40, 90], json!({}));
    assert_takes(run([profile], ""), 900 + 50);
}

#[test]
fn the_kernels_of_a_graph_share_one_launch() {
    let graph = Profile::new(0, 2).host("cudaGraphLaunch", [0, 5]).on_gpu(
        "a",
        COMPUTE,
        0,
        [0, 100],
        json!({}),
    );
    let graph = graph.on_gpu(
        "void rcclGenericKernel<1, false>(Args)",
        NETWORK,
        0,
        [100, 150],
        call("allreduce", 700_000, &[0, 1]),
    );
    assert_takes(run([graph.on_gpu("b", COMPUTE, 0, [150, 250], json!({}))], ""), 100 + 700 + 100);
}

#[test]
fn the_late_rank_is_named_whatever_the_clocks_say() {
    let rank = |rank: u32, start: u64| {
        let mut profile = Profile::new(rank, 3);
        profile.clock += u64::from(rank) * 5_000_000;
        profile.compute(start, [start, start + 100]).nccl(
            start + 5,
            [start + 100, 4200],
            call("barrier", 2, &[0, 1, 2]),
        )
    };
    let answer = run([rank(0, 0), rank(1, 4000), rank(2, 1000)], "").json();
    let expected = json!({"rank": 1, "last_in": 1, "collectives": 1, "wait_ns": 3_500_000});
    assert_eq!(answer["recorded"]["straggler"], expected);
    assert!((answer["makespan_ns"].as_f64().unwrap() - 4_100_000.0).abs() < 100.0);
}

#[test]
fn a_step_holds_what_it_launched() {
    let first = || Profile::new(0, 1).step(4, [0, 100]).compute(0, [0, 700]);
    let both = || first().step(5, [100, 200]).compute(110, [700, 1000]);
    assert_eq!(run([both()], "--step 5").json()["recorded"]["span_ns"], 300_000);
    assert_takes(run([both()], "--step 5"), 300);
    assert_takes(run([both()], "--step 4"), 700);
    run([both()], "--step 6").exits(2, &["no step 6", "[4, 5]"]);
}

#[test]
fn each_stage_of_a_pipeline_stands_for_its_neighbours() {
    let stage = |rank: u32, name: &str, key: &str| {
        let mut record = call(name, 600_000, &[0, 2]);
        record[key] = json!(2 - rank);
        // A batch of sends and receives is launched after its ranges.
        let start = Profile::new(rank, 4).compute(0, [0, 100]).event(
            "cpu_op",
            "record_param_comms",
            [5, 8],
            record,
        );
        start.nccl(10, [100, 150], json!({})).wait(20).compute(30, [150, 200])
    };
    let stages = || [stage(0, "send", "Dst Rank"), stage(2, "recv", "Src Rank")];
    assert_eq!(run(stages(), "").json()["bytes"], 2 * 600_000);
    assert_takes(run(stages(), ""), 100 + 600 + 50);
    let alone = run([stage(0, "send", "Dst Rank")], "");
    assert_takes(alone.exits(0, &["recorded time", "each stage"]), 200);
}

#[test]
fn an_uneven_all_to_all_follows_its_splits() {
    let rank = |rank, bytes, splits: &str| {
        let mut args = call("all_to_allv", bytes, &[0, 1]);
        args["In split size"] = json!(splits);
        Profile::new(rank, 2).nccl(0, [0, 10], args)
    };
    assert_eq!(
        run([rank(0, 4000, "[1, 3]"), rank(1, 1000, "[1, 4]")], "").json()["bytes"],
        3000 + 200
    );
    run([rank(0, 4000, "[1, 3]")], "").exits(0, &["uneven all-to-alls"]);
}

#[test]
fn a_cut_list_of_ranks_is_continued() {
    let mut args = call("allreduce", 4000, &[]);
    (args["Group size"], args["Process Group Ranks"]) = (json!(40), json!("[1, 3, 5, ..., 79]"));
    let answer = run([Profile::new(1, 80).nccl(0, [0, 10], args)], "--algo ring").json();
    assert_eq!(answer["bytes"], 80 * 2 * 39 * 100);
}

#[test]
fn what_is_not_simulated_is_said() {
    let sizeless =
        Profile::new(0, 2).event("user_annotation", "nccl:all_reduce", [0, 5], json!({}));
    let profile = || sizeless.clone().nccl(1, [1, 401], json!({}));
    assert_takes(run([profile()], "").exits(0, &["record_shapes=True", "recorded time"]), 400);
    let calls = json!([{"collective": "allreduce", "count": 1, "bytes": null}]);
    assert_eq!(run([profile()], "").json()["recorded"]["calls"], calls);
    let name = "void deep_ep::intranode::dispatch<8>(int4*)";
    let foreign = Profile::new(0, 1).kernel(name, COMPUTE, 0, [0, 10], json!({}));
    run([foreign], "").exits(0, &["dispatch", "without NCCL"]);
}

#[test]
fn a_kernel_from_before_the_recording_needs_no_partner() {
    let early = overlapped(1, 800_000).on_gpu(
        "ncclKernel_AllReduce",
        NETWORK,
        999,
        [0, 50],
        call("allreduce", 64, &[0, 1]),
    );
    assert_takes(
        run([overlapped(0, 800_000), early], "").exits(0, &["other ranks' traces lack"]),
        2000,
    );
}

#[test]
fn a_mismatched_set_names_file_and_rank() {
    let extra = overlapped(1, 8).nccl(50, [1700, 1800], call("allreduce", 8, &[0, 1]));
    let cases = [
        (overlapped(1, 16), "allreduce of 16 bytes"),
        (extra, "makes 2 calls"),
        (overlapped(1, 8).step(2, [100, 200]), "steps"),
        (Profile::new(1, 2).step(1, [0, 9]).compute(0, [0, 9]), "no call"),
        (Profile::new(1, 4).step(1, [0, 9]).compute(0, [0, 9]), "4 ranks"),
        (Profile::new(1, 2), "no work on a GPU"),
    ];
    for (second, cause) in cases {
        run([overlapped(0, 8), second], "").exits(2, &["rank 1: ", "rank1.json", cause]);
    }
    let twice = folder([overlapped(0, 8)]).with("again.json", overlapped(0, 8).text());
    twice.run("run .").exits(2, &["same rank", "again.json"]);
}

#[test]
fn a_cut_off_trace_is_never_stood_in_for() {
    let whole = overlapped(1, 8).text();
    for length in [0, 1, 40, whole.len() / 2, whole.len() - 1] {
        let cut = folder([overlapped(0, 8)]).with("rank1.json", &whole[..length]);
        cut.run("run .").exits(2, &["rank 1: ", "rank1.json", "cut off"]);
    }
}

#[test]
fn values_longer_than_the_window_and_bad_utf8_are_read() {
    let long = overlapped(0, 800_000).event("cpu_op", &"é".repeat(3 << 19), [0, 1], json!({}));
    let mut bytes = long.text().into_bytes();
    let middle = bytes.len() / 2;
    bytes[middle] = 0xff;
    assert_takes(Folder::new().with("a", bytes).run(&format!("run a {BYTE_PER_NS}")), 2000);
}

#[test]
fn the_window_may_end_anywhere_in_a_number() {
    const NUMBER: &str = "-1.5e+3,";
    for shift in 0..NUMBER.len() {
        let list = " ".repeat(shift) + &NUMBER.repeat(140_000);
        let start = format!(r#"{{"schemaVersion": 1, "samples": [{list} 0],"#);
        let text = overlapped(0, 800_000).text().replacen('{', &start, 1);
        assert_takes(Folder::new().with("a", text).run(&format!("run a {BYTE_PER_NS}")), 2000);
    }
}

#[test]
fn a_prefetch_that_outlasts_a_wait_holds_up_nothing() {
    let start = Profile::new(0, 2).nccl(0, [0, 150], call("allreduce", 900_000, &[0, 1]));
    let profile = start.wait(5).compute(10, [10, 200]).compute(20, [200, 800]);
    assert_takes(run([profile], ""), 900);
}
