//! `simgoal predict`, and collectives as patterns.

use serde_json::Value;

use crate::support::{Folder, in_repository, quoted, simgoal};

const COLLECTIVES: [&str; 7] =
    ["allreduce", "allgather", "reducescatter", "alltoall", "broadcast", "reduce", "sendrecv"];

/// Each preset with the ratings, in GB/s, of a GPU's links to its peers and of a node's NICs.
const PRESETS: [(&str, f64, f64); 9] = [
    ("mi250x", 400.0, 100.0),
    ("mi300x", 448.0, 400.0),
    ("mi355x", 535.5, 400.0),
    ("a100", 300.0, 200.0),
    ("h100", 450.0, 400.0),
    ("h200", 450.0, 400.0),
    ("b200", 900.0, 400.0),
    ("gh200", 450.0, 100.0),
    ("gb200-nvl72", 900.0, 3600.0),
];

pub(crate) fn number(value: &Value, key: &str) -> f64 {
    value[key].as_f64().unwrap()
}

fn predict(line: &str) -> Vec<Value> {
    simgoal(&format!("predict {line} --format json")).json()["points"].as_array().unwrap().clone()
}

/// The row of one size.
pub(crate) fn at(size: &str, line: &str) -> Value {
    predict(&format!("{line} -b {size} -e {size}")).remove(0)
}

#[track_caller]
pub(crate) fn assert_near(value: f64, expected: f64, tolerance: f64, what: &str) {
    assert!((value / expected - 1.0).abs() <= tolerance, "{what}: {value}, and not {expected}");
}

fn assert_predicted_as_run(job: &str, size: &str) {
    let run = simgoal(&format!("run --pattern {job} --size {size} --format json")).makespan_ns();
    assert_near(number(&at(size, job), "time_ns"), run, 0.01, &format!("{job} of {size}"));
}

#[test]
fn a_prediction_is_the_run_of_its_pattern_on_every_preset() {
    let jobs = ["--ranks 3", "--ranks 8", "--ranks 9 --nodes 3"].into_iter().cycle();
    let sizes = ["4K", "3M", "200M", "40M"].into_iter().cycle();
    let calls = PRESETS.iter().flat_map(|preset| COLLECTIVES.map(|name| (preset.0, name)));
    for (((preset, collective), job), size) in calls.zip(jobs).zip(sizes) {
        assert_predicted_as_run(&format!("{collective} --topo {preset} {job}"), size);
    }
}

#[test]
fn so_is_that_of_uneven_rounds_long_rings_and_other_launches() {
    for (job, size) in [
        ("allgather --algo pat --topo h100 --ranks 16", "64M"),
        ("allreduce --algo halving-doubling --topo a100 --ranks 11", "8M"),
        ("allreduce --algo ring --proto ll --topo gh200 --ranks 96", "1M"),
        ("allgather --topo gb200-nvl72 --nodes 36 --ranks 72 --channels 4", "300M"),
        ("allreduce --topo h100 --ranks 2", "4G"),
        ("allreduce --topo mi300x --launch thread", "1M"),
        ("alltoall --topo b200 --launch graph", "1M"),
    ] {
        assert_predicted_as_run(job, size);
    }
}

#[test]
fn tables_rise_with_the_size_and_stay_below_the_links() {
    for (preset, links, nics) in PRESETS {
        // Two of the largest NVLink domains.
        let cluster = if preset == "gb200-nvl72" { "--nodes 36 --ranks 72" } else { "--nodes 4" };
        for (job, limit) in [("--nodes 1", links), (cluster, nics.min(links))] {
            let line = format!("allgather --topo {preset} {job} -b 1K -f 4");
            let points = predict(&line);
            // The library may change to a faster protocol later than it should.
            for pair in points.windows(2).filter(|pair| pair[0]["proto"] == pair[1]["proto"]) {
                assert!(number(&pair[0], "time_ns") <= number(&pair[1], "time_ns"), "{line}");
            }
            let peak = points.iter().map(|point| number(point, "busbw_GBps")).fold(0.0, f64::max);
            assert!(limit / 4.0 < peak && peak < limit, "{line}: {peak} GB/s");
        }
    }
}

#[test]
fn a_small_ring_takes_its_launch_and_its_hops() {
    let costs = "--set gpu.launch.kernel=5us --set gpu.ll.overhead=300ns \
                 --set class.nvlink.latency=200ns";
    let point = at("128", &format!("allreduce --topo h100 --algo ring --proto ll {costs}"));
    // 14 hops through the switch, and storing the result.
    assert_near(number(&point, "time_ns"), 5000.0 + 14.0 * (300.0 + 400.0) + 300.0, 5e-3, "128 B");
}

#[test]
fn one_thread_takes_the_hosts_time_for_each_gpu() {
    let line = "allreduce --topo a100 --set gpu.launch.host=10us -g 8";
    assert_eq!(number(&at("8", line), "time_ns"), 80_000.0);
}

#[test]
fn rings_use_every_link_of_a_mesh_and_every_rail_of_a_cluster() {
    let ideal = "--algo ring --set gpu.simple.efficiency=1 --set gpu.network_efficiency=1";
    for (job, links) in [
        ("--topo mi300x --ranks 2", 48.0),
        ("--topo mi300x --ranks 4", 3.0 * 48.0),
        ("--topo mi300x --ranks 8", 7.0 * 48.0),
        ("--topo h100 --nodes 4 --ranks 4", 48.8),
        ("--topo h100 --nodes 4 --ranks 16", 4.0 * 48.8),
        ("--topo a100 --nodes 4 --ranks 32", 8.0 * 24.575),
    ] {
        let point = at("16G", &format!("allreduce {job} {ideal}"));
        assert_near(number(&point, "busbw_GBps"), links, 0.03, job);
    }
}

/// The figures are from github.com/stas00/ml-engineering, and in no preset's fit.
#[test]
fn the_switch_gains_on_the_ring_as_published() {
    for (job, published) in [
        ("--topo h200 --ranks 4", 363.3),
        ("--topo h200 --ranks 6", 435.6),
        ("--topo h200 --ranks 8", 473.1),
        ("--topo h200 --ranks 8 --set gpu.nvls.enabled=false", 365.6),
        ("--topo b200 --ranks 4", 673.2),
        ("--topo b200 --ranks 8 --set gpu.nvls.enabled=false", 682.2),
    ] {
        assert_near(
            number(&at("8G", &format!("allreduce {job}")), "busbw_GBps"),
            published,
            0.12,
            job,
        );
    }
}

#[test]
fn bandwidths_are_those_of_nccl_tests() {
    let factors = [2.0 * 0.8, 0.8, 0.8, 0.8, 1.0, 1.0, 1.0];
    for (collective, factor) in COLLECTIVES.into_iter().zip(factors) {
        let point = at("5M", &format!("{collective} --topo h100 --ranks 5"));
        let rate = number(&point, "bytes") / number(&point, "time_ns");
        assert_near(number(&point, "algbw_GBps"), rate, 1e-9, collective);
        assert_near(number(&point, "busbw_GBps"), factor * rate, 1e-9, collective);
    }
}

#[test]
fn a_comparison_names_the_fastest_and_where_the_lead_changes() {
    let folder = Folder::new();
    let line = "predict allreduce --topo h100 --nodes 2 -f 16 --all --plot all.svg --format json";
    let report = folder.run(line).json();
    let races = report["comparison"].as_array().unwrap();
    for race in races {
        let mut entrants = race["algorithms"].as_array().unwrap().clone();
        entrants.sort_by(|one, other| number(one, "time_ns").total_cmp(&number(other, "time_ns")));
        assert_eq!(race["winner"], entrants[0]["algo"]);
        let ratio = number(&entrants[1], "time_ns") / number(&entrants[0], "time_ns");
        assert_near(1.0 + number(race, "margin"), ratio, 1e-9, "the margin");
    }
    let changes: Vec<_> =
        races.windows(2).filter(|it| it[0]["winner"] != it[1]["winner"]).collect();
    let crossovers = report["crossovers"].as_array().unwrap();
    assert!(!changes.is_empty() && changes.len() == crossovers.len());
    for (change, crossover) in changes.into_iter().zip(crossovers) {
        let sizes = number(&change[0], "bytes")..=number(&change[1], "bytes");
        assert!(sizes.contains(&number(crossover, "bytes")), "{crossover}");
        assert_eq!(crossover["to"], change[1]["winner"]);
    }
    assert_eq!(report["not_applicable"][0]["algo"], "nvls");
    assert!(folder.read("all.svg").contains("hierarchical"));
}

#[test]
fn what_does_not_apply_is_refused_with_the_reason() {
    for (line, reason) in [
        ("allreduce --topo mi300x --algo nvls", "NVLS"),
        ("allreduce --topo h100 --nodes 2 --algo nvls", "all ranks on one switch"),
        ("allreduce --topo h100 --algo nvls --proto ll", "does not run with the ll protocol"),
        ("allreduce --topo h100 --algo nvls --datatype int8", "cannot add int8"),
        ("allreduce --topo h100 --algo hierarchical", "several nodes"),
        ("allgather --topo h100 --algo tree", "tree does not compute allgather"),
        ("allgather --topo h100 --ranks 6 --algo halving-doubling", "a power of two"),
        ("broadcast --topo h100 --root 8", "not one of the 8 ranks"),
        ("allreduce --topo h100 -b 2M -e 1M", "above the last"),
        ("allreduce --topo h100 -f 1", "more than 10000 sizes"),
    ] {
        simgoal(&format!("predict {line}")).exits(2, &[reason]);
    }
}

#[test]
fn a_mesh_that_rccl_was_seen_not_to_fill_gets_a_warning() {
    simgoal("predict allreduce --topo mi355x --ranks 6").exits(0, &["rate of one link"]);
    assert_eq!(simgoal("predict allreduce --topo mi355x --ranks 4").succeeds().stderr, "");
}

#[test]
fn a_large_call_is_coarse_and_has_one_price() {
    assert_predicted_as_run("allgather --algo pat --topo h100 --ranks 2048", "1G");
    assert_predicted_as_run("alltoall --topo h100 --ranks 1024", "1G");
    let line = "run --pattern allgather --algo ring --topo h100 --size 1G --format json --ranks";
    let (large, size) = (simgoal(&format!("{line} 4096")).json(), f64::from(1 << 30));
    // For each rank: the host, the launch and the collective.
    assert_eq!(number(&large, "operations"), 3.0 * 4096.0);
    assert_eq!(number(&large, "bytes"), 4095.0 * size);
    assert!(number(&simgoal(&format!("{line} 16")).json(), "operations") > 1000.0);
}

#[test]
fn an_export_has_every_message_whatever_the_detail() {
    let line = "gen --pattern allreduce --topo h100 --size 1M";
    let coarse = simgoal(&format!("{line} --detail coarse")).exits(0, &["simulations only"]);
    assert_eq!(coarse.stdout, simgoal(line).succeeds().stdout);
}

#[test]
fn the_same_messages_cost_the_same_in_any_algorithm() {
    let time = |size, job| number(&at(size, &format!("{job} --topo h100 --nodes 64")), "time_ns");
    let ratio = time("1K", "allreduce --algo allpairs-1step") / time("512K", "alltoall");
    assert!((0.5..2.0).contains(&ratio), "{ratio}");
}

#[test]
fn a_sample_of_an_all_to_alls_pairs_meets_the_bound_of_the_uplinks() {
    // Without the proxy's time, the 4:1 uplinks of a rail's leaf carry all that leaves its 32 nodes.
    let job = "alltoall --topo h100 --nodes 512 --set network.oversubscription=4 \
               --set gpu.network_overhead=0 --set gpu.network_efficiency=1 \
               --set gpu.net.send_efficiency=1";
    let bound = 32.0 * (16u64 << 30) as f64 * (480.0 / 512.0) / (8.0 * 48.8);
    assert_near(number(&at("16G", job), "time_ns"), bound, 0.02, job);
}

#[test]
fn operations_in_the_switch_count_what_they_move() {
    let line = "run --pattern allreduce --algo nvls --topo h100 --ranks 8 --size 8M --format json";
    let (report, size) = (simgoal(line).json(), f64::from(8 << 20));
    // Each of 8 pieces comes from 7 other ranks, and goes back to them.
    assert_eq!(number(&report, "bytes"), 2.0 * 7.0 * size);
    // A port sends its whole input to be summed, and its own piece of the result.
    let links = report["links"].as_array().unwrap();
    let port = links.iter().find(|link| link["name"] == "node0/gpu0->node0/switch0").unwrap();
    assert_eq!(number(port, "bytes"), size + size / 8.0);
}

#[test]
fn a_matrix_gives_the_same_traffic_however_it_is_saved() {
    let run = |text: &str| {
        let folder = Folder::new().with("m.csv", text);
        folder.run("run --pattern alltoallv --matrix m.csv --topo h100 --format json")
    };
    let plain = run("0,2048,0\n1024,0,3072\n5,0,0\n").json();
    assert_eq!((number(&plain, "bytes"), number(&plain, "messages")), (6149.0, 4.0));
    let links = plain["links"].as_array().unwrap();
    let port = links.iter().find(|link| link["name"] == "node0/gpu1->node0/switch0").unwrap();
    // Row 1 is what rank 1 sends, and LL doubles it.
    assert_eq!(number(port, "bytes"), 2.0 * 4096.0);
    for text in [
        ",0,1,2\n0,0,2048,0\n1,1024,0,3072\n2,5,0,0\n",
        "0,1,2\n0,2048,0\n1024,0,3072\n5,0,0",
        "\u{feff}MoE dispatch;;;\r\nfrom;gpu0;gpu1;gpu2\r\ngpu0;;2.048;\r\n\r\ngpu1;1.024;-;3.072\r\ngpu2;5;;\r\n",
        "# bytes\n0.0e+00 2.048e+03 0\n1.024e+03  0 3.072e+03\n5.0 0 0\n",
        "0\t2KiB\t0\t\n1K\t0\t3 KiB\t\n5\t0\t0\t\n",
        "| | a | b | c |\n|-|-|-|-|\n| a | 0 | 2048 | 0 |\n| b | 1024 | 0 | 3072 |\n| c | 5 | 0 | 0 |\n",
        "from,a,b,c,\n,,,,\na,0,2048,0,\n,,,,\nb,1024,0,3072,\nc,5,0,0,\n,,,,\n",
        "0,\"2,048\",0\n\"1,024\",0,\"3,072\"\n5,0,0\n",
    ] {
        assert_eq!(run(text).json()["links"], plain["links"], "{text}");
    }
    for (text, bytes) in [
        ("-,50,-\n-,-,-\n70,80,-\n", 200),
        ("a,-,-,-\nb,50,-,-\nc,70,80,-\n", 200),
        (",50,70\n50,,80\n70,80,\n", 400),
    ] {
        let answer = run(text).json();
        assert_eq!(
            (answer["ranks"].as_array().unwrap().len(), &answer["bytes"]),
            (3, &bytes.into())
        );
    }
    for (text, reason) in [
        (",50,\n,,\n70,80,\n", "m.csv:2"),
        (",a,b,c\na,,,\nb,50,,\nc,70,80,\n", "write 0s"),
        ("0,1,2\n,50,\n,,\n70,80,\n", "write 0s"),
        (",0,10,2\n0,0,5,5\n10,5,0,5\n2,5,5,0\n", "look like ranks"),
        (",8,9\n8,,5\n9,7,\n", "look like ranks"),
        ("0,1\n2,3,4\n", "m.csv:2"),
        ("0,7\n-3,0\n", "`-3` is not a whole number"),
        ("0,7\n0.5,0\n", "`0.5` is not a whole number"),
        ("src,dst,bytes\n0,1,5\n1,2,5\n2,0,5\n", "lists pairs"),
        (",b,a\na,7,0\nb,0,3\n", "not in the order of the rows"),
        ("", "no matrix"),
    ] {
        run(text).exits(2, &[reason]);
    }
}

#[test]
fn an_even_matrix_costs_what_an_all_to_all_does() {
    let folder = Folder::new().with("m.csv", format!("{}\n", ["1MiB"; 16].join(",")).repeat(16));
    let run = folder.run("run --pattern alltoallv --matrix m.csv --topo h100 --format json");
    let even = number(&at("16M", "alltoall --topo h100 --nodes 2"), "time_ns");
    assert_near(run.makespan_ns(), even, 0.03, "1 MiB for each pair");
}

#[test]
fn pxn_aggregates_small_messages_and_keeps_large_ones_off_the_spine() {
    let time = |size, pxn, settings| {
        let job = format!("alltoall --topo h100 --nodes 8 --set network.pxn={pxn} {settings}");
        number(&at(size, &job), "time_ns")
    };
    // Of each GPU's 56 messages to other nodes, 49 need a request of their own without it.
    let slow_proxy = "--set gpu.unaggregated_overhead=2us";
    assert_near(
        time("512", false, slow_proxy) - time("512", true, slow_proxy),
        98e3,
        0.02,
        "proxy",
    );
    // Of 56 peers, 32 are under another leaf, and without PXN 21 more are on another rail.
    let thin = "--set network.nodes_per_leaf=4 --set network.oversubscription=4";
    assert_near(time("4G", false, thin) / time("4G", true, thin), 53.0 / 32.0, 0.02, "uplinks");
}

#[test]
fn groups_that_run_at_once_share_only_the_links_that_they_have_in_common() {
    let time = |line: &str| number(&at("1G", &format!("allreduce --algo ring {line}")), "time_ns");
    let alone = time("--topo h100 --nodes 4 --ranks 4");
    // Each group has a rail to itself.
    assert_near(time("--topo h100 --nodes 4 --split 'MOD 8'"), alone, 0.01, "rails");
    assert_near(time("--topo h100 --nodes 4 --split /8"), time("--topo h100"), 0.01, "nodes");
    // All eight leave a node by uplinks of a quarter of its NICs' rate. One alone would not notice.
    let thin = "--set network.kind=fat-tree --set network.nodes_per_leaf=1 \
                --set network.oversubscription=4";
    assert_near(
        time(&format!("--topo h100 --nodes 4 --split 0x7 {thin}")),
        4.0 * alone,
        0.05,
        "4:1",
    );

    let line = "predict allreduce --topo h100 --nodes 4 --split 'AND 0x7' -b 1G -e 1G";
    let report = simgoal(&format!("{line} --format json")).json();
    assert_eq!((&report["ranks"], &report["nodes"]), (&4.into(), &4.into()));
    simgoal(&format!("{line} --set link.node2/nic5.slowdown=4")).exits(0, &["that of rank 5"]);
    simgoal("predict allreduce --topo h100 --split 'MOD 0'").exits(2, &["divides by zero"]);
}

#[test]
fn the_table_of_a_file_holds_its_runs() {
    let file = quoted(in_repository("goal/msccl-allreduce.xml"));
    let points = predict(&format!("{file} --topo mi300x -b 4K -e 64K -f 4"));
    assert_eq!(points.len(), 3);
    for point in points {
        let bytes = number(&point, "bytes");
        let run = simgoal(&format!("{file} --size {bytes} --topo mi300x --format json"));
        assert_eq!(number(&point, "time_ns"), run.makespan_ns());
        // On two ranks an allreduce's bus factor is 1.
        assert_near(number(&point, "busbw_GBps"), bytes / number(&point, "time_ns"), 1e-9, "bus");
    }
    let goal = quoted(in_repository("goal/gather.goal"));
    simgoal(&format!("predict {goal} --topo h100")).exits(2, &["no MSCCL"]);
    simgoal(&format!("predict {file} --topo h100 --algo ring")).exits(2, &["--algo"]);
}

#[test]
fn a_sweep_over_a_collective_gives_its_predictions_and_bus_bandwidth() {
    let job = "allgather --topo h100 --nodes 64";
    let swept = simgoal(&format!("sweep --pattern {job} --vary size=64M,16G --format json")).json();
    let points = predict(&format!("{job} -b 64M -e 16G -f 256"));
    for (index, point) in points.iter().enumerate() {
        let row = &swept["points"][index];
        assert_eq!(row["makespan_ns"], point["time_ns"]);
        let bus_bytes = number(point, "bytes") * 511.0 / 512.0;
        assert_near(number(row, "busbw_GBps"), bus_bytes / number(row, "makespan_ns"), 1e-9, "bus");
    }
}
