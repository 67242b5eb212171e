//! A graph of links with ranks placed on it.
//!
//! Each node has a run of links: its wiring, then one for each GPU's memory, then two for each
//! NIC's cable. The links between switches follow those of the last node.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::blueprint::{Blueprint, Class};
use super::device::{Device, DeviceKind};
use super::failures::Failure;
use super::gpu::Gpu;
use super::network::{Network, Port};
use super::node::NodeKind;
use super::shortest_paths::ShortestPaths;
use crate::base::ids::{Link, Node, Rank};
use crate::base::units::{Rate, Time};
use crate::{Error, Result};

const MOST_LINKS: f64 = (1u32 << 25) as f64;

/// What a link can carry, and how soon.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LinkProperties {
    /// With the class's efficiency applied.
    pub(crate) capacity: Rate,
    pub(crate) latency: Time,
    /// Indexes [`Fabric::classes`].
    pub(crate) class: u32,
    /// No route uses a link that is down.
    pub(crate) is_down: bool,
}

impl LinkProperties {
    pub(super) fn new(capacity: Rate, latency: Time, class: u32) -> Self {
        Self { capacity, latency, class, is_down: false }
    }

    /// The same link with `factor` times the capacity.
    pub(super) fn scaled(self, factor: f64) -> Self {
        Self { capacity: self.capacity.scaled(factor), ..self }
    }
}

/// Where a rank runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Site {
    pub(crate) node: Node,
    /// Within its node.
    pub(crate) gpu: u32,
    /// The nodes that share a switch, as in an NVL72 rack, or else the node alone.
    pub(crate) domain: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct NodeLayout {
    /// Counts the blueprint's kinds, and then [`Fabric::damaged_kinds`].
    pub(super) kind: u32,
    pub(super) domain: u32,
    pub(super) first_link: Link,
}

/// A graph of links with ranks placed on it.
#[derive(Clone, Debug)]
pub(crate) struct Fabric {
    pub(super) blueprint: Arc<Blueprint>,
    pub(super) classes: Vec<Class>,
    pub(super) links: Vec<LinkProperties>,
    pub(super) nodes: Vec<NodeLayout>,
    pub(super) damaged_kinds: Vec<Arc<NodeKind>>,
    pub(super) network: Network,
    /// Empty where all routes follow from arithmetic.
    pub(super) shortest_paths: Arc<ShortestPaths>,
    pub(super) failures: Vec<Failure>,
    pub(super) first_network_link: Link,
    pub(super) sites: Vec<Site>,
    pub(super) whole_nodes: bool,
    /// The links that a `[link.NAME]` table changed, as they were before.
    pub(super) as_built: FxHashMap<Link, LinkProperties>,
    /// Empty if no rank is slowed.
    pub(super) slowdowns: Vec<f64>,
    pub(super) origin: String,
    pub(super) placement: String,
    pub(super) warnings: Vec<String>,
}

pub(super) fn check_links(count: f64) -> Result<()> {
    if count <= MOST_LINKS {
        return Ok(());
    }
    Err(Error::refused(format!("a machine of {count} links is past the limit of {MOST_LINKS}")))
}

impl Fabric {
    pub(crate) fn ranks(&self) -> u32 {
        self.sites.len() as u32
    }

    pub(crate) fn links(&self) -> &[LinkProperties] {
        &self.links
    }

    pub(crate) fn link_ids(&self) -> impl ExactSizeIterator<Item = Link> + Clone + use<> {
        Link::all(self.links.len() as u32)
    }

    pub(crate) fn classes(&self) -> &[Class] {
        &self.classes
    }

    pub(crate) fn gpu(&self) -> &Gpu {
        &self.blueprint.gpu
    }

    /// Whether links must be shared exactly, however many transfers contend.
    pub(crate) fn is_exact(&self) -> bool {
        self.blueprint.is_exact
    }

    pub(crate) fn site(&self, rank: Rank) -> Site {
        self.sites[rank]
    }

    pub(crate) fn domain_of(&self, node: Node) -> u32 {
        self.nodes[node].domain
    }

    pub(super) fn node_kind(&self, node: Node) -> &NodeKind {
        let (kind, whole) = (self.nodes[node].kind as usize, &self.blueprint.node_kinds);
        whole.get(kind).unwrap_or_else(|| &self.damaged_kinds[kind - whole.len()])
    }

    /// The rank's nearest NIC that works, by its number in the node.
    pub(crate) fn rail(&self, rank: Rank) -> Option<u32> {
        let site = self.site(rank);
        self.node_kind(site.node).nearness().nics(site.gpu).first().copied()
    }

    /// Whether no other GPU is nearer to the rank's own NIC.
    pub(crate) fn is_beside_its_nic(&self, rank: Rank) -> bool {
        let Site { node, gpu, .. } = self.site(rank);
        self.rail(rank).and_then(|nic| self.node_kind(node).nearness().relay(gpu, nic)) == Some(gpu)
    }

    /// The link that the reads and writes of the rank's GPU share.
    pub(crate) fn memory_link(&self, rank: Rank) -> Link {
        let Site { node, gpu, .. } = self.site(rank);
        self.nodes[node].first_link.plus(self.node_kind(node).graph.edge_count() + gpu)
    }

    /// The links from a NIC to its switch and back, if it has exactly one such cable.
    #[inline]
    pub(super) fn nic_cable(&self, port @ (node, nic): Port) -> Option<[Link; 2]> {
        match &self.network {
            Network::None => None,
            Network::Listed(listed) => {
                let (up, _) = listed.uplink(port)?;
                Some([up, up ^ 1].map(|offset| self.first_network_link.plus(offset)))
            }
            _ => {
                let kind = self.node_kind(node);
                let up = kind.graph.edge_count() + kind.gpus + 2 * nic;
                Some([up, up + 1].map(|offset| self.nodes[node].first_link.plus(offset)))
            }
        }
    }

    /// How many times as long the rank's own work takes.
    pub(crate) fn slowdown(&self, rank: Rank) -> f64 {
        self.slowdowns.get(rank.index()).copied().unwrap_or(1.0)
    }

    /// Where a link starts and ends.
    pub(crate) fn link_ends(&self, link: Link) -> [Device; 2] {
        let directed = |[one, other]: [Device; 2], offset: u32| {
            if offset.is_multiple_of(2) { [one, other] } else { [other, one] }
        };
        if let Some(offset) = link.0.checked_sub(self.first_network_link.0) {
            let ends = match &self.network {
                Network::Tree(tree) => tree.cable_ends(link),
                Network::Torus(torus) => torus.cable_ends(offset / 2),
                Network::Dragonfly(dragonfly) => dragonfly.cable_ends(offset / 2),
                Network::Listed(listed) => listed.cables[offset as usize / 2].ends,
                Network::None => unreachable!("without a network, every link is a node's"),
            };
            return directed(ends, offset);
        }
        let node = Node(self.nodes.partition_point(|node| node.first_link <= link) as u32 - 1);
        let (kind, offset) = (self.node_kind(node), link.0 - self.nodes[node].first_link.0);
        let Some(gpu) = offset.checked_sub(kind.graph.edge_count()) else {
            return kind.graph.edge_ends(offset).map(|end| end.in_node(node));
        };
        let device = |kind, index| Device::new(kind, index).in_node(node);
        if let Some(offset) = gpu.checked_sub(kind.gpus)
            && let Some(switch) = self.network.switch_of((node, offset / 2))
        {
            return directed([device(DeviceKind::Nic, offset / 2), switch], offset);
        }
        [device(DeviceKind::Gpu, gpu), device(DeviceKind::Memory, gpu)]
    }

    /// As in `node0/gpu3->node0/switch0`.
    pub(crate) fn link_name(&self, link: Link) -> String {
        let [from, to] = self.link_ends(link);
        format!("{from}->{to}")
    }

    pub(crate) fn nodes(&self) -> u32 {
        self.nodes.len() as u32
    }

    pub(crate) fn gpus_of(&self, node: Node) -> u32 {
        self.node_kind(node).gpus
    }

    pub(crate) fn nics_of(&self, node: Node) -> u32 {
        self.node_kind(node).nics
    }

    pub(crate) fn gpus(&self) -> u32 {
        Node::all(self.nodes()).map(|node| self.gpus_of(node)).sum()
    }

    pub(crate) fn nodes_used(&self) -> u32 {
        self.distinct(|site| site.node).len() as u32
    }

    /// A rank that is a whole node uses all its GPUs.
    pub(crate) fn gpus_used(&self) -> u32 {
        let gpus = |site: &Site| if self.whole_nodes { self.node_kind(site.node).gpus } else { 1 };
        self.distinct(|&site| site).iter().map(gpus).sum()
    }

    fn distinct<T: Ord>(&self, part: impl Fn(&Site) -> T) -> Vec<T> {
        let mut parts: Vec<T> = self.sites.iter().map(part).collect();
        parts.sort_unstable();
        parts.dedup();
        parts
    }

    /// Which topology this is, how much of it the ranks use, and how they are placed.
    pub(crate) fn description(&self) -> String {
        let nodes = if self.nodes() == 1 {
            "1 node".to_owned()
        } else {
            format!("{} of {} nodes", self.nodes_used(), self.nodes())
        };
        let (used, gpus) = (self.gpus_used(), self.gpus());
        format!("{}: {used} of {gpus} GPUs on {nodes}; {}", self.origin, self.placement)
    }

    /// Which file or preset this is, as in `preset h100`.
    pub(crate) fn origin(&self) -> &str {
        &self.origin
    }

    /// Settings that have no effect on a machine of this size.
    pub(crate) fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Multiplies the latency and the capacity of each link of a class. Routes stay as they are.
    pub(crate) fn scale_class(&mut self, class: u32, latency_factor: f64, bandwidth_factor: f64) {
        for link in self.links.iter_mut().filter(|link| link.class == class) {
            link.latency = link.latency.scaled(latency_factor);
            link.capacity = link.capacity.scaled(bandwidth_factor);
        }
    }

    /// Adds to the latency of each link of a class.
    pub(crate) fn add_latency(&mut self, class: u32, extra: Time) {
        self.links
            .iter_mut()
            .filter(|link| link.class == class)
            .for_each(|link| link.latency += extra);
    }
}
