//! `simgoal run`.

use super::loggopsim::LogGopSimArgs;
use super::machine::MachineArgs;
use super::options::OptionArgs;
use super::pictures::PictureArgs;
use super::reply::{Context, Printed, Reply, written};
use crate::report::run::RunReport;
use crate::report::{self, Format};
use crate::study::run::run_with;
use crate::study::{RunRequest, match_queues};
use crate::{NoiseOptions, Result, Workload};

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum RunFormat {
    Text,
    Json,
    Csv,
    Loggopsim,
}

#[derive(clap::Args, Debug)]
pub(super) struct RunArgs {
    /// How to print the result
    #[arg(long, default_value = "text", ignore_case = true, help_heading = "Output")]
    format: RunFormat,
    #[command(flatten)]
    pictures: PictureArgs,
    #[command(flatten)]
    machine: MachineArgs,
    #[command(flatten)]
    workload: OptionArgs<Workload>,
    #[command(flatten)]
    noise: OptionArgs<NoiseOptions>,
    #[command(flatten)]
    loggopsim: LogGopSimArgs,
}

pub(super) fn run(args: &RunArgs, context: &Context) -> Result<Reply> {
    args.loggopsim.refuse_replaced()?;
    let mut workload = args.workload.clone();
    workload.files.extend(args.loggopsim.filename.clone());
    let (topology, warnings) = args.loggopsim.network(args.machine.topology()?, &context.limits)?;
    let request = RunRequest {
        workload,
        topology,
        noise: args.noise.clone(),
        limits: context.limits,
        progress: context.progress(),
    };
    args.pictures.check(&request.topology)?;
    let (title, mut page) =
        (request.workload.name(), args.pictures.page(context, &request.topology));
    let answer = run_with(&request, |simulation, run_plainly| {
        let outcome = args.pictures.run(simulation, run_plainly, &title, page.as_mut())?;
        if let Some(prefix) = &args.loggopsim.qstat {
            report::match_queues::write(prefix, &match_queues::record(simulation)?)?;
        }
        Ok(outcome)
    });
    let answer = answer.map_err(|error| error.with_warnings(&warnings))?;
    let warnings = [warnings, answer.warnings.clone()].concat();

    let report = RunReport { answer, shows_ranks: !args.loggopsim.batchmode };
    let printed = match args.format {
        RunFormat::Text => Printed::Answer(Format::Text),
        RunFormat::Json => Printed::Answer(Format::Json),
        RunFormat::Csv => Printed::Answer(Format::Csv),
        RunFormat::Loggopsim => Printed::Text(written(|out| report.as_loggopsim(out))),
    };
    Ok(Reply { printed, page, ..Reply::new(warnings, report, Format::Text).on(request.topology) })
}
