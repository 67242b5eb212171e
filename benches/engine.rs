//! Microbenchmarks of building, reading and simulating: `cargo bench --bench engine`.

use criterion::{Criterion, Throughput};
use simgoal::{Bytes, Operation, Schedule, Topology, simulate};

const RANKS: u32 = 128;

/// Long chains of dependencies.
fn ring() -> Schedule {
    let schedule = Schedule::build(RANKS, |rank, program| {
        let mut received = None;
        for _ in 0..2 * (RANKS - 1) {
            program.add_after(Operation::send(Bytes(1024), (rank + 1) % RANKS), received);
            received = Some(program.add(Operation::recv(Bytes(1024), (rank + RANKS - 1) % RANKS)));
        }
    });
    schedule.expect("the ring is valid")
}

/// Everything waits at once, and the receives are posted in an order that no message keeps.
fn alltoall() -> Schedule {
    let schedule = Schedule::build(RANKS, |rank, program| {
        for peer in (1..RANKS).map(|step| (rank + step) % RANKS) {
            program.add(Operation::send(Bytes(1024), peer));
            program.add(Operation::recv(Bytes(1024), peer));
        }
    });
    schedule.expect("the all-to-all is valid")
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut criterion = Criterion::default().configure_from_args();
    let machines = [("flat", Topology::default()), ("h100", Topology::load("h100")?)];
    let folder = tempfile::tempdir()?;
    for (name, build) in [("ring", ring as fn() -> Schedule), ("alltoall", alltoall)] {
        let schedule = build();
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(schedule.operations() as u64));
        group.bench_function("build", |bencher| bencher.iter(build));
        for file in ["read.goal", "read.bin"] {
            let path = folder.path().join(file);
            schedule.write(&path)?;
            group.bench_function(file, |bencher| bencher.iter(|| Schedule::read(&path)));
        }
        for (machine, topology) in &machines {
            group
                .bench_function(*machine, |bencher| bencher.iter(|| simulate(&schedule, topology)));
        }
    }
    criterion.final_summary();
    Ok(())
}
