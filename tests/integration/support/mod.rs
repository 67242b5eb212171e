//! Running the binary in a folder of its own.

mod requirements;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub(crate) use requirements::{program, required, shared};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_simgoal");

/// A path within the repository.
pub(crate) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A path as one word of a command line.
pub(crate) fn quoted(path: impl AsRef<Path>) -> String {
    shlex::try_quote(path.as_ref().to_str().unwrap()).unwrap().into_owned()
}

/// Runs a command line that needs no files of its own.
pub(crate) fn simgoal(line: &str) -> Run {
    Folder::new().run(line)
}

/// A temporary working directory.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `line` is split as a shell would.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(shlex::split(line).unwrap()).current_dir(self.0.path());
        command
    }

    /// A line of shell, with `simgoal` on its search path.
    pub(crate) fn shell(&self, line: &str) -> Run {
        let folder = Path::new(BINARY).parent().unwrap().display();
        let search_path = format!("{folder}:{}", std::env::var("PATH").unwrap());
        let mut shell = Command::new("bash");
        shell
            .args(["-o", "pipefail", "-c", line])
            .env("PATH", search_path)
            .current_dir(self.0.path());
        shell.output().unwrap().into()
    }

    /// The names of the files, sorted.
    pub(crate) fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned())
            .collect();
        names.sort();
        names
    }

    pub(crate) fn run(&self, line: &str) -> Run {
        self.command(line).output().unwrap().into()
    }
}

/// A finished process.
#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Run {
    #[track_caller]
    pub(crate) fn succeeds(self) -> Self {
        self.exits(0, &[])
    }

    /// Asserts the exit status, and that standard error holds each of `phrases`.
    #[track_caller]
    pub(crate) fn exits(self, status: i32, phrases: &[&str]) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in:\n{}", self.stderr);
        }
        self
    }

    /// Asserts success, and that standard output holds each of `phrases`.
    #[track_caller]
    pub(crate) fn prints(self, phrases: &[&str]) -> Self {
        let run = self.succeeds();
        for phrase in phrases {
            assert!(run.stdout.contains(phrase), "no {phrase:?} in:\n{}", run.stdout);
        }
        run
    }

    /// The output of a successful `--format json`.
    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.succeeds().stdout).unwrap()
    }

    #[track_caller]
    pub(crate) fn makespan_ns(self) -> f64 {
        self.json()["makespan_ns"].as_f64().unwrap()
    }
}

/// Each rank's finish time in nanoseconds, from a successful `--format json`.
#[track_caller]
pub(crate) fn finish_times(run: Run) -> Vec<f64> {
    let report = run.json();
    report["ranks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|rank| rank["finish_ns"].as_f64().unwrap())
        .collect()
}
