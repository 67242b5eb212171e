//! Slurm's topology.conf, ibnetdiscover's output and dot files, through to a simulation.
#![no_main]

simgoal_fuzz::target!(
    unless |input| simgoal_fuzz::asks_for_large_machine(input, "Nodes");
    &["a.txt"] => &[
        "topo import a.txt --preset ../machine.toml --out a.toml",
        "run --pattern linear_alltoall --ranks 3 --ranks-per-node 1 --size 1K --topo a.toml",
    ],
);
