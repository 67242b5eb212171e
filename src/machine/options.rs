//! The options that choose a machine.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::str::FromStr;

use super::loggops::FlatSpec;
use crate::base::options::{Flag, Options, Value, choices, options};
use crate::{Error, Result, Topology};

options! {
    /// Either a topology or the flat model.
    #[derive(Clone, Debug, Default)]
    pub(crate) struct MachineOptions {
        topo: TopologyOptions,
        flat: FlatSpec,
    }
}

options! {
    /// A topology, with changes to it and the placement of ranks on it.
    #[derive(Clone, Debug, Default)]
    pub(crate) struct TopologyOptions, heading "Machine" {
        /// A topology file, or a preset such as h100 (see `simgoal topo list`)
        topo: Option<PathBuf> = Flag::new("topo", "TOPO"),
        changes: TopologyChanges,
    }
}

options! {
    #[derive(Clone, Debug, Default)]
    pub(crate) struct TopologyChanges {
        /// Spread the ranks evenly over this many nodes [default: fill one node after another]
        nodes: Option<NonZeroU32> = Flag::new("nodes", "N"),
        /// Put this many ranks on a node; with more than it has GPUs, they share
        ranks_per_node: Option<NonZeroU32> = Flag::new("ranks-per-node", "N"),
        /// block, round-robin, random (nodes shuffled by --seed), or each rank's GPU as in 0,2,8-11 [default: block]
        placement: Option<String> = Flag::new("placement", "ORDER"),
        /// What a rank stands for; a whole node's `nic` picks the rail [default: gpu]
        rank_is: Option<RankIs> = Flag::new("rank-is", "WHAT").choices(RankIs::CHOICES),
        /// Change a value of the topology, as in network.bandwidth=800Gb/s or rank.3.slowdown=2
        set: Vec<Setting> = Flag::new("set", "KEY=VALUE"),
        /// Share links exactly even among thousands of transfers, which can take far longer
        exact: bool = Flag::switch("exact"),
    }
}

choices! {
    enum RankIs, "kind of rank" {
        Gpu = "gpu",
        Node = "node",
    }
}

/// A key of the topology and its new value.
#[derive(Clone, Debug)]
struct Setting(String, String);

impl Value for Setting {}

impl FromStr for Setting {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('=').ok_or("write KEY=VALUE, as in nvlink.latency=300ns")?;
        Ok(Self(parts.0.to_owned(), parts.1.to_owned()))
    }
}

impl TopologyChanges {
    pub(crate) fn apply(&self, mut topology: Topology) -> Result<Topology> {
        let flags = [
            ("nodes", self.nodes.map(|count| count.to_string())),
            ("ranks-per-node", self.ranks_per_node.map(|count| count.to_string())),
            ("placement", self.placement.clone()),
            ("rank-is", self.rank_is.map(|kind| kind.to_string())),
            ("exact", self.exact.then(|| true.to_string())),
        ];
        let given = flags.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        let settings = self.set.iter().cloned().map(|Setting(key, value)| (key, value));
        topology.set_all(given.chain(settings))?;
        Ok(topology)
    }
}

impl TopologyOptions {
    /// For a command that has no flat model.
    pub(crate) fn topology(&self) -> Result<Topology> {
        let Some(name) = &self.topo else {
            return Err(Error::refused("this needs a machine: give --topo")
                .hint("`simgoal topo list` shows the presets"));
        };
        self.changes.apply(Topology::load(name)?)
    }

    /// These options without `--nodes`, and its value: for a command where it describes a log.
    pub(crate) fn split_nodes(&self) -> (Self, Option<u32>) {
        let mut rest = self.clone();
        let nodes = rest.changes.nodes.take();
        (rest, nodes.map(Into::into))
    }
}

impl MachineOptions {
    pub(crate) fn is_given(&self) -> bool {
        !self.given().is_empty()
    }

    pub(crate) fn topology(&self) -> Result<Topology> {
        let TopologyOptions { topo, changes } = &self.topo;
        match (topo, self.flat.given().first().and_then(|flag| flag.short)) {
            (Some(_), Some(letter)) => Err(Error::refused(format!(
                "-{letter} belongs to the flat model, and does not go with --topo"
            ))
            .hint("change a topology with --set, as in --set network.latency=1us")),
            (Some(_), None) => self.topo.topology(),
            // Ranks per node shape the patterns of a flat machine too.
            (None, _) => match changes.given().iter().find(|flag| flag.name != "ranks-per-node") {
                Some(flag) => Err(Error::refused(format!("{flag} needs --topo"))
                    .hint("without it the machine is flat, and -L -o -g -G -O -S describe it")),
                None => changes.apply(Topology::flat(self.flat.parameters())),
            },
        }
    }

    /// As [`TopologyOptions::split_nodes`].
    pub(crate) fn split_nodes(&self) -> (Self, Option<u32>) {
        let (topo, nodes) = self.topo.split_nodes();
        (Self { topo, ..self.clone() }, nodes)
    }
}
