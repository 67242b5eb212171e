//! The flat model against closed forms, and what it says of a schedule that is stuck.

use simgoal::{Bytes, ErrorKind, LogGops, Operation, Schedule, Time, Topology, simulate};

use crate::support::{Folder, Run, in_repository, quoted, simgoal};

/// LogGOPSim's defaults, in nanoseconds.
const LATENCY: u64 = 2500;
const OVERHEAD: u64 = 1500;
const GAP: u64 = 1000;
const GAP_PER_BYTE: u64 = 6;

fn makespan(schedule: &Schedule) -> Time {
    simulate(schedule, &Topology::default()).unwrap().makespan()
}

fn one_way(size: u64) -> u64 {
    OVERHEAD + LATENCY + OVERHEAD + (size - 1) * GAP_PER_BYTE
}

/// Rank 0 sends `count` messages to rank 1, each from the lane and with the tag that `vary` gives.
fn train(count: u32, size: u64, vary: fn(u32, Operation) -> Operation) -> Schedule {
    let schedule = Schedule::build(2, |rank, program| {
        for index in 0..count {
            program.add(match rank {
                0 => vary(index, Operation::send(Bytes(size), 1)),
                _ => vary(count - 1 - index, Operation::recv(Bytes(size), 0)).lane(0),
            });
        }
    });
    schedule.unwrap()
}

fn run(body: &str, flags: &str) -> Run {
    Folder::new().with("a.goal", format!("num_ranks 2\n{body}")).run(&format!("{flags} a.goal"))
}

#[test]
fn a_ping_pong_takes_two_one_way_times() {
    let schedule = Schedule::read(in_repository("goal/pingpong.goal")).unwrap();
    assert_eq!(makespan(&schedule), Time::from_ns(2 * one_way(1024)));
}

#[test]
fn dissemination_takes_a_one_way_time_for_each_round() {
    let schedule = Schedule::build(64, |rank, program| {
        let mut received = None;
        for distance in [1, 2, 4, 8, 16, 32] {
            program.add_after(Operation::send(Bytes(8), (rank + distance) % 64), received);
            received = Some(program.add(Operation::recv(Bytes(8), (rank + 64 - distance) % 64)));
        }
    });
    assert_eq!(makespan(&schedule.unwrap()), Time::from_ns(6 * one_way(8)));
}

/// These would take minutes if waiting or matching were quadratic.
#[test]
fn a_long_train_is_paced_by_its_receiver() {
    let count = 100_000;
    let expected =
        Time::from_ns(one_way(101) + u64::from(count - 1) * (OVERHEAD + 100 * GAP_PER_BYTE));
    assert_eq!(makespan(&train(count, 101, |index, op| op.tag(index.into()))), expected);
    assert_eq!(makespan(&train(count, 101, |index, op| op.lane(index))), expected);
}

#[test]
fn lanes_share_a_nic_unless_they_name_their_own() {
    let last_send =
        |schedule: Schedule| simulate(&schedule, &Topology::default()).unwrap().finish_times()[0];
    assert_eq!(
        last_send(train(4, 1, |index, op| op.lane(index))),
        Time::from_ns(3 * GAP + OVERHEAD)
    );
    assert_eq!(
        last_send(train(4, 1, |index, op| op.lane(index).nic(index))),
        Time::from_ns(OVERHEAD)
    );
}

#[test]
fn parameters_may_be_fractional() {
    let mut parameters = LogGops::default();
    (parameters.latency, parameters.overhead) = ("0.25".parse().unwrap(), "0.001".parse().unwrap());
    parameters.gap_per_byte = "0.0004".parse().unwrap();
    let outcome = simulate(&train(1, 10_001, |_, op| op), &Topology::flat(parameters)).unwrap();
    assert_eq!(outcome.makespan(), Time::from_ps(1 + 250 + 1 + 4000));
}

#[test]
fn an_overflow_of_time_is_an_error() {
    let error = simulate(&train(1, u64::MAX / 2, |_, op| op), &Topology::default()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused);
    assert!(error.to_string().contains("213 days"));
}

#[test]
fn a_receive_smaller_than_its_message_is_a_warning() {
    run("rank 0 { send 9b to 1 }\nrank 1 { short: recv 8b from 0 }", "run")
        .exits(0, &["warning", "short", "a.goal:3"]);
}

#[test]
fn a_wait_cycle_is_shown_with_labels_and_lines() {
    let body = "rank 0 {\na: recv 8b from 1\nb: send 8b to 1\nb requires a\n}\nrank 1 {\nc: recv 8b from 0\nd: send 8b to 0\nd requires c\n}";
    let cycle = "wait cycle:
  rank 0, a: recv 8b from 1 tag 0 (a.goal:3) waits for
  rank 1, d: send 8b to 0 tag 0 (a.goal:9) requires
  rank 1, c: recv 8b from 0 tag 0 (a.goal:8) waits for
  rank 0, b: send 8b to 1 tag 0 (a.goal:4) requires
  the first of these";
    for machine in ["run", "run --topo h100"] {
        assert_eq!(run(body, machine).exits(1, &[cycle]).stdout, "");
    }
    assert!(run(body, "check").exits(1, &["stuck"]).stdout.contains(cycle));
}

#[test]
fn a_dependency_cycle_is_stuck() {
    let body = "rank 1 {\na: calc 1\nb: calc 1\na requires b\nb irequires a\n}";
    run(body, "run").exits(1, &["rank 1, a: calc 1 (a.goal:3)", "rank 1, b", "dependency cycle"]);
}

#[test]
fn unmatched_operations_get_a_hint_where_one_is_near() {
    run("rank 0 { s: send 8b to 1 tag 7 }\nrank 1 { r: recv 8b from 0 tag 1 }", "run").exits(
        1,
        &["no send matches\n  rank 1, r", "no receive matches\n  rank 0, s", "another tag"],
    );
    run("rank 0 { send 8b to 1 }\nrank 1 { recv 8b from 1 }", "run")
        .exits(1, &["comes from another rank"]);
    run("rank 0 { send 8b to 1 }", "run").exits(1, &["not every message is received", "a.goal:2"]);
}

#[test]
fn check_judges_at_the_eager_limit_that_it_prints() {
    let file = quoted(in_repository("goal/deadlock.goal"));
    let stuck = simgoal(&format!("check {file}")).exits(1, &[]);
    assert!(stuck.stdout.contains("S = 65535") && stuck.stdout.contains("raise S to 1048576"));
    let report = simgoal(&format!("check {file} -S 1MiB --format json")).json();
    assert_eq!((&report["verdict"], &report["ranks"]), (&"ok".into(), &2.into()));
}

#[test]
fn an_operation_waits_for_the_last_of_many_predecessors() {
    for count in [254, 255, 256, 1000] {
        let schedule = Schedule::build(1, |_, program| {
            let calc = |lane: u32| Operation::calc(Time::from_ns(lane.into())).lane(lane);
            let calcs: Vec<_> = (1..=count).map(|lane| program.add(calc(lane))).collect();
            program.add_after(Operation::calc(Time::from_ns(7)), calcs);
        });
        assert_eq!(makespan(&schedule.unwrap()), Time::from_ns(u64::from(count) + 7));
    }
}
