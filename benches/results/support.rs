//! Timing whole processes, and writing a page of results.

use std::fs;
use std::hint::black_box;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The binary under test, or the one that the variable `SIMGOAL` names.
pub(crate) fn simgoal() -> Command {
    Command::new(std::env::var_os("SIMGOAL").unwrap_or(env!("CARGO_BIN_EXE_simgoal").into()))
}

/// A path within the repository.
pub(crate) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A path within the reference data, which lies beside the repository.
pub(crate) fn shared(path: &str) -> PathBuf {
    in_repository("../shared").join(path)
}

/// What a process printed, and what it cost.
pub(crate) struct Timed {
    pub(crate) seconds: f64,
    pub(crate) peak_megabytes: f64,
    pub(crate) stdout: String,
}

impl Timed {
    pub(crate) fn json(&self) -> Result<serde_json::Value> {
        Ok(serde_json::from_str(&self.stdout)?)
    }
}

/// Runs a command that must succeed.
pub(crate) fn timed(command: &mut Command) -> Result<Timed> {
    let mut printed = tempfile::tempfile()?;
    // A child's peak starts from that of its parent, which this sets back to the present size.
    fs::write("/proc/self/clear_refs", "5")?;
    let start = Instant::now();
    let process = command.stdout(printed.try_clone()?).spawn()?.id();
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, and both pointers are valid for the call.
    let (waited, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(process as libc::pid_t, &raw mut status, 0, &raw mut usage), usage)
    };
    let seconds = start.elapsed().as_secs_f64();
    if waited < 0 || status != 0 {
        return Err(format!("{command:?} failed with wait status {status}").into());
    }
    let mut stdout = String::new();
    printed.rewind()?;
    printed.read_to_string(&mut stdout)?;
    Ok(Timed { seconds, peak_megabytes: usage.ru_maxrss as f64 * 1024.0 / 1e6, stdout })
}

/// The fastest of several runs.
pub(crate) fn best_of(runs: usize, command: &mut Command) -> Result<Timed> {
    let runs = (0..runs).map(|_| timed(command)).collect::<Result<Vec<_>>>()?;
    runs.into_iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds)).ok_or("no runs".into())
}

/// Several runs of one command.
pub(crate) struct Series {
    /// The run with the median time.
    pub(crate) median: Timed,
    /// Of each run, in order.
    pub(crate) seconds: Vec<f64>,
}

impl Series {
    /// As in `1.20 s (1.10 to 1.35), 131 MB`.
    pub(crate) fn cost(&self) -> String {
        format!("{}, {:.0} MB", spread(self.seconds.clone(), 3, " s"), self.median.peak_megabytes)
    }

    /// How many times as fast this is as `others` one after another, round by round.
    pub(crate) fn speedup_over(&self, others: &[&Self]) -> String {
        let theirs = |round: usize| others.iter().map(|other| other.seconds[round]).sum::<f64>();
        let ratios = self.seconds.iter().enumerate().map(|(round, own)| theirs(round) / own);
        spread(ratios.collect(), 1, "x")
    }

    /// Its time over that of `other`, round by round, where it does `work` times as much.
    pub(crate) fn time_over(&self, other: &Self, work: f64) -> String {
        let ratios = self.seconds.iter().zip(&other.seconds).map(|(own, their)| own / their / work);
        spread(ratios.collect(), 2, "x")
    }
}

/// The median of an odd number of values, with the least and the greatest.
fn spread(mut values: Vec<f64>, digits: usize, unit: &str) -> String {
    values.sort_by(f64::total_cmp);
    let [least, median, most] = [0, values.len() / 2, values.len() - 1].map(|index| values[index]);
    format!("{median:.digits$}{unit} ({least:.digits$} to {most:.digits$})")
}

/// Runs the commands in turn for an odd number of rounds, so that a slow spell touches all alike.
pub(crate) fn alternating<const N: usize>(
    rounds: usize,
    mut commands: [&mut Command; N],
) -> Result<[Series; N]> {
    let mut runs: [Vec<Timed>; N] = std::array::from_fn(|_| Vec::new());
    for _ in 0..rounds {
        for (command, runs) in commands.iter_mut().zip(&mut runs) {
            runs.push(timed(command)?);
        }
    }
    Ok(runs.map(|mut runs| {
        let seconds = runs.iter().map(|run| run.seconds).collect();
        runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Series { median: runs.swap_remove(rounds / 2), seconds }
    }))
}

/// As in `2 cores of an AMD EPYC 9B14`.
pub(crate) fn this_machine() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model =
        processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cores = std::thread::available_parallelism()?;
    Ok(format!("{cores} cores ({})", model.map_or("unknown processor", |(_, name)| name)))
}

/// A Markdown table.
pub(crate) fn table(header: &[&str], rows: &[Vec<String>]) -> String {
    let rule = "---|".repeat(header.len());
    let rows: String = rows.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
    format!("| {} |\n|{rule}\n{rows}", header.join(" | "))
}

/// Writes `results/NAME` and shows it.
pub(crate) fn write_page(name: &str, page: &str) -> Result<()> {
    print!("{page}");
    Ok(fs::write(in_repository("results").join(name), page)?)
}

/// One of the speed workloads as GOAL text in `folder`, written there unless it is already.
pub(crate) fn workload(name: &str, scale: f64, folder: &Path) -> Result<PathBuf> {
    let path = folder.join(format!("{name}-{scale}.goal"));
    if !path.exists() {
        let file = tempfile::NamedTempFile::new_in(folder)?;
        let mut script = Command::new("python3");
        script.arg(shared("bench/workloads.py")).arg(name).arg(scale.to_string());
        if !script.stdout(file.reopen()?).status()?.success() {
            return Err(format!("{script:?} failed").into());
        }
        file.persist(&path)?;
    }
    Ok(path)
}

/// The seconds of the fastest of three calls.
pub(crate) fn fastest<T>(mut work: impl FnMut() -> Result<T>) -> Result<f64> {
    (0..3).try_fold(f64::INFINITY, |best, _| {
        let start = Instant::now();
        let _result = black_box(work()?);
        Ok(best.min(start.elapsed().as_secs_f64()))
    })
}

/// The seconds to update a 16-byte record for each operation, once and in order.
pub(crate) fn touching_floor(operations: usize) -> Result<f64> {
    let mut records = vec![[1u64; 2]; operations];
    fastest(|| {
        black_box(&mut records).iter_mut().for_each(|record| record[0] += record[1]);
        Ok(())
    })
}
