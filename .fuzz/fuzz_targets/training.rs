//! A training plan, and a Hugging Face configuration.
#![no_main]

simgoal_fuzz::target!(
    // A plan names a model's file, which must stay within the scratch folder.
    unless |input| input.iter().any(|byte| b"/\\".contains(byte));
    &["a.txt"] => &[
        "train --plan a.txt --topo ../machine.toml",
        "train --model a.txt --gpus 4 --tp 2 --global-batch 2 --topo ../machine.toml",
    ],
);
