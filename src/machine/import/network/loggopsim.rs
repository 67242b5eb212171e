//! LogGOPSim's networks, read by the rules of its `Network.hpp`.
//!
//! A node whose name begins with `H` is a host, and hosts are ranks in the order of their first
//! mention. An edge is one direction of a link. Its `comment` lists the hosts whose traffic takes
//! it; a node with a single edge sends everything there.

use rustc_hash::FxHashMap;

use super::cabling::{Cabling, End};
use super::dot::Graph;
use crate::base::error::Location;
use crate::machine::import::host::Notes;
use crate::{Error, LogGops, Result};

/// Every route is followed, which takes a step for each host and node.
const MOST_TABLE_ENTRIES: usize = 1 << 25;

/// A topology without a network, whose nodes are the hosts of the flat model.
pub(super) fn node(parameters: &LogGops) -> String {
    /// Stands for G = 0, in GB/s.
    const UNLIMITED: f64 = 1e9;
    let host_rate = (1.0 / parameters.gap_per_byte.as_ns()).min(UNLIMITED);
    let link_rate = if host_rate < UNLIMITED { host_rate.max(1.0) } else { 1.0 };
    format!(
        "version = 1\n\n[node]\ngpus = 1\nlinks = [{{ from = \"gpu*\", to = \"nic*\", class = \"host\" }}]\n\n\
         [class.host]\nbandwidth = \"{host_rate}GB/s\"  # 1 / G\nlatency = \"{}ns\"  # L / 2\n\n\
         [class.network]\nbandwidth = \"{link_rate}GB/s\"  # LogGOPSim's byte per nanosecond, or 1 / G if that is more\n\
         o = \"{}ns\"\ng = \"{}ns\"\nO = {}\nS = {}\n",
        parameters.latency.scaled(0.5).exact_ns(),
        parameters.overhead.exact_ns(),
        parameters.gap.exact_ns(),
        parameters.overhead_per_byte.as_ns(),
        parameters.eager_limit.0,
    )
}

pub(super) fn cabling(file: &str, text: &str, notes: &mut Notes) -> Result<Cabling> {
    let mut graph = Graph::read(file, text)?;
    let mut cabling = Cabling::new(Vec::new(), 1, Vec::new());
    let mut add = |name: &&str| {
        let names = if name.starts_with('H') { &mut cabling.hosts } else { &mut cabling.switches };
        names.push((*name).to_owned());
        let number = names.len() as u32 - 1;
        if name.starts_with('H') { End::Nic { host: number, nic: 0 } } else { End::Switch(number) }
    };
    let ends: Vec<End> = graph.nodes.iter().map(&mut add).collect();
    if cabling.hosts.is_empty() {
        return Err(Error::refused("the network has no hosts").hint("a host's name begins with H"));
    }
    graph.edges.retain(|edge| edge.from != edge.to);
    // Of two edges that name one host, LogGOPSim takes the first in Graphviz's order.
    graph.edges.sort_by_key(|edge| (edge.from, edge.to));
    let has_routes = graph.is_directed && graph.edges.iter().any(|edge| edge.comment.is_some());
    if !has_routes {
        notes.add("the edges list no routes, so traffic spreads over all shortest paths");
    }
    let tables = if has_routes { tables(file, text, &graph, &ends)? } else { Vec::new() };
    let mut cables = FxHashMap::default();
    for (index, edge) in graph.edges.iter().enumerate() {
        // The k-th edge from one node to another is the way back of the k-th the other way.
        let earlier = graph.edges[..index]
            .partition_point(|other| (other.from, other.to) < (edge.from, edge.to));
        let (from, to, parallel) = (ends[edge.from], ends[edge.to], index - earlier);
        let direction = (!graph.is_directed).then_some(edge.from < edge.to);
        let relay =
            *cables.entry((from.min(to), from.max(to), parallel, direction)).or_insert_with(|| {
                // Cables side by side would share their traffic, so a switch of its own parts each.
                let relay = (has_routes && parallel > 0)
                    .then_some(End::Switch(cabling.switches.len() as u32));
                cabling
                    .switches
                    .extend(relay.map(|_| {
                        format!("cable {} from {}", parallel + 1, graph.nodes[edge.from])
                    }));
                cabling.join(from, relay.unwrap_or(to), 1.0);
                relay.inspect(|&relay| cabling.join(relay, to, 1.0))
            });
        if let Some(hosts) = tables.get(index).filter(|hosts| !hosts.is_empty()) {
            cabling.routes.insert([from, relay.unwrap_or(to)], hosts.clone());
            cabling.routes.extend(relay.map(|relay| ([relay, to], hosts.clone())));
        }
    }
    Ok(cabling)
}

/// For each edge, the hosts whose traffic takes it on some route, in order. An error names the node
/// at which a route ends or runs in a circle.
fn tables(file: &str, text: &str, graph: &Graph<'_>, ends: &[End]) -> Result<Vec<Vec<u32>>> {
    let at = |edge: usize| {
        let offset = graph.edges[edge].offset;
        Location::span(file, text.as_bytes(), offset..offset + 1)
    };
    let hosts: Vec<usize> =
        (0..ends.len()).filter(|&node| matches!(ends[node], End::Nic { .. })).collect();
    if hosts.len() * ends.len() > MOST_TABLE_ENTRIES {
        return Err(Error::refused(format!(
            "the hosts times all nodes are past the limit of {MOST_TABLE_ENTRIES}"
        )));
    }
    // One comment can stand for any number of edges.
    let comments = graph.edges.iter().filter_map(|edge| edge.comment).map(str::len);
    if comments.sum::<usize>() > text.len() + MOST_TABLE_ENTRIES {
        return Err(Error::refused(format!(
            "the comments that edges share are past the limit of {MOST_TABLE_ENTRIES} bytes"
        )));
    }
    let (mut listed, mut defaults) = (FxHashMap::default(), vec![None; ends.len()]);
    let mut first_edge = 0;
    for outgoing in graph.edges.chunk_by(|one, other| one.from == other.from) {
        for (index, edge) in (first_edge..).zip(outgoing) {
            let names = edge
                .comment
                .unwrap_or_default()
                .split(|letter: char| letter.is_whitespace() || ",\\".contains(letter));
            for name in
                names.filter(|name| !name.is_empty()).chain((outgoing.len() == 1).then_some("*"))
            {
                match graph.numbers.get(name) {
                    Some(&host) => drop(listed.entry((edge.from, host)).or_insert(index)),
                    None if name == "*" => drop(defaults[edge.from].get_or_insert(index)),
                    None => {
                        return Err(Error::refused(format!(
                            "this edge routes to {name}, which is not in the graph"
                        ))
                        .at(at(index)));
                    }
                }
            }
        }
        first_edge += outgoing.len();
    }
    let mut tables = vec![Vec::new(); graph.edges.len()];
    // For each node, the last route that passed it, as its target and its source.
    let mut passed = vec![(usize::MAX, 0); ends.len()];
    for (rank, &target) in (0..).zip(&hosts) {
        for &source in &hosts {
            let (mut node, mut came_by) = (source, None);
            let fault = |what: &str, node: usize, came_by: Option<usize>| {
                let [source, target, node] = [source, target, node].map(|node| graph.nodes[node]);
                let error =
                    Error::refused(format!("the route from {source} to {target} {what} {node}"));
                error.at(came_by.map_or(Location::file(file), at))
            };
            while node != target && passed[node].0 != target {
                passed[node] = (target, source);
                let edge = listed.get(&(node, target)).copied().or(defaults[node]);
                let edge = edge.ok_or_else(|| fault("has no edge to take at", node, came_by))?;
                tables[edge].push(rank);
                (node, came_by) = (graph.edges[edge].to, Some(edge));
            }
            if came_by.is_some() && passed[node] == (target, source) {
                return Err(fault("runs in a circle through", node, came_by));
            }
        }
    }
    Ok(tables)
}
