//! `simgoal train`.

use std::num::NonZeroUsize;

use clap::Arg;

use super::machine::TopoFlags;
use super::options::OptionArgs;
use super::page::PageArgs;
use super::reply::{Context, Reply};
use crate::base::options::Options;
use crate::report::Format;
use crate::report::plot::PlotFile;
use crate::study::{self, TrainRequest};
use crate::{CollectiveOptions, NoiseOptions, Result, TrainingOptions};

const EXAMPLES: &str = "Examples:
  simgoal train --model llama3-70b --gpus 1024 --tp 8 --pp 4 --global-batch 1024 --topo h100
  simgoal train --model config.json --gpus 64 --search --topo mi300x";

#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES, mut_args = show_plan_keys)]
pub(super) struct TrainArgs {
    /// Rank the layouts that fit in memory; degrees that are given as flags stay fixed
    #[arg(long)]
    search: bool,
    /// How many layouts to list [default: 20]
    #[arg(long, value_name = "N", requires = "search")]
    top: Option<NonZeroUsize>,
    /// How to print the result
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    /// Draw the pipeline, or the layouts of a search, as .svg or .png
    #[arg(long, value_name = "FILE")]
    plot: Option<PlotFile>,
    #[command(flatten)]
    page: PageArgs,
    /// Fixes a random placement and the noise
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    plan: OptionArgs<TrainingOptions>,
    #[command(flatten)]
    machine: TopoFlags,
    #[command(flatten, next_help_heading = "Collectives")]
    collective: OptionArgs<CollectiveOptions>,
    #[command(flatten)]
    noise: OptionArgs<NoiseOptions>,
}

/// Shows every key of a plan in the short help, as the other commands do not.
fn show_plan_keys(argument: Arg) -> Arg {
    let is_key = TrainingOptions::flags().iter().any(|flag| argument.get_id() == flag.name);
    if is_key { argument.hide_short_help(false) } else { argument }
}

pub(super) fn run(args: &TrainArgs, context: &Context) -> Result<Reply> {
    let request = TrainRequest {
        plan: args.plan.clone(),
        topology: args.machine.topology()?,
        collective: args.collective.clone(),
        noise: args.noise.clone(),
        seed: args.seed,
        top: args.top.map_or(TrainRequest::TOP, Into::into),
        limits: context.limits,
        progress: context.progress(),
    };
    let reply = if args.search {
        let answer = study::train_search(&request)?;
        let plot = args.plot.clone().map(|file| (file, answer.draw()));
        Reply { plot, ..Reply::new(answer.warnings.clone(), answer, args.format) }
    } else {
        let answer = study::train(&request)?;
        let plot = args.plot.clone().map(|file| (file, answer.draw()));
        Reply { plot, ..Reply::new(answer.warnings.clone(), answer, args.format) }
    };
    Ok(Reply { page: args.page.page(context, [&request.topology]), ..reply.on(request.topology) })
}
