//! What the targets in `fuzz/` call. Only `cargo fuzz` builds it.

use clap::Parser;

use super::{Arguments, Command, Context, Reply, execute};

/// A command line that is parsed once and run many times.
pub struct CommandLine(Arguments);

impl CommandLine {
    /// `line` holds the words after `simgoal`.
    pub fn new(line: &str) -> Self {
        let arguments = Arguments::parse_from(["simgoal"].into_iter().chain(line.split(' ')));
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1);
        // Staying on this thread is faster, but a sweep waits here for the pool's results.
        let is_sweep = matches!(arguments.command, Command::Sweep(_));
        // Only the first call builds the pool.
        drop(if is_sweep { pool } else { pool.use_current_thread() }.build_global());
        Self(arguments)
    }

    /// Runs the command, and prints its error as `main` does.
    pub fn run(&self) {
        let limits = self.0.resources.limits();
        let context = Context { limits, program: Vec::new(), words: Vec::new(), is_quiet: true };
        execute(&self.0.command, &context)
            .and_then(Reply::print)
            .unwrap_or_else(|error| crate::report::error(&error));
    }
}
