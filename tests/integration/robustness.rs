//! Runs that are cut short or far too large end cleanly, and leave no half-written file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use libc::{SIGHUP, SIGINT, SIGTERM};

use crate::support::{BINARY, Folder, Run, in_repository, quoted};

const LARGE_PATTERN: &str = "gen --pattern linear_alltoall --ranks 10000 --size 8";

fn within_2_gib(line: &str) -> Run {
    Folder::new().shell(&format!("ulimit -v 2097152; {line} --threads 2"))
}

#[test]
fn jobs_past_the_limits_are_refused_within_2_gib() {
    let nested = |open: &str| format!("yes '{open}' | head -n 1000000 | tr -d '\\n'");
    for (line, phrase) in [
        ("echo num_ranks 4000000000 | simgoal -".to_owned(), "--max-ranks"),
        ("simgoal --pattern linear_alltoall --ranks 10000000 --size 8".to_owned(), "--max-ranks"),
        (
            "simgoal --pattern linear_alltoall --ranks 1000000 --size 8".to_owned(),
            "--max-operations",
        ),
        (
            "simgoal --pattern alltoall --ranks 1000000 --size 1GiB --topo h100".to_owned(),
            "--max-operations",
        ),
        (format!("({}) >a.xml; simgoal a.xml", nested("<algo>")), "--max-nesting"),
        (format!("(echo '{{\"gpus\":'; {}) >a.json; simgoal a.json", nested("[")), "--max-nesting"),
        ("simgoal /dev/zero".to_owned(), "longer than"),
        ("simgoal predict alltoall --topo h100 --ranks 4000000".to_owned(), "--max-operations"),
        (
            "simgoal check --pattern alltoall --topo h100 --nodes 500000 --size 1G".to_owned(),
            "--max-operations",
        ),
        (
            "yes junk | simgoal sweep - --vary L=1,2 --max-document-size 1M".to_owned(),
            "no schedule",
        ),
        ("simgoal topo show h100 --nodes 1000000".to_owned(), "--max-ranks"),
        ("simgoal topo show h100 --nodes 2 --max-ranks 8".to_owned(), "--max-ranks"),
        (r"printf '\x7f\x10\0\0\0\0\0\0\0\0\x40\0\0\0' | simgoal -".to_owned(), "header claims"),
        (
            "gzip </dev/zero | simgoal topo import - --max-document-size 1M".to_owned(),
            "limit of 1 MiB",
        ),
        ("yes 'calc 1' | gzip | simgoal - --max-input-size 1M".to_owned(), "--max-input-size"),
        (
            "(echo num_ranks 1; yes '# endless') | simgoal - --max-document-size 1M".to_owned(),
            "blanks and comments",
        ),
    ] {
        within_2_gib(&line).exits(2, &[phrase]);
    }
}

#[test]
fn short_files_that_stand_for_huge_inputs_are_refused_within_2_gib() {
    let repeated = |text: &str, count: u32| format!("yes '{text}' | head -n {count} | tr -d '\\n'");
    let (import, validate) = ("topo import - --preset h100", "validate --measured - --topo h100");
    let kernel = r#"{"ph": "X", "cat": "kernel", "name": "nccl", "ts": &, "dur": 1, "args":
        {"Collective name": "barrier", "Group size": 1000000, "Process Group Name": &}},"#;
    let trace = format!(
        r#"echo '{{"distributedInfo": {{"world_size": 2}}, "traceEvents": [';
        seq 1000 | sed 's/.*/{}/'; echo '{{}}]}}'"#,
        kernel.replace('\n', "")
    );
    let shared_comment = format!(
        "printf 'digraph {{ edge [comment = \"'; {}; echo '\"]'; {}; echo }}",
        repeated("H1 ", 30_000),
        repeated("H1 -> S;", 30_000)
    );
    for (input, command, phrase) in [
        ("echo 'SwitchName=a Nodes=n[1-2000000]'".to_owned(), import, "past the limit"),
        (format!("echo graph; {}", repeated("{", 100_000)), import, "nested too deeply"),
        (shared_comment, import, "comments that edges share"),
        (repeated("[1]", 1_000_000), validate, "no measurements"),
        (repeated("0,", 9_000_000), "train --model - --topo h100", "over 16 MiB"),
        (trace, "run -", "the job has 2 ranks"),
    ] {
        within_2_gib(&format!("({input}) | simgoal {command}")).exits(2, &[phrase]);
    }
}

#[test]
fn an_overlong_line_is_an_error_on_any_number_of_threads() {
    let blanks = "head -c 20000000 /dev/zero | tr '\\0' ' '";
    let first_block = "printf 'num_ranks 2\\nrank 0 {\\n}\\nrank 1 {\\n'";
    for (filter, threads) in [("cat", 1), ("cat", 2), ("gzip -1", 2)] {
        let line = format!("({first_block}; {blanks}) | {filter} | simgoal - --threads {threads}");
        Folder::new().shell(&line).exits(2, &["a line is longer than 16 MiB", ":5"]);
    }
}

#[test]
fn running_out_of_memory_is_an_error() {
    let line =
        "ulimit -v 400000; simgoal --pattern linear_alltoall --ranks 10000 --size 8 --threads 1";
    Folder::new().shell(line).exits(2, &["out of memory"]);
}

#[test]
fn a_full_disk_is_an_error_and_keeps_the_old_file() {
    let folder = Folder::new().with("a.goal", "old");
    folder
        .shell(&format!("ulimit -f 64; simgoal {LARGE_PATTERN} --out a.goal"))
        .exits(2, &["cannot write a.goal"]);
    assert_eq!(
        (folder.names(), folder.read("a.goal")),
        (vec!["a.goal".to_owned()], "old".to_owned())
    );
    folder
        .shell("simgoal --pattern gather --ranks 4 --size 8 >/dev/full")
        .exits(2, &["cannot write standard output"]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    for line in [LARGE_PATTERN, "--pattern gather --ranks 50000 --size 8 --format json"] {
        assert_eq!(
            Folder::new().shell(&format!("simgoal {line} | head -n 1")).succeeds().stderr,
            ""
        );
    }
}

/// Sends `signals` in turn to a process that is writing a file, and gives the one that ended it.
fn ended_by(ignored: &str, signals: &[i32]) -> Option<i32> {
    let folder = Folder::new();
    let mut command = Command::new("env");
    command.args(["--default-signal", &format!("--ignore-signal={ignored}"), BINARY]);
    command.args(LARGE_PATTERN.split(' ')).arg("--out").arg(folder.path("a.goal"));
    let mut child = command.spawn().unwrap();
    while folder.names().is_empty() && child.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    for signal in signals {
        folder.shell(&format!("kill -{signal} {}", child.id())).succeeds();
    }
    let ending = child.wait().unwrap().signal();
    assert_eq!(folder.names(), [""; 0]);
    ending
}

#[test]
fn a_signal_leaves_no_file() {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        assert_eq!(ended_by("USR1", &[signal]), Some(signal));
    }
}

#[test]
fn a_signal_that_the_caller_ignores_stays_ignored() {
    assert_eq!(ended_by("HUP,INT", &[SIGHUP, SIGINT, SIGTERM]), Some(SIGTERM));
}

#[test]
fn a_pipe_reads_like_a_file() {
    let folder = Folder::new();
    for (file, line) in [
        ("gather.goal", "sweep {} --vary L=1,2"),
        ("msccl-allreduce.xml", "run {} --size 1M"),
        ("mscclpp-allreduce.json", "check {}"),
        ("training-step.log", "run {}"),
        ("exchange.4711.node1.bin", "run {}"),
        ("pcie-servers.toml", "predict allreduce -e 8 --topo {}"),
    ] {
        let path = quoted(in_repository("goal").join(file));
        let output = |input: &str| {
            let line = format!("simgoal {} --format csv <{path}", line.replace("{}", input));
            folder.shell(&line).succeeds().stdout
        };
        assert_eq!(
            [output("-"), output(&format!("<(gzip <{path})"))],
            [output(&path), output(&path)],
            "{file}"
        );
    }
    folder.shell("simgoal sweep --vary input=<(echo num_ranks 1)").exits(2, &["is a pipe"]);
}

#[test]
fn a_journal_that_names_no_shard_is_refused() {
    let sweep = "simgoal sweep --pattern gather --ranks 2 --size 8 --vary L=1,2 --out a.csv";
    let damage = r#"sed -i 's/"count":2/"count":0/' a.csv.sweep/shard-*"#;
    let line = format!("{sweep} --shard 1/2 && {damage} && {sweep} --merge");
    Folder::new().shell(&line).exits(2, &["not a shard", "shard-1-of-2.jsonl:1"]);
}

#[test]
fn any_file_name_will_do() {
    let folder = Folder::new();
    for name in [&b"with space's \"quotes\".txt"[..], b"no-extension", b"a.xml", b"caf\xe9.goal"] {
        let path = folder.path("").join(OsStr::from_bytes(name));
        std::fs::write(&path, "num_ranks 1\nrank 0 { calc 7 }").unwrap();
        let run: Run = folder.command("--format json").arg(path).output().unwrap().into();
        assert_eq!(run.makespan_ns(), 7.0);
    }
}
