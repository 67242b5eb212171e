//! A sweep as a Slurm job array, one task for each shard, through `sbatch` and `squeue`.
//!
//! The tasks need the program, the inputs and the output folder on a shared file system. Whichever
//! ends last writes the table, so nobody has to wait for them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use super::shard::ranges;
use super::{Results, Store};
use crate::units::counted;
use crate::{Error, Result, files};

const SUBMISSIONS: usize = 3;
/// A controller serves many users, so it is asked ever more rarely.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// The states that `squeue(1)` lists for a task that will not run again.
const ENDED: [&str; 9] = [
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
];

/// How to submit the shards of a sweep.
pub(crate) struct JobArray<'a> {
    pub(crate) store: &'a Store<'a>,
    pub(crate) shards: usize,
    /// What a task runs. Its shard, as `I/N`, goes between the two parts.
    pub(crate) command: [Vec<OsString>; 2],
    /// The user's options for `sbatch`.
    pub(crate) options: Vec<String>,
    /// Hears what happens.
    pub(crate) tell: fn(String),
}

impl JobArray<'_> {
    /// Waits for all shards, and resubmits those that a job leaves unfinished.
    pub(crate) fn run(&self, progress: impl Fn(&Results)) -> Result<Results> {
        for _ in 0..SUBMISSIONS {
            let Some(job) = self.submit_missing()? else { break };
            let mut pause = Duration::from_millis(200);
            while is_in_queue(&job)? {
                std::thread::sleep(pause);
                pause = pause.mul_f64(1.2).min(LONGEST_PAUSE);
                progress(&self.store.results()?);
            }
        }
        let logs = self.store.folder().join("shard-*.log");
        self.store.merged().map_err(|error| error.hint(format!("see {}", logs.display())))
    }

    /// The job that works on the missing shards, submitted now or earlier; `None` if none is missing.
    pub(crate) fn submit_missing(&self) -> Result<Option<String>> {
        let earlier = self.store.job()?;
        if let Some(job) = &earlier
            && !self.store.results()?.is_complete(self.store.grid())
            && is_in_queue(job)?
        {
            (self.tell)(format!("job {job} is still in the queue"));
            return Ok(earlier);
        }
        let missing = self.store.results()?.missing_shards(self.store.grid(), self.shards);
        if missing.is_empty() {
            return Ok(None);
        }
        let (job, numbers) = (self.submit(&missing)?, ranges(&missing));
        self.store.record_job(&job, self.shards)?;
        let shards = counted(missing.len() as u64, "shard");
        (self.tell)(match earlier {
            None => format!("submitted {shards} as job {job}"),
            Some(_) => format!("{shards} missing: resubmitted {numbers} as job {job}"),
        });
        Ok(Some(job))
    }

    fn submit(&self, shards: &[usize]) -> Result<String> {
        let here = std::env::current_dir().map_err(|e| Error::io("find the working folder", &e))?;
        let folder = here.join(self.store.folder());
        let (script, text) = (folder.join("shard-job.sh"), self.script(&here)?);
        files::write_file(&script, |out| out.write_all(&text))?;
        let mut sbatch = Command::new("sbatch");
        // Slurm would expand `%` and `\` in a log's path, so that stays relative.
        sbatch.args(["--job-name=simgoal-sweep", "--output=shard-%a.log", "--open-mode=append"]);
        sbatch.args(&self.options).args(["--parsable", &format!("--array={}", ranges(shards))]);
        let output = output_of(sbatch.arg("--chdir").arg(folder).arg(script))?;
        let printed = printed_by("sbatch", &output)?;
        let job = printed.lines().rfind(|line| line.starts_with(|c: char| c.is_ascii_digit()));
        job.map(str::to_owned)
            .ok_or_else(|| Error::refused(format!("sbatch named no job: {}", printed.trim())))
    }

    fn script(&self, folder: &Path) -> Result<Vec<u8>> {
        let quoted = |words: &[OsString]| {
            shlex::bytes::try_join(words.iter().map(|word| word.as_bytes()))
                .map_err(|error| Error::refused(format!("cannot write the batch script: {error}")))
        };
        let shard = format!(" \"$SLURM_ARRAY_TASK_ID/{}\" ", self.shards);
        // Not every cluster confines a task to the cores that it was given.
        let start = "#!/bin/sh\nexport RAYON_NUM_THREADS=\"${SLURM_CPUS_ON_NODE:-1}\"\ncd ";
        let (folder, [before, after]) = (quoted(&[folder.into()])?, &self.command);
        let command = [quoted(before)?, shard.into_bytes(), quoted(after)?].concat();
        Ok([start.as_bytes(), &folder, b" || exit 2\nexec ", &command, b"\n"].concat())
    }
}

/// `job` is what `sbatch --parsable` printed: a number, perhaps with `;` and a cluster's name.
fn is_in_queue(job: &str) -> Result<bool> {
    let (number, cluster) = job.split_once(';').map_or((job, None), |(n, c)| (n, Some(c)));
    let mut squeue = Command::new("squeue");
    squeue.args([
        "--noheader",
        "--all",
        "--states=all",
        "--format=%T",
        &format!("--jobs={number}"),
    ]);
    let output = output_of(squeue.args(cluster.map(|name| format!("--clusters={name}"))))?;
    // A controller forgets a job some minutes after its end.
    if String::from_utf8_lossy(&output.stderr).contains("Invalid job id") {
        return Ok(false);
    }
    let advice = format!("job {job} may still run; the same command waits for it again");
    let states = printed_by("squeue", &output).map_err(|error| error.hint(advice))?;
    Ok(states.lines().any(|state| !ENDED.contains(&state.trim()) && !state.starts_with("CLUSTER")))
}

fn output_of(command: &mut Command) -> Result<Output> {
    command.stdin(Stdio::null()).output().map_err(|error| {
        Error::io(format_args!("run {}", command.get_program().display()), &error)
            .hint("--slurm needs Slurm's commands; with another scheduler, use --shard")
    })
}

fn printed_by(program: &str, output: &Output) -> Result<String> {
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(Error::refused(format!("{program} failed\n{}", complaint.trim())))
}
