//! Finds a job's traces, and checks that they belong together.

use std::fs;
use std::path::{Path, PathBuf};

use super::RankTrace;
use crate::base::files::Source;
use crate::input::{chakra, pytorch};
use crate::{Error, Limits, Result};

/// The traces in a folder, by rank. Where it holds both formats, those of the PyTorch profiler.
pub(crate) fn in_folder(folder: &Path, limits: &Limits) -> Result<Vec<PathBuf>> {
    let cannot_list = |error| Error::io(format_args!("read {}", folder.display()), &error);
    let (mut profiles, mut graphs) = (Vec::new(), Vec::new());
    for entry in fs::read_dir(folder).map_err(cannot_list)? {
        let path = entry.map_err(cannot_list)?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if name.starts_with('.') || !path.is_file() {
            continue;
        }
        // A damaged trace must be an error, or another rank would quietly stand in for it.
        let is_json = name.contains(".json");
        let source = match Source::open(&path, limits) {
            Err(error) if is_json || name.contains(".et") => return Err(error),
            Err(_) => continue,
            Ok(source) => source,
        };
        if chakra::recognises(&source) {
            graphs.push(path);
        } else if let Some(rank) = pytorch::stated_rank(&source) {
            profiles.push((rank.or(rank_in_name(&path)), path));
        } else if is_json && pytorch::is_stump(&source) {
            profiles.push((Some(u32::MAX), path));
        }
    }
    if profiles.is_empty() {
        profiles.extend(graphs.into_iter().map(|path| (rank_in_name(&path), path)));
    }
    if profiles.is_empty() {
        let message =
            format!("{} is a directory without PyTorch or Chakra traces", folder.display());
        return Err(Error::refused(message).hint("for any other format, name the files in it"));
    }
    profiles.sort();
    Ok(profiles.into_iter().map(|(_, path)| path).collect())
}

/// The number in `PREFIX.3.et`, or else the one after `rank`, or else that in `PREFIX_3.et`.
pub(crate) fn rank_in_name(path: &Path) -> Option<u32> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let is_other = |letter: char| !letter.is_ascii_digit();
    let stem = name.strip_suffix(".et").or_else(|| Some(name.rsplit_once(".et.")?.0));
    let after_dot = || stem?.rsplit_once('.')?.1.parse().ok();
    let before_extension = || stem?.rsplit(is_other).next()?.parse().ok();
    let after_word = || {
        let rest = name.split_once("rank")?.1.trim_start_matches(['-', '_', '.']);
        rest.split(is_other).next()?.parse().ok()
    };
    after_dot().or_else(after_word).or_else(before_extension)
}

/// Sorts the traces by rank, and refuses those that cannot be of one job.
pub(super) fn sort_and_check(traces: &mut [RankTrace]) -> Result<()> {
    traces.sort_by_key(|trace| trace.rank);
    let steps = |trace: &'_ RankTrace| trace.recorded.as_ref().map(|it| it.steps.clone());
    for (one, other) in traces.iter().zip(&traces[1..]) {
        let first = format!("rank {} ({})", one.rank, one.file);
        if one.rank == other.rank {
            let error = other.refuse(format_args!("{} is a trace of the same rank", one.file));
            return Err(
                error.hint("name one file for each rank, all from the same profiling cycle")
            );
        }
        if let (Some(expected), Some(found)) = (steps(one), steps(other))
            && expected != found
        {
            let message = format!("the trace holds the steps {found:?}, but {first} {expected:?}");
            return Err(other.refuse(message).hint("--step N replays one that they share"));
        }
        if let (Some(expected), Some(found)) = (one.world, other.world)
            && expected != found
        {
            let message = format!("its job has {found} ranks, but that of {first} has {expected}");
            return Err(other.refuse(message));
        }
    }
    Ok(())
}
