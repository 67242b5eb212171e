//! The critical path of seeded random schedules, held to reruns of the engines.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use super::{Cause, CriticalPath, Recording};
use crate::engine::Simulation;
use crate::engine::fabric::tests::properties as on_fabric;
use crate::engine::flat::tests as on_flat;
use crate::machine::Machine;
use crate::schedule::Kind;
use crate::{Bytes, LogGops, Operation, PerByte, Schedule, Time};

/// The path of a run that finishes, checked to fill it without a gap.
fn path_of(schedule: &Schedule, machine: &Machine) -> Option<CriticalPath> {
    let run = Recording::of(&Simulation::new(schedule, machine)).ok()?;
    let path = CriticalPath::of(&run);
    let end = path.segments.iter().fold(Time::ZERO, |reached, segment| {
        assert_eq!(segment.start, reached);
        segment.end()
    });
    assert_eq!([end, path.causes().total()], [run.outcome.makespan(); 2]);
    Some(path)
}

fn time_of(path: &CriticalPath, wanted: Cause) -> u64 {
    path.causes().time(wanted).as_ps()
}

/// Without a gap there is no queueing, so any would be time whose cause the walk has missed.
#[test]
fn every_moment_has_a_cause_even_among_ties_and_empty_steps() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let paths = (0..1000).filter_map(|_| {
        let parameters = LogGops { gap: Time::ZERO, ..on_flat::random_parameters(&mut random) };
        path_of(&on_flat::random_schedule(&mut random), &Machine::Flat(parameters))
    });
    let checked = paths.inspect(|path| assert_eq!(time_of(path, Cause::Queueing), 0)).count();
    assert!(checked > 300, "{checked}");
}

/// Where no two paths tie, a parameter that is on the path n times gains n for each picosecond.
#[test]
fn the_causes_are_the_derivatives_of_the_makespan() {
    let [latency, overhead, gap] = [123_456_791, 27_182_819, 31_415_927].map(Time::from_ps);
    let (gap_per_byte, step) = (PerByte::from_ns(141.421), Time::from_ps(1));
    let base = LogGops { latency, overhead, gap, gap_per_byte, ..LogGops::default() };
    let changes = [
        (Cause::Latency, latency.as_ps(), LogGops { latency: latency + step, ..base }),
        (Cause::Overhead, overhead.as_ps(), LogGops { overhead: overhead + step, ..base }),
        (Cause::Queueing, gap.as_ps(), LogGops { gap: gap + step, ..base }),
    ];
    let mut random = ChaCha8Rng::seed_from_u64(2);
    for round in 0..400 {
        let schedule = on_flat::random_schedule(&mut random);
        let eager_limit = on_flat::random_parameters(&mut random).eager_limit;
        let path = |flat| path_of(&schedule, &Machine::Flat(LogGops { eager_limit, ..flat }));
        let Some(before) = path(base) else { continue };
        for (cause, each, changed) in changes {
            let gained = path(changed).unwrap().causes().total() - before.causes().total();
            assert_eq!(gained.as_ps() * each, time_of(&before, cause), "{cause:?} in {round}");
        }
    }
}

#[test]
fn on_a_fabric_only_what_moves_bytes_queues() {
    let machine = Machine::Fabric(Box::new(on_fabric::cluster()));
    for seed in 0..200 {
        let schedule = on_fabric::random_schedule(seed);
        for segment in path_of(&schedule, &machine).unwrap().segments {
            let queues = segment.causes.iter().any(|(c, t)| c == Cause::Queueing && t > Time::ZERO);
            let moves_bytes = !matches!(schedule.kind(segment.op), Kind::Calc | Kind::Recv);
            assert!(!queues || moves_bytes, "seed {seed}");
        }
    }
}

#[test]
fn the_path_counts_the_latencies_of_each_class() {
    // From GPU to NIC and back, and four cables by way of the spine.
    let fabric = on_fabric::cluster();
    let network = fabric.classes().iter().position(|class| class.name == "network").unwrap() as u32;
    let schedule = Schedule::build(12, |rank, program| match rank {
        0 => _ = program.add(Operation::send(Bytes(50_000), 11)),
        11 => _ = program.add(Operation::recv(Bytes(50_000), 0)),
        _ => {}
    });
    let (schedule, machine) = (schedule.unwrap(), Machine::Fabric(Box::new(fabric)));
    let run = Recording::of(&Simulation::new(&schedule, &machine)).unwrap();
    let latencies =
        [None, Some(network)].map(|class| CriticalPath::of(&run).latencies(&run, class));
    // A rendezvous crosses the route three times.
    assert_eq!(latencies, [Some(3.0 * 6.0), Some(3.0 * 4.0)]);
}
