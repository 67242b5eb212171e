//! A group of ranks on a machine: its nodes, rails, rings and channels.
//!
//! As in NCCL, the GPUs of one NVLink domain count as one node, even if they span a rack. A GPU
//! uses only its nearest NIC, so a node has as many rails as its members have different NICs.

use std::sync::{Arc, LazyLock, OnceLock};

use rustc_hash::FxHashMap;

use super::algorithms::Shape;
use super::chunk_transfer::ChunkTransfer;
use super::folded::Folded;
use super::rings::{self, GivenRings, NodeRings};
use super::{Call, CollectiveOptions, Detail, Forecast, tuning};
use crate::base::call::stop_if_cancelled;
use crate::base::ids::Rank;
use crate::base::memo::Memo;
use crate::machine::gpu::{Gpu, Library};
use crate::machine::{BalancedRoutes, Fabric, Machine};
use crate::{Error, Limits, Result, Time};

/// The ranks that take part in collectives. A *member* is a rank's place among them.
pub(crate) struct Communicator<'a> {
    /// `None` on a flat machine, where every member is a node.
    pub(super) fabric: Option<&'a Fabric>,
    pub(super) ranks: Arc<[u32]>,
    pub(super) limits: &'a Limits,
    /// The thread blocks of a large collective.
    pub(super) channels: u32,
    /// Whether the user has set them, for the switch as well.
    pub(super) channels_are_given: bool,
    /// The rate of one NIC in GB/s, if the members span several nodes.
    pub(super) nic_rate: Option<f64>,
    /// Of the links from one node to the next.
    pub(super) network_latency: Time,
    /// `None` leaves it to each call's size.
    pub(super) detail: Option<Detail>,
    pub(super) folded_shapes: Memo<Shape, Result<Arc<Folded>>>,
    pub(super) detours: Memo<Shape, Result<Arc<[BalancedRoutes]>>>,
    pub(super) forecasts: Memo<Call, Result<Forecast>>,
    switch_check: OnceLock<Result<()>>,
    nodes: Vec<Node>,
    node_of: Vec<u32>,
    rings: u32,
    rails: u32,
    warnings: Vec<String>,
}

/// The members on one node.
#[derive(Clone, Debug, Default)]
pub(super) struct Node {
    pub(super) members: Vec<u32>,
    /// One member beside each NIC.
    pub(super) heads: Vec<u32>,
    /// For each ring, the members in the order visited.
    pub(super) orders: Vec<Vec<u32>>,
}

impl<'a> Communicator<'a> {
    /// The ranks from 0 to `ranks - 1`.
    pub(crate) fn of_all(
        machine: &'a Machine,
        ranks: u32,
        options: &CollectiveOptions,
        limits: &'a Limits,
    ) -> Result<Self> {
        Self::new(machine.fabric(), (0..ranks).collect(), options, limits)
    }

    /// `ranks`, of which there is at least one, are in the communicator's order.
    pub(crate) fn new(
        fabric: Option<&'a Fabric>,
        ranks: Arc<[u32]>,
        options: &CollectiveOptions,
        limits: &'a Limits,
    ) -> Result<Self> {
        let (mut nodes, mut node_of) = (Vec::new(), Vec::new());
        let mut numbers = FxHashMap::default();
        for (member, &rank) in (0..).zip(ranks.iter()) {
            let domain = fabric.map_or(rank, |fabric| fabric.site(Rank(rank)).domain);
            let node = *numbers.entry(domain).or_insert(nodes.len());
            nodes.resize_with(numbers.len(), Node::default);
            nodes[node].members.push(member);
            node_of.push(node as u32);
        }
        let mut group = Self {
            fabric,
            ranks,
            limits,
            channels: 1,
            channels_are_given: options.channels.is_some(),
            nic_rate: None,
            network_latency: Time::ZERO,
            detail: options.detail,
            folded_shapes: Memo::default(),
            detours: Memo::default(),
            forecasts: Memo::default(),
            switch_check: OnceLock::new(),
            nodes,
            node_of,
            rings: 1,
            rails: 1,
            warnings: Vec::new(),
        };
        match fabric {
            Some(fabric) => group.lay_rings(fabric, options)?,
            None => group.nodes.iter_mut().for_each(|node| node.orders.push(node.members.clone())),
        }
        Ok(group)
    }

    fn lay_rings(&mut self, fabric: &Fabric, options: &CollectiveOptions) -> Result<()> {
        if let [first, second, ..] = &self.nodes[..] {
            let path = fabric
                .path(Rank(self.rank(first.members[0])), Rank(self.rank(second.members[0])))?;
            self.nic_rate = Some(path.bandwidth.gigabytes_per_second());
            self.network_latency = path.latency;
        }
        let given = GivenRings::read(&options.rings, self.limits)?;
        let ranks = |node: &Node| node.members.iter().map(|&at| Rank(self.rank(at))).collect();
        let ranks: Vec<Vec<Rank>> = self.nodes.iter().map(ranks).collect();
        let laid = rings::lay(fabric, &ranks, self.nic_rate, given.as_ref())?;
        for (node, NodeRings { orders, heads }) in self.nodes.iter_mut().zip(laid) {
            let members = |order: Vec<usize>| order.iter().map(|&at| node.members[at]).collect();
            (node.orders, node.heads) = (orders.into_iter().map(members).collect(), members(heads));
        }
        let fewest = |count: fn(&Node) -> usize| self.nodes.iter().map(count).min().unwrap_or(1);
        let (rings, rails) = (fewest(|node| node.orders.len()), fewest(|node| node.heads.len()));
        self.warnings
            .extend(given.iter().flat_map(|given| given.warnings(rings, self.nodes.len())));
        let is_searched_by_rccl = fabric.gpu().library == Library::Rccl && given.is_none();
        if is_searched_by_rccl && self.nodes.len() == 1 && (5..=7).contains(&self.ranks.len()) {
            self.warnings.push(
                "on 5 to 7 GPUs of a node RCCL has been measured at the rate of one link; this is \
                 what all links allow, and --rings sets fewer"
                    .to_owned(),
            );
        }
        let usual = || tuning::channels(fabric.gpu(), rings as u32, self.nic_rate);
        self.channels = options.channels.unwrap_or_else(usual);
        self.rings = (rings as u32).min(self.channels);
        self.rails = (rails as u32).min(tuning::MOST_SWITCH_HEADS);
        Ok(())
    }

    /// The library's costs and settings; the defaults on a flat machine.
    pub(crate) fn gpu(&self) -> &'a Gpu {
        static DEFAULT: LazyLock<Gpu> = LazyLock::new(Gpu::default);
        self.fabric.map_or(&DEFAULT, Fabric::gpu)
    }

    pub(crate) fn size(&self) -> u32 {
        self.ranks.len() as u32
    }

    pub(crate) fn ranks(&self) -> &[u32] {
        &self.ranks
    }

    pub(super) fn rank(&self, member: u32) -> u32 {
        self.ranks[member as usize]
    }

    pub(super) fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub(super) fn node_of(&self, member: u32) -> u32 {
        self.node_of[member as usize]
    }

    /// The number of nodes or NVLink domains.
    pub(crate) fn domains(&self) -> u32 {
        self.nodes.len() as u32
    }

    pub(super) fn leaves_node(&self, step: &ChunkTransfer) -> bool {
        self.node_of(step.from.member) != self.node_of(step.to.member)
    }

    /// The ranks on a node.
    pub(super) fn ranks_on(&self, node: &Node) -> Vec<u32> {
        node.members.iter().map(|&member| self.rank(member)).collect()
    }

    /// The NICs that every node can use.
    pub(super) fn rails(&self) -> u32 {
        self.rails
    }

    /// The number of different rings. Several channels may follow each.
    pub(crate) fn rings(&self) -> u32 {
        self.rings
    }

    /// The members in the order of one ring.
    pub(crate) fn ring(&self, ring: u32) -> Vec<u32> {
        let mut members = Vec::with_capacity(self.ranks.len());
        for (number, node) in self.nodes.iter().enumerate() {
            let start = members.len();
            members.extend(&node.orders[ring as usize]);
            if rings::is_reversed(number, self.nodes.len()) {
                members[start..].reverse();
            }
        }
        members
    }

    pub(crate) fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether every node has a switch that multicasts and reduces, or why not.
    pub(super) fn check_switches(&self) -> Result<()> {
        let flat = || {
            Error::refused("a flat machine has no switch that multicasts and reduces (NVLS)")
                .hint("name a machine that has one, such as --topo h100")
        };
        let fabric = self.fabric.ok_or_else(flat)?;
        let check = |node: &Node| {
            stop_if_cancelled();
            let ranks: Vec<Rank> = self.ranks_on(node).into_iter().map(Rank).collect();
            fabric.switch_ports(&ranks).map(drop)
        };
        self.switch_check.get_or_init(|| self.nodes.iter().try_for_each(check)).clone()
    }

    /// The most members that share a host.
    pub(super) fn most_on_one_host(&self) -> u32 {
        let Some(fabric) = self.fabric else { return 1 };
        let mut hosts: Vec<_> =
            self.ranks.iter().map(|&rank| fabric.site(Rank(rank)).node).collect();
        hosts.sort_unstable();
        hosts.chunk_by(PartialEq::eq).map(<[_]>::len).max().unwrap_or(1) as u32
    }
}
