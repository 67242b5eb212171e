//! `simgoal sweep`.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::Resettable;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use super::options::OptionArgs;
use super::page::PageArgs;
use super::reply::{Context, Printed, Reply};
use crate::base::options::{Flag, Options};
use crate::report::Format;
use crate::report::plot::PlotFile;
use crate::report::sweep::{PlotKind, SweepPlot};
use crate::study::sweep::{Plan, RunOptions, Settings, SlurmOptions, is_resumable, run_plan};
use crate::study::{Shard, SweepRequest};
use crate::{Bytes, Error, ErrorKind, Result};

const DEFAULT_SHARDS: usize = 32;

#[derive(clap::Args, Debug)]
#[command(mut_arg("report", |report| report.conflicts_with_all(["shard", "no_wait"])))]
#[command(after_help = "An INPUT that ends in .toml holds the sweep's flags and a [vary] table.")]
pub(super) struct SweepArgs {
    /// A key of the topology, L o g G O S, `input`, or any flag below such as size, ranks, algo,
    /// topo, nodes or seed; its values are a,b,c or 1KiB:1GiB:x2 or 0:10us:+500ns
    #[arg(long, value_name = "KEY=VALUES")]
    vary: Vec<String>,
    /// Write CSV here, and keep each finished point in FILE.sweep, so that the same command resumes
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Discard the sweep that was written to --out before
    #[arg(long, requires = "out", conflicts_with_all = ["shard", "merge"])]
    restart: bool,
    /// How to print the result [default: csv, and nothing with --out]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Draw the makespans, as .svg or .png
    #[arg(long, value_name = "FILE", conflicts_with_all = ["shard", "no_wait"])]
    plot: Option<PlotFile>,
    #[command(flatten)]
    page: PageArgs,
    /// What --plot draws [default: lines, unless there would be more than seven]
    #[arg(long, value_name = "KIND", requires = "plot", ignore_case = true)]
    plot_kind: Option<PlotKind>,
    /// Run fewer points at once to stay within this [default: 3/4 of the free memory]
    #[arg(long, value_name = "BYTES")]
    memory: Option<Bytes>,
    /// Refuse more points than this
    #[arg(long, hide_short_help = true, value_name = "N", default_value_t = SweepRequest::MAX_POINTS)]
    max_points: u64,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    settings: SettingArgs,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Cluster")]
struct ClusterArgs {
    /// Submit a job array, wait for it, and resubmit the shards that it leaves unfinished
    #[arg(long, requires = "out", conflicts_with_all = ["shard", "merge"])]
    slurm: bool,
    /// The number of tasks in the array [default: 32, or one for each point]
    #[arg(long, value_name = "N", requires = "slurm")]
    shards: Option<NonZeroUsize>,
    /// Options for sbatch, as in --sbatch "--partition=cpu --time=30 --cpus-per-task=8"
    #[arg(long, value_name = "OPTIONS", requires = "slurm", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// Return once the job is submitted; its last task writes --out
    #[arg(long, requires = "slurm", conflicts_with = "format")]
    no_wait: bool,
    /// Run only part I of N, counted from 1; whichever part ends last writes --out
    #[arg(long, value_name = "I/N", conflicts_with = "merge")]
    shard: Option<Shard>,
    /// Run nothing: write --out from its shards, or name the missing ones
    #[arg(long, requires = "out")]
    merge: bool,
    /// Added to the command that submitted a job array, it makes that command one of the tasks.
    #[arg(long, hide = true, requires = "slurm")]
    slurm_task: Option<Shard>,
}

/// The input, machine and noise flags, as they were typed.
#[derive(Debug)]
struct SettingArgs(Settings);

impl Args for SettingArgs {
    fn augment_args(command: Command) -> Command {
        // What one flag requires may come from `--vary` or a file, so each point checks that.
        let flags = RunOptions::flags();
        let is_setting = |arg: &Arg| flags.iter().any(|flag| arg.get_id() == flag.name);
        OptionArgs::<RunOptions>::augment_args(command)
            .mut_args(|arg| if is_setting(&arg) { arg.requires(Resettable::Reset) } else { arg })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SettingArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |Flag { name, .. }| {
            let values = matches.get_raw(name)?.map(OsString::from).collect();
            (matches.value_source(name)? == ValueSource::CommandLine).then_some((name, values))
        };
        Ok(Self(RunOptions::flags().into_iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| self.0.extend(given.0))
    }
}

pub(super) fn run(args: &SweepArgs, context: &Context) -> Result<Reply> {
    let request = SweepRequest {
        settings: args.settings.0.clone(),
        vary: args.vary.clone(),
        out: args.out.clone(),
        restart: args.restart,
        shard: args.cluster.shard.or(args.cluster.slurm_task),
        merge: args.cluster.merge,
        slurm: args.cluster.slurm_options(context)?,
        memory: args.memory,
        max_points: args.max_points,
        limits: context.limits,
        progress: context.progress(),
        notify: context.notifier(),
    };
    let plan = Plan::new(&request)?;
    let plot =
        args.plot.as_ref().map(|_| SweepPlot::new(&plan.grid, args.plot_kind)).transpose()?;
    let answer = run_plan(&request, &plan)?;
    let awaits_shards = !answer.is_complete() && args.out.as_deref().is_some_and(is_resumable);
    if awaits_shards || args.cluster.slurm_task.is_some() {
        let reply = Reply::new(answer.warnings.clone(), answer, Format::Csv);
        return Ok(Reply { printed: Printed::Nothing, ..reply });
    }
    let prints_csv = args.out.as_deref().is_none_or(|path| path == "-");
    let format = args.format.or(prints_csv.then_some(Format::Csv));
    let has_failed = answer.results.finished() == 0 && answer.is_complete();
    let topologies = if args.page.is_given() { plan.topologies() } else { Vec::new() };
    let mut page = args.page.page(context, &topologies);
    if let Some(page) = &mut page {
        let usual = SweepPlot::of(&plan.grid);
        page.picture = Some(plot.as_ref().unwrap_or(&usual).draw(&plan.title(), &answer.results));
    }
    Ok(Reply {
        page,
        printed: format.map_or(Printed::Nothing, Printed::Answer),
        plot: args.plot.clone().zip(plot.map(|plot| plot.draw(&plan.title(), &answer.results))),
        failure: has_failed
            .then(|| Error::new(ErrorKind::Failed, "no point of the sweep finished")),
        ..Reply::new(answer.warnings.clone(), answer, Format::Csv)
    })
}

impl ClusterArgs {
    /// Each task runs this very command with `--slurm-task` added. `None` in such a task.
    fn slurm_options(&self, context: &Context) -> Result<Option<SlurmOptions>> {
        if !self.slurm || self.slurm_task.is_some() {
            return Ok(None);
        }
        let split = |text: &String| {
            shlex::split(text).ok_or_else(|| Error::refused(format!("unclosed quote in `{text}`")))
        };
        let sbatch = self.sbatch.iter().map(split).collect::<Result<Vec<_>>>()?.concat();
        // Flags such as --threads may stand before the word `sweep`.
        let flags = context.words.iter().position(|word| word == "sweep").map_or(0, |at| at + 1);
        let (start, rest) = context.words.split_at(flags);
        let command = [[&context.program, start, &["--slurm-task".into()]].concat(), rest.into()];
        let shards = self.shards.map_or(DEFAULT_SHARDS, NonZeroUsize::get);
        Ok(Some(SlurmOptions { shards, command, sbatch, waits: !self.no_wait }))
    }
}
