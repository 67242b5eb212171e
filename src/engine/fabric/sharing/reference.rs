//! Max-min sharing the slow, obvious way: every rate is worked out afresh after every change.
//! It takes no detours.

use super::{Demand, Detours, Sharing};
use crate::Time;
use crate::base::ids::Link;
use crate::machine::LinkShare;

struct Flow {
    owner: u32,
    links: Vec<LinkShare>,
    limit: f64,
    bytes: f64,
    rate: f64,
    end: Time,
}

pub(crate) struct SlowSharing {
    capacities: Vec<f64>,
    flows: Vec<Flow>,
    since: Time,
}

/// Progressive filling for flows given as their links and their limit.
pub(super) fn fair_rates(capacities: &[f64], flows: &[(&[LinkShare], f64)]) -> Vec<f64> {
    let mut rates: Vec<Option<f64>> = vec![None; flows.len()];
    loop {
        let share = |&LinkShare { link, .. }: &LinkShare| {
            let (mut room, mut rising) = (capacities[link], 0.0);
            for ((links, _), rate) in flows.iter().zip(&rates) {
                let here = links.iter().find(|share| share.link == link);
                let weight = here.map_or(0.0, |share| f64::from(share.weight));
                match rate {
                    Some(rate) => room -= rate * weight,
                    None => rising += weight,
                }
            }
            room / rising
        };
        let stop = |flow: usize| flows[flow].0.iter().map(share).fold(flows[flow].1, f64::min);
        let rising = (0..flows.len()).filter(|&flow| rates[flow].is_none());
        match rising.map(|flow| (flow, stop(flow))).min_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((flow, level)) => rates[flow] = Some(level),
            None => return rates.into_iter().flatten().collect(),
        }
    }
}

impl Sharing for SlowSharing {
    const SKIPS_LINKS: bool = false;

    fn new(capacities: &[f64], _: bool) -> Self {
        Self { capacities: capacities.to_vec(), flows: Vec::new(), since: Time::ZERO }
    }

    fn start(
        &mut self,
        _: Time,
        owner: u32,
        Demand { bytes, limit, .. }: Demand,
        links: &[LinkShare],
    ) {
        let (links, end) = (links.to_vec(), Time::OVERFLOW);
        self.flows.push(Flow { owner, links, limit, bytes, rate: 0.0, end });
    }

    fn finish(&mut self, now: Time, owners: &mut Vec<u32>) {
        owners.extend(self.flows.extract_if(.., |flow| flow.end <= now).map(|flow| flow.owner));
        owners.sort_unstable();
    }

    fn rerouted_bytes(&self) -> &[f64] {
        &[]
    }

    fn settle(&mut self, now: Time, _: impl FnMut(u32, Link) -> Option<Detours>) -> Option<Time> {
        let elapsed = (now - std::mem::replace(&mut self.since, now)).as_ps() as f64;
        let flows: Vec<_> = self.flows.iter().map(|flow| (&flow.links[..], flow.limit)).collect();
        let rates = fair_rates(&self.capacities, &flows);
        for (flow, rate) in self.flows.iter_mut().zip(rates) {
            flow.bytes -= flow.rate * elapsed;
            flow.rate = rate;
            flow.end = now + Time::from_ps_f64(flow.bytes / rate);
        }
        self.flows.iter().map(|flow| flow.end).min()
    }
}
