//! Machines: from a TOML file or a preset to links, routes and a placement of ranks.
//!
//! A [`Topology`] holds the file (`document`, `spec`) and what was checked and worked out from it
//! (`blueprint`), none of which depends on the job. Given a number of ranks it becomes a
//! [`Fabric`], with as many nodes as those need. `node` wires one node, `network` joins the nodes,
//! and `routing` finds a message's links. `docs/topologies.md` and `docs/networks.md` describe the
//! format.

mod assembly;
mod balancing;
mod blueprint;
mod calibrated;
mod capacity_graph;
mod changes;
mod compute;
mod detours;
mod device;
mod document;
mod dragonfly;
mod fabric;
mod failures;
mod fat_tree;
pub(crate) mod gpu;
mod graph;
pub(crate) mod import;
mod interpreter;
mod listed_network;
mod loggops;
mod nearness;
mod network;
mod node;
mod options;
mod placement;
mod presets;
mod redundant_links;
mod request;
mod routing;
mod shortest_paths;
mod spec;
mod static_routes;
mod switch_route;
#[cfg(test)]
mod tests;
mod torus;
mod transport;
mod values;
mod wiring;

use std::num::NonZeroU32;
use std::path;
use std::sync::{Arc, LazyLock};

pub(crate) use balancing::{BalancedRoutes, Balancer};
use blueprint::Blueprint;
pub(crate) use blueprint::Class;
pub(crate) use calibrated::MeasuredNodes;
pub(crate) use capacity_graph::{CapacityGraph, Edge};
pub(crate) use compute::Compute;
pub(crate) use detours::MOST_DETOURS;
pub(crate) use device::{Device, DeviceKind};
use document::Document;
pub(crate) use fabric::{Fabric, LinkProperties};
pub(crate) use gpu::Gpu;
pub(crate) use graph::PathKind;
pub use loggops::LogGops;
pub(crate) use network::NetworkSummary;
pub(crate) use options::{MachineOptions, TopologyChanges, TopologyOptions};
use placement::Placement;
pub(crate) use presets::PRESETS;
pub(crate) use request::Request;
pub(crate) use routing::{LinkShare, Path, QueuePair, Route};
use spec::{FABRIC_TABLES, Spec, VERSION};

use crate::base::ids::Node;
use crate::base::{call, files};
use crate::{Bytes, Error, Limits, Result};

/// The class of the link between a GPU and its own memory, which every fabric has.
pub(crate) const MEMORY_CLASS: &str = "memory";

/// Parsing TOML takes many times its length in memory.
const LONGEST_FILE: usize = 16 << 20;

/// A description of a machine. Cloning one is cheap.
///
/// ```
/// use simgoal::Topology;
///
/// let mut cluster = Topology::load("h100")?.with_nodes(64);
/// cluster.set("network.oversubscription", "2")?;
/// # Ok::<(), simgoal::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Topology {
    origin: Arc<str>,
    document: Arc<Document>,
    model: Model,
    /// Belongs to the job, so it is never written to a file.
    placement: Placement,
    /// Stands in for the fabric that the file describes.
    built: Option<Arc<Fabric>>,
}

#[derive(Clone, Debug)]
enum Model {
    Flat(LogGops),
    Fabric(Arc<Blueprint>),
}

/// A topology with ranks placed on it: what an engine runs on.
#[derive(Clone, Debug)]
pub(crate) enum Machine {
    Flat(LogGops),
    Fabric(Box<Fabric>),
}

impl Machine {
    /// `None` if the machine is flat.
    pub(crate) fn fabric(&self) -> Option<&Fabric> {
        match self {
            Self::Flat(_) => None,
            Self::Fabric(fabric) => Some(fabric),
        }
    }
}

impl Model {
    fn new(spec: Spec, document: &Document) -> Result<Self> {
        let Some(flat) = &spec.flat else {
            return Ok(Self::Fabric(Arc::new(Blueprint::new(spec, document)?)));
        };
        match FABRIC_TABLES.into_iter().find(|key| document.get(key).is_some()) {
            None => Ok(Self::Flat(flat.parameters())),
            Some(key) => Err(document.place(not_for_flat(key), key)),
        }
    }
}

fn not_for_flat(key: &str) -> Error {
    Error::refused(format!("`{key}` does not apply to a flat machine"))
        .hint("a flat machine has only L, o, g, G, O and S; links and nodes take a topology without [flat]")
}

/// The flat machine with LogGOPSim's defaults.
impl Default for Topology {
    fn default() -> Self {
        Self::flat(LogGops::default())
    }
}

impl Topology {
    /// Reads the TOML file at `name`, or if there is none, the preset of that name.
    ///
    /// # Errors
    ///
    /// If there is neither, or the file is not a valid topology.
    pub fn load(name: impl AsRef<path::Path>) -> Result<Self> {
        Self::open(name.as_ref(), &Limits::default())
    }

    /// A machine on which every pair of ranks is alike.
    pub fn flat(parameters: LogGops) -> Self {
        const ORIGIN: &str = "the flat model";
        let text = format!("version = {VERSION}\n\n[flat]\n{}", parameters.to_toml());
        let document = Document::new(ORIGIN, &text, text.parse().unwrap_or_default());
        Self::new(ORIGIN, document, Model::Flat(parameters))
    }

    /// Gives the machine this many nodes, and spreads the ranks evenly over them.
    ///
    /// Without this, or with 0, ranks fill one node after another. A flat machine has no nodes.
    #[must_use]
    pub fn with_nodes(mut self, nodes: u32) -> Self {
        self.placement.nodes = NonZeroU32::new(nodes);
        self
    }

    /// Changes one value, as `--set KEY=VALUE` does.
    ///
    /// # Errors
    ///
    /// If there is no such key or the value does not suit it. The topology is then unchanged.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        self.set_all([(key, value)])
    }

    fn new(origin: &str, document: Document, model: Model) -> Self {
        Self {
            origin: origin.into(),
            document: Arc::new(document),
            model,
            placement: Placement::default(),
            built: None,
        }
    }

    fn read(origin: &str, file: &str, text: &str) -> Result<Self> {
        let (document, spec) = Document::parse(file, text)?;
        let model = Model::new(spec, &document)?;
        Ok(Self::new(origin, document, model))
    }

    pub(crate) fn open(name: &path::Path, limits: &Limits) -> Result<Self> {
        if let Some(lent) = call::lent::<Self>(name) {
            return Ok(Self::clone(&lent));
        }
        let given = name.to_string_lossy();
        if given != "-" && (!name.exists() || name.is_dir()) {
            return Self::preset(&given).map_err(|_| {
                presets::unknown(format!("`{given}` is neither a file nor a preset"), &given)
            });
        }
        let text = files::read_text(name, limits)?;
        if text.len() > LONGEST_FILE {
            return Err(Error::refused(format!(
                "{given} is over {} long, which no topology is",
                Bytes(LONGEST_FILE as u64)
            )));
        }
        if files::xml::recognises(&text) {
            return Err(Error::refused(format!("{given} is XML, and a topology is TOML")).hint(
                format!("convert it with `simgoal topo import {given} --out machine.toml`"),
            ));
        }
        Self::read(&format!("file {given}"), &given, &text)
    }

    pub(crate) fn preset(name: &str) -> Result<Self> {
        let (name, text) = presets::find(name)?;
        let origin = format!("preset {name}");
        Self::read(&origin, &origin, text)
    }

    /// Reads TOML `text`, which messages call `name`.
    pub(crate) fn parse(name: &str, text: &str) -> Result<Self> {
        Self::read(name, name, text)
    }

    #[must_use]
    pub(crate) fn with_ranks_per_node(mut self, ranks: u32) -> Self {
        self.placement.ranks_per_node = NonZeroU32::new(ranks);
        self
    }

    /// Takes the job's `--seed` for a random placement that has no seed of its own.
    #[must_use]
    pub(crate) fn seeded(&self, seed: u64) -> Self {
        let mut seeded = self.clone();
        if let Model::Fabric(blueprint) = &self.model {
            seeded.placement.seed_if_random(seed, &blueprint.placement);
        }
        seeded
    }

    /// Places ranks on the node and GPU where they really ran, unless a placement was asked for.
    #[must_use]
    pub(crate) fn with_sites(mut self, sites: &[(Node, u32)]) -> Self {
        if let (Model::Fabric(blueprint), true) =
            (&self.model, self.placement == Placement::default())
        {
            self.placement = Placement::at_sites(sites, &blueprint.node_kinds);
        }
        self
    }

    /// Which file or preset this is, as in `preset h100`.
    pub(crate) fn origin(&self) -> String {
        self.origin.to_string()
    }

    pub(crate) fn is_flat(&self) -> bool {
        self.flat_parameters().is_some()
    }

    pub(crate) fn flat_parameters(&self) -> Option<LogGops> {
        if let Model::Flat(parameters) = self.model { Some(parameters) } else { None }
    }

    /// The number of nodes that was asked for.
    pub(crate) fn nodes(&self) -> Option<u32> {
        self.placement.nodes.map(Into::into)
    }

    /// The ranks on a node, if that was said. On a flat machine it only shapes patterns.
    pub(crate) fn ranks_per_node(&self) -> Option<u32> {
        let in_file = || self.blueprint().ok()?.placement.ranks_per_node;
        self.placement.ranks_per_node.or_else(in_file).map(Into::into)
    }

    /// In the first kind of node.
    pub(crate) fn gpus_per_node(&self) -> Result<u32> {
        Ok(self.blueprint()?.node_kinds[0].gpus)
    }

    pub(crate) fn gpu(&self) -> &Gpu {
        static DEFAULT: LazyLock<Gpu> = LazyLock::new(Gpu::default);
        self.blueprint().map_or(&DEFAULT, |blueprint| &blueprint.gpu)
    }

    fn blueprint(&self) -> Result<&Arc<Blueprint>> {
        match &self.model {
            Model::Fabric(blueprint) => Ok(blueprint),
            Model::Flat(_) => Err(Error::refused(format!("{} has no GPUs or links", self.origin))
                .hint("name a machine that has, such as --topo h100")),
        }
    }

    /// The ranks that fill the machine: one node or NVLink domain, unless it says how many.
    pub(crate) fn default_ranks(&self) -> Result<u32> {
        let blueprint = self.blueprint()?;
        self.placement.over(&blueprint.placement).full(&blueprint.node_kinds)
    }

    /// Places `ranks` ranks.
    pub(crate) fn machine(&self, ranks: u32) -> Result<Machine> {
        match self.model {
            Model::Flat(parameters) => Ok(Machine::Flat(parameters)),
            Model::Fabric(_) => Ok(Machine::Fabric(Box::new(self.fabric(ranks)?))),
        }
    }

    /// As [`Self::machine`], for a caller that needs links.
    pub(crate) fn fabric(&self, ranks: u32) -> Result<Fabric> {
        if let Some(built) = self.built.as_deref().filter(|built| built.ranks() == ranks) {
            return Ok(built.clone());
        }
        let blueprint = self.blueprint()?;
        let placement = self.placement.over(&blueprint.placement);
        Fabric::assemble(blueprint, &self.document, &placement, self.origin(), ranks)
    }
}
