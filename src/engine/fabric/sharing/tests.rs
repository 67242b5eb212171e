use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::filling::{Allocation, FlowId};
use super::reference::fair_rates;

/// Half of the seeds draw from a few round values, so that levels tie all the time.
fn rate(random: &mut ChaCha8Rng, seed: u64) -> f64 {
    match seed % 2 {
        0 => [0.05, 0.05, 0.1, 0.45][random.random_range(0..4)],
        _ => random.random_range(0.01..1.0),
    }
}

#[test]
fn the_textbook_example_gives_the_long_flow_the_smaller_share() {
    let flows: [(&[u32], f64); 4] = [(&[0, 1], 3.0), (&[0], 3.0), (&[0], 3.0), (&[1], 3.0)];
    assert_eq!(fair_rates(&[3.0, 3.0], &flows), [1.0, 1.0, 1.0, 2.0]);
}

#[test]
fn rates_equal_those_of_filling_from_scratch() {
    for seed in 0..300 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let all_links: Vec<u32> = (0..random.random_range(1..12)).collect();
        let capacities: Vec<f64> = all_links.iter().map(|_| rate(&mut random, seed)).collect();
        let mut allocation = Allocation::new(capacities.iter().copied());
        let mut flows: Vec<(FlowId, Vec<u32>, f64)> = Vec::new();
        for step in 0..60 {
            for _ in 0..random.random_range(1..4) {
                if random.random_range(0..24) < flows.len() {
                    allocation.remove(flows.swap_remove(random.random_range(0..flows.len())).0);
                    continue;
                }
                let hops = random.random_range(1..5);
                let links: Vec<u32> = all_links.sample(&mut random, hops).copied().collect();
                let own = rate(&mut random, seed) / f64::from(random.random_range(1..4));
                let limit = links.iter().map(|&link| capacities[link as usize]).fold(own, f64::min);
                flows.push((allocation.add(&links, limit), links, limit));
            }
            allocation.fill();
            let stated: Vec<_> = flows.iter().map(|flow| (&flow.1[..], flow.2)).collect();
            for (flow, expected) in flows.iter().zip(fair_rates(&capacities, &stated)) {
                let error = (allocation.rate(flow.0) / expected - 1.0).abs();
                assert!(error < 1e-8, "seed {seed}, step {step}: off by {error}");
            }
        }
    }
}

#[test]
fn a_change_leaves_flows_alone_whose_rate_stays() {
    // A chain: flow i crosses links i and i + 1, so all flows are connected, and each gets half.
    let mut allocation = Allocation::new([1.0; 1001].into_iter());
    let flows: Vec<FlowId> = (0..1000).map(|link| allocation.add(&[link, link + 1], 1.0)).collect();
    allocation.fill();
    while allocation.changed_flows.pop().is_some() {}
    allocation.remove(flows[500]);
    allocation.fill();
    assert!(std::iter::from_fn(|| allocation.changed_flows.pop()).count() <= 6);
}
