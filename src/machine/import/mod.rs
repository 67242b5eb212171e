//! Makes a topology from what other tools print.
//!
//! NCCL's XML, `nvidia-smi` and `rocm-smi` each give the wiring of a `Host`. `layout` numbers its
//! devices, and `write` completes it with latencies, a network and the GPU's costs from a preset.
//! `network` does the reverse: its files give the network, and a preset gives the node.

mod defaults;
mod domain;
mod host;
pub(crate) mod host_list;
mod layout;
mod matrix;
mod nccl_xml;
mod network;
mod nvidia_smi;
pub(crate) mod pasted;
mod pci;
mod rocm_smi;
mod write;

use std::path::Path;

use defaults::{Architecture, Defaults};
use host::Host;
pub(crate) use network::loggopsim_network;

use super::{Topology, presets};
use crate::base::error::Location;
use crate::base::files::xml;
use crate::{Error, Limits, Result};

/// A converted file.
#[derive(Debug)]
pub(crate) struct Import {
    pub(crate) topology: Topology,
    /// What was left out, corrected or assumed. The TOML's header says the same.
    pub(crate) warnings: Vec<String>,
}

/// What the user adds to a file.
pub(crate) struct ImportOptions<'a> {
    /// Overrides the preset that matches the file's GPUs. For a network it may be a topology file.
    pub(crate) preset: Option<&'a str>,
    /// Of the leaf switches in Slurm's `topology.conf`.
    pub(crate) oversubscription: Option<f64>,
}

/// Converts the `text` of `file`.
pub(crate) fn import(
    file: &str,
    text: &str,
    options: &ImportOptions<'_>,
    limits: &Limits,
) -> Result<Import> {
    let imported = network::import(file, text, options, limits)
        .unwrap_or_else(|| import_node(file, text, options.preset, limits));
    imported.map_err(|error| error.at(Location::file(file)))
}

fn import_node(file: &str, text: &str, preset: Option<&str>, limits: &Limits) -> Result<Import> {
    let find = |name: &str| {
        presets::find(name).map_err(|error| match Path::new(name).is_file() {
            true => {
                error.hint("only a network takes a topology file, and none was found in the input")
            }
            false => error,
        })
    };
    let preset = preset.map(find).transpose()?.map(|(name, _)| Defaults::of_preset(name));
    match pasted::starts_of("system", text).count() {
        0 => from_matrix(file, text, preset).unwrap_or_else(|| match xml::recognises(text) {
            true => from_xml(file, text, 1, None, limits),
            false => Err(unknown_format()),
        }),
        reports => from_xml(file, text, reports, preset, limits),
    }
}

fn from_xml(
    file: &str,
    text: &str,
    reports: usize,
    preset: Option<Defaults>,
    limits: &Limits,
) -> Result<Import> {
    let mut hosts = pasted::with_xml(file, text, "system", limits, nccl_xml::hosts)?;
    hosts.iter_mut().for_each(|host| note_other_reports(host, reports));
    let matching = || Some(Defaults::matching(hosts[0].architecture?, &hosts[0]));
    let defaults = preset.or_else(matching).ok_or_else(|| skeleton(&hosts[0]))?;
    write::topology(file, hosts, &defaults)
}

/// `None` if `text` holds the output of neither `nvidia-smi` nor `rocm-smi`.
fn from_matrix(file: &str, text: &str, preset: Option<Defaults>) -> Option<Result<Import>> {
    let words = pasted::words(text);
    let preset = preset.or_else(|| Defaults::named_in(text));
    let starts: Vec<usize> = nvidia_smi::first_rows(&words).collect();
    // The architectures only pick the generic defaults of the vendor's library.
    let (host, reports, generic) = match (starts.first(), rocm_smi::reports(&words)) {
        (Some(&start), _) => {
            let words = &words[..starts.get(1).copied().unwrap_or(words.len())];
            (nvidia_smi::host(file, words, start), starts.len(), Architecture::Nvidia(80))
        }
        (None, 0) => return None,
        (None, reports) => {
            (rocm_smi::host(file, &words, preset.as_ref()), reports, Architecture::Amd(0))
        }
    };
    Some(host.and_then(|mut host| {
        note_other_reports(&mut host, reports);
        let defaults = defaults_for_matrix(&host, preset, Defaults::generic(generic))?;
        host.notes.add(format!(
            "the file gives no PCIe speeds, so they are those of {}",
            defaults.source()
        ));
        write::topology(file, vec![host], &defaults)
    }))
}

/// A matrix does not name the GPU, so only a preset can say what its links carry.
fn defaults_for_matrix(
    host: &Host,
    preset: Option<Defaults>,
    generic: Defaults,
) -> Result<Defaults> {
    let suits = |name: &&'static str| Defaults::of_preset(name).link_class == generic.link_class;
    let names: Vec<&str> = presets::names().into_iter().filter(suits).collect();
    let message = match preset {
        Some(preset) if preset.link_class == generic.link_class => return Ok(preset),
        Some(preset) => format!("{} is for another vendor's GPUs than these", preset.source()),
        None if host.gpus.iter().all(|gpu| gpu.links.is_empty()) => return Ok(generic),
        None => "the file does not name its GPUs, so the rate of their links is unknown".to_owned(),
    };
    Err(Error::refused(message)
        .hint(format!("name the nearest with --preset NAME, one of: {}", names.join(", "))))
}

fn note_other_reports(host: &mut Host, reports: usize) {
    if reports > 1 {
        host.notes.add(format!("the file holds {reports} topologies, and only the first is read"));
    }
}

fn unknown_format() -> Error {
    Error::refused("no topology was found in this file").hint(
        "`topo import` reads the XML from NCCL_TOPO_DUMP_FILE, Slurm's topology.conf, LogGOPSim's \
         dot files, and the output of `nvidia-smi topo -m`, `rocm-smi --showtopo` and `ibnetdiscover`",
    )
}

fn skeleton(host: &Host) -> Error {
    let mut missing = vec!["the GPU model", "the links between GPUs"];
    if host.gpus.is_empty() {
        missing.push("which devices are GPUs");
    }
    if host.nics.iter().all(|nic| nic.megabits.is_none()) {
        missing.push("the NICs' speed");
    }
    Error::refused(format!(
        "this is a skeleton, with no ranked <gpu>, that NCCL completes by probing the machine\n\
         missing: {}",
        missing.join(", ")
    ))
    .hint(format!("complete it with --preset NAME, one of: {}", presets::names().join(", ")))
    .hint("or run any NCCL program with NCCL_TOPO_DUMP_FILE=full.xml, and import that")
}
