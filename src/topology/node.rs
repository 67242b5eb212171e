//! One kind of node: its wiring, and the ways from its GPUs to each other and to its NICs.
//!
//! All nodes of a kind share this, so paths cost the same for one node as for a million.

use std::sync::OnceLock;

use super::blueprint::{Class, find_class};
use super::device::{Choice, Device, DeviceKind, Pattern};
use super::document::Document;
use super::graph::{Graph, PathKind};
use super::spec::NodeSpec;
use super::wiring::{self, check_cables};
use crate::{Error, Operation, Result};

/// In the graph, the GPUs come first and the NICs next.
#[derive(Debug)]
pub(super) struct NodeKind {
    pub(super) count: Option<u32>,
    pub(super) gpus: u32,
    pub(super) nics: u32,
    pub(super) nic_class: Option<u32>,
    pub(super) multicast: bool,
    pub(super) nodes_per_domain: u32,
    pub(super) graph: Graph,
    /// Each GPU's switch and the edge to it, if it has exactly one.
    ports: Vec<Option<(Device, u32)>>,
    nic_orders: OnceLock<NicOrders>,
}

#[derive(Debug)]
struct NicOrders {
    /// For each GPU, the NICs that it reaches, nearest first.
    by_gpu: Vec<Vec<u32>>,
    /// For each NIC, the GPUs that are nearest to it.
    neighbours: Vec<Vec<u32>>,
}

impl NodeKind {
    /// `joined` says whether a network expects NICs; `key` is the node's place in `document`.
    pub(super) fn new(
        spec: &NodeSpec,
        joined: bool,
        classes: &[Class],
        document: &Document,
        key: &str,
    ) -> Result<Self> {
        let at =
            |field: &'static str| move |error| document.place(error, &format!("{key}.{field}"));
        let gpus = spec.gpus.get();
        check_cables(gpus.into()).map_err(at("gpus"))?;
        let resolve = |pattern: &Pattern| {
            if pattern.nodes.is_some() {
                return Err(Error::refused("a node's links stay within it")
                    .hint("join nodes in the `links` of [network]"));
            }
            let one_each = matches!(pattern.indices, Choice::All).then_some(gpus);
            devices(pattern, Some(gpus), spec.nics.or(one_each))
        };
        let cables =
            wiring::cables(&spec.links, classes, &resolve, document, &format!("{key}.links"))?;
        let wired_nics =
            cables.iter().flat_map(|cable| cable.ends).filter(|end| end.kind == DeviceKind::Nic);
        let nics =
            spec.nics.or(wired_nics.map(|nic| nic.index.saturating_add(1)).max()).unwrap_or(0);
        if nics > Operation::MOST_NICS + 1 {
            let message = format!("a node has at most {} NICs", Operation::MOST_NICS + 1);
            return Err(at("nics")(Error::refused(message)));
        }
        let all = |kind, count| (0..count).map(move |index| Device::new(kind, index));
        let graph =
            Graph::new(all(DeviceKind::Gpu, gpus).chain(all(DeviceKind::Nic, nics)), cables);
        let nic_class = spec.nic_class.as_ref().map(|name| find_class(classes, name));
        let node = Self {
            count: spec.count.map(Into::into),
            gpus,
            nics,
            nic_class: nic_class.transpose().map_err(at("nic_class"))?,
            multicast: spec.multicast,
            nodes_per_domain: spec.nodes_per_domain.map_or(1, Into::into),
            ports: (0..gpus).map(|gpu| only_switch(&graph, gpu)).collect(),
            graph,
            nic_orders: OnceLock::new(),
        };
        node.check_nics(joined).map_err(at("links"))?;
        if !node.has_one_switch() || nics > 0 {
            node.graph.check_searchable().map_err(at("links"))?;
        }
        for (field, set) in
            [("multicast", node.multicast), ("nodes_per_domain", node.nodes_per_domain > 1)]
        {
            if set && !node.has_one_switch() {
                let message =
                    format!("`{field}` needs every GPU on one switch, or on switches wired alike");
                return Err(at(field)(Error::refused(message)));
            }
        }
        Ok(node)
    }

    fn check_nics(&self, joined: bool) -> Result<()> {
        let loose =
            (0..self.nics).find(|nic| self.graph.neighbours(self.gpus + nic).next().is_none());
        let message = match loose {
            Some(nic) => format!("nic{nic} is joined to nothing in its node"),
            None if joined && self.nics == 0 => {
                "this node has no NIC to join the network by".to_owned()
            }
            None => return Ok(()),
        };
        Err(Error::refused(message)
            .hint(r#"add a link such as { from = "gpu*", to = "nic*", class = "pcie" }"#))
    }

    fn has_one_switch(&self) -> bool {
        let switch = |port: &Option<(Device, u32)>| port.map(|(switch, _)| switch);
        self.ports.iter().all(|port| port.is_some() && switch(port) == switch(&self.ports[0]))
    }

    /// The edge from `gpu` to its switch; the way back is that edge with the last bit flipped.
    pub(super) fn switch_edge(&self, gpu: u32) -> Option<u32> {
        self.ports[gpu as usize].map(|(_, edge)| edge)
    }

    pub(super) fn between_gpus(
        &self,
        from: u32,
        to: u32,
        edges: &mut Vec<u32>,
    ) -> Option<PathKind> {
        // The two common cases need no search, which keeps a node of thousands of GPUs cheap.
        if let Some(edge) = self.graph.edge(from, to) {
            edges.push(edge);
            return Some(PathKind::Direct);
        }
        match (self.ports[from as usize], self.ports[to as usize]) {
            (Some((switch, up)), Some((same, down))) if switch == same && from != to => {
                edges.extend([up, down ^ 1]);
                Some(PathKind::Switched)
            }
            _ => self.graph.path(from, to, edges),
        }
    }

    /// With `pxn`, a far NIC is reached over the GPUs' own fabric, through the GPU beside it.
    pub(super) fn gpu_to_nic(
        &self,
        gpu: u32,
        nic: u32,
        pxn: bool,
        edges: &mut Vec<u32>,
    ) -> Option<()> {
        let (start, mut last_gpu) = (edges.len(), gpu);
        let beside = &self.nic_orders().neighbours[nic as usize];
        if pxn && !beside.is_empty() && !beside.contains(&gpu) {
            let relay = beside[gpu as usize % beside.len()];
            match self.between_gpus(gpu, relay, edges) {
                Some(kind) if kind <= PathKind::Switched => last_gpu = relay,
                _ => edges.truncate(start),
            }
        }
        self.graph.path(last_gpu, self.gpus + nic, edges).map(drop)
    }

    pub(super) fn nic_to_gpu(&self, nic: u32, gpu: u32, edges: &mut Vec<u32>) -> Option<()> {
        self.graph.path(self.gpus + nic, gpu, edges).map(drop)
    }

    /// The NICs that `gpu` reaches, its own first.
    pub(super) fn nics_near(&self, gpu: u32) -> &[u32] {
        if self.nics == 0 { &[] } else { &self.nic_orders().by_gpu[gpu as usize] }
    }

    /// Whether `gpu` gets to `nic` without a detour through a CPU.
    pub(super) fn can_cross_to(&self, gpu: u32, nic: u32, scratch: &mut Vec<u32>) -> bool {
        let beside = self.nic_orders().neighbours.get(nic as usize).filter(|gpus| !gpus.is_empty());
        let start = scratch.len();
        let near = beside.is_some_and(|beside| {
            let relay = beside[gpu as usize % beside.len()];
            beside.contains(&gpu)
                || self
                    .between_gpus(gpu, relay, scratch)
                    .is_some_and(|kind| kind <= PathKind::Switched)
        });
        scratch.truncate(start);
        near
    }

    /// The GPU that stands for the node when it uses `nic`.
    pub(super) fn gpu_beside(&self, nic: u32) -> u32 {
        let beside = &self.nic_orders().neighbours[nic as usize];
        let owner = beside.iter().find(|&&gpu| self.nics_near(gpu).first() == Some(&nic));
        owner.or(beside.first()).copied().unwrap_or(0)
    }

    fn nic_orders(&self) -> &NicOrders {
        self.nic_orders.get_or_init(|| {
            let row = |gpu| (0..self.nics).map(|nic| self.distance(gpu, nic)).collect::<Vec<_>>();
            let distances: Vec<_> = (0..self.gpus).map(row).collect();
            let column = |nic: usize| distances.iter().map(|row| row[nic]).collect::<Vec<_>>();
            NicOrders {
                by_gpu: distances
                    .iter()
                    .enumerate()
                    .map(|(gpu, row)| nearest_first(gpu, row))
                    .collect(),
                neighbours: (0..self.nics as usize).map(|nic| nearest(&column(nic))).collect(),
            }
        })
    }

    fn distance(&self, gpu: u32, nic: u32) -> Option<Distance> {
        let mut edges = Vec::new();
        let kind = self.graph.path(gpu, self.gpus + nic, &mut edges)?;
        let leaves_a_gpu = |&&edge: &&u32| self.graph.edge_ends(edge)[0].kind == DeviceKind::Gpu;
        Some((edges.iter().filter(leaves_a_gpu).count(), kind, edges.len()))
    }
}

/// GPUs on the way, the kind of path, and hops.
type Distance = (usize, PathKind, usize);

fn nearest(distances: &[Option<Distance>]) -> Vec<u32> {
    let least = distances.iter().flatten().min().copied();
    (0..distances.len() as u32)
        .filter(|&at| least.is_some() && distances[at as usize] == least)
        .collect()
}

/// GPUs that are equally near to several NICs take them in turn.
fn nearest_first(gpu: usize, distances: &[Option<Distance>]) -> Vec<u32> {
    let (nearest, count) = (nearest(distances), distances.len() as u32);
    let Some(&own) = nearest.get(gpu % nearest.len().max(1)) else { return Vec::new() };
    let mut nics: Vec<u32> =
        (own..count).chain(0..own).filter(|&nic| distances[nic as usize].is_some()).collect();
    nics.sort_by_key(|&nic| distances[nic as usize]);
    nics
}

fn only_switch(graph: &Graph, gpu: u32) -> Option<(Device, u32)> {
    let mut switches = graph.neighbours(gpu).filter(|(device, _)| device.kind.is_switch());
    switches.next().filter(|_| switches.next().is_none())
}

/// The devices that `pattern` picks in a node of so many GPUs and NICs.
pub(super) fn devices(
    pattern: &Pattern,
    gpus: Option<u32>,
    nics: Option<u32>,
) -> Result<Vec<Device>> {
    let count = match pattern.kind {
        DeviceKind::Gpu => gpus,
        DeviceKind::Nic => nics,
        _ => None,
    };
    let indices = pattern.indices.numbers(pattern.kind.name(), count)?;
    check_cables(indices.len())?;
    Ok(indices.iter().map(|index| Device::new(pattern.kind, index)).collect())
}
