//! One valid order of a flow's steps or the reason that there is none, and which steps are
//! ordered in every run.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::flow::{Flow, InstructionId, Wait};
use crate::base::call::stop_if_cancelled;
use crate::base::units::counted;

/// Links of a wait chain that are shown at each of its ends.
const LINKS_SHOWN: usize = 8;

impl Flow {
    /// The steps that ever run, each after all that it waits for.
    pub(super) fn order(&self) -> Vec<InstructionId> {
        let mut missing: Vec<usize> = self.nodes.iter().map(|node| node.waits.len()).collect();
        self.starved.iter().for_each(|(step, _)| missing[step.index()] += 1);
        let mut edges: Vec<(InstructionId, InstructionId)> = Vec::new();
        for later in self.steps() {
            edges.extend(self.waits(later).iter().map(|wait| (wait.earlier, later)));
        }
        edges.sort_unstable();
        let mut ready: VecDeque<InstructionId> =
            self.steps().filter(|step| missing[step.index()] == 0).collect();
        let mut order = Vec::with_capacity(self.nodes.len());
        while let Some(step) = ready.pop_front() {
            stop_if_cancelled();
            order.push(step);
            let from_step = &edges[edges.partition_point(|(earlier, _)| *earlier < step)..];
            for &(_, later) in from_step.iter().take_while(|(earlier, _)| *earlier == step) {
                missing[later.index()] -= 1;
                ready.extend((missing[later.index()] == 0).then_some(later));
            }
        }
        order
    }

    /// Why the steps outside `order` never run: a cycle of waits, or a wait that nothing ends.
    pub(super) fn explain_stuck(
        &self,
        order: &[InstructionId],
        name: &dyn Fn(InstructionId) -> String,
    ) -> Vec<String> {
        let mut ran = vec![false; self.nodes.len()];
        order.iter().for_each(|step| ran[step.index()] = true);
        let count = format!("{} cannot run", counted((ran.len() - order.len()) as u64, "step"));
        let blocker = |step| self.waits(step).iter().find(|wait| !ran[wait.earlier.index()]);
        let mut chain: Vec<&Wait> = Vec::new();
        let mut positions = FxHashMap::default();
        let starved = self.starved.first().map(|(step, _)| *step);
        let Some(mut step) = starved.or(self.steps().find(|step| !ran[step.index()])) else {
            return Vec::new();
        };
        while !positions.contains_key(&step) {
            positions.insert(step, chain.len());
            let Some(wait) = blocker(step) else {
                let awaited = self.starved.iter().filter(|(starved, _)| *starved == step);
                let cause =
                    |(_, awaited): &(_, String)| format!("{} waits for {awaited}", name(step));
                return [count].into_iter().chain(awaited.map(cause)).collect();
            };
            chain.push(wait);
            step = wait.earlier;
        }
        let cycle = &chain[positions[&step]..];
        let link = |wait: &&Wait| format!("  waits for {} {}", wait.reason, name(wait.earlier));
        let mut lines = vec![format!("{count}, because of this cycle:"), name(step)];
        if cycle.len() > 3 * LINKS_SHOWN {
            lines.extend(cycle[..LINKS_SHOWN].iter().map(link));
            lines.push(format!("  ... {} more ...", cycle.len() - 2 * LINKS_SHOWN));
            lines.extend(cycle[cycle.len() - LINKS_SHOWN..].iter().map(link));
        } else {
            lines.extend(cycle.iter().map(link));
        }
        lines
    }

    /// For each pair, whether the first step precedes the second in every run. `order` holds all
    /// steps.
    ///
    /// These are vector clocks over chains of steps, computed a few columns at a time and only
    /// for the chains asked about, so that memory stays linear in the steps.
    pub(super) fn precede(
        &self,
        order: &[InstructionId],
        pairs: &[(InstructionId, InstructionId)],
    ) -> Vec<bool> {
        const COLUMNS: usize = 16;
        let links = self.chains(order);
        let covers = |earlier: InstructionId, step: InstructionId| {
            let (earlier, step) = (links[earlier.index()], links[step.index()]);
            earlier.chain == step.chain && earlier.position <= step.position
        };
        let plainly = |&(earlier, later): &(InstructionId, InstructionId)| {
            earlier == later || self.ordering(later).any(|step| covers(earlier, step))
        };
        let mut answers: Vec<bool> = pairs.iter().map(plainly).collect();
        let batch_of = |pair: usize| links[pairs[pair].0.index()].chain as usize / COLUMNS;
        let mut open: Vec<usize> = (0..pairs.len()).filter(|&pair| !answers[pair]).collect();
        open.sort_unstable_by_key(|&pair| batch_of(pair));
        let mut clocks = vec![[0u32; COLUMNS]; if open.is_empty() { 0 } else { order.len() }];
        for batch in open.chunk_by(|&a, &b| batch_of(a) == batch_of(b)) {
            let current = batch_of(batch[0]);
            for &step in order {
                let (mut clock, link) = ([0; COLUMNS], links[step.index()]);
                for seen in self.ordering(step).map(|earlier| &clocks[earlier.index()]) {
                    clock = std::array::from_fn(|column| clock[column].max(seen[column]));
                }
                if link.chain as usize / COLUMNS == current {
                    clock[link.chain as usize % COLUMNS] = link.position;
                }
                clocks[step.index()] = clock;
            }
            for &pair in batch {
                let (link, later) = (links[pairs[pair].0.index()], pairs[pair].1);
                answers[pair] =
                    clocks[later.index()][link.chain as usize % COLUMNS] >= link.position;
            }
        }
        answers
    }

    fn ordering(&self, step: InstructionId) -> impl Iterator<Item = InstructionId> {
        self.waits(step).iter().filter(|wait| wait.orders).map(|wait| wait.earlier)
    }

    /// Cuts the steps into chains in which each waits for the one before. A step follows its first
    /// wait only, which keeps a thread block's steps together.
    fn chains(&self, order: &[InstructionId]) -> Vec<Link> {
        let mut heirs = vec![None; order.len()];
        for step in self.steps() {
            if let Some(first) = self.ordering(step).next() {
                let heir: &mut Option<InstructionId> = &mut heirs[first.index()];
                let distance = |step: InstructionId| step.0.wrapping_sub(first.0);
                *heir = Some(heir.filter(|&heir| distance(heir) < distance(step)).unwrap_or(step));
            }
        }
        let (mut links, mut chains) = (vec![Link::default(); order.len()], 0);
        for &step in order {
            if links[step.index()].position == 0 {
                links[step.index()] = Link { chain: chains, position: 1 };
                chains += 1;
            }
            let Link { chain, position } = links[step.index()];
            if let Some(heir) = heirs[step.index()] {
                links[heir.index()] = Link { chain, position: position + 1 };
            }
        }
        links
    }
}

#[derive(Clone, Copy, Default)]
struct Link {
    chain: u32,
    /// From 1.
    position: u32,
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn reaches(flow: &Flow, earlier: InstructionId, later: InstructionId) -> bool {
        earlier == later || flow.ordering(later).any(|step| reaches(flow, earlier, step))
    }

    #[test]
    fn precedence_agrees_with_a_search() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..50 {
            let mut flow = Flow::new(70);
            for _ in 0..90 {
                let later = random.random_range(1..70);
                let wait = if random.random_bool(0.9) { Flow::after } else { Flow::held_back };
                wait(
                    &mut flow,
                    InstructionId(later),
                    InstructionId(random.random_range(0..later)),
                    "",
                );
            }
            let pairs: Vec<_> =
                flow.steps().flat_map(|a| (0..70).map(move |b| (a, InstructionId(b)))).collect();
            let searched: Vec<bool> = pairs.iter().map(|&(a, b)| reaches(&flow, a, b)).collect();
            assert_eq!(flow.precede(&flow.order(), &pairs), searched);
        }
    }
}
