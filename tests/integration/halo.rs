//! Grid's halo exchange, the plain stencil, and the ranking of process grids.

use crate::patterns::{Sent, sends};
use crate::support::{Folder, simgoal};

/// Only bytes cost time, a nanosecond each.
const BYTES_ONLY: &str = "-L 0 -o 0 -g 0 -G 1 -S 1G --format json";
const NO_OVERHEAD: &str = "--call-time 0 --face-rate 1e12GB/s";

fn packets(flags: &str) -> Vec<Sent> {
    let all = sends(simgoal(&format!("gen --pattern {flags}")));
    all.into_iter().filter(|sent| sent.bytes > 0).collect()
}

fn of_rank(packets: &[Sent], rank: u32) -> Vec<Sent> {
    packets.iter().copied().filter(|sent| sent.from == rank).collect()
}

/// Sizes are `face sites * Ls * site bytes / checkerboards`; the first two totals are in a log of Tursa.
#[test]
fn messages_are_those_of_the_worked_examples() {
    let (dwf12, staggered) = ("--action dwf --ls 12 --checkerboard", "--action staggered");
    for (lattice, processes, per_node, flags, more, (count, off_node, bytes)) in [
        ("64.64.64.256", "2.2.2.8", 4, "--action dwf", "--ls 16", (8, 4, 201_326_592)),
        ("64.64.64.256", "2.2.2.8", 4, "--action dwf", "--checkerboard", (8, 4, 100_663_296)),
        ("48.48.48.72", "2.2.2.3", 6, "--action dwf", "--overlap", (8, 4, 84_934_656)),
        ("32.128.128.128", "1.4.4.4", 4, dwf12, "", (6, 4, 56_623_104)),
        ("32.128.128.128", "1.4.4.4", 4, dwf12, "--compress", (6, 4, 56_623_104 / 2)),
        ("256.128.128.128", "8.4.4.4", 8, dwf12, "--precision fp64", (8, 5, 150_994_944)),
        ("16.32.32.32", "1.2.2.2", 8, "--action wilson", "--checkerboard", (6, 0, 589_824)),
        ("32.128.128.128", "1.4.4.4", 4, staggered, "--checkerboard", (18, 12, 7_077_888)),
        ("16.16.32.32", "1.1.2.4", 4, "--action wilson", "--precision fp64", (4, 1, 1_179_648)),
        ("8.8.8.16", "1.1.1.8", 1, staggered, "--precision fp64", (6, 6, 147_456)),
    ] {
        let machine = format!("--ranks-per-node {per_node}");
        let all =
            packets(&format!("halo --grid {lattice} --mpi {processes} {flags} {more} {machine}"));
        for rank in 0..=all.last().unwrap().from {
            let own = of_rank(&all, rank);
            let leaving = own.iter().filter(|sent| sent.to / per_node != rank / per_node).count();
            let total: u64 = own.iter().map(|sent| sent.bytes).sum();
            assert_eq!(
                (own.len(), leaving, total),
                (count, off_node, bytes),
                "{processes} {flags}"
            );
        }
    }
}

#[test]
fn a_far_point_is_sent_past_the_neighbour() {
    let all = packets("halo --grid 8.8.8.16 --mpi 1.1.1.8 --action staggered");
    // The hops are +1, -1, +1, +2, -2, -1, and a packet goes against its hop.
    assert_eq!(of_rank(&all, 4).iter().map(|sent| sent.to).collect::<Vec<_>>(), [3, 5, 3, 2, 6, 5]);
}

#[test]
fn blocks_follow_the_ranks_that_share_a_node() {
    let all = packets(
        "halo --grid 16.16.16.16 --mpi 1.1.4.4 --topo h100 --nodes 4 --placement round-robin",
    );
    assert_eq!(all.iter().filter(|sent| sent.from % 4 == sent.to % 4).count(), all.len() / 2);
}

#[test]
fn overlap_hides_the_shorter_of_transfers_and_interior() {
    let time = |flags: &str| {
        let halo = "--pattern halo --grid 8.8.8.32 --mpi 1.1.1.4 --simd 16 --precision fp64 --surface-time 2";
        simgoal(&format!("{halo} {NO_OVERHEAD} {BYTES_ONLY} {flags}")).makespan_ns()
    };
    // Two faces of 8^3 sites. Of 8^4 sites, a quarter lie on them, and a 32nd of the terms.
    let (transfers, sites) = (2.0 * (512.0 * 96.0 - 1.0), 4096.0);
    let exterior = 2.0 * sites / 4.0;
    assert_eq!(time("--site-time 1"), transfers + sites);
    assert_eq!(time("--site-time 1 --overlap"), transfers + exterior);
    assert_eq!(time("--site-time 100 --overlap"), 100.0 * sites * 31.0 / 32.0 + exterior);
    let sequential = transfers + sites * 31.0 / 32.0 + exterior;
    assert_eq!(time("--site-time 1 --overlap --comms-sequential"), sequential);
    assert_eq!(time("--site-time 1 --steps 3"), 3.0 * (transfers + sites));
}

#[test]
fn sequential_packets_each_pay_the_latency() {
    let halo = "--pattern halo --grid 8.8.8.8 --mpi 2.2.2.2 --site-time 0 -L 1000 -o 0 -g 0 -G 0";
    let time =
        |flags| simgoal(&format!("{halo} {NO_OVERHEAD} {flags} --format json")).makespan_ns();
    assert_eq!(time("--comms-concurrent"), 1000.0);
    assert_eq!(time("--comms-sequential"), 8000.0);
    assert_eq!(time("--comms-sequential --comms-threads 4"), 2000.0);
}

#[test]
fn faces_are_priced_by_the_bytes_that_their_kernels_touch() {
    let free = "--site-time 0 --call-time 0 --face-rate 1GB/s -L 0 -o 0 -g 0 -G 0 --format json";
    let time =
        |flags| simgoal(&format!("--pattern halo --grid 16.16.16.16 {flags} {free}")).makespan_ns();
    let face = 4096.0 * 48.0;
    // Gathering touches 3 faces' worth. Where vectors are split it is 6, and merging 4.
    assert_eq!(time("--mpi 2.1.1.1"), 2.0 * 3.0 * face);
    assert_eq!(time("--mpi 1.1.1.2"), 2.0 * 10.0 * face);
    // Eight planes are gathered, and two of them copied.
    assert_eq!(time("--mpi 2.1.1.1 --action staggered"), (8.0 + 2.0) * 2.0 * face / 2.0);
}

#[test]
fn barriers_do_not_wait_behind_packets() {
    let halo =
        "--pattern halo --grid 32.32.32.64 --mpi 1.1.2.4 --action dwf --overlap --surface-time 0";
    for machine in ["--topo gh200", "--topo gh200 --shm-mpi 0", "--node-block 1.1.2.2 -G 0.04"] {
        let time = simgoal(&format!("{halo} {NO_OVERHEAD} --site-time 1 {machine} --format json"))
            .makespan_ns();
        let interior = 32.0 * 32.0 * 16.0 * 16.0 * 16.0 * (1.0 - 2.0 * 2.0 / (4.0 * 16.0));
        assert!((interior..interior + 30_000.0).contains(&time), "{time} on {machine}");
    }
}

#[test]
fn a_nic_is_kept_busy_though_neighbours_lie_at_different_distances() {
    let halo = format!(
        "halo --grid 16.16.16.256 --site-bytes 3000 --site-time 0 {NO_OVERHEAD} --mpi 1.1.1.8"
    );
    for pattern in [&halo, "stencil --mpi 8 --size 12288000"] {
        let machine = "--topo gh200 --nodes 8 --set network.nodes_per_leaf=4 --set network.bandwidth=10GB/s --set network.efficiency=1";
        let time = simgoal(&format!("--pattern {pattern} {machine} --format json")).makespan_ns();
        assert!((time / (2.0 * 1_228_800.0) - 1.0).abs() < 0.02, "{time}");
    }
}

#[test]
fn a_lattice_that_does_not_fit_is_refused_with_one_that_does() {
    for (flags, phrases) in [
        ("halo --grid 16.16.16.32 --mpi 1.1.1.3", ["does not divide", "--grid 16.16.16.33"]),
        ("halo --grid 6.6.6.32 --mpi 4.1.1.1", ["does not divide", "--mpi 1.1.1.4"]),
        ("halo --grid 6.8.8.8 --mpi 2.1.1.1 --checkerboard", ["even", "--grid 8.8.8.8"]),
        ("halo --grid 8.8.8.8 --mpi 2.2.2.2 --ranks 8", ["not 8", "--ranks 16"]),
        ("halo --grid 8.8.8.24 --mpi 1.2.2.3 --topo h100", ["equal nodes", "--ranks-per-node 6"]),
        ("halo --grid 8.8.8.14 --mpi 1.1.1.7 --topo h100", ["nodes of 7", "--node-block 1.1.1.7"]),
        ("halo --grid 8.8.8 --mpi 2.2.2", ["four dimensions", "stencil"]),
        ("stencil --grid 10.10 --mpi 3.2", ["does not divide", "--grid 12.10"]),
    ] {
        simgoal(&format!("gen --pattern {flags}")).exits(2, &phrases);
    }
}

#[test]
fn a_stencil_sends_to_every_neighbour() {
    for (flags, messages, bytes) in [
        ("--mpi 3.3.3 --size 10", 27 * 6, 27 * 6 * 10),
        ("--ranks 12 --dimensions 2 --size 10 --open-boundaries", 2 * (9 + 8), 340),
        ("--mpi 2.1.2 --size 10 --steps 3", 4 * 4 * 3, 480),
        // The cells round a box of 4 x 5 x 6.
        (
            "--mpi 3.3.3 --grid 12.15.18 --diagonals --overlap",
            27 * 26,
            27 * 8 * (6 * 7 * 8 - 4 * 5 * 6),
        ),
    ] {
        let result = simgoal(&format!("--pattern stencil {flags} --format json")).json();
        assert_eq!([&result["messages"], &result["bytes"]], [messages, bytes], "{flags}");
        assert_eq!(result["warnings"].as_array().unwrap().len(), 0);
    }
}

#[test]
fn a_stencil_computes_after_or_during_its_exchange() {
    let stencil = "--pattern stencil --mpi 4 --size 1001 --call-time 5000 --steps 2";
    let time = |flags| simgoal(&format!("{stencil} {BYTES_ONLY} {flags}")).makespan_ns();
    assert_eq!([time(""), time("--overlap")], [2.0 * (2000.0 + 5000.0), 2.0 * 5000.0]);
}

#[test]
fn every_process_grid_is_ranked_by_its_own_prediction() {
    let job = "--grid 16.16.16.32 --action dwf --overlap --topo gh200 --nodes 4 --format json";
    let result = simgoal(&format!("grids {job}")).json();
    let grids = result["grids"].as_array().unwrap();
    // Four factors of two fall on four dimensions in 7 choose 3 ways.
    assert_eq!(grids.len(), 35);
    let times = grids
        .iter()
        .map(|grid| (grid.get("objection").is_some(), grid["time_ns"].as_f64().unwrap()));
    assert!(times.is_sorted());
    let split = grids.iter().find(|grid| grid["mpi"] == "2.2.2.2").unwrap();
    assert_eq!(
        split["time_ns"],
        simgoal(&format!("--pattern halo --mpi 2.2.2.2 {job}")).json()["makespan_ns"]
    );
    // Each of four ranks sends both ways in z and in t.
    assert_eq!(split["off_node_bytes"], 4 * 2 * (8 * 8 * 16 + 8 * 8 * 8) * 16 * 48);
    simgoal("grids --grid 16.16.16.32 --topo gh200 --nodes 5")
        .exits(2, &["no process grid", "--nodes 4"]);
}

#[test]
fn a_fit_recovers_the_costs_behind_its_timings() {
    let machine = "--action dwf --topo gh200 --format json";
    let truth = "--site-time 0.3 --surface-time 0.1 --call-time 40us --face-rate 2500GB/s --set network.efficiency=0.6";
    let time = |lattice: &str, processes: &str, flags: &str| {
        simgoal(&format!("--pattern halo --grid {lattice} --mpi {processes} {flags} {machine}"))
            .makespan_ns()
    };
    let mut sheet =
        "\u{feff}Timings\r\nMPI grid;Global lattice;Overlap;Precision;Time (us)\r\n".to_owned();
    for (processes, ranks) in [("1.1.1.4", 1), ("1.1.4.4", 4)] {
        for (side, overlap) in [(8, false), (16, true), (32, false), (32, true)] {
            let lattice = format!("{side}.{side}.{}.{}", side * ranks, side * 4);
            let flags = format!("{truth} {}", if overlap { "--overlap" } else { "" });
            let microseconds =
                format!("{:.4}", time(&lattice, processes, &flags) / 1e3).replace('.', ",");
            sheet += &format!("{processes};{lattice};{overlap};FP32;{microseconds}\r\n");
        }
    }
    let folder = Folder::new().with("timings.csv", sheet + "1.1.1.4;8.8.8.32;0;fp64;1\r\n");
    let run =
        folder.run(&format!("grids --grid 48.48.48.48 --nodes 2 --measured timings.csv {machine}"));
    let result = run.exits(0, &["left out 1 row"]).json();
    let best = &result["grids"][0];
    let time_with = |flags| time("48.48.48.48", best["mpi"].as_str().unwrap(), flags);
    for predicted in
        [best["time_ns"].as_f64().unwrap(), time_with(result["fit"]["flags"].as_str().unwrap())]
    {
        assert!((predicted / time_with(truth) - 1.0).abs() < 0.03, "{predicted}");
    }
}

#[test]
fn a_timing_on_more_nodes_than_ranks_is_refused_at_its_line() {
    let sheet = "nodes,mpi_grid,global_lattice,time_us\n1000000,1.1.1.4,24.24.24.96,532.8\n";
    Folder::new()
        .with("timings.csv", sheet)
        .run("grids --grid 8.8.8.8 --nodes 1 --topo gh200 --measured timings.csv")
        .exits(2, &["timings.csv:2", "1000000 nodes are more than the 4 ranks"]);
}
