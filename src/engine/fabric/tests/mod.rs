//! The fabric model's rules, on a machine whose numbers are easy to follow by hand.

pub(crate) mod properties;
mod rules;

use crate::Topology;

/// Eight GPUs on a switch. Between any two: L = 1000 ns, o = 100 ns, g = 50 ns, 10 bytes a
/// nanosecond, S = 100,001 bytes. A block moves 2 bytes a nanosecond, and memory 60.
const SWITCH: &str = r#"
version = 1
[class.wire]
bandwidth = "10GB/s"
latency = "500ns"
o = "100ns"
g = "50ns"
S = 100001
[class.memory]
bandwidth = "60GB/s"
latency = "0ns"
[node]
gpus = 8
multicast = true
links = [{ from = "gpu*", to = "switch", class = "wire" }]
[gpu]
copy_rate = "2GB/s"
simple = { overhead = "300ns", block_rate = "2GB/s", efficiency = 1.0 }
ll = { overhead = "300ns", block_rate = "2GB/s", efficiency = 0.5 }
nvls = { efficiency = 1.0 }
"#;

fn switch() -> Topology {
    Topology::parse("switch.toml", SWITCH).unwrap()
}
