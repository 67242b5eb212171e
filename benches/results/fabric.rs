//! Speed of the fabric model, beside SimGrid.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{
    Result, Timed, best_of, in_repository, simgoal, table, this_machine, timed, touching_floor,
    write_page,
};

const RANKS: u64 = 1024;
const STEPS: u64 = 2 * (RANKS - 1);
const PIECE: u64 = 64 << 10;
/// Each step takes 1 us and a piece's bytes at 50 GB/s.
const RING_NS: f64 = STEPS as f64 * (1000.0 + PIECE as f64 / 50.0);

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

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder in which SimGrid is installed: /usr for Debian's libsimgrid-dev
    #[arg(long)]
    simgrid: PathBuf,
}

/// A workload, and the same with parts of the work taken away.
struct Measured {
    name: &'static str,
    whole: Timed,
    makespan_ns: f64,
    messages: f64,
    floor: f64,
    flat: Timed,
    without_flows: Timed,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let switch = folder.path().join("switch.toml");
    fs::write(&switch, SWITCH)?;
    let ring = ["--pattern", "allreduce_ring", "--ranks", "1024"];
    let ring = measure("ring", 3, &ring, ["64MiB", "1024"], &switch)?;
    let peer = simgrid(&args.simgrid, folder.path())?;
    let alltoall = ["--pattern", "linear_alltoall", "--ranks", "2048"];
    let alltoall = measure("all-to-all", 1, &alltoall, ["64KiB", "1"], Path::new("h100"))?;
    write_page("fabric-speed.md", &page(&ring, &peer, &alltoall)?)
}

/// The second of `sizes` gives messages of one byte, which are routed but need no share of a link.
fn measure(
    name: &'static str,
    runs: usize,
    pattern: &[&str],
    sizes: [&str; 2],
    topology: &Path,
) -> Result<Measured> {
    let command = |size: &str| {
        let mut command = simgoal();
        command.args(pattern).args(["--size", size, "--format", "json"]);
        command
    };
    let whole = best_of(runs, command(sizes[0]).arg("--topo").arg(topology))?;
    let report = whole.json()?;
    let number = |key: &str| report[key].as_f64().ok_or(format!("no {key}"));
    Ok(Measured {
        name,
        whole,
        makespan_ns: number("makespan_ns")?,
        messages: number("messages")?,
        floor: touching_floor(number("operations")? as usize)?,
        flat: best_of(runs, &mut command(sizes[1]))?,
        without_flows: best_of(runs, command(sizes[1]).arg("--topo").arg(topology))?,
    })
}

fn simgrid(prefix: &Path, folder: &Path) -> Result<Timed> {
    let (program, platform) = (folder.join("ring"), folder.join("platform.xml"));
    fs::write(&platform, PLATFORM)?;
    let mut compile = Command::new("c++");
    compile.args(["-O2", "-std=c++17"]).arg(in_repository("benches/results/simgrid_ring.cpp"));
    compile.arg("-I").arg(prefix.join("include")).arg("-L").arg(prefix.join("lib"));
    timed(compile.args(["-lsimgrid", "-o"]).arg(&program))?;
    let mut ring = Command::new(program);
    ring.env("LD_LIBRARY_PATH", prefix.join("lib")).arg(platform);
    ring.args([STEPS, PIECE].map(|number| number.to_string()));
    ring.args(["--cfg=network/model:CM02", "--cfg=network/TCP-gamma:0"]);
    timed(ring.args(["--cfg=network/crosstraffic:0", "--log=root.thres:warning"]))
}

fn page(ring: &Measured, peer: &Timed, alltoall: &Measured) -> Result<String> {
    let row = |name: &str, makespan_ns: f64, run: &Timed| {
        vec![
            name.to_owned(),
            format!("{:.2} us", makespan_ns / 1e3),
            format!("{:.2} s", run.seconds),
            format!("{:.0} MB", run.peak_megabytes),
        ]
    };
    let peer_ns: f64 = peer.stdout.trim().parse()?;
    let runs = table(
        &["Run", "Makespan", "Time", "Memory"],
        &[
            row("ring, SimGrid", peer_ns, peer),
            row("ring, simgoal", ring.makespan_ns, &ring.whole),
            row("all-to-all, simgoal", alltoall.makespan_ns, &alltoall.whole),
        ],
    );
    let parts = table(
        &["Workload", "Messages", "Floor", "Flat model", "Without flows", "Whole", "Per message"],
        &[ring, alltoall].map(where_the_time_goes),
    );
    let (ratio, machine) = (peer.seconds / ring.whole.seconds, this_machine()?);
    let error = 100.0 * (ring.makespan_ns / RING_NS - 1.0).abs();
    Ok(format!(
        "# Speed of the fabric model

Whole processes on {machine}. To rebuild this page, install
SimGrid (Debian's `libsimgrid-dev`) and a C++ compiler, and run:

    cargo bench --bench results -- fabric --simgrid /usr

{runs}
On the ring simgoal is **{ratio:.1} times as fast as SimGrid** (target: 20), and {error:.4} % from the
closed form (target: 0.1 %). The all-to-all's target is 60 s and 2 GB.
On a shared virtual machine simgoal's times, and with them that ratio, can differ twofold from one
minute to the next.

- **Ring:** `--pattern allreduce_ring --ranks 1024 --size 64MiB`, which is 2046 steps of 64 KiB, on
  one switch with 50 GB/s, 1 us end to end, no overheads and eager sends. Both programs share links
  max-min fairly. SimGrid runs `benches/results/simgrid_ring.cpp` once, with the model CM02, no TCP
  window and no cross traffic; that is faster than replaying a trace with `smpirun`. simgoal's time
  is the best of three.
- **All-to-all:** `--pattern linear_alltoall --ranks 2048 --size 64KiB --topo h100`, run once.

## Where the time goes

{parts}
Each column adds work to the one before.

| Column | Does |
|---|---|
| Floor | touches one 16-byte record for each operation, in order |
| Flat model | generates the schedule, and runs it with one-byte messages and no topology: page faults, dependencies, matching and the event queue |
| Without flows | the same on the topology: routes, lanes and the queues before the first link |
| Whole | the real sizes: flows, their fair shares, and any handshakes |
"
    ))
}

fn where_the_time_goes(measured: &Measured) -> Vec<String> {
    let Measured { name, whole, messages, floor, flat, without_flows, .. } = measured;
    let seconds = [*floor, flat.seconds, without_flows.seconds, whole.seconds];
    let cells = [(*name).to_owned(), format!("{messages}")].into_iter();
    let cells = cells.chain(seconds.map(|seconds| format!("{seconds:.2} s")));
    cells.chain([format!("{:.0} ns", 1e9 * whole.seconds / messages)]).collect()
}
