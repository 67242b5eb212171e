//! `simgoal explain`.

use super::machine::MachineArgs;
use super::options::OptionArgs;
use super::pictures::PictureArgs;
use super::reply::{Context, Reply};
use crate::report::Format;
use crate::study::explain::explain_with;
use crate::study::{ExplainRequest, RunRequest};
use crate::{NoiseOptions, Result, Workload};

#[derive(clap::Args, Debug)]
pub(super) struct ExplainArgs {
    /// How to print the result
    #[arg(long, default_value = "text", ignore_case = true, help_heading = "Output")]
    format: Format,
    /// How many operations, ranks and links to list
    #[arg(long, value_name = "N", default_value_t = 5, help_heading = "Output")]
    top: usize,
    /// Leave out the tolerances, which take a dozen or more reruns for each link class
    #[arg(long, help_heading = "Output")]
    quick: bool,
    #[command(flatten)]
    pictures: PictureArgs,
    #[command(flatten)]
    machine: MachineArgs,
    #[command(flatten)]
    workload: OptionArgs<Workload>,
    #[command(flatten)]
    noise: OptionArgs<NoiseOptions>,
}

pub(super) fn run(args: &ExplainArgs, context: &Context) -> Result<Reply> {
    let run = RunRequest {
        workload: args.workload.clone(),
        topology: args.machine.topology()?,
        noise: args.noise.clone(),
        limits: context.limits,
        progress: context.progress(),
    };
    args.pictures.check(&run.topology)?;
    let request = ExplainRequest { run, top: args.top, quick: args.quick };
    let (title, mut page) =
        (args.workload.name(), args.pictures.page(context, &request.run.topology));
    let answer =
        explain_with(&request, |run, path| args.pictures.write(run, path, &title, page.as_mut()))?;
    let reply = Reply::new(answer.warnings.clone(), answer, args.format);
    Ok(Reply { page, ..reply.on(request.run.topology) })
}
