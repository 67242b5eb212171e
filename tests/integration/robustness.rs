//! Runs that are cut short or far too large end cleanly, and leave no half-written file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use crate::support::{Folder, Run};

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
    ] {
        within_2_gib(&line).exits(2, &[phrase]);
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
        .shell(&format!("trap '' XFSZ; ulimit -f 64; simgoal {LARGE_PATTERN} --out a.goal"))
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

#[test]
fn an_interrupt_leaves_no_file() {
    let folder = Folder::new();
    let mut child = folder.command(&format!("{LARGE_PATTERN} --out a.goal")).spawn().unwrap();
    while folder.names().is_empty() && child.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    Command::new("bash").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGINT));
    assert_eq!(folder.names(), [""; 0]);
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
