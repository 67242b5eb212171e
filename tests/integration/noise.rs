//! Traces of detours, jitter, stragglers and repeated runs.

use serde_json::Value;

use crate::patterns::finish_times;
use crate::support::{Folder, simgoal};

/// 100 ns in every 1000.
const TRACE: &str = "# start\tduration\n0\t100\n1000\t100\n2000.0\t100\n3000\t100\n";

/// A folder in which `a.goal` has `ranks` ranks, each with these calcs.
fn calcs(ranks: u32, count: usize, nanoseconds: u64) -> Folder {
    let block =
        |rank| format!("rank {rank} {{\n{}}}\n", format!("calc {nanoseconds}\n").repeat(count));
    let blocks: String = (0..ranks).map(block).collect();
    Folder::new().with("a.goal", format!("num_ranks {ranks}\n{blocks}")).with("noise.txt", TRACE)
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

#[test]
fn a_calc_takes_the_detours_within_it_and_the_rest_of_one_under_way() {
    let times =
        finish_times(calcs(2000, 1, 50_000).run("a.goal --noise-trace noise.txt --format json"));
    assert!(times.iter().all(|time| (55_000.0..55_100.0).contains(time)));
    let interrupted = times.iter().filter(|&&time| time > 55_000.0).count();
    assert!((150..250).contains(&interrupted), "{interrupted} of 2000 start in a detour");
}

#[test]
fn coscheduled_ranks_lose_the_same_time() {
    let folder = calcs(50, 1, 1500);
    let alike = |flag| {
        let times = finish_times(
            folder.run(&format!("a.goal --noise-trace noise.txt {flag} --format json")),
        );
        times.iter().all(|&time| time == times[0])
    };
    assert!(alike("--noise-cosched") && !alike(""));
}

#[test]
fn a_trace_reads_as_people_save_it() {
    let times = |trace: &[u8]| {
        let folder = calcs(4, 1, 1500).with("noise.txt", trace);
        finish_times(folder.run("a.goal --noise-trace noise.txt --format json"))
    };
    let wide: Vec<u8> =
        format!("\u{feff}{TRACE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let spreadsheet =
        "\u{feff}Node 7\r\nStart;Duration (ns)\r\n0;100\r\n;\r\n1e3;100\r\n2000;100\r\n3000;100";
    for saved in [&wide[..], spreadsheet.as_bytes(), TRACE.replace('\t', ", ").as_bytes()] {
        assert_eq!(times(saved), times(TRACE.as_bytes()));
    }
}

#[test]
fn a_bad_trace_is_refused_at_its_line() {
    for (trace, phrases) in [
        ("10 1\n5 1\n", ["noise.txt:2", "starts before"]),
        ("10 1\n20,5 1,5\n", ["noise.txt:2", "decimal comma"]),
        ("10 -1\n", ["noise.txt:1", "negative"]),
        ("start_us,length_us\n10,1\n", ["noise.txt:1", "times in us"]),
        ("# nothing\n", ["noise.txt", "no detour"]),
    ] {
        calcs(1, 1, 1)
            .with("noise.txt", trace)
            .run("a.goal --noise-trace noise.txt")
            .exits(2, &phrases);
    }
}

#[test]
fn jitter_has_the_stated_mean() {
    let folder = calcs(100, 200, 1000);
    for flags in ["10%", "100ns", "10% --jitter-shape uniform", "10% --jitter-shape pareto"] {
        let times = finish_times(folder.run(&format!("a.goal --jitter {flags} --format json")));
        let added = mean(&times) / 200.0 - 1000.0;
        assert!((90.0..110.0).contains(&added), "{added} ns a calc with {flags}");
    }
}

#[test]
fn just_the_stragglers_are_slow_on_either_kind_of_machine() {
    for flags in ["3", "15% --topo h100"] {
        let line = format!("a.goal --stragglers {flags} --straggler-slowdown 2.5 --format json");
        let mut times = finish_times(calcs(20, 2, 1000).run(&line));
        times.sort_by(f64::total_cmp);
        assert_eq!(times, [&[2000.0; 17][..], &[5000.0; 3]].concat());
    }
}

#[test]
fn both_overheads_of_a_message_are_lengthened() {
    let line = "--pattern scatter --ranks 2 --stragglers 100% --straggler-slowdown 3 --format json";
    // As in LogGOPSim, the message leaves after the overhead without its noise.
    assert_eq!(finish_times(simgoal(line)), [4500.0, 1500.0 + 2500.0 + 4500.0]);
}

#[test]
fn a_seed_fixes_repeated_runs_whatever_the_threads() {
    let folder = calcs(1, 1, 1);
    let run = |flags: &str| -> Value {
        let noise = "--noise-trace noise.txt --jitter 20% --stragglers 2 --runs 21";
        folder
            .run(&format!("--pattern dissemination --ranks 64 {noise} {flags} --format json"))
            .json()
    };
    let result = run("--seed 5");
    assert_eq!(result, run("--seed 5 --threads 1"));
    assert_ne!(result["runs"], run("--seed 6")["runs"]);

    let runs = &result["runs"];
    let mut times: Vec<f64> = serde_json::from_value(runs["makespans_ns"].clone()).unwrap();
    times.sort_by(f64::total_cmp);
    assert_eq!(
        [&runs["median_ns"], &runs["p90_ns"], &runs["max_ns"]],
        [times[10], times[18], times[20]]
    );
    assert_eq!(result["makespan_ns"], runs["median_ns"]);
}

#[test]
fn noise_that_makes_no_sense_is_refused() {
    for (flags, phrase) in [
        ("--runs 5", "without noise"),
        ("--noise-cosched", "--noise-trace"),
        ("--stragglers 9", "at most 4"),
        ("--jitter 0.05", "time or a share"),
    ] {
        simgoal(&format!("--pattern gather --ranks 4 {flags}")).exits(2, &[phrase]);
    }
}
