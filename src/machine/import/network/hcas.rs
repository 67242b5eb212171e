//! Groups the HCAs of an InfiniBand subnet into hosts, and gives each a NIC's number.
//!
//! A host's name is the first word of its HCAs' descriptions. The rest, such as `mlx5_3`, tells the
//! rail, so a host that lacks one HCA keeps the others on their rails.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::cabling::{Cabling, End};
use super::commonest;
use super::ibnetdiscover::{Device, Port, Subnet};
use crate::base::units::{Rate, significant};
use crate::machine::import::host::{Notes, some_of};
use crate::machine::import::host_list::natural_order;

/// A cabled port of an HCA.
struct HcaPort<'a> {
    /// The device's name, and the port's number.
    label: (&'a str, u32),
    port: Port,
    /// In Gb/s, or 0 if unknown.
    rate: f64,
}

type Host<'a> = (&'a str, Vec<HcaPort<'a>>);

/// Whether the HCA still has the description that its firmware or a default host name gives it.
fn is_unnamed(hca: &Device) -> bool {
    let text = &hca.description;
    text.is_empty()
        || text.starts_with("localhost")
        || ["Mellanox Technologies", "ConnectX"].iter().any(|name| text.contains(name))
}

/// The hosts by name, each with its ports by label. SHARP's aggregation nodes are parts of switches.
fn hosts<'a>(subnet: &'a Subnet, notes: &mut Notes) -> Vec<Host<'a>> {
    let ends =
        subnet.cables.iter().flat_map(|(ends, rate)| ends.map(|port| (port, rate.unwrap_or(0.0))));
    let device = |port: Port| &subnet.devices[port.0];
    let hcas = ends.filter(|&(port, _)| {
        device(port).is_hca && !device(port).description.contains("Aggregation Node")
    });
    let (unnamed, named): (Vec<_>, Vec<_>) = hcas.partition(|&(port, _)| is_unnamed(device(port)));
    let is_by_guid = unnamed.len() > named.len();
    if !unnamed.is_empty() {
        let effect = if is_by_guid { "so every HCA counts as a host" } else { "and are left out" };
        notes.add(format!("{} HCA ports have no host name in their description, {effect}; `ibnetdiscover --node-name-map` names them", unnamed.len()));
    }
    let mut hosts: FxHashMap<&str, Vec<HcaPort<'_>>> = FxHashMap::default();
    for (port, rate) in named.into_iter().chain(unnamed.into_iter().filter(|_| is_by_guid)) {
        let Device { guid, description, .. } = device(port);
        let (host, name) = match is_by_guid {
            true => (guid.as_str(), ""),
            false => description.split_once(' ').unwrap_or((description, "")),
        };
        hosts.entry(host).or_default().push(HcaPort { label: (name.trim(), port.1), port, rate });
    }
    let mut hosts: Vec<Host<'_>> = hosts.into_iter().collect();
    hosts.sort_by_cached_key(|(name, _)| natural_order(name));
    for (_, ports) in &mut hosts {
        ports.sort_by_cached_key(|own| {
            (natural_order(own.label.0), &device(own.port).guid, own.label.1)
        });
    }
    hosts
}

/// The position of each of `ports` among the `usual` labels. A port with another label takes a
/// position that is left over, and a host with the usual number of ports keeps their order.
fn positions<'a>(ports: &[HcaPort<'a>], usual: &[(&'a str, u32)]) -> Vec<Option<usize>> {
    if ports.len() == usual.len() {
        return (0..ports.len()).map(Some).collect();
    }
    let mut free: BTreeSet<_> = usual.iter().copied().zip(0..).collect();
    let take = |port: &HcaPort<'a>| {
        let first = *free.range((port.label, 0)..=(port.label, usize::MAX)).next()?;
        free.take(&first).map(|(_, position)| position)
    };
    let found: Vec<Option<usize>> = ports.iter().map(take).collect();
    let mut left_over: BTreeSet<usize> = free.into_iter().map(|(_, position)| position).collect();
    found.into_iter().map(|position| position.or_else(|| left_over.pop_first())).collect()
}

/// The NIC that each of a usual host's ports belongs to, in a node with room for `nics`.
fn nic_numbers(
    usual: &[(&str, u32)],
    rates: &[f64],
    nics: usize,
    notes: &mut Notes,
) -> Vec<Option<u32>> {
    let fastest = rates.iter().copied().fold(0.0, f64::max);
    let mut kept: Vec<usize> =
        (0..usual.len()).filter(|&at| usual.len() <= nics || rates[at] == fastest).collect();
    // A GPU uses one NIC, so where it has several ports, they are the cables of that NIC.
    let per_nic = (kept.len() / nics).max(1);
    kept.truncate(per_nic * nics);
    let left_out =
        (0..usual.len()).filter(|at| kept.binary_search(at).is_err()).map(|at| usual[at].0);
    if kept.len() < usual.len() {
        notes.add(format!(
            "hosts have more HCA ports than the node has NICs, so these are left out: {}",
            some_of(left_out)
        ));
    }
    if per_nic > 1 {
        notes.add(format!("each NIC of the node stands for {per_nic} HCA ports"));
    }
    (0..usual.len())
        .map(|at| kept.binary_search(&at).ok().map(|index| (index / per_nic) as u32))
        .collect()
}

/// The subnet's network, for nodes of at most `nics` NICs.
pub(super) fn cabling(subnet: &Subnet, nics: u32, notes: &mut Notes) -> Cabling {
    let mut hosts = hosts(subnet, notes);
    // Each port has a vote, so that many small servers do not outvote the GPU nodes.
    let count = commonest(hosts.iter().flat_map(|(_, ports)| ports.iter().map(|_| ports.len())))
        .unwrap_or(0);
    let servers =
        some_of(hosts.extract_if(.., |(_, ports)| 2 * ports.len() < count).map(|(name, _)| name));
    if !servers.is_empty() {
        notes.add(format!("hosts with under half of the usual {count} HCA ports are left out as storage or login servers: {servers}"));
    }
    let complete = || hosts.iter().map(|(_, ports)| ports).filter(|ports| ports.len() == count);
    let labels = complete().map(|ports| Vec::from_iter(ports.iter().map(|port| port.label)));
    let usual = commonest(labels).unwrap_or_default();
    let usual_rate = |at: usize| {
        commonest(complete().map(|ports| ports[at].rate.to_bits())).map_or(0.0, f64::from_bits)
    };
    let rates: Vec<f64> = (0..count).map(usual_rate).collect();
    let numbers = nic_numbers(&usual, &rates, nics as usize, notes);
    let mut ends = FxHashMap::default();
    for (host, (name, ports)) in (0..).zip(&hosts) {
        for (own, position) in ports.iter().zip(positions(ports, &usual)) {
            match position {
                Some(position) => {
                    ends.extend(numbers[position].map(|nic| (own.port, End::Nic { host, nic })))
                }
                None => notes.add(format!(
                    "{name} has more HCA ports than the usual {count}, which are left out"
                )),
            }
        }
    }
    let mut switches: Vec<usize> =
        (0..subnet.devices.len()).filter(|&at| !subnet.devices[at].is_hca).collect();
    switches.sort_by_cached_key(|&at| (natural_order(subnet.name(at)), &subnet.devices[at].guid));
    let unlisted = some_of(
        switches.iter().filter(|&&at| !subnet.devices[at].is_listed).map(|&at| subnet.name(at)),
    );
    if !unlisted.is_empty() {
        notes.add(format!(
            "the file may be cut short: it has cables to {unlisted}, and no record of them"
        ));
    }
    let switch_numbers: FxHashMap<usize, u32> = switches.iter().copied().zip(0..).collect();
    let end = |port: Port| {
        switch_numbers.get(&port.0).map(|&number| End::Switch(number)).or(ends.get(&port).copied())
    };
    let kept = subnet
        .cables
        .iter()
        .filter_map(|(&[one, other], &rate)| Some(([end(one)?, end(other)?], rate)));
    let mut cabling = Cabling::new(
        hosts.iter().map(|(name, _)| (*name).to_owned()).collect(),
        numbers.iter().flatten().max().map_or(0, |last| last + 1),
        switches.iter().map(|&at| subnet.name(at).to_owned()).collect(),
    );
    add_cables(&mut cabling, &Vec::from_iter(kept), notes);
    cabling
}

/// Adds `cables` with their rates in Gb/s, and notes those that are slower than their like.
fn add_cables(cabling: &mut Cabling, cables: &[([End; 2], Option<f64>)], notes: &mut Notes) {
    let is_to_host = |ends: &[End; 2]| ends.iter().any(|end| matches!(end, End::Nic { .. }));
    let usual = |to_host: bool| {
        let alike = cables.iter().filter(|(ends, _)| is_to_host(ends) == to_host);
        commonest(alike.filter_map(|(_, rate)| rate.map(f64::to_bits))).map(f64::from_bits)
    };
    let (nic_rate, uplink_rate) = (usual(true), usual(false));
    cabling.cable_rate = nic_rate.map(|gigabits| Rate::from_gigabytes_per_second(gigabits / 8.0));
    let mut degraded = BTreeMap::new();
    for &(ends, rate) in cables.iter().filter(|([one, other], _)| one != other) {
        let usual = if is_to_host(&ends) { nic_rate } else { uplink_rate };
        match rate.zip(usual) {
            Some((rate, usual)) if rate < usual => {
                degraded.insert([ends[0].min(ends[1]), ends[0].max(ends[1])], (rate, usual));
            }
            Some(_) => {}
            None => notes.add(
                "some cables have no known width and speed, and are taken to be like the others",
            ),
        }
        let width = rate.or(usual).zip(nic_rate).map_or(1.0, |(rate, unit)| rate / unit);
        cabling.join(ends[0], ends[1], width);
    }
    if !degraded.is_empty() {
        let describe = |([one, other], (rate, usual)): ([End; 2], (f64, f64))| {
            let [rate, usual] = [rate, usual].map(|rate| significant(rate, 3));
            format!("{} to {} at {rate} of {usual} Gb/s", cabling.name(one), cabling.name(other))
        };
        notes.add(format!(
            "some cables are slower than the others: {}",
            some_of(degraded.into_iter().map(describe))
        ));
    }
}
