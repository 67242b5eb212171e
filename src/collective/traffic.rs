//! The links that a collective's steps cross, and the load that they put on each.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Communicator;
use super::algorithms::{Pairs, Shape};
use super::chunk_transfer::ChunkTransfer;
use crate::base::call::stop_if_cancelled;
use crate::base::ids::Rank;
use crate::machine::{BalancedRoutes, Balancer, Fabric, LinkShare, PathKind, QueuePair, Route};
use crate::schedule::Kind;
use crate::{Result, Time};

/// A step on the machine.
pub(super) struct RoutedStep<'a> {
    pub(super) strand: u32,
    pub(super) step: ChunkTransfer,
    /// `None` if the step only orders two milestones of one member.
    pub(super) route: Option<(Kind, Route)>,
    pub(super) links: &'a [LinkShare],
}

impl RoutedStep<'_> {
    /// The pieces that the step moves, with those of the steps that it was sampled for.
    pub(super) fn pieces(&self) -> f64 {
        f64::from(self.step.pieces.count) * f64::from(self.step.copies)
    }
}

/// Routes every step of `shape`, with a sample of the pairs if there are too many.
pub(super) fn for_each_step(
    group: &Communicator<'_>,
    fabric: &Fabric,
    shape: &Shape,
    visit: impl FnMut(RoutedStep<'_>),
) -> Result<()> {
    route_steps(group, fabric, shape, &detours(group, fabric, shape)?, visit)
}

/// With adaptive routing, the detours that balance each phase of `shape`.
pub(super) fn detours(
    group: &Communicator<'_>,
    fabric: &Fabric,
    shape: &Shape,
) -> Result<Arc<[BalancedRoutes]>> {
    group.detours.get(*shape, || {
        let mut phases = Vec::new();
        if fabric.takes_detours() {
            route_steps(group, fabric, shape, &[], |routed| {
                let phase = routed.step.phase as usize;
                phases.resize_with(phases.len().max(phase + 1), || Balancer::new(fabric));
                phases[phase].add(routed.links, routed.pieces());
            })?;
        }
        Ok(phases.into_iter().map(Balancer::balance).collect())
    })
}

fn route_steps(
    group: &Communicator<'_>,
    fabric: &Fabric,
    shape: &Shape,
    detours: &[BalancedRoutes],
    mut visit: impl FnMut(RoutedStep<'_>),
) -> Result<()> {
    let (mut links, mut result, mut queue_pairs) = (Vec::new(), Ok(()), FxHashMap::default());
    for strand in 0..shape.strands {
        shape.steps(group, strand, Pairs::sampled(group.size()), &mut |step| {
            stop_if_cancelled();
            if result.is_ok() {
                links.clear();
                let route = step.kind.map(|kind| {
                    Ok((kind, route(group, fabric, kind, &step, &mut queue_pairs, &mut links)?))
                });
                let route = route.transpose();
                if let (Some(Kind::Send), Some(phase)) =
                    (step.kind, detours.get(step.phase as usize))
                {
                    phase.apply(fabric, &mut links);
                }
                result =
                    route.map(|route| visit(RoutedStep { strand, step, route, links: &links }));
            }
        });
    }
    result
}

fn route(
    group: &Communicator<'_>,
    fabric: &Fabric,
    kind: Kind,
    step: &ChunkTransfer,
    queue_pairs: &mut FxHashMap<[Rank; 2], u32>,
    links: &mut Vec<LinkShare>,
) -> Result<Route> {
    let [from, to] = [step.from, step.to].map(|end| Rank(group.rank(end.member)));
    match kind {
        // Each step between two ranks has its own lane, and so its own queue pair.
        Kind::Send if fabric.hashes_queue_pairs() => {
            let number = queue_pairs.entry([from, to]).and_modify(|last| *last += 1).or_insert(0);
            fabric.route(QueuePair::new(from, to).numbered(*number), links)
        }
        Kind::Send => fabric.route(QueuePair::new(from, to), links),
        Kind::Multicast | Kind::SwitchReduce => {
            let node = &group.nodes()[group.node_of(step.from.member) as usize];
            fabric.switch_route(kind, from, group.ranks_on(node).into_iter().map(Rank), links)
        }
        _ => {
            let memory = fabric.memory_link(from);
            links.push(LinkShare::whole(memory));
            let class = fabric.links()[memory].class;
            Ok(Route { latency: Time::ZERO, class, kind: PathKind::Local })
        }
    }
}

/// What a step's route offers it, in GB/s.
pub(super) struct Rates {
    pub(super) alone: f64,
    /// While all steps of its phase keep pace with it.
    pub(super) steady: f64,
}

/// For each phase and link, the pieces that cross it for one chunk.
pub(super) struct Loads(Vec<Vec<f64>>);

impl Loads {
    pub(super) fn new(group: &Communicator<'_>, fabric: &Fabric, shape: &Shape) -> Result<Self> {
        let mut loads: Vec<Vec<f64>> = Vec::new();
        for_each_step(group, fabric, shape, |routed| {
            while loads.len() <= routed.step.phase as usize {
                loads.push(vec![0.0; fabric.links().len()]);
            }
            for &LinkShare { link, weight } in routed.links {
                loads[routed.step.phase as usize][link] += f64::from(weight) * routed.pieces();
            }
        })?;
        Ok(Self(loads))
    }

    /// Frees the memory.
    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn rates(&self, fabric: &Fabric, routed: &RoutedStep<'_>) -> Rates {
        let (loads, pieces) = (&self.0[routed.step.phase as usize], routed.step.pieces.count);
        let (mut alone, mut steady) = (f64::INFINITY, f64::INFINITY);
        for &LinkShare { link, weight } in routed.links {
            let capacity = fabric.links()[link].capacity.gigabytes_per_second();
            alone = alone.min(capacity / f64::from(weight));
            if pieces > 0 {
                steady = steady.min(capacity * f64::from(pieces) / loads[link]);
            }
        }
        Rates { alone, steady: steady.min(alone) }
    }
}
