//! What must hold on any schedule, tried on seeded random ones.

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rustc_hash::FxHashMap;

use super::super::Engine;
use super::super::sharing::reference::SlowSharing;
use super::SWITCH;
use crate::base::ids::Link;
use crate::engine::observer::{Flight, Observer, Span};
use crate::engine::{Outcome, Simulation};
use crate::machine::{Fabric, LinkShare, Machine};
use crate::schedule::{OpId, Transport};
use crate::{Bytes, Limits, OpHandle, Operation, RankBuilder, Schedule, Time, Topology};

const RANKS: u32 = 12;

/// Three nodes of four GPUs, with two NICs each under an oversubscribed tree.
pub(crate) fn cluster() -> Fabric {
    let node = "gpus = 4\nnics = 2\nnic_class = \"network\"";
    let network = r#"
        [class.network]
        bandwidth = "7GB/s"
        latency = "700ns"
        o = "210ns"
        O = "0.01"
        S = 20000
        interleave = 2
        [network]
        class = "network"
        nodes_per_leaf = 1
        oversubscription = 1.5
    "#;
    let links = r#"links = [{ from = "gpu*", to = "nic*", class = "wire" }, "#;
    let text = SWITCH.replace("gpus = 8", node).replace("links = [", links) + network;
    Topology::parse("cluster.toml", &text).unwrap().fabric(RANKS).unwrap()
}

/// Operations depend only on earlier ones, and a send is added with its receive, so it finishes.
pub(crate) fn random_schedule(seed: u64) -> Schedule {
    use Transport::{Dma, Ll, Plain, Simple};
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut programs = vec![RankBuilder::default(); RANKS as usize];
    for tag in 0..150 {
        let [from, to] = [(); 2].map(|()| random.random_range(0..RANKS));
        let size = Bytes(random.random_range(0..1 << [3, 15, 19][tag as usize % 3]));
        let transport = *[Plain, Plain, Plain, Dma, Simple, Ll].choose(&mut random).unwrap();
        let source = if to % 4 == 0 { Operation::ANY_SOURCE } else { from };
        let operations = match random.random_range(0..12) {
            0 => vec![(from, Operation::calc(Time::from_ns(size.0 / 10)))],
            1 => vec![(from, Operation::copy(size)), (from, Operation::reduce(size))],
            2 => vec![(from, Operation::multicast(size, from / 4))],
            3 => vec![(from, Operation::switch_reduce(size, from / 4))],
            _ => vec![(to, Operation::recv(size, source)), (from, Operation::send(size, to))],
        };
        let known: Vec<u32> = programs.iter().map(|program| program.len() as u32).collect();
        for (rank, operation) in operations {
            let (program, known) = (&mut programs[rank as usize], known[rank as usize]);
            let lane = random.random_range(0..3);
            let later = program.add(operation.tag(tag).lane(lane).transport(transport));
            for _ in 0..random.random_range(0..3).min(known) {
                let earlier = OpHandle(random.random_range(0..known));
                match random.random_ratio(1, 4) {
                    true => program.irequires(later, earlier),
                    false => program.requires(later, earlier),
                }
            }
        }
    }
    let nodes = (0..RANKS / 4).map(|node| Vec::from_iter(4 * node..4 * node + 4)).collect();
    Schedule::from_ranks(&Limits::default(), programs).unwrap().with_groups(nodes).unwrap()
}

#[derive(Default)]
struct Facts {
    starts: FxHashMap<OpId, Time>,
    finishes: FxHashMap<OpId, Time>,
    receives: FxHashMap<OpId, OpId>,
    spans: Vec<Span>,
    flights: Vec<(Flight, Vec<Link>)>,
}

impl Observer for Facts {
    fn started(&mut self, op: OpId, time: Time) {
        assert_eq!(self.starts.insert(op, time), None);
    }
    fn finished(&mut self, op: OpId, time: Time) {
        assert_eq!(self.finishes.insert(op, time), None);
    }
    fn held(&mut self, span: Span) {
        self.spans.push(span);
    }
    fn flew(&mut self, flight: Flight, links: &[LinkShare]) {
        self.flights.push((flight, links.iter().map(|share| share.link).collect()));
    }
    fn matched(&mut self, send: OpId, recv: OpId) {
        self.receives.insert(send, recv);
    }
}

/// Machines on which some links can never be overloaded, and sharing leaves them out.
fn clusters_with_redundant_links() -> Vec<Fabric> {
    let fat_tree = ("network.kind", "fat-tree");
    let changes: [&[(&str, &str)]; 3] = [
        &[("network.nodes_per_leaf", "2")],
        &[fat_tree, ("network.nodes_per_leaf", "1"), ("pcie.bandwidth", "30GB/s")],
        &[fat_tree, ("network.nodes_per_leaf", "2"), ("link.node1/nic2.slowdown", "3")],
    ];
    let fabric = |changes: &[(&str, &str)]| {
        let mut topology = Topology::load("h100").unwrap();
        topology.set_all([("ranks-per-node", "4")].iter().chain(changes).copied()).unwrap();
        let fabric = topology.fabric(RANKS).unwrap();
        assert!(fabric.redundant_links().contains(&true));
        fabric
    };
    changes.map(fabric).into()
}

fn for_random_runs(check: impl Fn(&Simulation<'_>, &Fabric, Outcome, Facts)) {
    let fabrics = [vec![cluster(); 6], clusters_with_redundant_links()].concat();
    for (seed, fabric) in (0..90).zip(fabrics.iter().cycle()) {
        let machine = Machine::Fabric(Box::new(fabric.clone()));
        println!("seed {seed}");
        let (schedule, mut facts) = (random_schedule(seed), Facts::default());
        let simulation = Simulation::new(&schedule, &machine);
        let outcome = simulation.observe(&mut facts).unwrap();
        check(&simulation, fabric, outcome, facts);
    }
}

#[test]
fn every_operation_finishes_when_it_does_with_slow_sharing() {
    for_random_runs(|simulation, fabric, outcome, fast| {
        let mut slow = Facts::default();
        let expected = Engine::<_, SlowSharing>::new(simulation, fabric, &mut slow).run(None);
        assert_eq!(outcome.link_bytes, expected.unwrap().link_bytes);
        for (op, time) in fast.finishes {
            // The two may round an end to different picoseconds, and later ones inherit that.
            assert!(time.as_ps().abs_diff(slow.finishes[&op].as_ps()) <= 10, "{op:?}");
        }
    });
}

#[test]
fn listening_changes_nothing() {
    for_random_runs(|simulation, _, outcome, _| assert_eq!(simulation.run().unwrap(), outcome));
}

#[test]
fn dependencies_and_messages_are_respected_in_time() {
    for_random_runs(|Simulation { schedule, .. }, _, _, facts| {
        for op in (0..schedule.operations() as u32).map(OpId) {
            assert!(facts.starts[&op] <= facts.finishes[&op]);
            for edge in schedule.dependents(op) {
                let allowed = if edge.on_start() { &facts.starts } else { &facts.finishes };
                assert!(allowed[&op] <= facts.starts[&edge.of(op)]);
            }
        }
        for (flight, _) in &facts.flights {
            assert!(facts.starts[&flight.send] <= flight.ready && flight.ready <= flight.departed);
            assert!(flight.ready + flight.latency + flight.transfer <= flight.arrived);
            assert!(flight.arrived <= facts.finishes[&facts.receives[&flight.send]]);
        }
    });
}

#[test]
fn a_lane_does_one_thing_at_a_time() {
    for_random_runs(|_, _, _, Facts { mut spans, .. }| {
        spans.sort_by_key(|span| (span.rank, span.resource, span.start, span.end));
        for lane in spans.chunk_by(|a, b| (a.rank, a.resource) == (b.rank, b.resource)) {
            assert!(lane.windows(2).all(|pair| pair[0].end <= pair[1].start));
        }
    });
}

#[test]
fn no_link_carries_more_than_its_capacity_in_any_stretch_of_time() {
    for_random_runs(|Simulation { schedule, .. }, fabric, _, facts| {
        for (index, link) in fabric.link_ids().zip(fabric.links()) {
            let crossing = facts.flights.iter().filter(|(_, links)| links.contains(&index));
            let transfers: Vec<(Time, Time, u64)> = crossing
                .map(|(flight, links)| {
                    let latency = links.iter().map(|&link| fabric.links()[link].latency);
                    let bytes = schedule.op(flight.send).size().0.saturating_sub(1);
                    (flight.departed, flight.arrived - latency.sum(), bytes)
                })
                .collect();
            for (from, to) in transfers.iter().flat_map(|a| transfers.iter().map(|b| (a.0, b.1))) {
                let within =
                    transfers.iter().filter(|transfer| from <= transfer.0 && transfer.1 <= to);
                let bytes: u64 = within.map(|transfer| transfer.2).sum();
                let possible = link.capacity.gigabytes_per_second() * (to - from).as_ns();
                // Ends are rounded to picoseconds, in which a GPU's memory moves several bytes.
                let rounding = (link.capacity.gigabytes_per_second() / 1e3).max(1.0);
                assert!(bytes as f64 <= possible + rounding, "{}", fabric.link_name(index));
            }
        }
    });
}
