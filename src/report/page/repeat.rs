//! The command and the topologies that repeat a result, and what their models assume.

use std::ffi::OsString;

use maud::{Markup, html};

use super::Page;
use super::budget::{clipped, is_invisible, left_out, within};
use crate::Topology;
use crate::report::counted;

const COMMAND_BYTES: usize = 200_000;
const TOPOLOGY_BYTES: usize = 290_000;
const ALL_TOPOLOGIES_BYTES: usize = 600_000;

const FLAT: &str = "The machine is the flat LogGOPS model: any two ranks are equally far apart, \
    and messages compete only for the processors and network cards at their ends.";
const FABRIC: &str = "Transfers share each link fairly, and no other job uses the network. \
    Packets, buffers and congestion control are not modelled, and adaptive routing is ideal.";
const UNCALIBRATED: &str = "The topology was not calibrated with `simgoal calibrate`. It may hold \
    ratings and estimates that a real machine does not reach.";

pub(super) fn assumptions(topologies: &[Topology]) -> Vec<String> {
    let mut all = Vec::new();
    for topology in topologies {
        let calibration = match topology.get::<u64>("calibration.points") {
            None if topology.is_flat() => None,
            None => Some(UNCALIBRATED.to_owned()),
            Some(points) => Some(format!(
                "The topology was calibrated on {}. Jobs unlike those are predicted less well.",
                counted(points, "measurement")
            )),
        };
        let model = if topology.is_flat() { FLAT } else { FABRIC };
        for line in [model.to_owned()].into_iter().chain(calibration) {
            all.extend((!all.contains(&line)).then_some(line));
        }
    }
    all
}

/// The titles name a file or a preset, and a reader must learn early that the machine differs.
pub(super) fn changes(topologies: &[Topology]) -> Markup {
    let settings = topologies.first().map(Topology::settings).unwrap_or_default();
    html! {
        @if !settings.is_empty() {
            p { "The machine was changed for this: " code { (clipped(&settings.join(", "))) } }
        }
    }
}

pub(super) fn render(page: &Page) -> Markup {
    let words = page.command.iter().map(|word| html! { " " span { (quoted(word)) } });
    let (words, cut_words) = within(COMMAND_BYTES, words);
    let given = page.topologies.iter().map(|it| (format!("The topology: {}", it.origin()), it));
    let fitted = page.fitted.as_ref().map(|it| ("The fitted topology".to_owned(), it));
    let files = Vec::from_iter(given.chain(fitted)).into_iter();
    let (files, cut_files) =
        within(ALL_TOPOLOGIES_BYTES, files.map(|(title, it)| file(&title, it)));
    html! {
        h2 { "To repeat this" }
        // With the open quote, a command that was cut cannot run on a part of its inputs.
        pre #command { "simgoal" (words) @if cut_words > 0 { " '…" } }
        (left_out(cut_words, "argument"))
        p.gloss {
            "The command needs the inputs that it reads, which are not on this page."
            @if !page.topologies.is_empty() {
                " The topology is shown with every " code { "--set" } " applied. Save it as a file for "
                code { "--topo" } " if you lack the original."
            }
        }
        (files)
        (left_out(cut_files, "topology file"))
    }
}

fn file(title: &str, topology: &Topology) -> Markup {
    let text = topology.to_toml();
    let lines = Vec::from_iter(text.lines()).into_iter();
    let (lines, rest) = within(TOPOLOGY_BYTES, lines.map(|line| html! { (line) "\n" }));
    html! {
        details {
            summary { (clipped(title)) }
            // The ellipsis is not TOML, so a part of the file cannot pass for another machine.
            pre.topology { (lines) @if rest > 0 { "…" } }
        }
        (left_out(rest, "topology line"))
    }
}

/// For a POSIX shell. What a page cannot show is escaped as in C, within `$'…'`.
fn quoted(word: &OsString) -> String {
    let is_safe = |it: char| it.is_ascii_alphanumeric() || "+,-./:=@_%".contains(it);
    match word.to_str().filter(|text| !text.contains(is_invisible)) {
        // shlex would also quote `=` and `,`, which most `--set` and `--vary` have.
        Some(text) if text.chars().all(is_safe) && !text.is_empty() => text.to_owned(),
        Some(text) => shlex::try_quote(text).expect("NUL is invisible").into_owned(),
        None => format!("$'{}'", word.as_encoded_bytes().escape_ascii()),
    }
}
