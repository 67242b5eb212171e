//! Real runs. Other tests load the machine, so times are only held to what cannot fail by that:
//! a run is never quicker than its calcs.

mod gpu;
mod host;
mod mpi;

use serde_json::Value;

use crate::support::Folder;

/// One repetition of small messages.
const QUICK_CALIBRATION: &str =
    "--repetitions 1 --warmup 0 --largest 1KiB --out fitted.toml --format json";

/// Rank 0 computes for 2 ms and sends. Rank 1 takes that from any source, then computes for 3 ms.
const RELAY: &str = "num_ranks 2
rank 0 {
  work: calc 2000000
  pass: send 100000b to 1 tag 5000000000
  pass requires work
}
rank 1 {
  take: recv 100000b from -1 tag -1 cpu 1
  work: calc 3000000
  work requires take
}";

/// Rank 1 waits for a calc of a minute.
const SLOW: &str = "num_ranks 2
rank 0 {
  ponder: calc 60000000000
  answer: send 8b to 1
  answer requires ponder
}
rank 1 {
  listen: recv 8b from 0
}";

const STUCK: &str = "num_ranks 2\nrank 0 { a: recv 8b from 1 }\nrank 1 { b: calc 1 }";
const HUGE: &str = "num_ranks 2\nrank 0 { a: send 900000000000000b to 1 }\nrank 1 { b: recv 900000000000000b from 0 }";

fn folder() -> Folder {
    let files =
        [("relay.goal", RELAY), ("slow.goal", SLOW), ("stuck.goal", STUCK), ("huge.goal", HUGE)];
    files.into_iter().fold(Folder::new(), |folder, (name, text)| folder.with(name, text))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// For the JSON of `validate relay.goal`.
#[track_caller]
fn assert_relayed(report: &Value) {
    let point = &report["points"][0];
    assert!(number(&point["ranks"][0]["measured_ns"]) >= 2e6, "{point}");
    assert!(number(&point["ranks"][1]["measured_ns"]) >= 3e6, "{point}");
    let error = (number(&point["predicted_ns"]) / number(&point["measured_ns"]) - 1.0).abs();
    assert!((number(&report["median_error"]) - error).abs() < 1e-9, "{report}");
    assert!(report["notes"].to_string().contains("wildcard receives were pinned"), "{report}");
}

/// For the JSON of a calibration into `fitted.toml`.
#[track_caller]
fn assert_calibrated(folder: &Folder, report: &Value, parameter: &str) {
    let parameters = report["parameters"].as_array().unwrap();
    let is_named = |estimate: &Value| estimate["name"].as_str().unwrap().ends_with(parameter);
    assert!(parameters.iter().any(is_named), "{parameters:?}");
    assert!(report["outside_fit"]["points"].as_array().unwrap().len() >= 10);
    assert!(folder.read("fitted.toml").contains("measured by"));
    assert!(folder.run("relay.goal --topo fitted.toml --format json").makespan_ns() > 5e6);
}
