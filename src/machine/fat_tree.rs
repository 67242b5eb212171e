//! Fat trees of up to three levels, plain or rail-optimised, routed by arithmetic.
//!
//! By default the uplinks of a switch are pooled into one link, as adaptive routing nearly
//! achieves. With ECMP they are separate, and a hash of the queue pair picks one. Buffers and
//! congestion control are left out.

use std::fmt;

use super::blueprint::Class;
use super::device::{Device, DeviceKind};
use super::fabric::{LinkProperties, check_links};
use super::network::{KeyError, Port, refuse_key, rehash};
use super::routing::LinkShare;
use super::spec::{NetworkKind, NetworkSpec, Routing};
use crate::Result;
use crate::base::ids::{Link, Node};
use crate::base::units::{Rate, counted};

/// The `[network]` table of a tree, whatever the number of nodes.
#[derive(Clone, Copy, Debug)]
pub(super) struct TreeShape {
    pub(super) kind: NetworkKind,
    class: u32,
    nodes_per_leaf: Option<u32>,
    oversubscription: f64,
    nodes_per_pod: Option<u32>,
    core_oversubscription: f64,
    is_ecmp: bool,
}

impl TreeShape {
    pub(super) fn new(spec: &NetworkSpec, class: u32) -> Result<Self, KeyError> {
        let (per_leaf, per_pod) =
            (spec.nodes_per_leaf.map(u32::from), spec.nodes_per_pod.map(u32::from));
        if per_leaf.is_none() && spec.oversubscription.is_some() {
            let reason = "needs `nodes_per_leaf`, to say where the uplinks are";
            return refuse_key("oversubscription", reason);
        }
        if per_pod.is_none() && spec.core_oversubscription.is_some() {
            return refuse_key("core_oversubscription", "needs `nodes_per_pod`");
        }
        if per_pod.is_some_and(|pod| per_leaf.is_none_or(|leaf| pod % leaf != 0)) {
            return refuse_key("nodes_per_pod", "must be a multiple of `nodes_per_leaf`");
        }
        Ok(Self {
            kind: spec.kind.unwrap_or_default(),
            class,
            nodes_per_leaf: per_leaf,
            oversubscription: spec.oversubscription.unwrap_or_default().0,
            nodes_per_pod: per_pod,
            core_oversubscription: spec.core_oversubscription.unwrap_or_default().0,
            is_ecmp: spec.routing == Some(Routing::Ecmp),
        })
    }

    pub(super) fn has_rails(&self) -> bool {
        self.kind != NetworkKind::FatTree
    }

    pub(super) fn rails_are_apart(&self) -> bool {
        self.kind == NetworkKind::RailOnly
    }
}

/// A layer of switches. The switches that serve the same nodes and rails count as one group.
#[derive(Clone, Copy, Debug)]
struct Level {
    kind: DeviceKind,
    nodes_per_group: u32,
    /// 1 where a group serves every rail.
    rails: u32,
    /// The switches in a group, and the links to them from each group below.
    width: u32,
    first_link: Link,
}

impl Level {
    fn group(&self, (node, nic): Port) -> u32 {
        node.0 / self.nodes_per_group * self.rails + nic % self.rails
    }

    fn first_port(&self, group: u32) -> Port {
        (Node(group / self.rails * self.nodes_per_group), group % self.rails)
    }

    fn switch(&self, group: u32, choice: u32) -> Device {
        Device::new(self.kind, group * self.width + choice % self.width)
    }
}

#[derive(Clone, Debug)]
pub(super) struct FatTree {
    pub(super) shape: TreeShape,
    /// The leaves, and only as many levels above them as the nodes need.
    levels: Vec<Level>,
}

/// The traffic that each group of the highest level so far takes in when it is full of nodes.
struct Inflow {
    /// In GB/s.
    rates: Vec<f64>,
    cables: f64,
}

impl FatTree {
    /// Appends the links between switches. `nics` gives each node's NICs and the rate of one.
    pub(super) fn new(
        shape: TreeShape,
        nics: &[(u32, Rate)],
        class: &Class,
        links: &mut Vec<LinkProperties>,
    ) -> Result<Self> {
        let mut tree = Self::of_leaves(shape, nics);
        let (leaves, nodes) = (tree.levels[0], nics.len() as u32);
        let cables = f64::from(leaves.nodes_per_group) * f64::from(most_nics(nics) / leaves.rails);
        let mut inflow = Inflow { rates: leaf_inflows(nics, &leaves), cables };
        let rails = if shape.rails_are_apart() { leaves.rails } else { 1 };
        for (kind, span, oversubscription) in [
            (DeviceKind::Spine, shape.nodes_per_pod, shape.oversubscription),
            (DeviceKind::Core, None, shape.core_oversubscription),
        ] {
            if inflow.rates.len() as u32 > rails {
                let nodes_per_group = span.unwrap_or(nodes.max(leaves.nodes_per_group));
                let level = Level {
                    kind,
                    nodes_per_group,
                    rails,
                    width: 1,
                    first_link: Link(links.len() as u32),
                };
                inflow.rates.iter_mut().for_each(|rate| *rate /= oversubscription);
                inflow.cables /= oversubscription;
                inflow = tree.add_level(level, &inflow, class, links)?;
            }
        }
        Ok(tree)
    }

    /// The lowest level alone.
    pub(super) fn of_leaves(shape: TreeShape, nics: &[(u32, Rate)]) -> Self {
        let leaves = Level {
            kind: DeviceKind::Leaf,
            nodes_per_group: shape.nodes_per_leaf.unwrap_or(nics.len() as u32),
            rails: if shape.has_rails() { most_nics(nics) } else { 1 },
            width: 1,
            first_link: Link(0),
        };
        Self { shape, levels: vec![leaves] }
    }

    /// Puts `level` on top, joined by `uplinks` to each group below.
    fn add_level(
        &mut self,
        mut level: Level,
        uplinks: &Inflow,
        class: &Class,
        links: &mut Vec<LinkProperties>,
    ) -> Result<Inflow> {
        let below = self.levels[self.levels.len() - 1];
        let per_switch = (uplinks.cables / f64::from(below.width)).round().max(1.0);
        let width = if self.shape.is_ecmp { per_switch * f64::from(below.width) } else { 1.0 };
        check_links(links.len() as f64 + 2.0 * width * uplinks.rates.len() as f64)?;
        level.width = width as u32;
        for rate in &uplinks.rates {
            let capacity = Rate::from_gigabytes_per_second(rate / width);
            let link = LinkProperties::new(capacity, class.latency, self.shape.class);
            links.extend(std::iter::repeat_n(link, 2 * level.width as usize));
        }
        self.levels.push(level);
        let groups_below = f64::from(level.nodes_per_group / below.nodes_per_group)
            * f64::from(below.rails / level.rails);
        let rates = (0..)
            .zip(&uplinks.rates)
            .map(|(group, &rate)| (level.group(below.first_port(group)), rate));
        Ok(Inflow {
            rates: scaled_means(rates, groups_below),
            cables: uplinks.cables * groups_below,
        })
    }

    /// The nodes under a leaf, if oversubscription or ECMP is set and no traffic goes above one.
    pub(super) fn ignores_uplink_settings(&self, nodes_used: u32, pxn: bool) -> Option<u32> {
        let is_set = self.shape.oversubscription != 1.0 || self.shape.is_ecmp;
        let per_leaf = self.levels[0].nodes_per_group;
        let stays_on_leaves = self.levels.len() == 1 || pxn;
        (is_set && stays_on_leaves && nodes_used <= per_leaf).then_some(per_leaf)
    }

    pub(super) fn leaf(&self, port: Port) -> Device {
        self.levels[0].switch(self.levels[0].group(port), 0)
    }

    /// Appends the links from the leaf of `from` to the leaf of `to`. With ECMP, the hash `choice`
    /// picks among the paths that work. `None` if there is no such path.
    pub(super) fn between(
        &self,
        [from, to]: [Port; 2],
        choice: u32,
        properties: &[LinkProperties],
        links: &mut Vec<LinkShare>,
    ) -> Option<()> {
        let top = self.levels.iter().position(|level| level.group(from) == level.group(to))?;
        let start = links.len();
        let uplink = |level: usize, port: Port, choice: u32| {
            let Level { width, first_link, .. } = self.levels[level];
            first_link.plus(2 * (self.levels[level - 1].group(port) * width + choice % width))
        };
        let mut try_path = |choice: u32| {
            links.truncate(start);
            for level in 1..top + 1 {
                links.push(LinkShare::whole(uplink(level, from, choice)));
            }
            for level in (1..top + 1).rev() {
                links.push(LinkShare::whole(uplink(level, to, choice).plus(1)));
            }
            links[start..].iter().all(|share| !properties[share.link].is_down)
        };
        if !try_path(choice) {
            let working: Vec<u32> =
                (0..self.levels[top].width).filter(|&it| try_path(it)).collect();
            try_path(working[(rehash(choice, 0) as usize).checked_rem(working.len())?]);
        }
        Some(())
    }

    /// The lower and the upper end of the cable that `link` belongs to.
    pub(super) fn cable_ends(&self, link: Link) -> [Device; 2] {
        let above =
            self.levels.iter().rposition(|level| level.first_link <= link).unwrap_or(0).max(1);
        let (below, level) = (self.levels[above - 1], self.levels[above]);
        let cable = (link.0 - level.first_link.0) / 2;
        let (group, choice) = (cable / level.width, cable % level.width);
        [below.switch(group, choice), level.switch(level.group(below.first_port(group)), choice)]
    }
}

fn most_nics(nics: &[(u32, Rate)]) -> u32 {
    nics.iter().map(|&(count, _)| count).max().unwrap_or(1)
}

/// A leaf that is only partly filled still has all its uplinks.
fn leaf_inflows(nics: &[(u32, Rate)], leaves: &Level) -> Vec<f64> {
    let ports = (0..).map(Node).zip(nics).flat_map(|(node, &(count, rate))| {
        // Every rail gets a leaf, also where these nodes lack its NIC.
        let per_leaf = if leaves.rails == 1 { f64::from(count) } else { 1.0 };
        (0..leaves.rails)
            .map(move |rail| (leaves.group((node, rail)), rate.gigabytes_per_second() * per_leaf))
    });
    scaled_means(ports, leaves.nodes_per_group.into())
}

/// For each group, the mean of its members' rates times the `members` of a full group.
fn scaled_means(rates: impl Iterator<Item = (u32, f64)>, members: f64) -> Vec<f64> {
    let mut sums: Vec<(f64, f64)> = Vec::new();
    for (group, rate) in rates {
        sums.resize(sums.len().max(group as usize + 1), (0.0, 0.0));
        let (sum, count) = &mut sums[group as usize];
        (*sum, *count) = (*sum + rate, *count + 1.0);
    }
    sums.into_iter().map(|(sum, count)| sum / count * members).collect()
}

impl fmt::Display for FatTree {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.shape.kind {
            NetworkKind::Rail => "a rail-optimised fat tree",
            NetworkKind::RailOnly => "a fat tree for each rail",
            _ => "a fat tree",
        };
        let levels = counted(self.levels.len() as u64, "level");
        let nodes = counted(self.levels[0].nodes_per_group.into(), "node");
        write!(out, "{name} of {levels}, with up to {nodes} on a leaf")?;
        if self.shape.oversubscription != 1.0 {
            write!(out, ", oversubscribed {}:1", self.shape.oversubscription)?;
        }
        Ok(())
    }
}
