//! Slurm's `topology.conf` in its tree and block forms, as topology.conf(5) defines them, and the
//! output of `scontrol show topology`.
//!
//! The file says which nodes share a switch. It does not count cables, so a switch's uplinks are
//! taken to carry all that enters it from below, unless `LinkSpeed` or the user says otherwise.

mod lines;

pub(super) use lines::recognises;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cabling::{Cabling, End};
use super::commonest;
use crate::base::error::Location;
use crate::base::units::significant;
use crate::machine::import::host::Notes;
use crate::machine::import::host_list::natural_order;
use crate::machine::wiring::check_cables;
use crate::{Error, Result};

/// One `SwitchName` or `BlockName` line.
#[derive(Debug, Default)]
struct Switch {
    name: String,
    line: u64,
    is_block: bool,
    nodes: Vec<String>,
    children: Vec<String>,
    speed: Option<u32>,
}

#[derive(Debug)]
pub(super) struct Config<'a> {
    file: &'a str,
    switches: Vec<Switch>,
    block_sizes: Vec<u32>,
}

impl Config<'_> {
    fn error(&self, switch: &Switch, message: String) -> Error {
        Error::refused(message).at(Location::line(self.file, switch.line))
    }

    pub(super) fn has_blocks(&self) -> bool {
        self.switches.first().is_some_and(|switch| switch.is_block)
    }

    /// The nodes in the order of their numbers: by name as Slurm ranks them, and block by block.
    pub(super) fn hosts(&self) -> Result<Vec<String>> {
        let (mut hosts, mut owners) = (Vec::new(), FxHashMap::default());
        for switch in &self.switches {
            let start = hosts.len();
            for node in &switch.nodes {
                match owners.insert(node, &switch.name) {
                    None => hosts.push(node.clone()),
                    Some(owner) if switch.is_block => {
                        return Err(
                            self.error(switch, format!("{node} is already in block {owner}"))
                        );
                    }
                    Some(_) => {}
                }
            }
            if switch.is_block {
                hosts[start..].sort_by_cached_key(|name| natural_order(name));
            }
        }
        if !self.has_blocks() {
            hosts.sort_by_cached_key(|name| natural_order(name));
        }
        Ok(hosts)
    }

    /// The number of nodes in each block that has any.
    pub(super) fn block_lengths(&self) -> Vec<u32> {
        let blocks =
            self.switches.iter().filter(|switch| switch.is_block && !switch.nodes.is_empty());
        blocks.map(|block| block.nodes.len() as u32).collect()
    }

    /// Puts a switch above each group of blocks that `BlockSizes` names, and one above all.
    fn join_blocks(&mut self) {
        let mut level: Vec<String> = self.switches.iter().map(|block| block.name.clone()).collect();
        let ratios = self.block_sizes.windows(2).map(|sizes| (sizes[1] / sizes[0]) as usize);
        for ratio in ratios.filter(|&ratio| ratio > 1).chain([usize::MAX]) {
            if level.len() < 2 {
                break;
            }
            let above = |children: &[String]| {
                let name = format!("above blocks {}", self.switches.len());
                self.switches.push(Switch {
                    name: name.clone(),
                    children: children.to_vec(),
                    ..Switch::default()
                });
                name
            };
            level = level.chunks(ratio).map(above).collect();
        }
    }

    /// The parents of each switch, and an order in which each switch follows its children.
    fn hierarchy(&self) -> Result<(Vec<Vec<usize>>, Vec<usize>)> {
        let mut numbers = FxHashMap::default();
        for (number, switch) in self.switches.iter().enumerate() {
            if let Some(first) = numbers.insert(switch.name.as_str(), number) {
                let first = self.switches[first].line;
                return Err(self
                    .error(switch, format!("{} is already defined in line {first}", switch.name)));
            }
        }
        let (mut parents, mut waiting) = (vec![Vec::new(); numbers.len()], vec![0; numbers.len()]);
        for (number, switch) in self.switches.iter().enumerate() {
            for name in &switch.children {
                let undefined = || self.error(switch, format!("no line defines the switch {name}"));
                let own = &mut parents[*numbers.get(name.as_str()).ok_or_else(undefined)?];
                if own.last() != Some(&number) {
                    own.push(number);
                    waiting[number] += 1;
                }
            }
        }
        let mut order: Vec<usize> =
            (0..waiting.len()).filter(|&switch| waiting[switch] == 0).collect();
        for at in 0..waiting.len() {
            let Some(&switch) = order.get(at) else {
                // Going down through unplaced switches for long enough ends within a cycle.
                let mut below = vec![None; waiting.len()];
                for child in (0..waiting.len()).filter(|&child| waiting[child] > 0) {
                    parents[child].iter().for_each(|&parent| below[parent] = Some(child));
                }
                let descent =
                    std::iter::successors(below.iter().find_map(|&child| child), |&at| below[at]);
                let looped = &self.switches[descent.take(waiting.len()).last().unwrap_or(0)];
                return Err(
                    self.error(looped, format!("the switch {} is below itself", looped.name))
                );
            };
            for &parent in &parents[switch] {
                waiting[parent] -= 1;
                order.extend((waiting[parent] == 0).then_some(parent));
            }
        }
        Ok((parents, order))
    }

    /// The `LinkSpeed` of a usual NIC. Its unit is arbitrary, so only differences say anything.
    fn nic_speed(&self, notes: &mut Notes) -> Option<u32> {
        let speeds: FxHashSet<u32> =
            self.switches.iter().filter_map(|switch| switch.speed).collect();
        let leaves = self.switches.iter().filter(|switch| switch.children.is_empty());
        let usual = commonest(leaves.filter_map(|leaf| leaf.speed)).filter(|_| speeds.len() > 1);
        match usual {
            Some(speed) => notes.add(format!("LinkSpeed={speed} is taken as the rate of a node's NICs on one leaf")),
            None if speeds.is_empty() => {}
            None => notes.add("LinkSpeed has no unit, and is not used unless the leaves give one that others differ from"),
        }
        usual
    }

    /// The network for nodes of `nics` NICs. A node on several leaves divides its NICs among them.
    pub(super) fn cabling(
        mut self,
        nics: u32,
        oversubscription: Option<f64>,
        notes: &mut Notes,
    ) -> Result<Cabling> {
        let nodes: FxHashSet<_> = self.switches.iter().flat_map(|switch| &switch.nodes).collect();
        check_cables(nodes.len() as u64 * u64::from(nics))?;
        let hosts = self.hosts()?;
        if self.has_blocks() {
            self.join_blocks();
        }
        let (parents, order) = self.hierarchy()?;
        // `scontrol` repeats every node under the switches above its leaf.
        let mut leaves: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
        for &number in &order {
            let switch = &self.switches[number];
            for node in &switch.nodes {
                let own = leaves.entry(node).or_default();
                if own.is_empty() || (switch.children.is_empty() && own.last() != Some(&number)) {
                    own.push(number);
                }
            }
        }
        let nic_speed = self.nic_speed(notes);
        let relative_speed =
            |switch: usize| Some(f64::from(self.switches[switch].speed?) / f64::from(nic_speed?));
        let names = self.switches.iter().map(|switch| switch.name.clone()).collect();
        let mut cabling = Cabling::new(hosts.clone(), nics, names);
        let mut inflows = vec![0.0; order.len()];
        for (host, name) in (0..).zip(&hosts) {
            let own = &leaves[name.as_str()];
            // With more leaves than NICs, a NIC has a port on each of several.
            let ports = own.len().max(nics as usize);
            for port in 0..ports {
                let (leaf, nic) =
                    (own[port * own.len() / ports], (port * nics as usize / ports) as u32);
                let width = relative_speed(leaf).unwrap_or(1.0) * f64::from(nics) / ports as f64;
                cabling.join(End::Nic { host, nic }, End::Switch(leaf as u32), width);
                inflows[leaf] += width;
            }
        }
        let per_leaf =
            f64::from(nics) / commonest(leaves.values().map(Vec::len)).unwrap_or(1) as f64;
        let mut worst: Option<(f64, usize)> = None;
        for switch in order {
            let (inflow, mut outflow) = (inflows[switch], 0.0);
            let even = inflow / parents[switch].len() as f64;
            for &parent in parents[switch].iter().filter(|_| inflow > 0.0) {
                let width = match oversubscription {
                    Some(ratio) if self.switches[switch].children.is_empty() => even / ratio,
                    Some(_) => even.ceil(),
                    None => relative_speed(parent).map_or(even.ceil(), |speed| speed * per_leaf),
                };
                cabling.join(End::Switch(switch as u32), End::Switch(parent as u32), width);
                inflows[parent] += width;
                outflow += width;
            }
            if outflow > 0.0 && worst.is_none_or(|(ratio, _)| inflow / outflow > ratio) {
                worst = Some((inflow / outflow, switch));
            }
        }
        match worst.filter(|_| oversubscription.is_none()) {
            Some((ratio, switch)) if ratio > 1.001 => notes.add(format!(
                "by LinkSpeed, {} takes in {} times what its uplinks carry; --oversubscription overrides that",
                self.switches[switch].name,
                significant(ratio, 3)
            )),
            Some(_) => notes.add("topology.conf does not count cables, so the uplinks do not block; --oversubscription changes that"),
            None => {}
        }
        Ok(cabling)
    }
}
