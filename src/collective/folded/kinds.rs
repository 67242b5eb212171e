//! Sorts the steps of a collective into kinds that behave alike, by colour refinement.
//!
//! At first two steps are alike if they have the same stage and the same past. Each further round
//! also tells apart those whose links carry different kinds of steps. Once a round changes
//! nothing, all steps of a kind run at the very same times. If there are too many kinds before
//! that, an earlier round is kept, and a kind is as slow as the worst placed of its steps.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::pipeline::{Fidelity, Pipeline, SharedLink, StepKind};
use crate::base::call::stop_if_cancelled;
use crate::base::hash::mix;
use crate::collective::chunk_transfer::Milestone;
use crate::collective::traffic::RoutedStep;
use crate::machine::{Fabric, LinkProperties, LinkShare};

/// With more kinds than this the past is forgotten. In rounds most kinds contend, which costs more.
const MOST_KINDS: usize = 50_000;
const MOST_KINDS_IN_ROUNDS: usize = 6000;
/// Refinement stops at so many kinds, and in a larger job sooner, where single steps matter less.
const MOST_REFINED_KINDS: usize = 8000;
const MOST_REFINED_KINDS_IN_LARGE_JOBS: usize = 300;
const MOST_MEMBERS_OF_SMALL_JOBS: usize = 256;
/// Bounds the steps that all rounds of refinement visit together.
const MOST_VISITS: usize = 4 << 20;
/// The unit in which the weights on a link are summed, so that the order does not matter.
const WEIGHT_UNIT: f32 = 1.0 / (1 << 20) as f32;

/// Every step of a collective, sources first.
pub(super) struct StepGraph {
    members: usize,
    strands: usize,
    steps: Vec<RoutedEdge>,
    /// The links of the steps that carry data, one step after another.
    links: Vec<LinkShare>,
    /// For each milestone, the most steps on a path to it.
    depths: Vec<u32>,
    is_sampled: bool,
}

#[derive(Clone, Copy)]
struct RoutedEdge {
    from: u32,
    to: u32,
    stage: Option<u32>,
    links: u32,
}

/// Equal colours mean the same kind.
struct Colouring {
    steps: Vec<u64>,
    milestones: Vec<u64>,
    kinds: usize,
}

impl StepGraph {
    pub(super) fn new(members: u32, strands: u32) -> Self {
        let (members, strands) = (members as usize, strands as usize);
        let (steps, links, depths) = Default::default();
        Self { members, strands, steps, links, depths, is_sampled: false }
    }

    pub(super) fn add(&mut self, routed: &RoutedStep<'_>, stage: Option<u32>) {
        stop_if_cancelled();
        let step = &routed.step;
        let index = |Milestone { member, number }| {
            (number as usize * self.strands + routed.strand as usize) * self.members
                + member as usize
        };
        let (from, to) = (index(step.from), index(step.to));
        self.depths.resize(self.depths.len().max(from.max(to) + 1), 0);
        self.depths[to] = self.depths[to].max(self.depths[from] + 1);
        let links = if step.pieces.count > 0 { routed.links } else { &[] };
        let for_all_copies = |it: &LinkShare| LinkShare { weight: it.weight * step.copies, ..*it };
        self.links.extend(links.iter().map(for_all_copies));
        self.is_sampled |= step.copies != 1.0;
        let (from, to, links) = (from as u32, to as u32, links.len() as u32);
        self.steps.push(RoutedEdge { from, to, stage, links });
    }

    fn routes(&self) -> impl Iterator<Item = (&RoutedEdge, &[LinkShare])> {
        self.steps.iter().scan(&self.links[..], |rest, step| {
            Some((step, rest.split_off(..step.links as usize)?))
        })
    }

    /// The kinds by their past alone, and the finer ones if there are any.
    pub(super) fn fold(&self, fabric: &Fabric, in_rounds: bool) -> (Pipeline, Option<Pipeline>) {
        let most = if in_rounds { MOST_KINDS_IN_ROUNDS } else { MOST_KINDS };
        let Some(by_past) = self.refine(|_, _| 0, most) else {
            return (self.pipeline(&self.colour_by_depth(), fabric, Fidelity::Approximate), None);
        };
        let most = match self.members <= MOST_MEMBERS_OF_SMALL_JOBS {
            true => MOST_REFINED_KINDS,
            false => MOST_REFINED_KINDS_IN_LARGE_JOBS,
        };
        let (mut refined, mut fidelity) = (None, Fidelity::ExactOnIdleLinks);
        for _ in 0..MOST_VISITS / self.steps.len() {
            let last: &Colouring = refined.as_ref().unwrap_or(&by_past);
            let links = self.link_colours(&last.steps, fabric);
            let surroundings = |step: usize, route: &[LinkShare]| {
                let on_link = |it: &LinkShare| mix(links[it.link], it.weight.to_bits().into());
                route.iter().map(on_link).fold(last.steps[step], u64::wrapping_add)
            };
            let Some(finer) = self.refine(surroundings, most.max(last.kinds)) else { break };
            if finer.kinds == last.kinds {
                fidelity = Fidelity::Exact;
                break;
            }
            refined = Some(finer);
        }
        let fidelity = if self.is_sampled { Fidelity::Approximate } else { fidelity };
        let pipeline = |colouring: &Colouring| self.pipeline(colouring, fabric, fidelity);
        (pipeline(&by_past), refined.as_ref().map(pipeline))
    }

    /// Colours each step by its past, its stage and `extra`; `None` past `most` kinds.
    fn refine(&self, extra: impl Fn(usize, &[LinkShare]) -> u64, most: usize) -> Option<Colouring> {
        let (mut steps, mut milestones) = (Vec::new(), vec![0u64; self.depths.len()]);
        let mut seen = FxHashSet::default();
        for (index, (step, route)) in self.routes().enumerate() {
            let past = mix(milestones[step.from as usize], step.stage_code());
            let colour = mix(past, extra(index, route));
            milestones[step.to as usize] = milestones[step.to as usize].wrapping_add(colour);
            steps.push(colour);
            if seen.insert(colour) && seen.len() > most {
                return None;
            }
        }
        Some(Colouring { steps, milestones, kinds: seen.len() })
    }

    /// Forgets the past: milestones at one depth are alike if the same stages lead to them.
    fn colour_by_depth(&self) -> Colouring {
        let mut milestones = vec![0u64; self.depths.len()];
        for step in &self.steps {
            milestones[step.to as usize] |= 1 << (step.stage_code() % 64);
        }
        for (colour, &depth) in milestones.iter_mut().zip(&self.depths) {
            *colour = mix(*colour, depth.into());
        }
        let colour = |step: &RoutedEdge| mix(milestones[step.from as usize], step.stage_code());
        Colouring { steps: self.steps.iter().map(colour).collect(), milestones, kinds: 0 }
    }

    /// Links are alike if they have one capacity and the same weight of each kind of step.
    fn link_colours(&self, steps: &[u64], fabric: &Fabric) -> Vec<u64> {
        let capacities = fabric.links().iter().map(|link| link.capacity.gigabytes_per_second());
        let mut colours: Vec<u64> = capacities.map(|rate| mix(rate.to_bits(), 0)).collect();
        for ((_, route), colour) in self.routes().zip(steps) {
            for share in route {
                let load = colour.wrapping_mul((share.weight / WEIGHT_UNIT) as u64);
                colours[share.link] = colours[share.link].wrapping_add(load);
            }
        }
        colours
    }

    fn pipeline(&self, colouring: &Colouring, fabric: &Fabric, fidelity: Fidelity) -> Pipeline {
        // The first link of each colour stands for the others.
        let (mut seen, mut links) = (FxHashSet::default(), Vec::new());
        let stand_in = |(colour, link): (u64, &LinkProperties)| {
            seen.insert(colour).then(|| {
                links.push((link.capacity.gigabytes_per_second(), FxHashMap::default()));
                links.len() - 1
            })
        };
        let link_colours = self.link_colours(&colouring.steps, fabric).into_iter();
        let stand_ins: Vec<Option<usize>> =
            link_colours.zip(fabric.links()).map(stand_in).collect();

        let (mut milestones, mut kinds) = (FxHashMap::default(), FxHashMap::default());
        let mut milestone = |index: u32| {
            let next = milestones.len();
            *milestones.entry(colouring.milestones[index as usize]).or_insert(next)
        };
        let mut steps: Vec<StepKind> = Vec::new();
        for ((step, route), &colour) in self.routes().zip(&colouring.steps) {
            let kind = *kinds.entry(colour).or_insert_with(|| {
                steps.push(StepKind {
                    depth: self.depths[step.from as usize],
                    from: milestone(step.from),
                    to: BTreeSet::new(),
                    stage: step.stage,
                });
                steps.len() - 1
            });
            steps[kind].to.insert(milestone(step.to));
            for share in route {
                if let Some(link) = stand_ins[share.link] {
                    *links[link].1.entry(kind).or_insert(0.0) += f64::from(share.weight);
                }
            }
        }
        let links = links.into_iter().map(|(capacity, users)| {
            let mut users: Vec<(usize, f64)> = users.into_iter().collect();
            users.sort_by_key(|&(kind, _)| kind);
            SharedLink { capacity, users }
        });
        Pipeline::new(steps, milestones.len(), links.collect(), fidelity)
    }
}

impl RoutedEdge {
    fn stage_code(&self) -> u64 {
        self.stage.map_or(0, |stage| u64::from(stage) + 1)
    }
}
