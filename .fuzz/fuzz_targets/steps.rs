//! A table of measured training steps.
#![no_main]

simgoal_fuzz::target!(
    // A row names a model's file, which must stay within the scratch folder.
    unless |input| input.iter().any(|byte| b"/\\".contains(byte));
    &["a.csv"] => &["validate --measured a.csv --topo ../machine.toml"],
);
