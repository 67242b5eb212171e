//! Builds a schedule of one's own: the forward pass of a model that is split into stages.
//!
//! ```text
//! stage 0   [batch 0][batch 1][batch 2] ...
//! stage 1            ->[batch 0][batch 1][batch 2] ...
//! stage 2                       ->[batch 0][batch 1][batch 2] ...
//! ```
//!
//! Run it with `cargo run --example pipeline`.

use simgoal::{Bytes, LogGops, Operation, Schedule, Time, Topology, simulate};

const STAGES: u32 = 4;
const BATCHES: u64 = 16;
const ACTIVATIONS: Bytes = Bytes(32 << 10);
const COMPUTE: Time = Time::from_ns(500_000);

/// Kernels run on a lane of their own, so that messages move meanwhile.
const GPU: u32 = 1;

fn main() -> simgoal::Result<()> {
    let pipeline = Schedule::build(STAGES, |stage, program| {
        let mut previous = None;
        for batch in 0..BATCHES {
            let receive = |from| program.add(Operation::recv(ACTIVATIONS, from).tag(batch));
            let input = stage.checked_sub(1).map(receive);
            let kernel = program
                .add_after(Operation::calc(COMPUTE).lane(GPU), input.into_iter().chain(previous));
            if stage + 1 < STAGES {
                program.add_after(Operation::send(ACTIVATIONS, stage + 1).tag(batch), [kernel]);
            }
            previous = Some(kernel);
        }
    })?;

    // The first batch crosses every stage and every hop; each of the others ends a kernel later.
    let network = LogGops::default();
    let transfer = network.gap_per_byte.times(Bytes(ACTIVATIONS.0 - 1));
    let hop = network.overhead + network.latency + transfer + network.overhead;
    let kernels: Time = (1..u64::from(STAGES) + BATCHES).map(|_| COMPUTE).sum();
    let expected = kernels + (1..STAGES).map(|_| hop).sum();

    let flat = simulate(&pipeline, &Topology::flat(network))?.makespan();
    assert_eq!(flat, expected);
    println!("with LogGOPSim's defaults: {flat}");

    // The same schedule runs on any machine.
    let nvlink = simulate(&pipeline, &Topology::load("h100")?)?.makespan();
    let infiniband = simulate(&pipeline, &Topology::load("h100")?.with_nodes(STAGES))?.makespan();
    assert!(kernels < nvlink && nvlink < infiniband && infiniband < flat);
    println!("within one node of H100s:  {nvlink}");
    println!("with a node for each:      {infiniband}");
    Ok(())
}

#[test]
fn takes_as_long_as_the_formula_says() -> simgoal::Result<()> {
    main()
}
