use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::filling::Allocation;
use super::flow::FlowId;
use super::reference::fair_rates;
use super::{Demand, FairSharing, Sharing, TOLERANCE};
use crate::Time;
use crate::base::ids::Link;
use crate::machine::LinkShare;

fn whole<const N: usize>(links: [u32; N]) -> [LinkShare; N] {
    links.map(Link).map(LinkShare::whole)
}

/// A third of the seeds have single paths, a third round weights, and a third any weights.
fn weight(random: &mut ChaCha8Rng, seed: u64) -> f32 {
    match seed % 3 {
        0 => 1.0,
        1 => [super::detours::PRIORITY, 0.25, 0.5, 1.0, 8.0][random.random_range(0..5)],
        _ => 10f32.powf(random.random_range(-2.0..2.0)),
    }
}

/// Half of the seeds draw from a few round values, so that levels tie all the time.
fn rate(random: &mut ChaCha8Rng, seed: u64) -> f64 {
    match seed % 2 {
        0 => [0.05, 0.05, 0.1, 0.45][random.random_range(0..4)],
        _ => random.random_range(0.01..1.0),
    }
}

#[test]
fn the_textbook_example_gives_the_long_flow_the_smaller_share() {
    let flows: [(&[LinkShare], f64); 4] =
        [(&whole([0, 1]), 3.0), (&whole([0]), 3.0), (&whole([0]), 3.0), (&whole([1]), 3.0)];
    assert_eq!(fair_rates(&[3.0, 3.0], &flows), [1.0, 1.0, 1.0, 2.0]);
}

#[test]
fn a_flow_of_weight_three_takes_what_three_flows_would() {
    let mut allocation = Allocation::new(&[8.0]);
    let flows =
        [3.0, 1.0].map(|weight| allocation.add(&[LinkShare { link: Link(0), weight }], 8.0, 1.0));
    allocation.fill();
    assert_eq!(flows.map(|flow| allocation.flows[flow as usize].rate), [8.0 / 4.0; 2]);
}

#[test]
fn rates_equal_those_of_filling_from_scratch() {
    for seed in 0..360 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let all_links: Vec<u32> = (0..random.random_range(1..12)).collect();
        let capacities: Vec<f64> = all_links.iter().map(|_| rate(&mut random, seed)).collect();
        let mut allocation = Allocation::new(&capacities);
        let mut flows: Vec<(FlowId, Vec<LinkShare>, f64)> = Vec::new();
        for step in 0..60 {
            for _ in 0..random.random_range(1..4) {
                if random.random_range(0..24) < flows.len() {
                    allocation
                        .remove(flows.swap_remove(random.random_range(0..flows.len())).0, 1.0);
                    continue;
                }
                let hops = random.random_range(1..5);
                let links: Vec<u32> = all_links.sample(&mut random, hops).copied().collect();
                let share =
                    |link| LinkShare { link: Link(link), weight: weight(&mut random, seed) };
                let links: Vec<LinkShare> = links.into_iter().map(share).collect();
                let own = rate(&mut random, seed) / f64::from(random.random_range(1..4));
                let alone = |share: &LinkShare| capacities[share.link] / f64::from(share.weight);
                // A limit may also be above what the links allow.
                let limit = links.iter().take(step % 5).map(alone).fold(own, f64::min);
                flows.push((allocation.add(&links, limit, 1.0), links, limit));
            }
            allocation.fill();
            let stated: Vec<_> = flows.iter().map(|flow| (&flow.1[..], flow.2)).collect();
            for (flow, expected) in flows.iter().zip(fair_rates(&capacities, &stated)) {
                let error = (allocation.flows[flow.0 as usize].rate / expected - 1.0).abs();
                assert!(error < 1e-8, "seed {seed}, step {step}: off by {error}");
            }
        }
    }
}

#[test]
fn a_change_leaves_flows_alone_whose_rate_stays() {
    // A chain: flow i crosses links i and i + 1, so all flows are connected, and each gets half.
    let mut allocation = Allocation::new(&[1.0; 1001]);
    let flows: Vec<FlowId> =
        (0..1000).map(|link| allocation.add(&whole([link, link + 1]), 1.0, 1.0)).collect();
    allocation.fill();
    allocation.changed.drain(..).for_each(|id| allocation.flows[id as usize].is_changed = false);
    allocation.remove(flows[500], 1.0);
    allocation.fill();
    assert!(allocation.changed.len() <= 6);
}

/// A flow's start, its bytes and its links, each of which moves a byte in a picosecond.
type Transfer = (Time, f64, Vec<LinkShare>);

/// When each of the `transfers`, which are in order of their starts, ends.
fn ends(sharing: &mut FairSharing, transfers: &[Transfer]) -> Vec<Time> {
    let (mut ends, mut owners) = (vec![Time::ZERO; transfers.len()], Vec::new());
    let (mut waiting, mut due) = ((0..).zip(transfers).peekable(), None);
    while let Some(now) = waiting.peek().map(|(_, it)| it.0).into_iter().chain(due).min() {
        sharing.finish(now, &mut owners);
        owners.drain(..).for_each(|owner| ends[owner as usize] = now);
        while let Some((owner, &(_, bytes, ref links))) = waiting.next_if(|(_, it)| it.0 == now) {
            sharing.start(now, owner, Demand { bytes, limit: 1.0, detour_limit: None }, links);
        }
        due = sharing.settle(now, |_, _| None);
    }
    ends
}

/// Sharing that is approximate from the start.
fn tolerant(links: usize) -> FairSharing {
    let mut sharing = FairSharing::new(&vec![1.0; links], false);
    sharing.allocation.links.tolerance = TOLERANCE;
    sharing
}

/// Transfers between random pairs of 16 ports, which start faster than they can end.
fn random_transfers(seed: u64, count: u64) -> Vec<Transfer> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut start = 0;
    let transfer = |_| {
        start += random.random_range(0..20_000 << (seed % 4));
        let bytes = random.random_range(2_000_000 >> (seed % 3 * 4)..=2_000_000);
        let links = whole([random.random_range(0..16), random.random_range(16..32)]);
        (Time::from_ps(start), f64::from(bytes), links.to_vec())
    };
    (0..count).map(transfer).collect()
}

#[test]
fn with_a_tolerance_flows_end_nearly_when_they_should() {
    for seed in 0..24 {
        let transfers = random_transfers(seed, 400);
        let exact = ends(&mut FairSharing::new(&[1.0; 32], true), &transfers);
        let near = ends(&mut tolerant(32), &transfers);
        let durations = |ends: &[Time]| -> Vec<f64> {
            ends.iter().zip(&transfers).map(|(&end, it)| (end - it.0).as_ns()).collect()
        };
        let (took, should) = (durations(&near), durations(&exact));
        let bias = took.iter().sum::<f64>() / should.iter().sum::<f64>() - 1.0;
        let errors = took.iter().zip(&should).map(|(took, should)| (took / should - 1.0).abs());
        let scatter = errors.sum::<f64>() / 400.0;
        assert!(bias.abs() < TOLERANCE && scatter < 0.03, "{seed}: {bias}, {scatter}");
        let [exact, near] = [&exact, &near].map(|ends| ends.iter().max().unwrap().as_ns());
        assert!((near / exact - 1.0).abs() < 0.03, "{seed}: {near} for {exact}");
    }
}

#[test]
fn with_a_tolerance_no_link_finishes_sooner_than_its_capacity_allows() {
    for seed in 0..24 {
        let transfers = random_transfers(seed, 400);
        let ends = ends(&mut tolerant(32), &transfers);
        for link in Link::all(32).map(LinkShare::whole) {
            let crossing = || transfers.iter().zip(&ends).filter(|(it, _)| it.2.contains(&link));
            let busy = crossing().map(|(it, &end)| (it.0, end));
            let bytes: f64 = crossing().map(|(it, _)| it.1).sum();
            assert!(bytes <= Time::covered(busy).as_ps() as f64 + 100.0, "{seed}: {link:?}");
        }
    }
}

#[test]
fn thousands_of_flows_on_one_link_keep_it_full_for_little_work_each() {
    let work_per_flow = [2000, 20_000].map(|count| {
        let bytes = |index: u64| (1_000_000 + index * 7919 % 500_000) as f64;
        let transfer = |index| (Time::from_ps(100 * index), bytes(index), whole([0]).to_vec());
        let transfers: Vec<Transfer> = (0..count).map(transfer).collect();
        let mut sharing = FairSharing::new(&[1.0], false);
        let last = ends(&mut sharing, &transfers).into_iter().max().unwrap().as_ps() as f64;
        let error = last / (0..count).map(bytes).sum::<f64>() - 1.0;
        assert!(sharing.is_approximate() && error.abs() < 1e-5, "{count}: {error}");
        sharing.allocation.work / count
    });
    assert!(work_per_flow[1] <= work_per_flow[0] && work_per_flow[0] < 200, "{work_per_flow:?}");
}

#[test]
fn a_few_flows_are_shared_exactly_however_long_they_go_on() {
    let transfer =
        |index: u64| (Time::from_ps(index / 100 * 200_000 + index), 1e3, whole([0]).to_vec());
    let mut sharing = FairSharing::new(&[1.0], false);
    ends(&mut sharing, &(0..4000).map(transfer).collect::<Vec<_>>());
    assert!(sharing.allocation.work > super::FREE_WORK + super::WORK_PER_FLOW * 4000);
    assert!(!sharing.is_approximate());
}
