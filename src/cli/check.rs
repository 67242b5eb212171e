//! `simgoal check`.

use super::machine::MachineArgs;
use super::options::OptionArgs;
use super::reply::{Context, Reply};
use crate::report::Format;
use crate::study::{self, CheckRequest, Verdict};
use crate::{Error, ErrorKind, Result, Workload};

#[derive(clap::Args, Debug)]
pub(super) struct CheckArgs {
    /// How to print the verdict
    #[arg(long, default_value = "text", ignore_case = true, help_heading = "Output")]
    format: Format,
    #[command(flatten)]
    workload: OptionArgs<Workload>,
    #[command(flatten)]
    machine: MachineArgs,
}

pub(super) fn run(args: &CheckArgs, context: &Context) -> Result<Reply> {
    let (workload, topology) = (args.workload.clone(), args.machine.topology()?);
    let request = CheckRequest { workload, topology, limits: context.limits };
    let answer = study::check(&request)?;
    let fault = match answer.verdict {
        Verdict::Ok => None,
        Verdict::Stuck => Some((ErrorKind::Stuck, "is stuck")),
        Verdict::Wrong => Some((ErrorKind::Failed, "computes the wrong result")),
        Verdict::Race => Some((ErrorKind::Failed, "has a race")),
    };
    let name = args.workload.name();
    let failure = fault.map(|(kind, fault)| Error::new(kind, format!("{name} {fault}")));
    Ok(Reply { failure, ..Reply::new(answer.warnings.clone(), answer, args.format) }
        .on(request.topology))
}
