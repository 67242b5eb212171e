//! The links that can never be overloaded, and so need no part in sharing.
//!
//! NICs and a network's switches only pass bytes on. A link out of one therefore carries no more
//! than the links into it can bring, and a link into one no more than the links out of it can take
//! away. In a tree of full bisection that holds for every link between switches.

use rustc_hash::FxHashMap;

use super::device::{Device, DeviceKind};
use super::fabric::Fabric;
use super::network::Network;

/// The links of a device that only passes bytes on.
#[derive(Default)]
struct Ports {
    /// The capacity of all links into it.
    inflow: f64,
    outflow: f64,
    links_out: u32,
}

impl Fabric {
    /// For each link, whether other links keep messages within its capacity.
    pub(crate) fn redundant_links(&self) -> Vec<bool> {
        // A detour may turn back at a switch.
        if self.takes_detours() {
            return vec![false; self.links.len()];
        }
        let ends: Vec<[Device; 2]> = self.link_ids().map(|link| self.link_ends(link)).collect();
        let capacity = |link: usize| self.links[link].capacity.gigabytes_per_second();
        let mut devices = FxHashMap::<Device, Ports>::default();
        for (link, &[from, to]) in ends.iter().enumerate() {
            if self.only_passes_on(to) {
                devices.entry(to).or_default().inflow += capacity(link);
            }
            if self.only_passes_on(from) {
                let ports = devices.entry(from).or_default();
                ports.outflow += capacity(link);
                ports.links_out += 1;
            }
        }
        let is_redundant = |(link, &[from, to]): (usize, &[Device; 2])| {
            // No route turns back, so the other direction of a cable neither feeds nor drains it.
            // A NIC's cable is the exception: two GPUs that share the NIC may meet at its switch.
            let is_nic_cable = from.node.is_some() != to.node.is_some();
            let is_reverse = |other: &usize| ends.get(*other) == Some(&[to, from]);
            let reverse = [link.wrapping_sub(1), link + 1].into_iter().filter(is_reverse);
            let Some(reverse) = reverse.map(capacity).reduce(f64::min).filter(|_| !is_nic_cable)
            else {
                return false;
            };
            let keeps_within = |ports: &Ports, flow: f64| {
                // Two equal links in a row would each rely on the other, so both stay.
                let margin = if ports.links_out > 2 { 1.0 + 1e-12 } else { 1.0 - 1e-12 };
                flow - reverse < capacity(link) * margin
            };
            devices.get(&from).is_some_and(|ports| keeps_within(ports, ports.inflow))
                || devices.get(&to).is_some_and(|ports| keeps_within(ports, ports.outflow))
        };
        ends.iter().enumerate().map(is_redundant).collect()
    }

    /// A switch within a node may multicast. In a listed network, a message that names a NIC with no
    /// cable turns back there.
    fn only_passes_on(&self, device: Device) -> bool {
        let is_listed = matches!(self.network, Network::Listed(_));
        device.node.is_none() || device.kind == DeviceKind::Nic && !is_listed
    }
}
