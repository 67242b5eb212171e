//! Checks the files that a command will write, before it does any work.
//!
//! A new flag that names an output needs a line in [`OUTPUT_FLAGS`].

use std::path::{Path, PathBuf};

use clap::ArgMatches;

use crate::base::files::{self, Source, xml};
use crate::input::goal;
use crate::input::workload::FileFormat;
use crate::report::{match_queues, trace};
use crate::{Error, Limits, Result};

/// The command (any, if empty), the flag, and what it writes. The first line that fits counts.
const OUTPUT_FLAGS: [(&str, &str, Content); 12] = [
    ("sweep", "out", Content::SweepTable),
    ("gen", "out", Content::Schedule),
    ("convert", "out", Content::Schedule),
    ("calibrate", "out", Content::Topology),
    ("tune", "out", Content::TunerFile),
    ("import", "out", Content::Topology),
    ("", "plot", Content::Picture),
    ("", "plot-links", Content::Picture),
    ("", "report", Content::Page),
    ("", "qstat", Content::QueueDepths),
    ("", "trace", Content::Timeline),
    ("", "samples", Content::Samples),
];

/// The command, and the argument whose file its `--out` may update in place.
const UPDATED_IN_PLACE: [(&str, &str); 2] = [("calibrate", "topo"), ("convert", "input")];

/// Refuses an output that cannot be written, is named twice, or would replace a file of another
/// kind. From then on, reading any of the outputs is refused too.
pub(super) fn check(matches: &ArgMatches, limits: &Limits) -> Result<()> {
    let (mut command, mut matches) = ("", matches);
    while let Some(subcommand) = matches.subcommand() {
        (command, matches) = subcommand;
    }
    let first_value =
        |flag: &str| Some(Path::new(matches.try_get_raw(&flag.replace('-', "_")).ok()??.next()?));
    let mut named: Vec<(&str, PathBuf, Content)> = Vec::new();
    for (owner, flag, content) in OUTPUT_FLAGS {
        if ["", command].contains(&owner) && named.iter().all(|it| it.0 != flag) {
            let paths = first_value(flag).map_or(Vec::new(), |value| content.paths(value));
            named.extend(paths.into_iter().map(|path| (flag, path, content)));
        }
    }
    let mut outputs: Vec<(&str, &Path)> = Vec::new();
    for &(flag, ref path, content) in named.iter().filter(|it| !files::is_standard_output(&it.1)) {
        if let Some((other, _)) = outputs.iter().find(|it| files::is_same_file(it.1, path)) {
            let message = format!("--{other} and --{flag} both name {}", path.display());
            return Err(Error::refused(message).hint("give each output a file of its own"));
        }
        if first_value("backend").is_none() || !is_later_mpi_rank() {
            files::check_writable(path)?;
        }
        content.check_replaceable(flag, path, limits)?;
        outputs.push((flag, path));
    }
    let updated = UPDATED_IN_PLACE.iter().find(|it| it.0 == command);
    if let Some(input) = updated.and_then(|it| first_value(it.1)) {
        outputs.retain(|&(flag, path)| flag != "out" || !files::is_same_file(input, path));
    }
    files::forbid_reading(outputs.into_iter().map(|(flag, path)| (flag, path.to_owned())));
    Ok(())
}

/// Only rank 0 writes, and the nodes of the others may lack its folders.
fn is_later_mpi_rank() -> bool {
    let variables = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];
    variables.iter().find_map(std::env::var_os).is_some_and(|rank| rank != "0")
}

/// What a flag writes.
#[derive(Clone, Copy)]
enum Content {
    Schedule,
    Topology,
    Picture,
    Page,
    Timeline,
    Samples,
    QueueDepths,
    SweepTable,
    TunerFile,
}

impl Content {
    /// The files that a flag with this value writes.
    fn paths(self, value: &Path) -> Vec<PathBuf> {
        match self {
            Self::QueueDepths => match_queues::paths(value).into(),
            _ => vec![value.to_owned()],
        }
    }

    /// Catches `--out *.log`, where the shell makes the first log the output.
    fn check_replaceable(self, flag: &str, path: &Path, limits: &Limits) -> Result<()> {
        let holds_data = path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
        if !holds_data || self.could_be(&Source::open(path, limits)?) {
            return Ok(());
        }
        let name = path.display();
        Err(Error::refused(format!("--{flag} would replace {name}, which is not {}", self.noun()))
            .hint(format!("give --{flag} another name, or delete that file first")))
    }

    /// Whether the file is of this kind, or is named so and is not known as another.
    fn could_be(self, file: &Source) -> bool {
        let head = file.head_text();
        let extension = file.path().extension().unwrap_or_default().to_ascii_lowercase();
        let is_named = |extensions: &[&str]| extensions.iter().any(|&it| extension == it);
        let format = FileFormat::of(file);
        let is_goal = format == FileFormat::Goal && goal::has_header(file);
        // GOAL is also the format of whatever no reader recognises.
        let is_unknown = format == FileFormat::Goal && !is_goal;
        let has_no_keys = is_unknown && !head.contains("\":") || head.trim() == "{}";
        let is_blank_json = is_named(&["json"]) && has_no_keys;
        match self {
            Self::Schedule => is_goal || is_unknown && is_named(&["goal", "bin"]),
            Self::Topology => {
                let states_version = |line: &str| line.replace(' ', "").starts_with("version=1");
                // A sweep's plan has a version too.
                head.lines().any(states_version) && !head.contains("[vary]")
                    || is_unknown && is_named(&["toml"]) && !head.contains('=')
            }
            // The flags' own parsers insist on the extension.
            Self::Picture => is_unknown || xml::recognises(&head) && head.contains("<svg"),
            Self::Page => {
                let head = head.to_lowercase();
                is_unknown || head.contains("<html") || head.contains("<!doctype html")
            }
            // Profilers write traceEvents too, and what they recorded cannot be made again.
            Self::Timeline => {
                let is_empty_trace = head.replace(' ', "").contains("\"traceEvents\":[]");
                head.starts_with(trace::HEADER) || is_empty_trace || is_blank_json
            }
            Self::Samples => head.contains("\"simgoal\":") || is_blank_json,
            Self::QueueDepths => is_unknown,
            Self::TunerFile => {
                let is_rule = |line: &str| {
                    line.split(',').nth(7).is_some()
                        && line.split(',').nth(1).is_some_and(|it| it.trim().parse::<u64>().is_ok())
                };
                let first =
                    head.lines().find(|line| !line.starts_with('#') && !line.trim().is_empty());
                is_unknown
                    && (is_named(&["conf"]) && !head.contains('=')
                        || first.map_or(head.contains("simgoal tune"), is_rule))
            }
            // A sweep knows its own tables by their checksums.
            Self::SweepTable => true,
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Schedule => "a GOAL schedule",
            Self::Topology => "a topology",
            Self::Picture => "a picture",
            Self::Page => "a web page",
            Self::Timeline => "a timeline that simgoal wrote",
            Self::Samples => "a file of samples",
            Self::QueueDepths => "a file of queue depths",
            Self::SweepTable => "a sweep's table",
            Self::TunerFile => "a tuner's file",
        }
    }
}
