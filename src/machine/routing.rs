//! The links that a message crosses, worked out for each message: there is no table of pairs.
//!
//! A route stays within its node or NVLink domain if it can. Otherwise it leaves by the sender's
//! NIC and enters by the receiver's. Between rails it first crosses the sender's node to the NIC of
//! the receiver's rail, as NCCL's PXN does. If failures block that way, it takes the nearest other
//! NICs that have one.

use super::device::{Device, DeviceKind};
use super::fabric::{Fabric, Site};
use super::graph::PathKind;
use super::listed_network::ListedNetwork;
use super::network::{Network, Port, hash, rehash};
use super::shortest_paths::Through;
use super::spec::Routing;
use super::static_routes::StaticRoutes;
use crate::base::ids::{Link, Node, Rank};
use crate::base::units::{Rate, Time};
use crate::{Error, Result};

/// A connection from one rank to another. All its messages take the same route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct QueuePair {
    pub(crate) from: Rank,
    pub(crate) to: Rank,
    /// Counts a GPU's NICs from its own outward, and a whole node's from the first.
    pub(crate) nic: u32,
    /// Tells apart the connections between two ranks, for ECMP. They count from 0.
    pub(crate) number: u32,
}

impl QueuePair {
    /// The connection over each rank's own NIC.
    pub(crate) fn new(from: Rank, to: Rank) -> Self {
        Self { from, to, nic: 0, number: 0 }
    }

    pub(crate) fn on_nic(self, nic: u32) -> Self {
        Self { nic, ..self }
    }

    pub(crate) fn numbered(self, number: u32) -> Self {
        Self { number, ..self }
    }
}

/// A link that a flow uses, and the bytes that it carries for each byte of the flow.
///
/// The weight is 1 on a single path, and less where a route spreads over several.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LinkShare {
    pub(crate) link: Link,
    pub(crate) weight: f32,
}

impl LinkShare {
    #[inline]
    pub(crate) fn whole(link: Link) -> Self {
        Self { link, weight: 1.0 }
    }

    /// What the link carries of a flow of `bytes`.
    #[inline]
    pub(crate) fn of(self, bytes: u64) -> u64 {
        if self.weight == 1.0 {
            bytes
        } else {
            (bytes as f64 * f64::from(self.weight) + 0.5) as u64
        }
    }
}

/// What a message's links add up to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Route {
    pub(crate) latency: Time,
    /// Whose o, g, O and S apply: that of the first link outside the node, or else the first link.
    pub(crate) class: u32,
    pub(crate) kind: PathKind,
}

/// A route as an idle machine offers it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Path {
    pub(crate) kind: PathKind,
    /// The highest rate that its links allow, without detours.
    pub(crate) bandwidth: Rate,
    pub(crate) latency: Time,
    pub(crate) class: u32,
    pub(crate) hops: u32,
}

/// A GPU's links to and from a switch that multicasts and reduces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SwitchPort {
    pub(crate) up: Link,
    pub(crate) down: Link,
    pub(crate) class: u32,
}

/// One end of a message.
#[derive(Clone, Copy)]
struct End {
    site: Site,
    /// What the operation asked for, before it is resolved to a NIC of the node.
    nic: u32,
    /// The queue pair's.
    number: u32,
}

impl Fabric {
    /// Fills `links` with those of the connection's route, from the sender on. Each is there once.
    pub(crate) fn route(&self, pair: QueuePair, links: &mut Vec<LinkShare>) -> Result<Route> {
        let QueuePair { from, to, .. } = pair;
        links.clear();
        let (source, target) = (self.end(from, pair), self.end(to, pair));
        let found = if source.site == target.site {
            links.push(LinkShare::whole(self.memory_link(from)));
            Some((PathKind::Local, links[0].link))
        } else if let Some(kind) = self.within_domain(source.site, target.site, links) {
            Some((kind, links[0].link))
        } else {
            self.over_network([source, target], links).map(|link| (PathKind::Network, link))
        };
        let (kind, deciding) = found.ok_or_else(|| self.no_route(from, to))?;
        Ok(Route { latency: self.latency(links), class: self.links[deciding].class, kind })
    }

    pub(crate) fn path(&self, from: Rank, to: Rank) -> Result<Path> {
        let mut links = Vec::new();
        let Route { latency, class, kind } = self.route(QueuePair::new(from, to), &mut links)?;
        let capacities = links.iter().map(|share| {
            self.links[share.link].capacity.gigabytes_per_second() / f64::from(share.weight)
        });
        let hops = links.iter().map(|share| share.weight).sum::<f32>().round() as u32;
        let bandwidth = Rate::from_gigabytes_per_second(capacities.fold(f64::INFINITY, f64::min));
        Ok(Path { kind, bandwidth, latency, class, hops })
    }

    /// The ports of `ranks` on the switch that multicasts to them all, or why there is none.
    pub(crate) fn switch_ports(&self, ranks: &[Rank]) -> Result<Vec<SwitchPort>> {
        let port = |&rank: &Rank| {
            let (site, first) = (self.site(rank), ranks[0]);
            let kind = self.node_kind(site.node);
            let Some(edge) = kind.switch_edge(site.gpu).filter(|_| kind.multicast) else {
                if kind.multicast {
                    let gpu = gpu_at(site);
                    return Err(Error::refused(format!(
                        "NVLS needs the link from {gpu} to its switch, which is down"
                    )));
                }
                let message =
                    format!("{} has no switch that multicasts and reduces (NVLS)", self.origin);
                return Err(Error::refused(message).hint(
                    "that takes NVSwitch with H100 or later, and `multicast = true` in [node]",
                ));
            };
            if site.domain != self.site(first).domain {
                return Err(Error::refused(format!(
                    "ranks {first} and {rank} are on different switches, and NVLS works within one"
                )));
            }
            let first_link = self.nodes[site.node].first_link;
            let (up, down) = (first_link.plus(edge), first_link.plus(edge ^ 1));
            Ok(SwitchPort { up, down, class: self.links[up].class })
        };
        ranks.iter().map(port).collect()
    }

    /// A whole node acts through the GPU beside the NIC that it uses.
    #[inline]
    fn end(&self, rank: Rank, QueuePair { nic, number, .. }: QueuePair) -> End {
        let mut site = self.site(rank);
        if self.whole_nodes {
            let kind = self.node_kind(site.node);
            site.gpu = nic
                .checked_rem(kind.nics)
                .map_or(nic % kind.gpus, |nic| kind.nearness().owner(nic));
        }
        End { site, nic, number }
    }

    #[inline]
    fn nic_of(&self, End { site, nic, .. }: End) -> Option<u32> {
        let kind = self.node_kind(site.node);
        if self.whole_nodes {
            return nic.checked_rem(kind.nics);
        }
        let near = kind.nearness().nics(site.gpu);
        near.get(nic as usize)
            .or_else(|| near.get((nic as usize).checked_rem(near.len())?))
            .copied()
    }

    /// Runs `walk`, which appends links by their number within the node, and renumbers those.
    #[inline]
    fn in_node<T>(
        &self,
        node: Node,
        links: &mut Vec<LinkShare>,
        walk: impl FnOnce(&mut Vec<LinkShare>) -> T,
    ) -> T {
        let (start, first_link) = (links.len(), self.nodes[node].first_link);
        let result = walk(links);
        links[start..].iter_mut().for_each(|edge| edge.link = first_link.plus(edge.link.0));
        result
    }

    fn within_domain(&self, from: Site, to: Site, links: &mut Vec<LinkShare>) -> Option<PathKind> {
        if from.domain != to.domain {
            return None;
        }
        let kind = self.node_kind(from.node);
        if from.node == to.node {
            return self
                .in_node(from.node, links, |edges| kind.between_gpus(from.gpu, to.gpu, edges));
        }
        let (up, down) =
            (kind.switch_edge(from.gpu)?, self.node_kind(to.node).switch_edge(to.gpu)? ^ 1);
        let first_link = |site: Site| self.nodes[site.node].first_link;
        links.extend([first_link(from).plus(up), first_link(to).plus(down)].map(LinkShare::whole));
        Some(PathKind::Switched)
    }

    /// Returns the first link outside the node.
    fn over_network(&self, ends: [End; 2], links: &mut Vec<LinkShare>) -> Option<Link> {
        if let Network::Listed(listed) = &self.network {
            return match &listed.routes {
                Some(routes) => self.by_tables(routes, ends, links),
                None => self.over_listed(listed, ends, links),
            };
        }
        let usual = self.usual_nics(ends).and_then(|nics| self.through_nics(ends, nics, links));
        if usual.is_some() || self.failures.is_empty() {
            return usual;
        }
        let [exits, entries] =
            ends.map(|End { site, .. }| self.node_kind(site.node).nearness().nics(site.gpu));
        let mut others = exits.iter().flat_map(|&exit| entries.iter().map(move |&to| [exit, to]));
        others.find_map(|nics| self.through_nics(ends, nics, links))
    }

    /// The NICs by which a message leaves and enters.
    #[inline]
    fn usual_nics(&self, [from, to]: [End; 2]) -> Option<[u32; 2]> {
        let (exit, entry) = (self.nic_of(from)?, self.nic_of(to)?);
        let (from, to) = (from.site, to.site);
        let switch = |nic| self.network.switch_of((from.node, nic));
        let has_rails = match &self.network {
            Network::Tree(tree) => tree.shape.has_rails(),
            Network::Listed(_) => switch(exit) != switch(entry),
            _ => false,
        };
        let changes_rail = has_rails
            && exit != entry
            && from.node != to.node
            && self.blueprint.network.pxn
            && self.node_kind(from.node).nearness().relay(from.gpu, entry).is_some();
        Some([if changes_rail { entry } else { exit }, entry])
    }

    fn through_nics(
        &self,
        ends: [End; 2],
        [exit, entry]: [u32; 2],
        links: &mut Vec<LinkShare>,
    ) -> Option<Link> {
        let ([from, to], pxn) = (ends.map(|end| end.site), self.blueprint.network.pxn);
        let (sender, receiver) = (self.node_kind(from.node), self.node_kind(to.node));
        let ports = [(from.node, exit), (to.node, entry)];
        let ([up, _], [_, down]) = (self.nic_cable(ports[0])?, self.nic_cable(ports[1])?);
        links.clear();
        self.in_node(from.node, links, |edges| sender.gpu_to_nic(from.gpu, exit, pxn, edges))?;
        links.push(LinkShare::whole(up));
        self.between_switches(ports, self.ecmp_choice(ends, [exit, entry]), links)?;
        links.push(LinkShare::whole(down));
        self.in_node(to.node, links, |edges| receiver.nic_to_gpu(entry, to.gpu, edges))?;
        Some(up)
    }

    /// Appends the links from the switch of one NIC to that of another.
    fn between_switches(
        &self,
        ports: [Port; 2],
        choice: Option<u32>,
        links: &mut Vec<LinkShare>,
    ) -> Option<()> {
        if let Network::Tree(tree) = &self.network {
            return tree.between(ports, choice.unwrap_or(0), &self.links, links);
        }
        let switches = [self.network.switch_of(ports[0])?, self.network.switch_of(ports[1])?];
        let minimal = match &self.network {
            Network::Dragonfly(dragonfly) => {
                dragonfly.between(switches.map(|switch| switch.index), choice, &self.links, links)
            }
            _ => None,
        };
        minimal.or_else(|| self.shortest_paths.route(switches, Through::NoGpu, choice, links))
    }

    pub(crate) fn has_pxn(&self) -> bool {
        self.blueprint.network.pxn
    }

    /// Whether routes depend on [`QueuePair::number`].
    pub(crate) fn hashes_queue_pairs(&self) -> bool {
        self.blueprint.network.routing == Routing::Ecmp
    }

    /// With ECMP, the hash of a queue pair between two NICs.
    fn ecmp_choice(&self, ends: [End; 2], nics: [u32; 2]) -> Option<u32> {
        if !self.hashes_queue_pairs() {
            return None;
        }
        // The first queue pair between the GPUs beside the NICs hashes the NICs alone.
        let guest = |end: usize| {
            let Site { node, gpu, .. } = ends[end].site;
            let is_owner = self.node_kind(node).nearness().owner(nics[end]) == gpu;
            if is_owner { 0 } else { u64::from(gpu) + 1 }
        };
        let queue_pair = u64::from(ends[0].number) << 40 | guest(0) << 20 | guest(1);
        let seed = self.blueprint.network.seed ^ queue_pair.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Some(hash(seed, [0, 1].map(|end| (ends[end].site.node.0, nics[end]))))
    }

    /// Where each GPU has a NIC of its own on a switch, only the way between the two switches is
    /// searched. Otherwise the whole way is, and it may leave by several NICs.
    fn over_listed(
        &self,
        listed: &ListedNetwork,
        ends @ [from, to]: [End; 2],
        links: &mut Vec<LinkShare>,
    ) -> Option<Link> {
        let has_spare_nics = |end: &End| {
            let kind = self.node_kind(end.site.node);
            kind.nics > kind.gpus && end.nic == 0
        };
        if listed.only_joins_nics
            && !ends.iter().any(has_spare_nics)
            && let Some(up) =
                self.usual_nics(ends).and_then(|nics| self.through_nics(ends, nics, links))
        {
            return Some(up);
        }
        links.clear();
        let (Site { node, gpu, .. }, mut start) = (from.site, gpu_at(from.site));
        if let Some(nic) = self.nic_of(from).filter(|_| from.nic > 0) {
            self.in_node(node, links, |edges| {
                self.node_kind(node).gpu_to_nic(gpu, nic, false, edges)
            })?;
            start = Device::new(DeviceKind::Nic, nic).in_node(node);
        }
        let choice = self.hashes_queue_pairs().then(|| {
            let gpus = ends.map(|End { site, .. }| (site.node.0, site.gpu));
            rehash(hash(self.blueprint.network.seed, gpus), from.number)
        });
        let mut search =
            |through| self.shortest_paths.route([start, gpu_at(to.site)], through, choice, links);
        let own_fabric = if listed.only_joins_nics { None } else { search(Through::OwnFabric) };
        own_fabric.or_else(|| search(Through::Any))?;
        links.iter().map(|share| share.link).find(|&link| link >= self.first_network_link)
    }

    /// Leaves by the sender's NIC, and follows the tables to a NIC of the receiver's node.
    fn by_tables(
        &self,
        routes: &StaticRoutes,
        [from, to]: [End; 2],
        links: &mut Vec<LinkShare>,
    ) -> Option<Link> {
        let (exit, from, to) = (self.nic_of(from)?, from.site, to.site);
        let (hops, entry) =
            routes.follow(Device::new(DeviceKind::Nic, exit).in_node(from.node), to.node)?;
        let hops = hops.iter().map(|&hop| self.first_network_link.plus(hop));
        if entry.kind != DeviceKind::Nic || hops.clone().any(|link| self.links[link].is_down) {
            return None;
        }
        let (sender, receiver) = (self.node_kind(from.node), self.node_kind(to.node));
        self.in_node(from.node, links, |edges| sender.gpu_to_nic(from.gpu, exit, false, edges))?;
        links.extend(hops.clone().map(LinkShare::whole));
        self.in_node(to.node, links, |edges| receiver.nic_to_gpu(entry.index, to.gpu, edges))?;
        hops.clone().next()
    }

    /// The mean over the route's paths.
    #[inline]
    fn latency(&self, links: &[LinkShare]) -> Time {
        let (mut whole, mut spread) = (Time::ZERO, 0.0);
        for &LinkShare { link, weight } in links {
            match self.links[link].latency {
                latency if weight == 1.0 => whole += latency,
                latency => spread += latency.as_ps() as f64 * f64::from(weight),
            }
        }
        whole + Time::from_ps_f64(spread)
    }

    fn no_route(&self, from: Rank, to: Rank) -> Error {
        let [source, target] = [from, to].map(|rank| gpu_at(self.site(rank)));
        let message = format!(
            "{} has no route from rank {from} on {source} to rank {to} on {target}",
            self.origin
        );
        if let Some(cut) = self.cut_between([from, to].map(|rank| self.site(rank).node)) {
            let error = Error::refused(format!("{message}: they are cut apart by {cut}"));
            let is_pooled = matches!(self.network, Network::Tree(_))
                && self.blueprint.network.routing != Routing::Ecmp;
            return match is_pooled && (cut.contains("spine") || cut.contains("core")) {
                true => error.hint(
                    "one link stands for all uplinks of a switch here; to lose a part of them, \
                     give it a `slowdown`, or set network.routing=ecmp, which keeps them apart",
                ),
                false => error,
            };
        }
        Error::refused(message).hint(match &self.network {
            Network::Tree(tree) if tree.shape.rails_are_apart() => {
                "between rails, a rail-only network needs `pxn`, and links between a node's GPUs"
            }
            Network::Listed(listed) if listed.routes.is_some() => {
                "network.routes must lead from the sender's NIC to a NIC of the receiver's node"
            }
            Network::Listed(_) => {
                "network.links leaves them apart; add a link, or place the ranks elsewhere"
            }
            _ => "add a link that joins them, or place the ranks elsewhere",
        })
    }
}

fn gpu_at(site: Site) -> Device {
    Device::new(DeviceKind::Gpu, site.gpu).in_node(site.node)
}
