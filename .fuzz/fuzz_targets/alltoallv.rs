//! The matrix of an all-to-all.
#![no_main]

simgoal_fuzz::target!(&["a.csv"] => &["run --pattern alltoallv --matrix a.csv --topo ../machine.toml"]);
