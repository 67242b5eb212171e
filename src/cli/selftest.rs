//! `simgoal selftest`.

use super::options::OptionArgs;
use super::reply::Reply;
use crate::Result;
use crate::report::Format;
use crate::study::{self, BackendOptions, SelftestRequest};

#[derive(clap::Args, Debug)]
#[command(mut_arg("backend", |flag| flag.help("What to test [default: cuda, or where that is missing, hip]")))]
pub(super) struct SelftestArgs {
    /// Run this many seeded random schedules
    #[arg(long, value_name = "N", default_value_t = 32)]
    schedules: u64,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    backend: OptionArgs<BackendOptions>,
}

pub(super) fn run(args: &SelftestArgs) -> Result<Reply> {
    let request = SelftestRequest { options: args.backend.clone(), schedules: args.schedules };
    let answer = study::selftest(&request)?;
    let failure = answer.checks.iter().find(|check| !check.passed).map(|check| check.failure());
    Ok(Reply { failure, ..Reply::new(Vec::new(), answer, args.format) })
}
