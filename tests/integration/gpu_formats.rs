//! MSCCL XML and MSCCL++ plans.

mod msccl;
mod mscclpp;
mod samples;

use std::fs;

use crate::support::{Folder, Run, in_repository};

/// A flat machine on which a message of `s` bytes takes 1200 + (s - 1) ns.
const FLAT: &str = "-L 1000 -o 100 -g 0 -G 1 -O 0";

/// An example from `goal/`, with the first occurrence of each text replaced.
fn edited(example: &str, edits: &[(&str, &str)]) -> String {
    let text = fs::read_to_string(in_repository("goal").join(example)).unwrap();
    edits.iter().fold(text, |text, (from, to)| {
        assert!(text.contains(from), "no {from} in {example}");
        text.replacen(from, to, 1)
    })
}

/// Runs `command` on a file called `f` that holds `text`.
fn on(text: &str, command: &str, flags: &str) -> Run {
    Folder::new().with("f", text).run(&format!("{command} f {flags}"))
}

/// Asserts the verdict and its exit status, and that the evidence holds each of `phrases`.
#[track_caller]
fn assert_verdict(run: Run, verdict: &str, phrases: &[&str]) {
    let run = run.exits(i32::from(verdict != "ok"), &[]);
    assert!(run.stdout.starts_with(verdict), "not {verdict}:\n{}", run.stdout);
    for phrase in phrases {
        assert!(run.stdout.contains(phrase), "no {phrase:?} in:\n{}", run.stdout);
    }
}
