//! `--report`: a page says what the terminal does, and is safe to pass on.

mod browser;
mod hostile;
mod large;

use std::fs;

use crate::support::{Folder, in_repository, quoted};

fn with_examples() -> Folder {
    let folder = Folder::new();
    folder.shell(&format!("cp -r {} .", quoted(in_repository("goal")))).succeeds();
    folder
}

/// With one space between words, and the terminal's name for microseconds.
fn squeezed(text: &str) -> String {
    text.replace('µ', "u").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn every_kind_of_page_agrees_with_the_terminal_and_repeats() {
    let lines = [
        "--pattern alltoall --size 8MiB --topo mi300x --nodes 2",
        "run goal/profile --topo h100 --nodes 2",
        "explain goal/gather.goal --topo h100 --set link.gpu3.slowdown=20",
        "predict allreduce --topo h100 --nodes 2 -f 16 -n 20",
        "predict allgather --topo h100 -f 64 --all-algorithms --bound",
        "predict goal/msccl-allreduce.xml --topo mi300x -f 16",
        "train --plan goal/llama3-8b.toml --topo h100",
        "train --model llama3-8b --gpus 16 --search --top 5 --topo h100",
        "diagnose --measured goal/host-pairs.csv --topo h100",
        "diagnose --measured goal/rccl-tests-allreduce.txt --topo mi300x",
        "sweep goal/gather.goal --vary topo=h100,mi300x --vary nodes=1,2,4 --format text",
        "sweep goal/pingpong.goal --vary L=1us:8us:+1us --vary o=1:8:+1 --format text",
        "validate --measured goal/timings.csv --topo h100",
        "calibrate --measured goal/osu-two-nodes.txt --out fitted.toml",
    ];
    let folder = with_examples();
    let page =
        |line: &str| (folder.shell(&format!("rm -f page.html; {line}")), folder.read("page.html"));
    let (runs, pages): (Vec<_>, Vec<_>) =
        lines.iter().map(|line| page(&format!("simgoal {line} --report page.html"))).unzip();
    let Some(seen) = browser::open(&pages) else { return };
    for (((line, run), seen), original) in lines.iter().zip(runs).zip(seen).zip(pages) {
        let plain = folder.run(line);
        assert_eq!((plain.status, &plain.stdout), (run.status, &run.stdout), "{line}");
        assert!(seen.figures > 0 && seen.rows.len() > 1 && seen.answer.ends_with('.'), "{line}");
        let printed: Vec<String> = run.stdout.lines().map(squeezed).collect();
        for row in seen.rows.iter().map(|row| squeezed(row)) {
            if run.stdout.contains("size (B)") {
                // nccl-tests' table has other units on a page, but for its rates and methods.
                let shared = Vec::from_iter(row.split(' ').skip(4).take(4)).join(" ");
                assert!(printed.iter().any(|it| it.contains(&shared)), "{line}: {row}");
            } else {
                assert!(printed.contains(&row), "{line}: {row}");
            }
        }
        let warnings = run.stderr.lines().filter_map(|it| it.strip_prefix("warning: "));
        let warnings = Vec::from_iter(warnings.map(|it| squeezed(&it.replace('`', ""))));
        assert_eq!(Vec::from_iter(seen.warnings.iter().map(|it| squeezed(it))), warnings);
        assert!(page(&seen.command).1 == original, "{}", seen.command);
    }
}

#[test]
fn the_answer_and_the_topology_are_those_of_the_run() {
    let goal = "num_ranks 2\nrank 0 { send 1001b to 1 }\nrank 1 { recv 1001b from 0 }\n";
    let folder = Folder::new().with("a.goal", goal);
    folder.run("a.goal -L 3us -o 1us -G 2 --report flat.html").succeeds();
    let job = "--pattern allreduce --size 64M --nodes 2 --format json";
    let slow = format!("{job} --topo h100 --set network.bandwidth=10Gb/s --report slow.html");
    let makespan = folder.run(&slow).makespan_ns();
    folder.run("sweep a.goal -o 1us -G 2 --vary L=5us,3us,9us --report sweep.html").succeeds();
    let pages = ["flat.html", "slow.html", "sweep.html"].map(|name| folder.read(name));
    let Some(seen) = browser::open(&pages) else { return };
    // o + L + 1000 G + o
    assert_eq!(squeezed(&seen[0].answer), "The run is predicted to take 7 us on 2 ranks.");
    assert!(squeezed(&seen[2].answer).ends_with("from 7 us (L = 3 us) to 13 us (L = 9 us)."));
    assert!(seen[1].text.contains(r#"changed for this: class.network.bandwidth = "10Gb/s""#));
    let folder = folder.with("copy.toml", &seen[1].topologies[0]);
    assert_eq!(folder.run(&format!("{job} --topo copy.toml")).makespan_ns(), makespan);
    assert!(folder.run(&format!("{job} --topo h100")).makespan_ns() < makespan / 2.0);
}

#[test]
fn a_calibration_in_place_shows_the_topology_before_and_after() {
    let folder = with_examples();
    folder.shell("simgoal topo show mi300x --toml > m.toml").succeeds();
    let before = folder.read("m.toml");
    let fit = "calibrate --measured goal/rccl-tests-allreduce.txt --topo m.toml --out m.toml";
    folder.run(&format!("{fit} --report fit.html")).succeeds();
    let Some(seen) = browser::open(&[folder.read("fit.html")]) else { return };
    assert_eq!(seen[0].topologies, [before, folder.read("m.toml")]);
}

#[test]
fn a_sweep_in_parts_has_one_page_once_it_is_whole() {
    let folder = with_examples();
    let sweep = |flags| folder.run(&format!("sweep goal/pingpong.goal --vary L=1:9:+1 {flags}"));
    sweep("--out t.csv --shard 1/2 --report t.html").exits(2, &["--report", "--shard"]);
    sweep("--out t.csv --slurm --no-wait --report t.html").exits(2, &["--report", "--no-wait"]);
    sweep("--out t.csv --shard 1/2").succeeds();
    sweep("--out t.csv --merge --report t.html").exits(1, &["missing"]);
    // What Slurm runs for `--slurm --report t.html`. The command that waits writes the page.
    sweep("--out t.csv --slurm --slurm-task 2/2 --report t.html").exits(0, &["wrote 9 points"]);
    assert!(!folder.path("t.html").exists());
    for flags in ["--out t.csv --merge --report t.html", "--out t.csv --report t.html"] {
        sweep(flags).succeeds();
        assert!(folder.read("t.html").contains("Over 9 points"));
        fs::remove_file(folder.path("t.html")).unwrap();
    }
}

#[test]
fn a_run_that_fails_leaves_the_old_page() {
    let folder = with_examples();
    folder.run("goal/gather.goal --report page.html").succeeds();
    let page = folder.read("page.html");
    folder.run("goal/deadlock.goal --report page.html").exits(1, &[]);
    assert_eq!(folder.read("page.html"), page);
}

#[test]
fn the_styles_of_a_fragment_touch_nothing_outside_it() {
    let styles = fs::read_to_string(in_repository("src/report/page/report.css")).unwrap();
    let rules = styles.split('}').filter_map(|rule| rule.split_once('{'));
    let selectors: Vec<&str> = rules.flat_map(|rule| rule.0.split(',')).map(str::trim).collect();
    assert!(!selectors.is_empty());
    assert_eq!(selectors.iter().find(|it| it.split(' ').next() != Some(".simgoal")), None);
}
