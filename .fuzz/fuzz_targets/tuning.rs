//! Measurements of forced algorithms and protocols.
#![no_main]

simgoal_fuzz::target!(&["a.txt"] => &["tune --measured a.txt --collective allreduce --topo ../machine.toml --out -"]);
