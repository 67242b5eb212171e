//! Lowers a large and regular program: every call coarsely, and ranks that are alike only once.
//!
//! `prices` finds what each group's calls cost and which links they load. `classes` sorts ranks,
//! groups and links into classes that behave alike. The schedule then holds the first rank of each
//! class, and one collective for each class of groups. Its flows carry the loads of all the groups
//! in the class, on the first link of each class of links, so they contend as they would unfolded.

mod classes;
mod prices;

use std::collections::BTreeMap;
use std::sync::Arc;

use classes::Classes;
use prices::{Exchange, Price, Prices};
use rustc_hash::FxHashMap;

use super::plans::Plans;
use super::streams::RankWriter;
use super::{operators, survey};
use crate::base::ids::Link;
use crate::collective::{CollectiveOptions, LaunchTimes};
use crate::program::{NcclWork, Program};
use crate::schedule::{CoarseCollective, CoarseFlow, Group, Kind, LinkLoad};
use crate::{Limits, Operation, Result, Schedule, Time, Topology};

/// Whether ranks that are alike are simulated once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ranks {
    Folded,
    /// Noise makes every rank differ.
    All,
}

/// The coarse plans of a program's calls.
pub(super) struct CoarsePlans {
    /// For each group, the first one that is like it.
    stand_ins: Vec<u32>,
    /// By stand-in and call, the launch and the call's index among the schedule's groups.
    plans: FxHashMap<(u32, Exchange), (Time, u32)>,
}

impl CoarsePlans {
    /// A coarse collective holds no lane, but timelines give it a row of its own.
    pub(super) const LANE: u32 = LaunchTimes::LANES;

    /// The launch of a call, and the collective that follows it.
    pub(super) fn operations(&self, group: u32, work: &NcclWork) -> [Operation; 2] {
        let exchange = Exchange::of(work);
        let (launch, index) = self.plans[&(self.stand_ins[group as usize], exchange)];
        let collective = Operation::new(Kind::Collective, exchange.call.size.0, index);
        [Operation::overhead(launch), collective.lane(Self::LANE)]
    }
}

/// The program may use only NCCL, with one call in each kernel. A transfer must be alone in its call
/// and in a group of two. It starts once both ranks have made the call, as a large send does in NCCL.
pub(crate) fn lower_coarsely(
    program: &Program,
    topology: &Topology,
    options: &CollectiveOptions,
    simulated: Ranks,
    limits: &Limits,
) -> Result<Schedule> {
    let ranks = limits.check_ranks(program.ranks.len() as u64)?;
    if simulated == Ranks::All {
        limits.check_operations(survey(program, |_| true).0)?;
    }
    let (gpu, fabric) = (operators::gpu_for(program, topology)?, topology.fabric(ranks)?);
    let prices = Prices::new(program, &fabric, options, limits)?;
    let Classes { folding, groups } = match simulated {
        Ranks::Folded => Classes::refine(program, &fabric, &prices),
        Ranks::All => Classes::of_one_each(program, &fabric),
    };
    let is_simulated = |rank: u32| folding.ranks[rank as usize] == rank;
    limits.check_operations(survey(program, is_simulated).0)?;

    let mut classes = BTreeMap::<u32, Class<'_>>::new();
    for (priced, &stand_in) in prices.groups.iter().zip(&groups) {
        if let Some(priced) = priced {
            let class = classes.entry(stand_in).or_default();
            class.groups.push((&prices.distinct[priced.price], &priced.links));
        }
    }
    for (rank, own) in (0..).zip(&program.ranks).filter(|(rank, _)| is_simulated(*rank)) {
        for &slot in &prices.slots[own.body] {
            let stand_in = groups[own.membership(slot).group as usize];
            classes.entry(stand_in).or_default().ranks.push(rank);
        }
    }
    let (mut plans, mut addressed) = (FxHashMap::default(), Vec::new());
    for (&stand_in, class) in &classes {
        for (index, call) in class.groups[0].0.calls.iter().enumerate() {
            plans.insert((stand_in, call.exchange), (call.launch, addressed.len() as u32));
            let collective = Some(Arc::new(class.collective(index, &folding.links)));
            addressed.push(Group { ranks: class.ranks.clone(), collective });
        }
    }

    let plans = Plans::coarse(CoarsePlans { stand_ins: groups, plans });
    let schedule = Schedule::build_within(limits, ranks, |rank, builder| {
        if is_simulated(rank) {
            RankWriter::new(program, &plans, gpu.as_ref(), rank, builder).write_body();
        }
    })?;
    let warnings = program.warnings.iter().chain(&prices.warnings).cloned();
    Ok(schedule.with_groups(addressed)?.with_folding(folding).with_warnings(warnings))
}

/// Groups that behave alike.
#[derive(Default)]
struct Class<'a> {
    /// The price of each, and the links that its positions stand for.
    groups: Vec<(&'a Price, &'a [Link])>,
    /// The simulated ranks that are members of any.
    ranks: Vec<u32>,
}

impl Class<'_> {
    /// Their call number `call` as one collective, on the links that stand in for the others.
    fn collective(&self, call: usize, stand_ins: &[Link]) -> CoarseCollective {
        let (first, count) = (&self.groups[0].0.calls[call].collective, self.groups.len() as u64);
        let flow = |(index, flow): (usize, &CoarseFlow)| {
            let mut sums = BTreeMap::<Link, (f64, u64)>::new();
            for (price, links) in &self.groups {
                for load in &price.calls[call].collective.flows[index].links {
                    let link = links[load.link.index()];
                    if stand_ins[link.index()] == link {
                        let (weight, bytes) = sums.entry(link).or_default();
                        *weight += f64::from(load.weight);
                        *bytes = bytes.saturating_add(load.bytes);
                    }
                }
            }
            let load = |(link, (weight, bytes))| LinkLoad { link, weight: weight as f32, bytes };
            CoarseFlow { links: sums.into_iter().map(load).collect(), ..*flow }
        };
        CoarseCollective {
            latency: first.latency,
            least: first.least,
            flows: first.flows.iter().enumerate().map(flow).collect(),
            messages: first.messages.saturating_mul(count),
            class_bytes: first.class_bytes.iter().map(|it| it.saturating_mul(count)).collect(),
        }
    }
}
