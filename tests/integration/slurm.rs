//! `simgoal sweep --slurm` on a real one-node cluster.
//!
//! The test's thread moves into a network namespace of its own, which has only a loopback device.
//! The daemons and every command run there, with a configuration and a key in a temporary folder.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::{Folder, Run, program, quoted, required};

const PATIENCE: Duration = Duration::from_secs(120);

struct Cluster {
    daemons: Vec<Child>,
    home: Folder,
}

impl Cluster {
    fn start() -> Option<Self> {
        for name in ["ip", "munged", "slurmctld", "slurmd", "sbatch"] {
            program(name)?;
        }
        // SAFETY: these calls take no pointers, and change only this thread's namespace.
        let is_alone = unsafe { libc::geteuid() == 0 && libc::unshare(libc::CLONE_NEWNET) == 0 };
        required("root, for a private network namespace", is_alone.then_some(()))?;
        let mut cluster = Self { daemons: Vec::new(), home: Folder::new() };
        cluster.run("ip link set lo up").succeeds();
        // Slurm looks addresses up only where a device has one besides 127.0.0.1.
        cluster.run("ip address add 127.0.0.2/8 dev lo").succeeds();
        cluster.configure();
        let home = cluster.home.path("").display().to_string();
        cluster.spawn(&format!(
            "munged --foreground --force --key-file={home}key --socket={home}munge.socket \
             --pid-file={home}munge.pid --seed-file={home}munge.seed"
        ));
        cluster.wait_until("munged listens", || cluster.home.path("munge.socket").exists());
        cluster.spawn("slurmctld -D");
        cluster.spawn("slurmd -D -N one");
        cluster.wait_until("the node is idle", || cluster.run("sinfo -h -o %T").stdout == "idle\n");
        Some(cluster)
    }

    fn configure(&self) {
        let home = self.home.path("").display().to_string();
        let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
        let host = host.trim().split('.').next().unwrap();
        let configuration = format!(
            "ClusterName=test\nSlurmctldHost={host}(127.0.0.1)\nSlurmUser=root\n\
             AuthInfo=socket={home}munge.socket\nStateSaveLocation={home}state\n\
             SlurmdSpoolDir={home}spool\nSlurmctldPidFile={home}slurmctld.pid\n\
             SlurmdPidFile={home}slurmd.pid\nProctrackType=proctrack/pgid\nTaskPlugin=task/none\n\
             MpiDefault=none\nMailProg=/bin/true\nReturnToService=2\nSelectType=select/cons_tres\n\
             SlurmdParameters=config_overrides\nSchedulerParameters=batch_sched_delay=0\n\
             NodeName=one NodeHostname={host} NodeAddr=127.0.0.1 CPUs=4\n\
             PartitionName=all Nodes=one Default=YES\n"
        );
        fs::write(self.home.path("slurm.conf"), configuration).unwrap();
        fs::write(self.home.path("key"), home.repeat(8)).unwrap();
        fs::set_permissions(self.home.path("key"), Permissions::from_mode(0o600)).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.home.path(""));
        self.join(command)
    }

    /// Points `command` at this cluster.
    fn join(&self, mut command: Command) -> Command {
        command.env("SLURM_CONF", self.home.path("slurm.conf")).stdin(Stdio::null());
        command
    }

    fn run(&self, line: &str) -> Run {
        self.command(line).output().unwrap().into()
    }

    fn spawn(&mut self, line: &str) {
        let log = fs::File::options().create(true).append(true).open(self.home.path("log"));
        let daemon = self.command(line).stdout(Stdio::null()).stderr(log.unwrap()).spawn();
        self.daemons.push(daemon.unwrap());
    }

    fn wait_until(&self, what: &str, condition: impl Fn() -> bool) {
        let start = Instant::now();
        while !condition() {
            assert!(start.elapsed() < PATIENCE, "never true: {what}\n{}", self.home.read("log"));
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for daemon in self.daemons.iter_mut().rev() {
            // SAFETY: a signal to a child that has not been reaped, so its number is still its own.
            unsafe { libc::kill(daemon.id() as libc::pid_t, libc::SIGTERM) };
            drop(daemon.wait());
        }
    }
}

#[test]
fn a_job_array_gives_the_local_result_even_after_a_task_is_cancelled() {
    let Some(cluster) = Cluster::start() else { return };
    let (input, table) = ("it's a \"$ring\".goal", "100%a `of` it\\s.csv");
    let folder = Folder::new();
    let generate = "gen --pattern allreduce_ring --ranks 8 --size 8K --out";
    folder.run(&format!("{generate} {}", quoted(input))).succeeds();
    let sweep = format!("--threads 1 sweep {} --vary L=0:6us:+1us --vary G=1,2", quoted(input));
    let local = folder.run(&sweep).succeeds().stdout;
    let on_slurm = |flags: &str| {
        let line = format!("{sweep} --out {} --slurm --shards 4 {flags}", quoted(table));
        cluster.join(folder.command(&line))
    };
    let run = |flags: &str| Run::from(on_slurm(flags).output().unwrap());

    run("--sbatch --partition=none").exits(2, &["sbatch failed", "partition"]);
    run("--no-wait --sbatch '--hold --time 5'").exits(0, &["submitted 4 shards as job"]);
    let job = cluster.run("squeue -h -o %F").stdout.trim().to_owned();
    let filtered = on_slurm("--no-wait").env("SQUEUE_PARTITION", "other").output().unwrap();
    Run::from(filtered).exits(0, &[&format!("job {job} is still in the queue")]);
    run("--restart").exits(2, &[&format!("Slurm job {job} is still writing")]);
    let too_many = format!("{sweep} --vary o=1:80:+1 --out many.csv --slurm --shards 1001");
    Run::from(cluster.join(folder.command(&too_many)).output().unwrap())
        .exits(2, &["MaxArraySize"]);
    let waiting = on_slurm("--report page.html").stderr(Stdio::piped()).spawn().unwrap();
    cluster.run(&format!("scancel {job}_3")).succeeds();
    cluster.run(&format!("scontrol release {job}_[1,2,4]")).succeeds();
    Run::from(waiting.wait_with_output().unwrap()).exits(0, &["1 shard missing: resubmitted 3 as"]);
    assert_eq!(folder.read(table), local);
    assert!(folder.read("page.html").contains("Over 14 points"));
    assert!(folder.read(&format!("{table}.sweep/shard-3.log")).contains("wrote 14 points"));
}
