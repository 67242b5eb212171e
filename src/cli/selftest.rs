//! `simgoal selftest`.

use super::backend::ExecutorArgs;
use crate::native::{Backend, Session, selftest};
use crate::report::selftest::Selftest;
use crate::report::{self, Format, Report};
use crate::{Error, ErrorKind, Limits, Result};

#[derive(clap::Args, Debug)]
pub(super) struct SelftestArgs {
    /// What to test [default: cuda, or where that is missing, hip]
    #[arg(long, value_enum, value_name = "B", ignore_case = true)]
    backend: Option<Backend>,
    /// Run this many seeded random schedules
    #[arg(long, value_name = "N", default_value_t = 32)]
    schedules: u64,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    executor: ExecutorArgs,
}

pub(super) fn run(args: &SelftestArgs, _: &Limits) -> Result<()> {
    if let Some(backend) = args.backend {
        return test(args, backend);
    }
    let mut neither = Error::refused("there is no GPU to test");
    for backend in [Backend::Cuda, Backend::Hip] {
        match test(args, backend) {
            Err(error) if error.kind() == ErrorKind::Refused => {
                neither = neither.hint(error.one_line())
            }
            outcome => return outcome,
        }
    }
    Err(neither.hint("--backend host and --backend mpi need no GPU"))
}

fn test(args: &SelftestArgs, backend: Backend) -> Result<()> {
    let work = |session: &mut Session| {
        let checks = selftest::run(session, args.schedules)?;
        let failure = checks.iter().find(|check| !check.passed).map(|check| check.name);
        Selftest { machine: session.hardware().clone(), passed: failure.is_none(), checks }
            .print(args.format)?;
        failure.map_or(Ok(()), |name| {
            Err(Error::new(ErrorKind::Failed, format!("the check `{name}` failed")))
        })
    };
    Session::with(backend, args.executor.settings(backend)?, work, report::error).map(drop)
}
