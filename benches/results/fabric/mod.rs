//! Speed of the fabric model: beside SimGrid, at ten times the size, and beside exact sharing.

mod simgrid;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::support::{
    Result, Timed, alternating, shared, simgoal, table, this_machine, timed, workload, write_page,
};

const ROUNDS: usize = 3;
const TREE: &str = "--topo h100 --set network.kind=fat-tree --set network.nodes_per_leaf=4 \
    --set network.oversubscription=4";
const GATHER: &str = "--pattern gather --size 32K --topo h100 --jitter 1us --ranks";
const ALLTOALL: &str = "--pattern linear_alltoall --size 64KiB --ranks";
/// Nanoseconds between a rank's messages, of which each takes about 100,000.
const SMALL_GAPS: [u32; 5] = [1, 5, 20, 50, 200];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder in which SimGrid is installed: /usr for Debian's libsimgrid-dev
    #[arg(long)]
    simgrid: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (folder, machine, ring) = (folder.path(), this_machine()?, simgrid::RING);
    let (peer, scaling) = (simgrid::compare(&args.simgrid, folder)?, scaling(folder)?);
    let (alltoall, errors, chaos) = (alltoall()?, errors(folder)?, chaos(folder)?);
    let page = format!(
        "# Speed of the fabric model

Whole processes on {machine}. The programs take turns for {ROUNDS} rounds; a figure
is the median, with the least and the greatest in brackets. To rebuild this page, install SimGrid
(Debian's `libsimgrid-dev`) and a C++ compiler, and run:

    cargo bench --bench results -- fabric --simgrid /usr

| Workload | What it is |
|---|---|
| shuffle | each rank sends 100 messages of 64 KiB to 4 MiB to random peers, on a fat tree of 16 ranks a leaf at 2:1 |
| ring | `{ring} SWITCH`: one switch with 50 GB/s and 1 us end to end. No two flows share a link. |
| scatter | each rank sends four messages of 0.1 to 4 MB to random peers, with `{TREE}` |
| gather | `{GATHER} N` |
| all-to-all | `{ALLTOALL} N --topo h100` |

## Beside SimGrid

On 1024 ranks. SimGrid runs the programs in `benches/results/fabric/` with the model CM02, no TCP
window and no cross traffic, which is faster than replaying a trace with `smpirun`.

{peer}
## Ten times the ranks

{scaling}
## Beside the flat model

{alltoall}
## What the tolerance costs

One run each, with [sharing within a tolerance](../docs/fabric-model.md#exact-and-approximate-sharing)
and with `--exact`.

{errors}
Much of a difference is not the tolerance's doing. The order in which contending messages meet
depends on the smallest delay: with a gap of 1 to 200 ns between a rank's messages, the exact
makespan of `shuffle` lies {chaos} from that with none.
"
    );
    write_page("fabric-speed.md", &page)
}

fn run_command(words: &str) -> Command {
    let mut command = simgoal();
    command.args(["run", "--format", "json"]).args(words.split_whitespace());
    command
}

fn makespan_ns(run: &Timed) -> Result<f64> {
    Ok(run.json()?["makespan_ns"].as_f64().ok_or("no makespan")?)
}

fn shuffle(scale: f64, folder: &Path) -> Result<Command> {
    let mut command = run_command("--topo");
    command.arg(shared("bench/fat-tree.toml")).arg(workload("shuffle", scale, folder)?);
    Ok(command)
}

fn scatter(ranks: usize, folder: &Path) -> Result<Command> {
    let (mut random, mut blocks) = (ChaCha8Rng::seed_from_u64(1), vec![String::new(); ranks]);
    for (tag, from) in (0..4).flat_map(|tag| (0..ranks).map(move |from| (tag, from))) {
        let to = (from + random.random_range(1..ranks)) % ranks;
        let bytes = random.random_range(100_000..=4_000_000);
        blocks[from] += &format!("send {bytes}b to {to} tag {tag}\n");
        blocks[to] += &format!("recv {bytes}b from {from} tag {tag}\n");
    }
    let blocks = blocks.iter().enumerate().map(|(rank, ops)| format!("rank {rank} {{\n{ops}}}\n"));
    let (path, mut command) = (folder.join(format!("scatter-{ranks}.goal")), run_command(TREE));
    fs::write(&path, format!("num_ranks {ranks}\n{}", blocks.collect::<String>()))?;
    command.arg(path);
    Ok(command)
}

fn gather(ranks: u32) -> Command {
    run_command(&format!("{GATHER} {ranks}"))
}

fn scaling(folder: &Path) -> Result<String> {
    let pairs = [
        ("shuffle, 1024", shuffle(1.0, folder)?, shuffle(10.0, folder)?),
        ("scatter, 1000", scatter(1000, folder)?, scatter(10_000, folder)?),
        ("gather, 1000", gather(1000), gather(10_000)),
    ];
    let rows = pairs.map(|(name, mut small, mut large)| {
        let [small, large] = alternating(ROUNDS, [&mut small, &mut large])?;
        Ok(vec![name.to_owned(), small.cost(), large.cost(), large.time_over(&small, 10.0)])
    });
    let header =
        ["Workload, ranks", "Time, memory", "Ten times the ranks", "Time for each message"];
    Ok(table(&header, &rows.into_iter().collect::<Result<Vec<_>>>()?))
}

fn alltoall() -> Result<String> {
    let commands = ["", "--topo h100"].map(|topo| run_command(&format!("{ALLTOALL} 2048 {topo}")));
    let [mut flat, mut fabric] = commands;
    let [flat, fabric] = alternating(ROUNDS, [&mut flat, &mut fabric])?;
    let row = ["all-to-all, 2048".into(), flat.cost(), fabric.cost(), fabric.time_over(&flat, 1.0)];
    Ok(table(&["Workload, ranks", "Flat", "`h100`", "Time over the flat model's"], &[row.into()]))
}

fn errors(folder: &Path) -> Result<String> {
    let ecmp = "--set network.routing=ecmp --set network.nodes_per_leaf=8";
    let commands = [
        ("shuffle, 1024", shuffle(1.0, folder)?),
        ("scatter, 1000", scatter(1000, folder)?),
        ("gather, 4000", gather(4000)),
        ("all-to-all, 512", run_command(&format!("{ALLTOALL} 512 --topo h100"))),
        ("all-to-all, 256, with ECMP", run_command(&format!("{ALLTOALL} 256 --topo h100 {ecmp}"))),
        ("all-to-all, 256, on the tree of scatter", run_command(&format!("{ALLTOALL} 256 {TREE}"))),
    ];
    let rows = commands.map(|(name, mut command)| {
        let (near, exact) = (timed(&mut command)?, timed(command.arg("--exact"))?);
        let error = 100.0 * (makespan_ns(&near)? / makespan_ns(&exact)? - 1.0);
        let [near, exact] = [near, exact].map(|run| format!("{:.2} s", run.seconds));
        Ok(vec![name.to_owned(), near, exact, format!("{error:+.2} %")])
    });
    let header = ["Workload, ranks", "Time", "With `--exact`", "Makespan, against the exact one"];
    Ok(table(&header, &rows.into_iter().collect::<Result<Vec<_>>>()?))
}

/// How far the exact makespan of `shuffle` moves with [`SMALL_GAPS`].
fn chaos(folder: &Path) -> Result<String> {
    let with_gap = |gap: u32| {
        let flags = ["--exact".to_owned(), format!("--set=cable.g={gap}ns")];
        makespan_ns(&timed(shuffle(1.0, folder)?.args(flags))?)
    };
    let (plain, mut others) =
        (with_gap(0)?, SMALL_GAPS.into_iter().map(with_gap).collect::<Result<Vec<_>>>()?);
    others.sort_by(f64::total_cmp);
    let [least, most] = [0, others.len() - 1].map(|index| 100.0 * (others[index] / plain - 1.0));
    Ok(format!("{least:+.1} to {most:+.1} %"))
}
