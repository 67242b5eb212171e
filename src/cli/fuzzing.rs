//! What the targets in `fuzz/` call. Only `cargo fuzz` builds it.

use clap::Parser;

use super::{Arguments, execute};

/// A command line that is parsed once and run many times.
pub struct CommandLine(Arguments);

impl CommandLine {
    /// `line` holds the words after `simgoal`.
    pub fn new(line: &str) -> Self {
        // Only the first call builds the pool.
        drop(rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global());
        Self(Arguments::parse_from(["simgoal"].into_iter().chain(line.split_whitespace())))
    }

    /// Runs the command, and prints its error as `main` does.
    pub fn run(&self) {
        execute(&self.0).unwrap_or_else(|error| crate::report::error(&error));
    }
}
