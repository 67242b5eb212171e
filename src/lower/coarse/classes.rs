//! Sorts ranks, groups and links into classes that behave alike, by colour refinement.
//!
//! At first two groups are alike if their calls cost the same. In each round, ranks are alike if
//! they have one body, one speed and like groups, and links if they have one capacity and the same
//! loads from like groups. Groups stay alike only if their members and links are. Once a round
//! splits no class, all members of a class do everything at the same times. A slow rank or link
//! thus splits off only those that can feel it differently.

use rustc_hash::{FxHashMap, FxHashSet};

use super::prices::Prices;
use crate::base::call::stop_if_cancelled;
use crate::base::hash::mix;
use crate::base::ids::{Link, Rank};
use crate::machine::Fabric;
use crate::program::Program;
use crate::schedule::Folding;

pub(super) struct Classes {
    pub(super) folding: Folding,
    /// For each group, the first one that is like it.
    pub(super) groups: Vec<u32>,
}

/// Equal colours mean the same class.
struct Colouring<'a> {
    program: &'a Program,
    fabric: &'a Fabric,
    prices: &'a Prices,
    groups: Vec<u64>,
}

impl Classes {
    pub(super) fn of_one_each(program: &Program, fabric: &Fabric) -> Self {
        Self {
            folding: Folding {
                ranks: (0..fabric.ranks()).collect(),
                links: fabric.link_ids().collect(),
            },
            groups: (0..program.groups.len() as u32).collect(),
        }
    }

    pub(super) fn refine(program: &Program, fabric: &Fabric, prices: &Prices) -> Self {
        let times = prices.groups.iter().map(|group| group.as_ref().map(|it| it.price));
        let groups = times.map(|price| price.map_or(0, |it| prices.distinct[it].times)).collect();
        let (mut colouring, mut count) = (Colouring { program, fabric, prices, groups }, 0);
        loop {
            stop_if_cancelled();
            let (ranks, links) = (colouring.ranks(), colouring.links());
            colouring.split_groups(&ranks, &links);
            let finer = colouring.groups.iter().collect::<FxHashSet<_>>().len();
            if std::mem::replace(&mut count, finer) == finer {
                let links = stand_ins(&links).into_iter().map(Link).collect();
                let folding = Folding { ranks: stand_ins(&ranks), links };
                return Self { folding, groups: stand_ins(&colouring.groups) };
            }
        }
    }
}

impl Colouring<'_> {
    fn ranks(&self) -> Vec<u64> {
        let coloured =
            Rank::all(self.fabric.ranks()).zip(&self.program.ranks).map(|(rank, own)| {
                let alone = mix(own.body as u64, self.fabric.slowdown(rank).to_bits());
                let groups =
                    self.prices.slots[own.body].iter().map(|&slot| own.membership(slot).group);
                groups.fold(alone, |colour, group| mix(colour, self.groups[group as usize]))
            });
        coloured.collect()
    }

    fn links(&self) -> Vec<u64> {
        let capacities = self.fabric.links().iter().map(|it| it.capacity.gigabytes_per_second());
        let mut links: Vec<u64> = capacities.map(|rate| mix(rate.to_bits(), 0)).collect();
        for (group, &colour) in self.groups.iter().enumerate() {
            for (link, load) in self.loads(group) {
                links[link] = links[link].wrapping_add(mix(colour, load));
            }
        }
        links
    }

    fn split_groups(&mut self, ranks: &[u64], links: &[u64]) {
        let with_links = |(group, &colour): (usize, &u64)| {
            let loads = self.loads(group).map(|(link, load)| mix(links[link], load));
            loads.fold(mix(colour, 0), u64::wrapping_add)
        };
        self.groups = self.groups.iter().enumerate().map(with_links).collect();
        for (own, &colour) in self.program.ranks.iter().zip(ranks) {
            for &slot in &self.prices.slots[own.body] {
                let group = &mut self.groups[own.membership(slot).group as usize];
                *group = group.wrapping_add(mix(colour, slot.0.into()));
            }
        }
    }

    /// The links that a group loads, each with a hash of its loads.
    fn loads(&self, group: usize) -> impl Iterator<Item = (Link, u64)> {
        let all = self.prices.groups[group].iter().flat_map(|group| {
            group.links.iter().copied().zip(self.prices.distinct[group.price].loads.iter().copied())
        });
        all.filter(|&(_, load)| load != 0)
    }
}

/// For each colour in turn, the index at which it first occurs.
fn stand_ins(colours: &[u64]) -> Vec<u32> {
    let mut firsts = FxHashMap::default();
    (0..).zip(colours).map(|(index, colour)| *firsts.entry(colour).or_insert(index)).collect()
}
