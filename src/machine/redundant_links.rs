//! The links that can never be overloaded, and so need no part in sharing.
//!
//! NICs and a network's switches only pass bytes on. A link out of one therefore carries no more
//! than the links into it can bring, and a link into one no more than the links out of it can take
//! away. In a tree of full bisection that holds for every link between switches.

use rustc_hash::FxHashMap;

use super::device::{Device, DeviceKind};
use super::fabric::Fabric;

/// The capacities of the links into a device, and of those out of it.
type Capacities = [f64; 2];

impl Fabric {
    /// For each link, whether other links keep messages within its capacity.
    pub(crate) fn redundant_links(&self) -> Vec<bool> {
        // A detour may turn back at a switch.
        if self.takes_detours() {
            return vec![false; self.links.len()];
        }
        let ends: Vec<[Device; 2]> = self.link_ids().map(|link| self.link_ends(link)).collect();
        let capacity = |link: usize| self.links[link].capacity.gigabytes_per_second();
        let mut totals = FxHashMap::<Device, (Capacities, u32)>::default();
        for (link, &[from, to]) in ends.iter().enumerate() {
            for (side, device) in [to, from].into_iter().enumerate().filter(|it| forwards(it.1)) {
                let (capacities, count) = totals.entry(device).or_default();
                capacities[side] += capacity(link);
                *count += side as u32;
            }
        }
        let is_redundant = |(link, &[from, to]): (usize, &[Device; 2])| {
            let is_reverse = |other: &usize| ends.get(*other) == Some(&[to, from]);
            // A message between two GPUs that share a NIC can turn back at that NIC's switch.
            let is_nic_cable = from.node.is_some() != to.node.is_some();
            let reverse = [link.wrapping_sub(1), link + 1].into_iter().filter(is_reverse);
            let Some(reverse) = reverse.map(capacity).reduce(f64::min).filter(|_| !is_nic_cable)
            else {
                return false;
            };
            [from, to].iter().enumerate().any(|(side, device)| {
                totals.get(device).is_some_and(|&(capacities, count)| {
                    // Two equal links in a row would each rely on the other, so both stay.
                    let margin = if count > 2 { 1.0 + 1e-12 } else { 1.0 - 1e-12 };
                    capacities[side] - reverse < capacity(link) * margin
                })
            })
        };
        ends.iter().enumerate().map(is_redundant).collect()
    }
}

/// A switch within a node is left out, since it may multicast.
fn forwards(device: Device) -> bool {
    device.kind == DeviceKind::Nic || device.node.is_none()
}
