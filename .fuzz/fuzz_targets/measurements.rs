//! Benchmark logs, CSV files and NPKit's traces.
#![no_main]

simgoal_fuzz::target!(&["a.txt"] => &["validate --measured a.txt --collective allreduce"]);
