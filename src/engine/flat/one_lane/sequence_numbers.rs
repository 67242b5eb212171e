//! Assigns global sequence numbers to the steps that the partitions released in a time window.
//!
//! Sequence numbers break ties between steps, and follow the order in which all ranks' steps run.
//! A partition cannot know that order while it runs. It therefore assigns provisional numbers, which
//! are in the right order among themselves and above every final number, and logs the steps that
//! assigned them. Merging the logs of all partitions then gives the final numbers.

use crate::Time;
use crate::engine::flat::Task;

/// Provisional numbers count up from here, starting again in each window.
pub(super) const PROVISIONAL: u32 = 1 << 31;

/// A step that sent a message or released other steps, and so assigned sequence numbers.
#[derive(Clone, Copy)]
pub(super) struct LoggedStep {
    pub(super) time: Time,
    pub(super) order: u32,
    /// The last provisional number that it assigned.
    pub(super) last_order: u32,
    /// A send and its destination. The message has the first number that the step assigned.
    pub(super) sent: Option<(Task, u32)>,
}

/// What one partition did in the current window.
#[derive(Default)]
pub(super) struct WindowLog {
    /// In the order in which they ran.
    pub(super) steps: Vec<LoggedStep>,
    /// The ranks whose ready queues hold provisional numbers.
    pub(super) touched: Vec<u32>,
    /// The earliest step or arrival that cannot be queued until it has its final number.
    pub(super) earliest: Option<Time>,
}

impl WindowLog {
    /// Notes a step or an arrival at `time`, which is after the window.
    #[inline(always)]
    pub(super) fn defer(&mut self, time: Time) {
        self.earliest = Some(self.earliest.map_or(time, |earliest| earliest.min(time)));
    }
}

/// Maps the provisional numbers of the last window to final ones.
pub(super) struct SequenceNumbers {
    last_order: u32,
    /// For each partition, in the order of its provisional numbers.
    finals: Vec<Vec<u32>>,
}

/// Sorts after the key of every step.
const EXHAUSTED: u128 = u128::MAX;

impl SequenceNumbers {
    pub(super) fn after(last_order: u32, partitions: usize) -> Self {
        Self { last_order, finals: vec![Vec::new(); partitions] }
    }

    /// A number that is final already stays as it is.
    #[inline(always)]
    pub(super) fn final_order(&self, partition: usize, order: u32) -> u32 {
        final_order(&self.finals[partition], order)
    }

    /// Visits the steps of all logs in global order, each with the first number that it assigned.
    #[inline(always)]
    pub(super) fn merge(
        &mut self,
        logs: &[Vec<LoggedStep>],
        mut visit: impl FnMut(&LoggedStep, u32),
    ) {
        self.finals.iter_mut().for_each(Vec::clear);
        let mut rests: Vec<&[LoggedStep]> = logs.iter().map(Vec::as_slice).collect();
        // A tournament tree: leaf `logs.len() + p` holds the key of partition p's next step, and
        // every other node the lesser of its two children.
        let mut tree = vec![EXHAUSTED; 2 * logs.len()];
        for (partition, rest) in rests.iter().enumerate() {
            replace_leaf(&mut tree, logs.len() + partition, key(partition, rest, &[]));
        }
        let mut last_order = self.last_order;
        while tree[1] != EXHAUSTED {
            // Neighbouring ranks often run together, so a partition tends to lead for many steps.
            let (partition, mut next) = (tree[1] as u32 as usize, tree[1]);
            let (leaf, finals) = (logs.len() + partition, &mut self.finals[partition]);
            let (rival, mut rest) = (least_of_others(&tree, leaf), rests[partition]);
            while next < rival
                && let Some(step) = rest.split_off_first()
            {
                visit(step, last_order + 1);
                while finals.len() < (step.last_order - PROVISIONAL) as usize {
                    last_order += 1;
                    finals.push(last_order);
                }
                next = key(partition, rest, finals);
            }
            rests[partition] = rest;
            replace_leaf(&mut tree, leaf, next);
        }
        self.last_order = last_order;
    }
}

#[inline(always)]
fn final_order(finals: &[u32], order: u32) -> u32 {
    finals.get(order.wrapping_sub(PROVISIONAL + 1) as usize).copied().unwrap_or(order)
}

/// The time and final number of the first of `steps`, with the partition in the low 32 bits.
#[inline(always)]
fn key(partition: usize, steps: &[LoggedStep], finals: &[u32]) -> u128 {
    steps.first().map_or(EXHAUSTED, |step| {
        let order = final_order(finals, step.order);
        u128::from(step.time.as_ps()) << 64 | u128::from(order) << 32 | partition as u128
    })
}

#[inline(always)]
fn least_of_others(tree: &[u128], mut node: usize) -> u128 {
    let mut least = EXHAUSTED;
    while node > 1 {
        least = least.min(tree[node ^ 1]);
        node /= 2;
    }
    least
}

#[inline(always)]
fn replace_leaf(tree: &mut [u128], mut node: usize, mut key: u128) {
    while node > 1 {
        tree[node] = key;
        key = key.min(tree[node ^ 1]);
        node /= 2;
    }
    tree[1] = key;
}
