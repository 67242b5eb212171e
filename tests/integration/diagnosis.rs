//! `diagnose` on published runs of sick and sound machines, and on simulated faults.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use serde_json::{Value, json};

use crate::support::{Folder, in_repository, quoted, shared, simgoal};

const HEADER: &str = "collective,ranks,nodes,bytes,time_ns,hosts\n";

/// The answer, after checking that the exit status agrees with it.
fn diagnosis(folder: &Folder, flags: &str) -> Value {
    let run = folder.run(&format!("diagnose {flags} --format json"));
    let answer: Value = serde_json::from_str(&run.stdout).expect(&run.stderr);
    run.exits((answer["verdict"] == "degraded").into(), &[]);
    answer
}

fn first_causes(answer: &Value) -> Vec<&str> {
    let causes = answer["causes"].as_array().unwrap().iter().take(3);
    causes.map(|cause| cause["kind"].as_str().unwrap()).collect()
}

/// The sizes and times that preset h100 gives with these flags.
fn predicted(collective: &str, flags: &str) -> Vec<(u64, f64)> {
    let line = format!("predict {collective} --topo h100 -b 1K -e 4G -f 4 {flags} --format json");
    let point = |it: &Value| (it["bytes"].as_u64().unwrap(), it["time_ns"].as_f64().unwrap());
    simgoal(&line).json()["points"].as_array().unwrap().iter().map(point).collect()
}

/// Allreduce and all-to-all on so many nodes, with their times scaled.
fn runs(nodes: u32, flags: &str, scale: f64) -> String {
    let rows = ["allreduce", "alltoall"].into_iter().flat_map(|collective| {
        let row = move |(size, time)| {
            format!("{collective},{},{nodes},{size},{},\n", 8 * nodes, scale * time)
        };
        predicted(collective, &format!("--nodes {nodes} {flags}")).into_iter().map(row)
    });
    HEADER.to_owned() + &rows.collect::<String>()
}

#[test]
fn published_faults_are_found_and_their_twins_are_cleared() {
    let Some(data) = shared("data/measured/faults") else { return };
    for row in csv::Reader::from_path(data.join("index.csv")).unwrap().records() {
        let row = row.unwrap();
        let [healthy, sick] =
            ["healthy", "sick"].map(|it| quoted(data.join(format!("{}.{it}.csv", &row[0]))));
        let of = |files: &str| {
            diagnosis(&Folder::new(), &format!("--measured {files} --topo {} {}", &row[1], &row[2]))
        };
        assert_ne!(of(&healthy)["verdict"], "degraded", "{}", &row[0]);
        let slowdown: f64 = row[10].parse().unwrap();
        assert!(slowdown < 2.5 || of(&sick)["verdict"] == "degraded", "{}", &row[0]);
        if slowdown >= 1.5 {
            let answer = of(&format!("{sick} --baseline {healthy}"));
            assert_eq!(answer["verdict"], "degraded", "{}", &row[0]);
            assert!(
                first_causes(&answer).contains(&&row[4]),
                "{}: {:?}",
                &row[0],
                first_causes(&answer)
            );
        }
    }
}

#[test]
fn a_baseline_shows_what_the_model_alone_cannot() {
    let folder = Folder::new().with("well.csv", runs(2, "", 1.0));
    for (scale, alone, with_baseline) in [
        (1.05, "healthy", "healthy"),
        (1.5, "unclear", "degraded"),
        (2.5, "degraded", "degraded"),
        (0.3, "unclear", "healthy"),
    ] {
        std::fs::write(folder.path("now.csv"), runs(2, "", scale)).unwrap();
        let verdict = |flags| {
            diagnosis(&folder, &format!("--measured now.csv --topo h100 {flags}"))["verdict"]
                .clone()
        };
        assert_eq!(
            [verdict(""), verdict("--baseline well.csv")],
            [alone, with_baseline],
            "{scale}"
        );
    }
}

#[test]
fn a_simulated_fault_is_named_and_its_settings_reproduce_it() {
    for (kind, nodes, fault) in [
        ("slow-gpu", 2, "rank.11.slowdown=3"),
        ("nic-down", 2, "node.nics=2"),
        ("slow-link", 1, "link.gpu3-switch.slowdown=2"),
        ("nvls-off", 1, "gpu.nvls.enabled=false"),
        ("socket-fallback", 2, "network.transport=tcp"),
    ] {
        let sick = runs(nodes, &format!("--set {fault}"), 1.0);
        let folder = Folder::new().with("well.csv", runs(nodes, "", 1.0)).with("sick.csv", sick);
        let answer = diagnosis(&folder, "--measured sick.csv --baseline well.csv --topo h100");
        assert_eq!(first_causes(&answer)[0], kind);
        let settings = answer["causes"][0]["set"].as_array().unwrap().iter();
        let flags: String = settings.map(|set| format!("--set {set} ")).collect();
        let score =
            folder.run(&format!("validate --measured sick.csv --topo h100 {flags} --format json"));
        assert!(score.json()["median_error"].as_f64().unwrap() < 0.03, "{kind}: {flags}");
    }
}

#[test]
fn two_hosts_of_ten_with_a_nic_at_half_rate_are_found() {
    let slow = ["", "node0", "node*"].map(|nodes| {
        let fault = format!("--set 'link.{nodes}/nic2.slowdown=2'");
        predicted("allreduce", &format!("--nodes 2 {}", if nodes.is_empty() { "" } else { &fault }))
    });
    for (seed, bad) in [[2, 7], [0, 1], [10, 10]].into_iter().enumerate() {
        let (mut random, mut csv) =
            (Xoshiro256PlusPlus::seed_from_u64(seed as u64), HEADER.to_owned());
        for (one, other) in (0..10).flat_map(|one| (0..one).map(move |other| (one, other))) {
            for (size, time) in
                &slow[usize::from(bad.contains(&one)) + usize::from(bad.contains(&other))]
            {
                let time = time * (1.0 + 0.03 * random.sample::<f64, _>(StandardNormal));
                csv += &format!("allreduce,16,2,{size},{time},n{one} n{other}\n");
            }
        }
        let answer =
            diagnosis(&Folder::new().with("pairs.csv", csv), "--measured pairs.csv --topo h100");
        let expected: Vec<String> =
            bad.iter().filter(|&&host| host < 10).map(|it| format!("n{it}")).collect();
        assert_eq!(answer["suspect_hosts"], json!(expected));
        assert_eq!(answer["verdict"], if expected.is_empty() { "healthy" } else { "degraded" });
    }
}

/// A log of one allreduce of 1 GiB with a GPU on each host.
fn log(hosts: &[&str], debug: &str, bus_bandwidth: f64) -> String {
    let device =
        |(rank, host)| format!("#  Rank {rank} Group 0 Pid 7 on {host} device 0 [0x1b] H100\n");
    let devices: String = hosts.iter().enumerate().map(device).collect();
    let rate = bus_bandwidth / (2.0 - 2.0 / hosts.len() as f64);
    let timing = format!("{:.1} {rate:.2} {bus_bandwidth:.2} 0", 1_073_741.824 / rate);
    format!(
        "# Collective test starting: all_reduce_perf\n\
         # nThread 1 nGpus 1 minBytes 1073741824 maxBytes 1073741824\n{devices}\
         a:7:7 [0] NCCL INFO {debug}\n\
         1073741824 268435456 float sum -1 {timing} {timing}\n# Out of bounds values : 0 OK\n"
    )
}

#[test]
fn hosts_may_be_listed_as_slurm_or_python_does() {
    let table = |list: &str| {
        let row = |(a, b): (u32, u32)| {
            let hosts = list.replace('A', &a.to_string()).replace('B', &b.to_string());
            let time_ns = if b == 4 { 23_000_000 } else { 11_500_000 };
            format!("alltoall,16,2,1073741824,{time_ns},\"{hosts}\"\n")
        };
        let rows = [(1, 2), (1, 3), (2, 3), (1, 4), (2, 4), (3, 4)].map(row).concat();
        Folder::new().with("a.csv", format!("{HEADER}{rows}"))
    };
    for list in ["gpu0A gpu0B", "gpu0A;gpu0B", "gpu[0A,0B]", "['gpu0A', 'gpu0B']"] {
        let answer = diagnosis(&table(list), "--measured a.csv --topo h100");
        assert_eq!(answer["suspect_hosts"], json!(["gpu04"]), "{list}");
    }
    table("gpu0A+gpu0B")
        .run("validate --measured a.csv --topo h100")
        .exits(0, &["one name for each"]);
}

#[test]
fn hosts_that_only_ran_together_are_suspect_together() {
    let logs = [(["a", "b"], 47.0), (["c", "d"], 23.0), (["e", "f"], 46.0)];
    let logs: String = logs.iter().map(|(hosts, rate)| log(hosts, "", *rate)).collect();
    let folder = Folder::new().with("pairs.log", &logs);
    let answer = diagnosis(&folder, "--measured pairs.log --topo h100");
    assert_eq!(answer["suspect_hosts"], json!(["c", "d"]));
    assert!(answer["notes"][0].as_str().unwrap().contains("cannot tell apart c and d"));
    let folder = folder.with("more.log", log(&["a", "c"], "", 46.5));
    let answer = diagnosis(&folder, "--measured pairs.log more.log --topo h100 --plot hosts.svg");
    assert_eq!(answer["suspect_hosts"], json!(["d"]));
    assert!(folder.read("hosts.svg").contains("both hosts"));
}

#[test]
fn what_a_log_says_decides_between_causes() {
    let of = |debug| {
        let folder = Folder::new().with("run.log", log(&["a", "b"], debug, 10.0));
        diagnosis(&folder, "--measured run.log --topo h100")
    };
    for (debug, kind) in [
        ("NET/Socket : Using [0]eth0:10.0.0.1<0>", "socket-fallback"),
        ("Channel 00/0 : 1[0] -> 0[0] [receive] via NET/IB/0", "gdr-off"),
    ] {
        let answer = of(debug);
        assert_eq!(first_causes(&answer)[0], kind);
        assert_eq!(answer["causes"][0]["evidence"], format!("run.log:5: {debug}"));
    }
    let answer = of("Channel 00/0 : 1[0] -> 0[0] [receive] via NET/IB/0/GDRDMA");
    assert!(!answer["causes"].to_string().contains("gdr-off"));
    assert_eq!(answer["causes"][0]["tied"], true);
    assert!(answer["notes"].to_string().contains("cannot tell"));
}

#[test]
fn runs_that_do_not_test_the_links_settle_nothing() {
    let folder = Folder::new().with("small.csv", format!("{HEADER}allreduce,16,2,8,25000,\n"));
    folder.run("diagnose --measured small.csv --topo h100").prints(&["unclear: no size is large"]);
    let osu = quoted(in_repository("goal/osu-two-nodes.txt"));
    simgoal(&format!("diagnose --measured {osu} --topo h100"))
        .exits(2, &["no run of a collective"]);
}
