//! LogGOPSim's queue statistics and dot networks.

use std::fs;

use crate::support::{Folder, in_repository};

#[test]
fn qstat_gives_the_depth_and_time_of_each_search() {
    // Rank 1 posts tags 1 and 2 at once, and tags 4 and 3 after 100 us. Rank 0 sends 2, 3, 4 and 1.
    let goal = "num_ranks 2
        rank 0 {
          a: send 1b to 1 tag 2\n b: send 1b to 1 tag 3\n c: send 1b to 1 tag 4\n d: send 1b to 1 tag 1
          b requires a\n c requires b\n d requires c
        }
        rank 1 {
          a: recv 1b from 0 tag 1\n b: recv 1b from 0 tag 2\n w: calc 100000
          c: recv 1b from 0 tag 4\n d: recv 1b from 0 tag 3
          b irequires a\n w requires a\n c requires w\n d requires c
        }";
    let folder = Folder::new().with("a.goal", goal);
    folder.run("run -f a.goal -L 1000 -o 100 -g 10 --qstat q").succeeds();
    // Message k arrives at (k + 1) o + L. The calc starts when the last has been taken in.
    for (file, rank_0, rank_1) in [
        ("rq-max", "0", "2"),
        ("rq-hit", "", "2,1100 1,1400 "),
        ("rq-miss", "", "1,1200 1,1300 "),
        ("uq-max", "0", "2"),
        ("uq-hit", "", "2,101500 1,101500 "),
        ("uq-miss", "", "0,0 0,0 "),
    ] {
        assert_eq!(
            folder.read(&format!("q-{file}.data")),
            format!("{rank_0}\n{rank_1}\n"),
            "{file}"
        );
    }
    folder.run("run a.goal --topo h100 --qstat f").succeeds();
    assert_eq!([folder.read("f-rq-max.data"), folder.read("f-uq-max.data")], ["0\n2\n"; 2]);
}

fn two_switches() -> String {
    fs::read_to_string(in_repository("goal/two-switches.dot")).unwrap()
}

/// Ranks 0 and 1 each send 10 kB across the switches.
const CROSSING: &str = "num_ranks 4
    rank 0 { s: send 10000b to 2 }\n rank 1 { s: send 10000b to 3 }
    rank 2 { r: recv 10000b from 0 }\n rank 3 { r: recv 10000b from 1 }";

#[test]
fn messages_follow_the_routes_of_a_dot_network_and_share_its_links() {
    let one_each = two_switches().replace("\"H3,H4\"];", "\"H3\"];\n S1 -> S2 [comment = H4];");
    let unused = two_switches().replace("\"H3,H4\"];", "\"H3,H4\"];\n S1 -> S2 [comment = \"\"];");
    let detour = two_switches().replace("\"H3,H4\"];", "H3]; S1 -> S3 -> S2 [comment = H4];");
    let spread =
        "graph { H1 -- a; H2 -- a; H3 -- b; H4 -- b; a -- c -- b; a -- d -- b }".to_owned();
    let strict = "strict graph { H1 -- a; H2 -- a; H3 -- b; H4 -- b; a -- b -- a }".to_owned();
    for (dot, sharing) in
        [(two_switches(), 2), (one_each, 1), (unused, 2), (detour, 1), (spread, 1), (strict, 2)]
    {
        let folder = Folder::new().with("a.goal", CROSSING).with("net.dot", &dot);
        let run =
            "run -f a.goal -n simple --network-file net.dot -L 1000 -o 100 -G 1 --format json";
        let makespan = folder.run(run).json()["makespan_ns"].as_f64().unwrap();
        // 2 o + L, and a byte per nanosecond on the shared link.
        assert!((makespan - f64::from(1200 + 10_000 * sharing)).abs() <= 2.0, "{makespan}: {dot}");
    }
}

#[test]
fn an_imported_dot_network_runs_as_the_flag_does() {
    let folder = Folder::new().with("a.goal", CROSSING).with("net.dot", two_switches());
    folder.run("topo import net.dot --out net.toml").succeeds();
    let ranks =
        |flags| folder.run(&format!("run a.goal {flags} --format json")).json()["ranks"].clone();
    assert_eq!(ranks("--topo net.toml"), ranks("--network-file net.dot"));
    assert_eq!(ranks("-n LogGP --network-file net.dot"), ranks(""));
}

#[test]
fn a_broken_dot_network_is_refused_at_its_line() {
    for (right, wrong, phrases) in [
        ("\"H3,H4\"", "\"H3\"", ["net.dot:5", "from H1 to H4 has no edge to take at S1"]),
        ("\"H3,H4\"", "\"H3,H5\"", ["net.dot:13", "H5"]),
        ("S2 -> H4", "S2 -> S1", ["net.dot:12", "in a circle"]),
        ("S2 -> H4", "S2 -> ;", ["net.dot:12", "not a node"]),
        ("}", "", ["net.dot", "closing"]),
    ] {
        let folder = Folder::new().with("net.dot", two_switches().replace(right, wrong));
        folder.run("topo import net.dot").exits(2, &phrases);
    }
}
