//! Commands that run inside another program, for the Python package in `python/`.
//!
//! A command's words go through the command line's own parser, so defaults, checks and messages are
//! the same. Nothing is printed, and any number of commands may run at once.

mod flags;
mod schedule;
mod threads;
mod topology;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{ArgMatches, CommandFactory, FromArgMatches};
pub use flags::describe_commands;
pub use schedule::{HeldSchedule, Layout, OperationFields};
use threads::{Interrupted, run_apart};
pub use topology::HeldTopology;

use super::reply::{Context, Reply, written};
use super::{Arguments, Command, execute, outputs};
use crate::base::call::Lent;
use crate::report::Format;
use crate::{Error, Result, Topology};

/// One command line, with the objects that its words name in place of files.
pub struct Invocation {
    program: Vec<OsString>,
    words: Vec<OsString>,
    lent: Lent,
    /// The name of each lent schedule that suits one machine only, with that machine.
    layouts: Vec<(String, Layout)>,
}

impl Invocation {
    /// `program` holds the words that start simgoal in another process, and `words` the rest.
    pub fn new(program: Vec<OsString>, words: Vec<OsString>) -> Self {
        Self { program, words, lent: Lent::new(), layouts: Vec::new() }
    }

    /// Lets `name` stand for a file with this content.
    pub fn lend_file(&mut self, name: PathBuf, content: Vec<u8>) {
        self.lent.push((name, Arc::new(content)));
    }

    /// Lets `name` stand for a topology.
    pub fn lend_topology(&mut self, name: PathBuf, topology: &HeldTopology) {
        self.lent.push((name, Arc::new(topology.0.clone())));
    }

    /// Lets `name` stand for a schedule, as it is now.
    pub fn lend_schedule(&mut self, name: PathBuf, schedule: &mut HeldSchedule) -> Result<()> {
        self.layouts.extend(schedule.layout().map(|it| (name.display().to_string(), it)));
        self.lent.push((name, schedule.built()?));
        Ok(())
    }

    /// Runs the command. It asks `interrupt` often, and stops the work if that fails.
    pub fn run<E>(self, interrupt: impl FnMut() -> Result<(), E>) -> Interrupted<Response, E> {
        let layouts = self.layouts.clone();
        self.start(interrupt, move |command, _, context| {
            let mut reply = execute(command, context)?;
            let used = reply.topology.as_ref();
            reply.warnings.extend(layouts.iter().filter_map(|it| other_layout(it, used?)));
            reply.write_files().map(|()| Response(reply))
        })
    }

    /// Builds the schedule that this `gen` or `convert` would write.
    pub fn schedule<E>(
        self,
        interrupt: impl FnMut() -> Result<(), E>,
    ) -> Interrupted<HeldSchedule, E> {
        self.start(interrupt, |_, matches, context| {
            let flags = matches.subcommand().map_or(matches, |(_, flags)| flags);
            HeldSchedule::of_flags(flags, &context.limits)
        })
    }

    fn start<T: Send + 'static, E>(
        self,
        interrupt: impl FnMut() -> Result<(), E>,
        work: impl FnOnce(&Command, &ArgMatches, &Context) -> Result<T> + Send + 'static,
    ) -> Interrupted<T, E> {
        let (Arguments { command, resources }, matches) = match self.parse() {
            Ok(parsed) => parsed,
            Err(error) => return Ok(Err(error)),
        };
        let Self { program, words, lent, .. } = self;
        let context = Context { limits: resources.limits(), program, words, is_quiet: true };
        // One thread of a sweep only waits for the others.
        let threads = resources.threads() + usize::from(matches!(command, Command::Sweep(_)));
        run_apart(lent, threads, interrupt, move || {
            outputs::check(&matches, &context.limits)?;
            work(&command, &matches, &context)
        })
    }

    fn parse(&self) -> Result<(Arguments, ArgMatches)> {
        if let (Some((name, _)), true) = (self.lent.first(), self.words.contains(&"--slurm".into()))
        {
            let message = format!("a Slurm task cannot read {} from this process", name.display());
            return Err(
                Error::refused(message).hint("save it where the cluster's nodes can read it")
            );
        }
        let line = ["simgoal".into()].into_iter().chain(self.words.iter().cloned());
        let matches = Arguments::command().try_get_matches_from(line).map_err(usage_error)?;
        Ok((Arguments::from_arg_matches(&matches).map_err(usage_error)?, matches))
    }
}

/// Leaves out what only a shell's user can act on.
fn usage_error(error: clap::Error) -> Error {
    let text = error.to_string();
    let is_for_shells = |part: &&str| part.starts_with("Usage:") || part.starts_with("For more");
    let parts = text.trim_start_matches("error: ").split("\n\n");
    Error::refused(parts.take_while(|part| !is_for_shells(part)).collect::<Vec<_>>().join("\n"))
}

fn other_layout(
    (name, (origin, fingerprint)): &(String, Layout),
    used: &Topology,
) -> Option<String> {
    (*fingerprint != used.fingerprint()).then(|| {
        format!(
            "{name} was laid out for another machine ({origin}), and keeps the algorithms, rings and \
             compute times that it got there"
        )
    })
}

/// What a command answered. Each form is made when it is asked for.
pub struct Response(Reply);

impl Response {
    /// The answer as `--format` prints it; `None` for a command that has no such flag.
    pub fn formatted(&self, format: &str) -> Result<Option<String>> {
        let format: Format = format.parse()?;
        Ok(self.0.answer.as_ref().map(|answer| written(|out| answer.write_as(format, out))))
    }

    /// The answer with its plots, as HTML that styles nothing but itself.
    pub fn html(&self) -> Option<String> {
        self.0.answer.as_ref().map(|answer| answer.fragment())
    }

    /// What the command line prints on standard output.
    pub fn printed(&self) -> String {
        written(|out| self.0.write_printed(out))
    }

    /// What it prints as warnings.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    /// The machine that the command worked on, or the one that it fitted or imported.
    pub fn topology(&self) -> Option<HeldTopology> {
        self.0.topology.clone().map(HeldTopology)
    }
}
