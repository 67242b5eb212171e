//! The PyTorch profiler's traces of up to two ranks.
#![no_main]

simgoal_fuzz::target!(&["rank0.json", "rank1.json"] => &["run .", "run rank0.json --step 3 --ranks 4", "convert . --out copy.et"]);
