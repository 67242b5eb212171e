//! Speed of explanations.

use std::path::Path;

use crate::support::{
    Result, alternating, shared, simgoal, table, this_machine, workload, write_page,
};

/// The scales at which the workloads have about 98,000 operations, or just more.
const WORKLOADS: [(&str, f64); 4] =
    [("ring", 0.0238), ("dissemination", 0.0625), ("alltoall", 0.752), ("stencil", 0.04)];
const RUNS: usize = 3;
const MACHINES: [(&str, &[&str]); 2] = [("flat", &[]), ("h100", &["--topo", "h100"])];

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: &Args) -> Result<()> {
    let (folder, mut rows) = (tempfile::tempdir()?, Vec::new());
    for (name, scale) in WORKLOADS {
        let input = workload(name, scale, folder.path())?;
        for (machine, flags) in MACHINES {
            rows.push(
                [vec![name.to_owned(), machine.to_owned()], measure(&input, flags)?].concat(),
            );
        }
    }
    let (shuffle, tree) = (workload("shuffle", 1.0, folder.path())?, shared("bench/fat-tree.toml"));
    let times = measure(&shuffle, &["--topo", &tree.to_string_lossy()])?;
    rows.push([vec!["shuffle".to_owned(), "a fat tree".to_owned()], times].concat());
    let header = [
        "Workload",
        "Machine",
        "Operations",
        "`run`",
        "`explain --quick`",
        "Over `run`",
        "`explain`",
    ];
    let page = format!(
        "# Speed of an explanation

Whole processes from GOAL text, measured on {machine}.

```sh
cargo bench --bench results -- explain
```

{table}
`explain` finds the critical path, the sensitivities, and the tolerances for 1, 2 and 5 %, of
latency and of bandwidth, for every link class in use. `--quick` stops after the critical path and
the sensitivity to latency. The commands take turns for {RUNS} rounds; a figure is the median, and a
ratio has its least and greatest in brackets. The one rerun of `--quick` takes the second core.

Every tolerance is confirmed by running again, which takes 10 to 30 runs for each row of
sensitivities. The flat model has one row; `h100` has four here, and its runs cost more.
",
        machine = this_machine()?,
        table = table(&header, &rows),
    );
    write_page("explain.md", &page)
}

fn measure(input: &Path, machine: &[&str]) -> Result<Vec<String>> {
    let [mut run, mut quick, mut full] = ["run", "explain --quick", "explain"].map(|words| {
        let mut command = simgoal();
        command.args(words.split(' ')).arg(input).args(machine).args(["--format", "json"]);
        command
    });
    let series @ [run, quick, _] = &alternating(RUNS, [&mut run, &mut quick, &mut full])?;
    let [run_time, quick_time, full_time] =
        series.each_ref().map(|it| format!("{:.3} s", it.median.seconds));
    let operations = run.median.json()?["operations"].to_string();
    Ok(vec![operations, run_time, quick_time, quick.time_over(run, 1.0), full_time])
}
