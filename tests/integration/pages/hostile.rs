//! A user's text stays text, wherever it comes from.

use super::{browser, with_examples};
use crate::support::quoted;

/// Tries to leave an attribute, a title and an SVG's text. It has no slash, so it can name a file.
const MARKUP: &str = "\"'><img src=x onerror=alert(1)><script>alert(2)<!--&amp;$(false)`true`";
/// The same without spaces and the punctuation that separates hosts and keys.
const WORD: &str = "<svg/onload=alert(3)></text></svg></title></pre><iframe>&lt";
/// A trace keeps a kernel's name up to its first `<` or `(`.
const KERNEL: &str = "'>&lt;b&gt;&#60;img src=x>";

#[test]
fn hostile_names_are_shown_as_they_are() {
    let folder = with_examples();
    let [goal, machine, model, log] =
        ["goal", "toml", "json", "csv"].map(|it| format!("{MARKUP}.{it}"));
    let topology = folder.read("goal/pcie-servers.toml");
    let topology = topology.replace("\"socket\"", &format!("{WORD:?}"));
    let topology = topology.replace("class.socket", &format!("class.{WORD:?}"));
    let topology = format!("# </pre></details>{MARKUP}\n{topology}");
    let config = r#"{"model_type": "llama", "num_hidden_layers": 4, "hidden_size": 1024,
        "intermediate_size": 4096, "num_attention_heads": 8, "vocab_size": 32000}"#;
    let (gather, hosts) = (folder.read("goal/gather.goal"), folder.read("goal/host-pairs.csv"));
    let trace = |rank| folder.read(&format!("goal/profile/rank{rank}.json"));
    let traces = [0, 1].map(|rank| trace(rank).replace("backward_top", KERNEL));
    let folder = folder
        .with(&goal, gather)
        .with(&machine, &topology)
        .with(&model, config)
        .with(&log, &hosts)
        .with("hosts.csv", hosts.replace("gpu04", WORD))
        .with("goal/profile/rank0.json", &traces[0])
        .with("goal/profile/rank1.json", &traces[1]);
    let [goal, machine, model, log] = [goal, machine, model, log].map(quoted);
    let cases = [
        (format!("{goal} --topo {machine}"), vec![MARKUP, WORD]),
        (format!("explain {goal} --topo {machine}"), vec![MARKUP, WORD]),
        ("explain goal/profile --topo h100 --quick".to_owned(), vec![KERNEL]),
        (format!("predict allreduce --topo {machine} -f 64 --bound"), vec![MARKUP]),
        (format!("train --model {model} --gpus 8 --topo h100"), vec![MARKUP]),
        ("diagnose --measured hosts.csv --topo h100".to_owned(), vec![WORD]),
        (format!("sweep --vary input={goal},goal/pingpong.goal --vary L=1,2"), vec![MARKUP]),
        (format!("validate --measured {log} --topo h100"), vec![MARKUP]),
        (format!("calibrate --measured goal/osu-two-nodes.txt --out x{machine}"), vec![MARKUP]),
    ];
    let page = |line: &str| {
        let run = folder.shell(&format!("rm -f page.html; {line}"));
        assert!(folder.path("page.html").exists(), "{line}\n{}", run.stderr);
        folder.read("page.html")
    };
    let pages = cases.each_ref().map(|it| page(&format!("simgoal {} --report page.html", it.0)));
    let Some(seen) = browser::open(&pages) else { return };
    assert_eq!(seen[0].topologies, [topology]);
    for (((line, names), seen), original) in cases.iter().zip(seen).zip(pages) {
        let body = seen.text.split("To repeat this").next().unwrap();
        assert_eq!(names.iter().find(|&name| !body.contains(name)), None, "{line}");
        assert!(page(&seen.command) == original, "{}", seen.command);
    }
}

#[test]
fn a_name_that_a_page_cannot_show_is_escaped_for_the_shell() {
    let folder = with_examples();
    // Not UTF-8, with a carriage return, a new line and a right-to-left override.
    let name = r"$'a\xff\r\n\xe2\x80\xae\\\'.goal'";
    let line = format!("simgoal {name} --report page.html");
    let first = folder.shell(&format!("cp goal/gather.goal {name}; {line}")).succeeds();
    let Some(seen) = browser::open(&[folder.read("page.html")]) else { return };
    assert!(!seen[0].text.contains('\u{202e}'));
    assert_eq!(folder.shell(&seen[0].command).succeeds().stdout, first.stdout);
}
