//! The command line. It is public for the binary's sake, and no part of the library's interface.

mod allocator;
mod calibrate;
mod check;
mod convert;
mod diagnose;
pub mod embedded;
mod explain;
#[cfg(fuzzing)]
pub mod fuzzing;
mod generate;
mod grids;
mod loggopsim;
mod machine;
mod measured;
mod options;
mod outputs;
mod page;
mod pictures;
mod predict;
mod progress;
mod reply;
mod run;
mod selftest;
mod signals;
mod sweep;
mod topo;
mod train;
mod tune;
mod validate;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;

pub use allocator::ExitWhenFull;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use reply::{Context, Printed, Reply, written};

use crate::{Bytes, Error, ErrorKind, Limits, Result, report};

const EXAMPLES: &str = "Examples:
  simgoal predict allreduce --topo h100 --nodes 4
  simgoal --pattern alltoall --size 64MiB --topo mi300x
  simgoal train --model llama3-70b --gpus 512 --search --topo h100
  simgoal explain schedule.goal -L 2us -G 50GB/s

`simgoal COMMAND -h` lists a command's usual flags, and --help all of them.";

/// Predicts how long HPC and AI communication takes, and why.
#[derive(Parser, Debug)]
#[command(
    name = "simgoal",
    version,
    override_usage = "simgoal [run] INPUT [--topo TOPO] [OPTIONS]\n       simgoal COMMAND [OPTIONS]",
    after_help = EXAMPLES
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    resources: Resources,
}

#[derive(Subcommand, Debug)]
enum Command {
    /// Simulate a schedule; the word `run` may be left out
    Run(run::RunArgs),
    /// Say whether a schedule finishes, and whether its result is right
    Check(check::CheckArgs),
    /// Say why a schedule takes as long as it does
    Explain(explain::ExplainArgs),
    /// Write a pattern as GOAL
    #[command(name = "gen")]
    Generate(generate::GenerateArgs),
    /// Write any input as GOAL text, in txt2bin's binary format, or as Chakra traces
    Convert(convert::ConvertArgs),
    /// Print the table that nccl-tests or rccl-tests would
    Predict(predict::PredictArgs),
    /// Simulate over a grid of parameters
    Sweep(sweep::SweepArgs),
    /// Predict a training step, or rank the layouts of a model
    Train(train::TrainArgs),
    /// Rank the process grids of a lattice
    Grids(grids::GridsArgs),
    /// Compare predictions with real runs or with benchmark logs
    Validate(validate::ValidateArgs),
    /// Fit a topology to real runs or to benchmark logs
    Calibrate(calibrate::CalibrateArgs),
    /// Say whether benchmark logs are those of a healthy cluster, and if not, why not
    Diagnose(diagnose::DiagnoseArgs),
    /// Write a file for the tuner plugin of NCCL or RCCL
    Tune(tune::TuneArgs),
    /// Test a backend on this machine
    Selftest(selftest::SelftestArgs),
    /// List, show and import topologies
    Topo(topo::TopoArgs),
    /// Print a script of completions for a shell
    Completions {
        /// The shell that loads the script
        shell: clap_complete::Shell,
    },
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Resources")]
struct Resources {
    /// Use at most this many threads [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Refuse more ranks than this
    #[arg(long, global = true, hide_short_help = true, value_name = "N", default_value_t = Limits::default().ranks)]
    max_ranks: u64,
    /// Refuse more operations than this
    #[arg(long, global = true, hide_short_help = true, value_name = "N", default_value_t = Limits::default().operations)]
    max_operations: u64,
    /// Refuse an input that is larger than this after decompression
    #[arg(long, global = true, hide_short_help = true, value_name = "BYTES", default_value_t = Limits::default().input_size)]
    max_input_size: Bytes,
    /// The same for a file that is read whole, such as XML, JSON or CSV
    #[arg(long, global = true, hide_short_help = true, value_name = "BYTES", default_value_t = Limits::default().document_size)]
    max_document_size: Bytes,
    /// Refuse XML or JSON that is nested deeper than this
    #[arg(long, global = true, hide_short_help = true, value_name = "N", default_value_t = Limits::default().nesting)]
    max_nesting: u32,
    /// Refuse more rows of measurements than this
    #[arg(long, global = true, hide_short_help = true, value_name = "N", default_value_t = Limits::default().rows)]
    max_rows: u64,
}

impl Resources {
    fn limits(&self) -> Limits {
        Limits {
            ranks: self.max_ranks,
            operations: self.max_operations,
            input_size: self.max_input_size,
            document_size: self.max_document_size,
            nesting: self.max_nesting,
            rows: self.max_rows,
        }
    }

    fn threads(&self) -> usize {
        let cores = std::thread::available_parallelism().ok();
        self.threads.into_iter().chain(cores).min().map_or(1, NonZeroUsize::get)
    }

    fn start_threads(&self) -> Result<()> {
        let Some(threads) = self.threads else { return Ok(()) };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads());
        let started = pool.build_global();
        started.map_err(|error| Error::refused(format!("cannot start {threads} threads: {error}")))
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let program = std::env::current_exe().unwrap_or_else(|_| "simgoal".into());
    ExitCode::from(run_process(vec![program.into()], std::env::args_os().skip(1).collect()))
}

/// Runs the command in `words` as the only one of this process, and returns its exit status.
/// `program` holds the words that start simgoal again.
pub fn run_process(program: Vec<OsString>, words: Vec<OsString>) -> u8 {
    let executed = with_command([&["simgoal".into()], &words[..]].concat()).and_then(|line| {
        let matches = Arguments::command().get_matches_from(line);
        let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let limits = arguments.resources.limits();
        outputs::check(&matches, &limits)?;
        signals::exit_cleanly()?;
        arguments.resources.start_threads()?;
        execute(&arguments.command, &Context { limits, program, words, is_quiet: false })?.print()
    });
    let failure = executed.err().filter(|error| error.kind() != ErrorKind::OtherRank);
    let Some(error) = failure else { return 0 };
    report::error(&error);
    if error.kind() == ErrorKind::Refused { 2 } else { 1 }
}

/// Puts in the `run` that may be left out.
fn with_command(mut words: Vec<OsString>) -> Result<Vec<OsString>> {
    let text = |position: usize| words.get(position).map(|word| word.to_string_lossy());
    let mut position = 1;
    while let Some(flag) =
        text(position).filter(|word| word.starts_with("--threads") || word.starts_with("--max-"))
    {
        position += if flag.contains('=') { 1 } else { 2 };
    }
    let Some(first) = text(position) else { return Ok(words) };
    let asks_version = first == "--version" || (first == "-V" && words.len() == 2);
    if asks_version
        || Command::has_subcommand(&first)
        || ["help", "-h", "--help"].contains(&&*first)
    {
        return Ok(words);
    }
    if first.chars().all(char::is_alphabetic) && !Path::new(&*first).exists() {
        let commands = Arguments::command();
        let error = Error::refused(format!("`{first}` is neither a command nor a file"));
        return Err(error.suggest(&first, commands.get_subcommands().map(clap::Command::get_name)));
    }
    words.insert(1, "run".into());
    Ok(words)
}

fn execute(command: &Command, context: &Context) -> Result<Reply> {
    match command {
        Command::Run(args) => run::run(args, context),
        Command::Check(args) => check::run(args, context),
        Command::Explain(args) => explain::run(args, context),
        Command::Generate(args) => generate::run(args, context),
        Command::Convert(args) => convert::run(args, context),
        Command::Predict(args) => predict::run(args, context),
        Command::Sweep(args) => sweep::run(args, context),
        Command::Train(args) => train::run(args, context),
        Command::Grids(args) => grids::run(args, context),
        Command::Validate(args) => validate::run(args, context),
        Command::Calibrate(args) => calibrate::run(args, context),
        Command::Diagnose(args) => diagnose::run(args, context),
        Command::Tune(args) => tune::run(args, context),
        Command::Selftest(args) => selftest::run(args),
        Command::Topo(args) => topo::run(args, context),
        Command::Completions { shell } => {
            let script = written(|out| {
                clap_complete::generate(*shell, &mut Arguments::command(), "simgoal", out);
                Ok(())
            });
            Ok(Reply { printed: Printed::Text(script), ..Reply::default() })
        }
    }
}
