//! Accuracy of the MPI backend between four hosts, each of which is a network namespace.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::{Result, in_repository, simgoal, table, this_machine, timed, write_page};

const PATTERNS: [(&str, &str); 3] =
    [("incast", "gather"), ("ring", "allreduce_ring"), ("all-to-all", "linear_alltoall")];
const SIZES: [&str; 3] = ["256KiB", "4MiB", "16MiB"];
const LARGEST_FITTED: &str = "2MiB";
const REPETITIONS: &str = "3";

#[derive(clap::Args)]
pub(crate) struct Args {}

fn report(line: &str, topology: &Path, folder: &Path) -> Result<Value> {
    let mut job = Command::new(in_repository("tests/namespace_cluster/run"));
    job.arg(simgoal().get_program()).args(line.split(' ')).arg("--topo").arg(topology);
    job.args([
        "--backend",
        "mpi",
        "--repetitions",
        REPETITIONS,
        "--warmup",
        "1",
        "--format",
        "json",
    ]);
    timed(job.current_dir(folder))?.json()
}

pub(crate) fn run(_: &Args) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (folder, rated) = (folder.path(), in_repository("tests/namespace_cluster/cluster.toml"));
    let fit =
        report(&format!("calibrate --largest {LARGEST_FITTED} --out fit.toml"), &rated, folder)?;
    let mut rows = Vec::new();
    for ((name, pattern), size) in PATTERNS.iter().flat_map(|it| SIZES.map(|size| (it, size))) {
        let job = format!("--pattern {pattern} --ranks 4 --size {size}");
        let point = &report(&format!("validate {job}"), "fit.toml".as_ref(), folder)?["points"][0];
        let mut by_ratings = simgoal();
        by_ratings.args(job.split(' ')).args(["--format", "json", "--topo"]).arg(&rated);
        let by_ratings = timed(&mut by_ratings)?.json()?;
        let [measured, predicted, by_ratings] =
            [&point["measured_ns"], &point["predicted_ns"], &by_ratings["makespan_ns"]]
                .map(|time| time.as_f64().unwrap_or(f64::NAN));
        let error = |time: f64| format!("{:+.1} %", 100.0 * (time / measured - 1.0));
        let measured = format!("{:.1} ms", measured / 1e6);
        rows.push(vec![(*name).into(), size.into(), measured, error(predicted), error(by_ratings)]);
    }
    let header = ["Pattern", "`--size`", "Measured", "Error, calibrated", "Error, by the ratings"];
    let (rows, machine) = (table(&header, &rows), this_machine()?);
    let library = fit["notes"][0].as_str().and_then(|note| note.split([':', ',']).nth(1));
    let library = library.unwrap_or_default().trim();
    let page = format!(
        "# Real runs between hosts

Four network namespaces on {machine} run {library} over TCP. Two are on each of
two bridges, and one uplink joins the bridges. `tc tbf` shapes every cable to 200 Mb/s each way. This is
a real network stack on made-up wires, and says nothing about RDMA. To rebuild this page, run as root:

    cargo bench --bench results -- namespaces

`calibrate` starts from `tests/namespace_cluster/cluster.toml`, and sends up to {LARGEST_FITTED}. The
patterns are `gather`, `allreduce_ring` and `linear_alltoall`; each time is the median of {REPETITIONS}.

{rows}
Two settings of `tests/namespace_cluster/run` keep the directions of a cable independent, as the model
takes them to be: small packets go first, and Open MPI sends large messages in fragments. With its
default, a whole message holds back the handshake of the one that comes the other way, and the
all-to-all takes about twice as long as predicted.

The four ranks and the shaping of every cable share the host's cores, which the model does not know.
On a host that is short of them, the ring and the all-to-all take longer than their wires need:
confined to one core, the ring takes nearly twice as long as on two.
"
    );
    write_page("namespaces.md", &page)
}
