//! liballprof's traces.

use std::collections::BTreeSet;

use crate::patterns::{finish_times, sends};
use crate::support::{Folder, Run, quoted, shared, simgoal};

/// A message takes 100 us and nothing else.
const LATENCY_ONLY: &str = "-L 100us -o 0 -g 0 -G 0";
const EPOCH: u64 = 1_237_666_046_951_522;

/// Traces in a folder. A call reads `GAP Name:arguments`, where the gap before it is in
/// microseconds, `B` is the datatype of a byte and `W` the world. Each call took 7 us.
fn traced(ranks: usize, calls: impl Fn(usize) -> String) -> Folder {
    (0..ranks).fold(Folder::new(), |folder, rank| {
        let (mut now, mut text) =
            (EPOCH, format!("# htor's PMPI Tracer\n\nMPI_Init:-:0:0:{EPOCH}\n"));
        let all = format!("{};0 Finalize", calls(rank));
        for (gap, call) in all.split(';').filter_map(|call| call.trim().split_once(' ')) {
            let (name, arguments) = call.split_at(call.find(':').unwrap_or(call.len()));
            let arguments =
                arguments.replace('B', "13,1,1").replace('W', &format!("91,{rank},{ranks}"));
            let entry = now + gap.parse::<u64>().unwrap();
            now = entry + 7;
            let exit = if name == "Finalize" { "-".to_owned() } else { now.to_string() };
            text += &format!("MPI_{name}:{entry}.000000{arguments}:{exit}\n");
        }
        folder.with(&format!("rank-{rank:02}.txt"), text)
    })
}

fn pair(first: &str, second: &str) -> Folder {
    traced(2, |rank| [first, second][rank].to_owned())
}

fn run(folder: &Folder) -> Run {
    folder.run(&format!("rank-00.txt {LATENCY_ONLY} --format json"))
}

/// Each rank's finish, from a run without warnings.
fn microseconds(folder: &Folder) -> Vec<f64> {
    let run = run(folder);
    assert_eq!(run.stderr, "");
    finish_times(run).iter().map(|time| time / 1e3).collect()
}

/// Sender, receiver and size of every message, from a trace that finishes.
fn messages(folder: &Folder, flags: &str) -> BTreeSet<(u32, u32, u64)> {
    folder.run(&format!("rank-00.txt {flags}")).succeeds();
    let all = sends(folder.run(&format!("convert rank-00.txt --out - {flags}")));
    all.iter().map(|sent| (sent.from, sent.to, sent.bytes)).collect()
}

#[test]
fn sweep3d_is_predicted_as_it_ran() {
    let Some(data) = shared("data") else { return };
    let times = |file| {
        let time = |flags| {
            simgoal(&format!("{} {flags} --format json", quoted(data.join(file)))).makespan_ns()
        };
        (time(""), time("") - time("-L 0 -o 0 -g 0 -G 0"))
    };
    let (total, network) = times("mpi-trace/sweep3d-2x2/pmpi-trace-rank-0.txt");
    assert!((total / 42.54e9 - 1.0).abs() < 0.01, "{total}");
    assert!((network / times("goal/schedgen/sweep3d-4.goal").1 - 1.0).abs() < 0.1, "{network}");
}

#[test]
fn gaps_and_local_calls_become_calcs() {
    let folder =
        pair("10 Comm_rank:W:0; 20 Send:0:8:B:1:5:W; 3 Wtime", "1 Recv:0:8:B:0:5:W:0; 4 Wtime");
    assert_eq!(microseconds(&folder), [37.0 + 10.0, 137.0 + 11.0]);
}

#[test]
fn a_request_overlaps_work_until_what_completes_it() {
    let start = "0 Irecv:0:8:B:1:0:W:800";
    for (calls, finish) in [
        ("60 Wait:800:0; 5 Wait:800:0", 105.0),
        ("160 Waitall:3:784:0", 160.0),
        // The first test counts as computation, and the second as a wait.
        ("20 Test:800:0:0; 20 Test:800:0:0; 5 Probe:1:0:W:0", 105.0),
        ("20 Testall:2:800:0:0; 5 Probe:1:0:W:0", 105.0),
    ] {
        assert_eq!(
            microseconds(&pair(&format!("{start}; {calls}"), "0 Send:0:8:B:0:0:W"))[0],
            finish,
            "{calls}"
        );
    }
}

#[test]
fn requests_may_be_four_bytes_wide() {
    let receiver =
        "0 Irecv:0:8:B:1:0:W:800; 0 Irecv:0:8:B:1:1:W:804; 0 Waitall:2:800:0; 5 Probe:1:0:W:0";
    assert_eq!(microseconds(&pair(receiver, "0 Send:0:8:B:0:0:W; 50 Send:0:8:B:0:1:W"))[0], 155.0);
}

#[test]
fn persistent_requests_start_again() {
    let rounds = |verb: &str, peer| {
        format!("0 {verb}_init:0:8:B:{peer}:0:W:80; {}", "30 Startall:1:80; 0 Wait:80:0;".repeat(3))
    };
    assert_eq!(microseconds(&pair(&rounds("Send", 1), &rounds("Recv", 0))), [97.0, 197.0]);
}

#[test]
fn each_library_has_its_own_null_and_wildcard_ranks() {
    for (world, null, any) in [(91, -2, -1), (0x4400_0000, -1, -2)] {
        let shift =
            |rank, to, from| format!("0 Sendrecv:0:8:B:{to}:3:0:8:B:{from}:3:{world},{rank},2:0");
        assert_eq!(microseconds(&pair(&shift(0, 1, null), &shift(1, null, any))), [0.0, 100.0]);
    }
}

#[test]
fn a_wildcard_takes_no_message_of_a_collective_or_another_communicator() {
    let receiver = "0 Recv:0:8:B:-1:-1:W:0; 1 Recv:0:900:B:1:4:92,0,2:0; 1 Bcast:0:500:B:1:W";
    let sender = "0 Bcast:0:500:B:1:W; 0 Send:0:900:B:0:4:92,1,2; 50 Send:0:8:B:0:4:W";
    assert_eq!(microseconds(&pair(receiver, sender))[0], 152.0);
}

#[test]
fn a_non_blocking_collective_runs_until_its_wait() {
    let folder =
        traced(2, |_| "0 Iallreduce:0:0:8:B:3:W:80; 60 Wait:80:0; 5 Probe:0:0:W:0".to_owned());
    assert_eq!(microseconds(&folder), [105.0, 105.0]);
}

#[test]
fn collectives_move_what_mpi_defines() {
    // Rank r's own piece has 10 (r + 1) bytes.
    let pieces = "0:10,20,30:0:0,0,0";
    let expect = |call: &dyn Fn(usize) -> String, expected: &[(u32, u32, u64)]| {
        let found = messages(&traced(3, |rank| format!("1 {}", call(rank))), "");
        assert_eq!(found, expected.iter().copied().collect(), "{}", call(0));
    };
    let own = |rank| 10 * (rank + 1);
    expect(
        &|rank| format!("Gatherv:0:{}:B:0:{pieces}:B:1:W", own(rank)),
        &[(0, 1, 10), (2, 1, 30)],
    );
    expect(
        &|rank| format!("Scatterv:0:{pieces}:B:0:{}:B:2:W", own(rank)),
        &[(2, 0, 10), (2, 1, 20)],
    );
    expect(&|_| "Gather:0:4:B:0:4:B:2:W".into(), &[(0, 2, 4), (1, 2, 4)]);
    expect(&|_| "Scatter:0:4:B:0:4:B:0:W".into(), &[(0, 1, 4), (0, 2, 4)]);
    expect(&|_| "Reduce:0:0:4:B:3:1:W".into(), &[(0, 1, 4), (2, 1, 4)]);
    expect(&|_| "Scan:0:0:4:B:3:W".into(), &[(0, 1, 4), (0, 2, 4), (1, 2, 4)]);
    let from_each = [(0, 1, 10), (0, 2, 10), (1, 0, 20), (1, 2, 20), (2, 0, 30), (2, 1, 30)];
    expect(&|_| format!("Allgatherv:0:0:B:0:{pieces}:B:W"), &from_each);
    expect(
        &|rank| format!("Alltoallv:0:0:{0},{0},{0}:0:0,0,0:B:0:{pieces}:B:W", own(rank)),
        &from_each,
    );
    let to_each = from_each.map(|(from, to, size)| (to, from, size));
    expect(&|_| "Reduce_scatter:0:0:0:10,20,30:B:3:W".into(), &to_each);

    let allgather = traced(11, |_| "1 Allgather:0:0:B:0:4:B:W".to_owned());
    assert_eq!(run(&allgather).json()["bytes"], 11 * 10 * 4);
}

/// On a grid of 3 x 3, rows broadcast 1 byte and columns 2.
fn rows_and_columns(
    creation: impl Fn(usize, usize) -> String,
    handles: impl Fn(usize) -> [usize; 2],
) -> Folder {
    traced(9, |rank| {
        let ([in_row, in_column], row, column) = (handles(rank), rank / 3, rank % 3);
        let created =
            creation(row, column).replace("ROW", &format!("1 Bcast:0:1:B:0:{in_row},{column},3"));
        format!("0 Comm_rank:W:0; {created}; 1 Bcast:0:2:B:0:{in_column},{row},3")
    })
}

#[test]
fn communicators_get_their_members() {
    let along =
        |step: u32, root: u32, size| [(root, root + step, size), (root, root + 2 * step, size)];
    let expected: BTreeSet<_> =
        (0..3).flat_map(|line| [along(1, 3 * line, 1), along(3, line, 2)]).flatten().collect();
    let splits = |row, column| {
        format!("1 Comm_split:W:{column}:{row}:16; 1 Comm_split:W:{row}:{column}:8; ROW")
    };
    let reused = |row, column| {
        format!("1 Comm_split:W:{row}:0:8; ROW; 1 Comm_free:8; 1 Comm_split:W:{column}:0:8")
    };
    let opaque = |_, _| "1 Cart_sub:W:0:8; 1 Cart_sub:W:0:16; ROW".to_owned();
    let mixed = |row, _| format!("1 Comm_split:W:{row}:0:8; 1 Cart_sub:W:0:16; ROW");
    let opaque_reused = |_, _| "1 Cart_sub:W:0:8; ROW; 1 Comm_free:8; 1 Cart_sub:W:0:8".to_owned();
    let addresses = |rank| [1000 + 50 * rank, 2000 - 70 * rank];
    for (folder, is_guess) in [
        (rows_and_columns(splits, addresses), false),
        (rows_and_columns(reused, |_| [3, 3]), false),
        (rows_and_columns(opaque, addresses), true),
        (rows_and_columns(mixed, addresses), true),
        (rows_and_columns(opaque_reused, |_| [3, 3]), true),
        (rows_and_columns(opaque, |_| [4, 3]), true),
    ] {
        assert_eq!(messages(&folder, ""), expected);
        assert_eq!(run(&folder).stderr.contains("inferred"), is_guess);
    }
}

#[test]
fn a_split_can_reorder_and_be_split_again() {
    let folder = traced(5, |rank| {
        let reversed = 4 - rank;
        let half = format!("7,{},{}", reversed % 3, 3 - reversed / 3);
        format!(
            "1 Comm_split:W:0:-{rank}:8; 1 Comm_split:6,{reversed},5:{}:0:16; 1 Bcast:0:9:B:0:{half}",
            reversed / 3
        )
    });
    assert_eq!(messages(&folder, ""), [(4, 3, 9), (4, 2, 9), (1, 0, 9)].into());
}

#[test]
fn extrapolation_copies_messages_and_widens_collectives() {
    let folder =
        pair("1 Send:0:8:B:1:0:W; 1 Bcast:0:5:B:0:W", "1 Recv:0:8:B:0:0:W:0; 1 Bcast:0:5:B:0:W");
    let (copied, tree) = ([(0, 1, 8), (2, 3, 8)], [(0, 1, 5), (0, 2, 5), (1, 3, 5)]);
    assert_eq!(messages(&folder, "--traces-extr 2 --traces-nocolls"), copied.into());
    assert_eq!(messages(&folder, "--ranks 4 --traces-nop2p"), tree.into());
    folder.run("rank-00.txt --ranks 5").exits(2, &["whole copies", "--ranks 6"]);
}

#[test]
fn what_is_not_modelled_is_reported_with_its_place() {
    for (calls, phrase) in [
        ("1 Win_fence:0:0", "rank-00.txt:4: MPI_Win_fence is not supported"),
        ("1 Isend:0:8:B:-2:0:W:80", "rank-00.txt:4: nothing waits"),
        ("1 Irecv:0:8:B:0:0:W:80; 1 Cancel:80", "rank-00.txt:5: MPI_Cancel"),
        ("1 Waitany:2:80:0:0", "rank-00.txt:4: the trace does not say"),
    ] {
        run(&traced(2, |_| calls.to_owned())).exits(0, &[phrase]);
    }
}

#[test]
fn the_other_ranks_are_found_or_missed_by_name() {
    let folder = traced(12, |_| "1 Barrier:W".to_owned());
    assert_eq!(microseconds(&folder), [401.0; 12]);
    let all: String = (0..12).rev().map(|rank| format!("rank-{rank:02}.txt ")).collect();
    folder.run(&all).prints(&["12 ranks"]);
    folder.run("rank-03.txt").exits(2, &["rank 3 of 12", "rank 0's file"]);
    std::fs::remove_file(folder.path("rank-07.txt")).unwrap();
    run(&folder).exits(2, &["rank-07.txt is missing"]);
}

#[test]
fn a_damaged_call_is_refused_at_its_line() {
    for (call, phrase) in [
        ("1 Send:0:8:B:1:0", "has 5 arguments"),
        ("1 Send:0:8:B:2:0:W", "rank 2 is not in"),
        ("1 Bcast:0:many:B:0:W", "should be a count"),
        ("1 Barrier:91,2,2", "handle, rank and size"),
    ] {
        run(&pair("1 Barrier:W", call)).exits(2, &["rank-01.txt:4", phrase]);
    }
}
