//! The same runs in simgoal and in SimGrid.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{ROUNDS, makespan_ns, run_command, shuffle};
use crate::support::{Result, alternating, in_repository, table, timed, workload};

const STEPS: u64 = 2 * (1024 - 1);
const PIECE: u64 = 64 << 10;
pub(super) const RING: &str = "--pattern allreduce_ring --ranks 1024 --size 64MiB --topo";

const SWITCH: &str = r#"version = 1
[class.wire]
bandwidth = "50GB/s"
latency = "500ns"
S = "1GiB"
[node]
gpus = 1024
links = [{ from = "gpu*", to = "switch", class = "wire" }]
"#;

const PLATFORM: &str = r#"<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="switch" prefix="gpu" suffix="" radical="0-1023" speed="1Gf" bw="50GBps" lat="500ns"
           sharing_policy="SPLITDUPLEX"/>
</platform>
"#;

/// A table of both programs' times and makespans.
pub(super) fn compare(prefix: &Path, folder: &Path) -> Result<String> {
    let (switch, platform) = (folder.join("switch.toml"), folder.join("platform.xml"));
    fs::write(&switch, SWITCH)?;
    fs::write(&platform, PLATFORM)?;
    let (mut ring, mut their_ring) = (run_command(RING), compile("simgrid_ring", prefix, folder)?);
    ring.arg(switch);
    their_ring.arg(platform).args([STEPS, PIECE].map(|number| number.to_string()));
    let mut their_shuffle = compile("simgrid_shuffle", prefix, folder)?;
    their_shuffle.arg(workload("shuffle", 1.0, folder)?);

    let pairs = [("shuffle", their_shuffle, shuffle(1.0, folder)?), ("ring", their_ring, ring)];
    let rows = pairs.map(|(name, mut theirs, mut ours)| {
        theirs.args(["--cfg=network/model:CM02", "--cfg=network/TCP-gamma:0"]);
        theirs.args(["--cfg=network/crosstraffic:0", "--log=root.thres:warning"]);
        let [theirs, ours] = alternating(ROUNDS, [&mut theirs, &mut ours])?;
        let makespans = [theirs.median.stdout.trim().parse()?, makespan_ns(&ours.median)?];
        let makespans = makespans.map(|ns: f64| format!("{:.2} us", ns / 1e3)).join(", ");
        let speedup = ours.speedup_over(&[&theirs]);
        Ok(vec![name.to_owned(), theirs.cost(), ours.cost(), speedup, makespans])
    });
    let header = ["Workload", "SimGrid", "simgoal", "Faster by", "Makespans, SimGrid's first"];
    Ok(table(&header, &rows.into_iter().collect::<Result<Vec<_>>>()?))
}

/// Compiles one of the programs beside this file, and returns the command that runs it.
fn compile(name: &str, prefix: &Path, folder: &Path) -> Result<Command> {
    let (program, mut compile) = (folder.join(name), Command::new("c++"));
    let source = in_repository(&format!("benches/results/fabric/{name}.cpp"));
    compile.args(["-O2", "-std=c++17"]).arg(source);
    compile.arg("-I").arg(prefix.join("include")).arg("-L").arg(prefix.join("lib"));
    timed(compile.args(["-lsimgrid", "-o"]).arg(&program))?;
    let mut command = Command::new(program);
    command.env("LD_LIBRARY_PATH", prefix.join("lib"));
    Ok(command)
}
