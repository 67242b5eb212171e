//! Paths between the devices of one node, chosen as NCCL's `paths.cc` does.
//!
//! Two GPUs talk over their own fabric if it joins them through at most one other GPU. Otherwise
//! the path is the one through the fewest GPUs, then of the fewest hops, then the widest. Paths
//! from a device are searched when the first is asked for.

use std::cmp::Reverse;
use std::sync::OnceLock;

use priority_queue::PriorityQueue;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::device::{Device, DeviceKind};
use super::routing::LinkShare;
use super::wiring::Cable;
use crate::base::ids::Link;
use crate::{Error, Result};

/// Searched paths take 8 bytes for each pair of devices.
const MOST_SEARCHED_DEVICES: usize = 8192;
const NO_EDGE: u32 = u32::MAX;

/// How far apart two ranks are, from near to far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum PathKind {
    /// On one GPU.
    Local,
    /// One link apart.
    Direct,
    /// Through switches of the GPUs' own fabric.
    Switched,
    /// Through another GPU.
    Forwarded,
    /// Through PCIe switches.
    Pcie,
    /// Through a CPU.
    Host,
    /// Through the link between two CPUs.
    CrossHost,
    /// Through NICs.
    Network,
}

/// Devices by number, joined by edges. Cable `c` gives edge `2c` and its reverse `2c + 1`.
#[derive(Debug)]
pub(super) struct Graph {
    cables: Vec<Cable>,
    devices: Vec<Device>,
    numbers: FxHashMap<Device, u32>,
    ends: Vec<[u32; 2]>,
    /// The devices next to each, in order, with the edges to them.
    neighbours: Vec<Vec<(u32, u32)>>,
    trees: Vec<OnceLock<Tree>>,
}

/// The last edge of the best path to each device.
#[derive(Debug)]
struct Tree {
    own_fabric: Vec<u32>,
    any: Vec<u32>,
}

impl Graph {
    /// Numbers the devices of `first` from 0, and the others after them.
    pub(super) fn new(first: impl IntoIterator<Item = Device>, cables: Vec<Cable>) -> Self {
        let (mut devices, mut numbers) = (Vec::new(), FxHashMap::default());
        let mut number = |device: Device| {
            *numbers.entry(device).or_insert_with(|| {
                devices.push(device);
                devices.len() as u32 - 1
            })
        };
        for device in first {
            number(device);
        }
        let both_ways = |[a, b]: [u32; 2]| [[a, b], [b, a]];
        let ends: Vec<_> =
            cables.iter().flat_map(|cable| both_ways(cable.ends.map(&mut number))).collect();
        let mut neighbours = vec![Vec::new(); devices.len()];
        for (edge, &[from, to]) in ends.iter().enumerate() {
            neighbours[from as usize].push((to, edge as u32));
        }
        neighbours.iter_mut().for_each(|next| next.sort_unstable());
        let trees = devices.iter().map(|_| OnceLock::new()).collect();
        Self { cables, devices, numbers, ends, neighbours, trees }
    }

    /// The same devices and numbers, with the `lost` edges, a sorted list, on no path.
    pub(super) fn without(&self, lost: &[u32]) -> Self {
        let mut graph = Self::new(self.devices.iter().copied(), self.cables.clone());
        for next in &mut graph.neighbours {
            next.retain(|(_, edge)| lost.binary_search(edge).is_err());
        }
        graph
    }

    pub(super) fn check_searchable(&self) -> Result<()> {
        let count = self.devices.len();
        if count <= MOST_SEARCHED_DEVICES {
            return Ok(());
        }
        let message =
            format!("{count} devices in one node are past the limit of {MOST_SEARCHED_DEVICES}");
        Err(Error::refused(message)
            .hint("describe one node, and let a [network] of some `kind` join many"))
    }

    pub(super) fn cables(&self) -> &[Cable] {
        &self.cables
    }

    pub(super) fn edge_count(&self) -> u32 {
        self.ends.len() as u32
    }

    pub(super) fn edge_ends(&self, edge: u32) -> [Device; 2] {
        self.ends[edge as usize].map(|end| self.devices[end as usize])
    }

    pub(super) fn number(&self, device: Device) -> Option<u32> {
        self.numbers.get(&device).copied()
    }

    /// The devices next to `device`, with the edges to them.
    pub(super) fn neighbours(&self, device: u32) -> impl Iterator<Item = (Device, u32)> {
        let next = self.neighbours[device as usize].iter();
        next.map(|&(other, edge)| (self.devices[other as usize], edge))
    }

    pub(super) fn edge(&self, from: u32, to: u32) -> Option<u32> {
        let next = &self.neighbours[from as usize];
        next.binary_search_by_key(&to, |&(other, _)| other).ok().map(|at| next[at].1)
    }

    /// Appends the edges from `from` to `to`. Appends nothing if there is no path.
    pub(super) fn path(&self, from: u32, to: u32, edges: &mut Vec<LinkShare>) -> Option<PathKind> {
        if from == to {
            return Some(PathKind::Local);
        }
        let tree = self.trees[from as usize].get_or_init(|| Tree {
            own_fabric: self.search(from, true),
            any: self.search(from, false),
        });
        let last_edges =
            [&tree.own_fabric, &tree.any].into_iter().find(|last| last[to as usize] != NO_EDGE)?;
        let (start, mut device, mut kind) = (edges.len(), to, PathKind::Direct);
        while device != from {
            let edge = last_edges[device as usize];
            let before = self.ends[edge as usize][0];
            edges.push(LinkShare::whole(Link(edge)));
            if before != from {
                kind = kind.max(passing(self.kind(before), self.kind(device)));
            }
            device = before;
        }
        edges[start..].reverse();
        Some(kind)
    }

    fn kind(&self, device: u32) -> DeviceKind {
        self.devices[device as usize].kind
    }

    /// Dijkstra's search, by GPUs passed, then hops, then width.
    fn search(&self, source: u32, own_fabric_only: bool) -> Vec<u32> {
        let mut last_edges = vec![NO_EDGE; self.devices.len()];
        let mut best = vec![(u32::MAX, 0u32, Reverse(0u64)); self.devices.len()];
        best[source as usize] = (0, 0, Reverse(u64::MAX));
        let mut queue = PriorityQueue::with_hasher(FxBuildHasher);
        queue.push(source, Reverse((best[source as usize], source)));
        while let Some((device, Reverse(((gpus, hops, Reverse(width)), _)))) = queue.pop() {
            let gpus = gpus + u32::from(device != source && self.kind(device) == DeviceKind::Gpu);
            if own_fabric_only && gpus > 1 {
                continue;
            }
            for &(next, edge) in &self.neighbours[device as usize] {
                let kind = self.kind(next);
                // The bits of positive floats order as the floats do.
                let link =
                    self.cables[edge as usize / 2].bandwidth.gigabytes_per_second().to_bits();
                let cost = (gpus, hops + 1, Reverse(width.min(link)));
                let allowed = !own_fabric_only || kind == DeviceKind::Gpu || kind.is_switch();
                if allowed && cost < best[next as usize] {
                    (best[next as usize], last_edges[next as usize]) = (cost, edge);
                    queue.push(next, Reverse((cost, next)));
                }
            }
        }
        last_edges
    }
}

/// What a path is, at least, if it goes through a device and on to the `next`.
fn passing(through: DeviceKind, next: DeviceKind) -> PathKind {
    match (through, next) {
        (DeviceKind::Cpu, DeviceKind::Cpu) => PathKind::CrossHost,
        (DeviceKind::Cpu, _) => PathKind::Host,
        (DeviceKind::Gpu, _) => PathKind::Forwarded,
        _ if through.is_switch() => PathKind::Switched,
        _ => PathKind::Pcie,
    }
}
