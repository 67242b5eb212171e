//! Makes a topology from a description of a network, with nodes from a preset or a topology file.
//!
//! Each reader gives a `Cabling`, which is written as a `[network]` that lists its links.

mod cabling;
mod dot;
mod hcas;
mod ibnetdiscover;
mod loggopsim;
mod slurm;

use std::collections::BTreeMap;
use std::fmt::Write;

use cabling::Cabling;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};

use super::host::{Notes, some_of};
use super::{Import, ImportOptions, host_list, write};
use crate::base::error::Location;
use crate::base::units::{Rate, significant};
use crate::machine::{Topology, presets};
use crate::{Error, Limits, LogGops, Result};

/// `None` if `text` describes no network.
pub(super) fn import(
    file: &str,
    text: &str,
    options: &ImportOptions<'_>,
    limits: &Limits,
) -> Option<Result<Import>> {
    let base = || Base::named(options.preset, limits);
    if options.oversubscription.is_some() && !slurm::recognises(text) {
        let message =
            "--oversubscription applies only to Slurm's topology.conf, which does not count cables";
        Some(Err(Error::refused(message)))
    } else if dot::recognises(text) {
        let base = options.preset.map_or_else(|| Base::flat(&LogGops::default()), |_| base());
        Some(base.and_then(|base| from_dot(file, text, base)))
    } else if slurm::recognises(text) {
        Some(base().and_then(|base| from_slurm(file, text, base, options.oversubscription)))
    } else {
        let from_subnet = |mut base: Base| {
            let subnet = ibnetdiscover::Subnet::read(file, text)?;
            let cabling = hcas::cabling(&subnet, base.nics, &mut base.notes);
            base.with_cabling(file, &cabling)
        };
        ibnetdiscover::recognises(text).then(|| base().and_then(from_subnet))
    }
}

/// LogGOPSim's `--network-file`, between hosts with these parameters.
pub(crate) fn loggopsim_network(file: &str, text: &str, parameters: &LogGops) -> Result<Import> {
    let imported = from_dot(file, text, Base::flat(parameters)?);
    imported.map_err(|error| error.at(Location::file(file)))
}

fn from_dot(file: &str, text: &str, mut base: Base) -> Result<Import> {
    let cabling = loggopsim::cabling(file, text, &mut base.notes)?;
    base.with_cabling(file, &cabling)
}

fn from_slurm(
    file: &str,
    text: &str,
    mut base: Base,
    oversubscription: Option<f64>,
) -> Result<Import> {
    let config = slurm::Config::read(file, text)?;
    let (blocks, domain) = (config.block_lengths(), base.nodes_per_domain);
    if domain > 1 && !blocks.is_empty() && blocks.iter().all(|&nodes| nodes <= domain) {
        return base.with_domains(file, &config.hosts()?, &blocks, oversubscription);
    }
    let cabling = config.cabling(base.nics, oversubscription, &mut base.notes)?;
    base.with_cabling(file, &cabling)
}

/// The item that occurs most often; of several, the greatest.
fn commonest<T: Ord>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut counts = BTreeMap::<T, usize>::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(item, _)| item)
}

/// The topology that gives the nodes, and the costs of the network's links.
struct Base {
    /// As in `preset h100`.
    source: String,
    text: String,
    document: DocumentMut,
    nics: u32,
    nodes_per_domain: u32,
    class: String,
    cable_rate: Rate,
    notes: Notes,
}

impl Base {
    fn named(preset: Option<&str>, limits: &Limits) -> Result<Self> {
        let Some(name) = preset else {
            return Err(Error::refused("this file describes a network, and not the nodes on it")
                .hint(format!(
                    "name the node with --preset NAME, one of: {}",
                    presets::names().join(", ")
                ))
                .hint("or give --preset the file of an imported node"));
        };
        Self::new(&Topology::open(name.as_ref(), limits)?)
    }

    fn flat(parameters: &LogGops) -> Result<Self> {
        Self::new(&Topology::parse("LogGOPS parameters", &loggopsim::node(parameters))?)
    }

    fn new(topology: &Topology) -> Result<Self> {
        let (source, text) = (topology.origin(), topology.to_toml());
        let document: DocumentMut = text.parse().unwrap_or_default();
        let node = &topology.blueprint()?.node_kinds[0];
        let class =
            ["node.nic_class", "network.class"].into_iter().find_map(|key| topology.get(key));
        let class: String = class.unwrap_or("network".to_owned());
        let cable_rate = topology.get(&format!("class.{class}.bandwidth"));
        let (Some(cable_rate), 1.., true) = (cable_rate, node.nics, document["node"].is_table())
        else {
            return Err(Error::refused(format!(
                "{source} needs one [node] table with NICs, and a [class.{class}] for their cables"
            )));
        };
        let (nics, nodes_per_domain, notes) = (node.nics, node.nodes_per_domain, Notes::default());
        Ok(Self { source, text, document, nics, nodes_per_domain, class, cable_rate, notes })
    }

    fn with_cabling(mut self, file: &str, cabling: &Cabling) -> Result<Import> {
        cabling.check_connected()?;
        let node = &mut self.document["node"];
        node["count"] = value(cabling.hosts.len() as i64);
        node["nic_class"] = Item::None;
        if cabling.nics != self.nics {
            node["nics"] = value(i64::from(cabling.nics));
            self.notes.add(format!(
                "each node gets the {} NICs that the file gives it, where {} has {}",
                cabling.nics, self.source, self.nics
            ));
        }
        if self.nodes_per_domain > 1 {
            self.notes.add(format!(
                "every {} nodes in the order of their names are taken to share an NVLink domain",
                self.nodes_per_domain
            ));
        }
        let network = self.document.remove("network").unwrap_or_default();
        let mut tables = "\n[network]\n".to_owned();
        if let Some(transport) = network.get("transport").and_then(Item::as_str) {
            let _ = writeln!(tables, "transport = \"{transport}\"");
        }
        if cabling.routes.is_empty() {
            let pxn = network.get("pxn").and_then(Item::as_bool).unwrap_or(true);
            let _ = writeln!(tables, "routing = \"pooled\"\npxn = {pxn}");
        }
        tables
            .push_str(&cabling.to_toml(&self.class, cabling.cable_rate.unwrap_or(self.cable_rate)));
        let uncabled = cabling.uncabled();
        for nic in 0..cabling.nics {
            let nodes = uncabled.iter().filter(|&&(_, own)| own == nic).map(|&(node, _)| node);
            let nodes = Vec::from_iter(nodes);
            if !nodes.is_empty() {
                let nodes = write::number_list(&nodes);
                let _ = write!(tables, "\n[link.\"node{nodes}/nic{nic}\"]\ndown = true\n");
            }
        }
        if !uncabled.is_empty() {
            let name =
                |&(node, nic): &(u32, u32)| format!("nic{nic} of {}", cabling.hosts[node as usize]);
            let names = some_of(uncabled.iter().map(name));
            self.notes.add(format!("some NICs have no cable, and are marked as down: {names}"));
        }
        let key = format!("class.{}.bandwidth", self.class);
        let mut imported = self.finish(file, &cabling.hosts, &tables)?;
        if let Some(rate) = cabling.cable_rate {
            let gigabits = format!("{}Gb/s", significant(8.0 * rate.gigabytes_per_second(), 6));
            imported.topology.set_noted(&key, &gigabits, "rating: the usual cable of an HCA")?;
        }
        Ok(imported)
    }

    /// Each of Slurm's `blocks` is an NVLink domain of that many nodes. The network stays.
    fn with_domains(
        mut self,
        file: &str,
        hosts: &[String],
        blocks: &[u32],
        oversubscription: Option<f64>,
    ) -> Result<Import> {
        let node = self.document["node"].as_table().cloned().unwrap_or_default();
        let kind = |alike: &[u32]| -> Table {
            let mut kind = node.clone();
            kind["count"] = value(alike.len() as i64 * i64::from(alike[0]));
            kind["nodes_per_domain"] = value(i64::from(alike[0]));
            kind
        };
        let mut kinds: Vec<Table> = blocks.chunk_by(u32::eq).map(kind).collect();
        self.document["node"] = match kinds.len() {
            1 => Item::Table(kinds.remove(0)),
            _ => Item::ArrayOfTables(ArrayOfTables::from_iter(kinds)),
        };
        if let Some(ratio) = oversubscription {
            self.document["network"]["oversubscription"] = value(ratio);
        }
        self.notes.add(format!(
            "each block is taken as an NVLink domain, and the network between them is that of {}",
            self.source
        ));
        self.finish(file, hosts, "")
    }

    /// The topology, with `tables` after the base's own.
    fn finish(mut self, file: &str, hosts: &[String], tables: &str) -> Result<Import> {
        // What singles out a link or a rank of the base would hit another one here.
        for key in ["version", "name", "description", "link", "rank"] {
            self.document.remove(key);
        }
        let source = &self.source;
        let opening = format!(
            "which gives the network.\nThe node, latencies and the GPU's costs are from {source}."
        );
        let text = [
            write::header(file, &opening, &self.notes, source, &self.text).as_str(),
            self.document.to_string().trim_start(),
            tables,
            "\n",
            &host_list::numbering(hosts),
        ]
        .concat();
        Ok(Import { topology: write::parse(file, source, &text)?, warnings: self.notes.0 })
    }
}
