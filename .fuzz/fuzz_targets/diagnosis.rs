//! Measurements with their hosts and debug lines, and a baseline.
#![no_main]

simgoal_fuzz::target!(&["a.txt", "b.txt"] => &[
    "diagnose --measured a.txt --baseline b.txt --collective allreduce --topo ../machine.toml",
]);
