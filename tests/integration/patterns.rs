//! Schedgen's patterns, in memory and through `gen`.

use std::collections::BTreeSet;

use crate::support::{Folder, Run, shared, simgoal};

pub(crate) fn finish_times(run: Run) -> Vec<f64> {
    let result = run.json();
    result["ranks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|rank| rank["finish_ns"].as_f64().unwrap())
        .collect()
}

/// A send in GOAL text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sent {
    pub(crate) from: u32,
    pub(crate) to: u32,
    pub(crate) bytes: u64,
}

pub(crate) fn sends(run: Run) -> Vec<Sent> {
    let (mut from, mut all) = (0, Vec::new());
    for line in run.succeeds().stdout.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["rank", rank, _] => from = rank.parse().unwrap(),
            [_, "send", size, _, to, ..] => {
                let bytes = size.trim_end_matches('b').parse().unwrap();
                all.push(Sent { from, to: to.parse().unwrap(), bytes });
            }
            _ => {}
        }
    }
    all
}

#[test]
fn finish_times_are_those_of_schedgens_files() {
    let Some(expected) = shared("data/goal/expected.csv") else { return };
    let mut compared = 0;
    for row in csv::Reader::from_path(expected).unwrap().records().map(Result::unwrap) {
        let file = row[0]
            .strip_prefix("schedgen/")
            .and_then(|file| file.strip_suffix(".goal")?.split_once('-'));
        let Some((name, ranks)) = file.filter(|&(name, _)| name != "sweep3d" && &row[2] == "ok")
        else {
            continue;
        };
        let options = "--size 4096 --nway 2 --segmentsize 1024 --format json";
        let run = simgoal(&format!("--pattern {name} --ranks {ranks} {options} {}", &row[1]));
        let times: Vec<f64> = row[3].split(' ').map(|time| time.parse().unwrap()).collect();
        assert_eq!(finish_times(run), times, "{name} on {ranks} with {}", &row[1]);
        compared += 1;
    }
    assert_eq!(compared, 76);
}

#[test]
fn a_written_pattern_takes_the_same_time() {
    let folder = Folder::new();
    for pattern in [
        "chained_dissem --ranks 13",
        "resnet --ranks 6",
        "linear_alltoallv --ranks 5 --size 1M --seed 4",
        "halo --grid 16.16.16.24 --mpi 1.2.2.3 --node-block 1.2.2.1 --action staggered --overlap",
    ] {
        let in_memory = finish_times(folder.run(&format!("--pattern {pattern} --format json")));
        for file in ["a.goal", "a.bin"] {
            folder.run(&format!("gen --pattern {pattern} --out {file}")).succeeds();
            assert_eq!(
                finish_times(folder.run(&format!("{file} --format json"))),
                in_memory,
                "{pattern}"
            );
        }
    }
}

#[test]
fn the_root_trades_places_with_rank_0() {
    for name in ["binarytreebcast", "binomialtreereduce", "pipelinedringdep", "linbarrier"] {
        let times = |root| {
            finish_times(simgoal(&format!(
                "--pattern {name} --ranks 7 --root {root} --format json"
            )))
        };
        let (mut expected, mut moved) = (times(0), times(5));
        assert_eq!(moved[5], expected[0], "{name}");
        expected.sort_by(f64::total_cmp);
        moved.sort_by(f64::total_cmp);
        assert_eq!(moved, expected, "{name}");
    }
}

#[test]
fn chained_disseminations_take_five_times_one() {
    let time =
        |pattern| simgoal(&format!("--pattern {pattern} --ranks 8 --format json")).makespan_ns();
    assert_eq!(time("chained_dissem"), 5.0 * time("dissemination --size 10000"));
}

#[test]
fn a_bisection_pairs_every_rank_as_its_seed_says() {
    let drawn = |flags| sends(simgoal(&format!("gen --pattern random_bisect --ranks 64 {flags}")));
    let pairs = drawn("--seed 1");
    let ranks: BTreeSet<u32> = pairs.iter().flat_map(|sent| [sent.from, sent.to]).collect();
    assert_eq!((pairs.len(), ranks.len()), (32, 64));
    assert_eq!(pairs, drawn("--seed 1 --threads 1"));
    assert_ne!(pairs, drawn("--seed 2"));
}

#[test]
fn only_the_incast_and_the_outcast_have_the_full_size() {
    let flags = "--ranks 6 --size 8000 --root 2 --a2av-skew-ratio 10 --outcast";
    for sent in sends(simgoal(&format!("gen --pattern linear_alltoallv {flags}"))) {
        let expected = if sent.to == 2 || sent.from == 3 { 8000..=8000 } else { 1..=800 };
        assert!(expected.contains(&sent.bytes), "{sent:?}");
    }
}

#[test]
fn what_cannot_be_built_is_refused_with_a_value_that_can() {
    for (flags, phrases) in [
        ("allreduce_recdoub --ranks 13", ["power of two", "--ranks 16"]),
        ("gather --ranks 4 --root 4", ["does not exist", "0 to 3"]),
        ("gather", ["needs a number of ranks", "--ranks 8"]),
        ("pipelinedring --ranks 4 --segmentsize 0", ["empty", "--segmentsize 1024"]),
        ("pipelinedring --ranks 4 --size 1G", ["past the limit", "--segmentsize 1MiB"]),
        ("linear_alltoall --ranks 4000000", ["past the limit", "--max-operations"]),
    ] {
        let run = simgoal(&format!("gen --pattern {flags}")).exits(2, &phrases);
        assert_eq!(run.stdout, "");
    }
}

#[test]
fn an_option_without_effect_is_pointed_out() {
    simgoal("--ptrn linbarrier --commsize 4 --datasize 8 --nway 2")
        .exits(0, &["--size has no", "--nway has no"]);
}
