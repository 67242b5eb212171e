//! No output replaces an input, another output, or a file of another kind.

use crate::support::Folder;

const GOAL: &str = "num_ranks 2\nrank 0 { send 8b to 1 }\nrank 1 { recv 8b from 0 }\n";
const TIMES: &str = "collective,ranks,nodes,bytes,time_us\nallreduce,8,1,1024,12\n\
                     allreduce,8,1,1048576,30\nallreduce,8,1,1073741824,4000\n";
const TRACE: &str = "MPI_Init:-:1:2:100\nMPI_Finalize:200:-\n";

fn folder() -> Folder {
    let folder = Folder::new()
        .with("a.goal", GOAL)
        .with("goal.json", GOAL)
        .with("a.log", TIMES)
        .with("b.log", TIMES)
        .with("times.toml", TIMES)
        .with("plan.json", r#"{"name": "allreduce", "gpus": []}"#)
        .with("profile.json", r#"{"traceEvents": [{"ph": "X"}]}"#)
        .with("sweep.toml", "version = 1\n[vary]\nL = [1, 2]\n")
        .with("node.xml", "<system version=\"1\"></system>")
        .with("goal.html", GOAL)
        .with("times.html", TIMES)
        .with("noise.json", "0 10\n1000 10\n")
        .with("rings.svg", "0 1 2 3 4 5 6 7")
        .with("rank-0.txt", TRACE)
        .with("rank-1.txt", TRACE);
    let links = "ln -s times.toml soft.toml && ln times.toml hard.toml && mkdir folder";
    folder
        .shell(&format!("{links} && simgoal topo show h100 --toml | tee m.toml > m.goal"))
        .succeeds();
    folder
}

#[test]
fn a_refused_output_changes_no_file() {
    let folder = folder();
    let contents = || folder.shell("find . -type f -exec cksum {} + | sort").succeeds().stdout;
    let before = contents();
    for (line, cause) in [
        ("calibrate --topo h100 --measured a.log --out a.log", "not a topology"),
        ("calibrate --topo h100 --measured times.toml --out ./folder/../times.toml", "an input"),
        ("calibrate --topo h100 --measured times.toml --out soft.toml", "an input"),
        ("calibrate --topo h100 --measured hard.toml --out times.toml", "an input"),
        ("calibrate --topo h100 --measured - --out times.toml < times.toml", "an input"),
        ("topo import node.xml --out node.xml", "not a topology"),
        ("topo import node.xml --out sweep.toml", "not a topology"),
        ("run goal.json --trace goal.json", "not a timeline"),
        ("run a.goal --topo m.toml --trace m.toml", "not a timeline"),
        ("convert a.goal --topo m.goal --out m.goal", "an input"),
        ("explain a.goal --noise-trace noise.json --trace noise.json", "an input"),
        ("predict allreduce --topo h100 --rings rings.svg --plot rings.svg", "an input"),
        ("convert rank-0.txt --out rank-1.txt", "not a GOAL schedule"),
        ("validate a.goal --backend host --samples a.goal", "not a file of samples"),
        ("sweep a.goal --vary L=1,2 --out a.goal", "not as a sweep wrote it"),
        ("run a.goal --report goal.html", "not a web page"),
        ("run a.goal --report a.log", "must end in .html"),
        ("validate --topo h100 --measured times.html --report times.html", "an input"),
        // The shell puts the first of several files after the flag.
        ("calibrate --topo h100 --measured b.log --out a.l*", "not a topology"),
        ("convert --out rank-*.txt", "not a GOAL schedule"),
        ("run a.goal --trace pl*.json", "not a timeline"),
        ("run a.goal --trace pr*.json", "not a timeline"),
        ("run a.goal --plot new.svg --trace folder/../new.svg", "both name"),
        ("sweep a.goal --vary L=1,2 --out new.svg --plot new.svg", "both name"),
        // The input is missing too, so the output was checked first.
        ("run missing.goal --trace missing/t.json", "cannot write missing/t.json"),
        ("run missing.goal --report missing/r.html", "cannot write missing/r.html"),
        ("run missing.goal --qstat missing/q", "cannot write missing/q-rq-max.data"),
        ("run missing.goal --trace folder", "cannot write folder"),
        ("calibrate --measured missing.log --out a.goal/m.toml", "cannot write"),
        ("validate missing.goal --backend host --samples new/", "cannot write"),
    ] {
        folder.shell(&format!("simgoal {line}")).exits(2, &[cause]);
        assert_eq!(contents(), before, "{line}");
    }
}

#[test]
fn an_output_replaces_its_own_kind() {
    let folder = folder().with("stale.json", "old").with("stale.svg", "old");
    for line in [
        "run a.goal --trace stale.json --plot stale.svg",
        "run a.goal --trace timeline --plot new.png --report new.html",
        "run a.goal --trace /dev/null --qstat q",
        "gen --pattern gather --ranks 2 --size 8 --out pattern.txt",
        "convert a.goal --out a.bin",
        "convert a.goal --out a.goal",
        "calibrate --measured a.log --topo m.toml --out m.toml",
        "calibrate --measured a.log --topo h100 --out fitted.out",
    ] {
        folder.run(line).succeeds();
        folder.run(line).succeeds();
    }
    assert!(folder.read("stale.json").contains("traceEvents"));
}
