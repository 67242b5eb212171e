//! A page stays small for any size of run, and says what it leaves out.

use super::{browser, with_examples};

#[test]
fn large_runs_make_small_pages() {
    let folder = with_examples();
    let comments = format!("# {}\n", "&\"".repeat(40)).repeat(30_000);
    let topology = comments + &folder.read("goal/pcie-servers.toml");
    let folder = folder.with("long.toml", topology);
    // Each copy of the log gets a warning of its own, for the row that failed.
    let log =
        "collective,ranks,nodes,bytes,time_us\nallgather,2,1,64,9\nallgather,2,1,4096,never\n";
    let name = |number| format!("{}{number}.csv", "&".repeat(200));
    let folder = (0..1500).fold(folder, |folder, number| folder.with(&name(number), log));
    let cases = [
        ("--pattern binomialtreebcast --ranks 1000000 --size 8", "timeline is left out"),
        ("--pattern dissemination --ranks 10000 --size 1K --jitter 5us", "critical path"),
        ("sweep goal/pingpong.goal --vary L=1:20000:+1", "500 of 20,000 rows"),
        ("sweep goal/pingpong.goal --vary L=1:400:+1 --vary o=1:250:+1", "500 of 100,000 rows"),
        ("sweep goal/pingpong.goal --vary L=1:30:+1 --vary o=1:30:+1 --vary G=1:30:+1", "12 of 30"),
        ("goal/gather.goal --topo long.toml", "topology lines"),
        ("validate --measured '&'*.csv --topo h100", "arguments"),
    ];
    let pages = cases.map(|(line, _)| {
        folder.shell(&format!("simgoal {line} --report page.html > /dev/null")).succeeds();
        folder.read("page.html")
    });
    let Some(seen) = browser::open(&pages) else { return };
    for ((line, phrase), seen) in cases.iter().zip(&seen) {
        assert!(seen.text.contains(phrase) && seen.figures > 0, "{line}");
    }
    assert!(seen[6].text.contains("1,500 warnings") && seen[6].warnings.len() > 4);
    // What was cut must not pass for the whole.
    let folder = folder.with("cut.toml", &seen[5].topologies[0]);
    folder.run("topo show cut.toml").exits(2, &["cut.toml"]);
    folder.shell(&seen[6].command).exits(2, &["unexpected EOF"]);
}
