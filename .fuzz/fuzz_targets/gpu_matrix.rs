//! What nvidia-smi and rocm-smi print. A preset loads only if the text names its GPU.
#![no_main]

simgoal_fuzz::target!(&["a.txt"] => &["topo import a.txt"]);
