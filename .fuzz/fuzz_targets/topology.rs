//! Topology files, through to a simulation.
#![no_main]

simgoal_fuzz::target!(
    unless |input| simgoal_fuzz::asks_for_large_machine(input, "dimensions");
    &["a.toml"] => &["topo show a.toml --ranks 4", "run --topo a.toml --pattern linear_alltoall --ranks 3 --size 1M", "predict allreduce --topo a.toml --ranks 2 -b 1K -e 1K"],
);
