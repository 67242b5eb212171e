//! Runs partitions of the ranks on a thread each, with exactly the result of one thread.
//!
//! This is conservative parallel simulation with a lookahead of o + L: no message arrives sooner
//! than that after its send starts. Within a window of that length the partitions cannot affect
//! each other, provided that no send waits for its receive.

use std::ops::Range;

use rayon::prelude::*;

use super::ready_queues::{ReadyStep, StepKind};
use super::sequence_numbers::{LoggedStep, PROVISIONAL, SequenceNumbers, WindowLog};
use super::{Engine, event};
use crate::base::call::stop_if_cancelled;
use crate::engine::flat::Task;
use crate::engine::flat::steps::Steps;
use crate::engine::{Outcome, Simulation};
use crate::schedule::OpId;
use crate::{LogGops, Schedule, Time};

/// A window with fewer steps than this takes less time than waking a thread.
const BUSY_WINDOW: usize = 64;
/// A smaller partition seldom has a busy window.
const LEAST_RANKS_PER_PARTITION: u32 = 256;
/// With more operations, final sequence numbers could reach the provisional ones.
const MOST_OPERATIONS: usize = 1 << 29;

/// A range of ranks with its own event queue. Aligned, so that threads share no cache line.
#[repr(align(128))]
struct Partition<'a> {
    index: usize,
    ranks: Range<u32>,
    engine: Engine<'a, ()>,
    numbers: SequenceNumbers,
    /// The messages that were sent to its ranks in the last window, in order.
    inbox: Vec<(u32, ReadyStep, Task)>,
}

/// How many threads the schedule keeps busy. Inside a sweep, each thread has a run of its own.
pub(in crate::engine::flat) fn useful_threads(schedule: &Schedule) -> usize {
    let is_inside_pool = rayon::current_thread_index().is_some();
    let free = if is_inside_pool { 1 } else { rayon::current_num_threads() };
    free.min((schedule.ranks() / LEAST_RANKS_PER_PARTITION) as usize)
}

/// Returns `None` if the schedule cannot be partitioned, or the run has an error or a warning. The
/// caller then reruns it on one thread, so that these come in a fixed order.
pub(in crate::engine::flat) fn run(
    simulation: &Simulation<'_>,
    parameters: &LogGops,
    count: usize,
) -> Option<Outcome> {
    let (schedule, lookahead) = (simulation.schedule, parameters.overhead + parameters.latency);
    if lookahead == Time::ZERO
        || !schedule.has_one_lane_and_nic()
        || schedule.largest_send() > parameters.eager_limit
        || !(1..=MOST_OPERATIONS).contains(&schedule.operations())
    {
        return None;
    }
    // The partitions get about the same number of operations.
    let first_rank = |index: usize| match index {
        0 => 0,
        _ if index == count => schedule.ranks(),
        _ => schedule.rank_of(OpId((schedule.operations() * index / count) as u32)),
    };
    let (silent, mut observers) = (Simulation { progress: None, ..*simulation }, vec![(); count]);
    let partitions = observers.par_iter_mut().enumerate().map(|(index, observer)| {
        let steps = Steps::new(&silent, *parameters, observer, false);
        Partition::new(index, count, first_rank(index)..first_rank(index + 1), steps)
    });
    let mut partitions: Vec<Partition<'_>> = partitions.collect();
    // On a thread of the pool, so that a window does not have to wake that thread too.
    rayon::scope(|_| run_windows(&mut partitions, lookahead, simulation));
    Steps::conclude_partitions(partitions.into_iter().map(|partition| partition.engine.steps))
}

fn run_windows(partitions: &mut [Partition<'_>], lookahead: Time, simulation: &Simulation<'_>) {
    let mut logs = vec![Vec::new(); partitions.len()];
    let mut next_start = partitions.iter_mut().filter_map(Partition::earliest).min();
    while let Some(start) = next_start {
        stop_if_cancelled();
        for (partition, log) in partitions.iter_mut().zip(&mut logs) {
            log.clear();
            std::mem::swap(&mut partition.log().steps, log);
        }
        let last = start + (lookahead - Time::from_ps(1));
        let run = |partition: &mut Partition<'_>| partition.run_window(&logs, lookahead, last);
        next_start = if logs.iter().filter(|log| log.len() >= BUSY_WINDOW).count() > 1 {
            partitions.par_iter_mut().with_max_len(1).filter_map(run).min()
        } else {
            partitions.iter_mut().filter_map(run).min()
        };
        let finished = partitions.iter().map(|it| it.engine.steps.dependencies.finished());
        simulation.progress.inspect(|progress| progress(finished.sum()));
    }
}

impl<'a> Partition<'a> {
    /// Runs the operations that have no dependency.
    fn new(index: usize, count: usize, ranks: Range<u32>, mut steps: Steps<'a, ()>) -> Self {
        let last_final = std::mem::replace(&mut steps.last_order, PROVISIONAL);
        let log = Some(WindowLog::default());
        let mut engine = Engine { log, ..Engine::new(steps, ranks.clone()) };
        engine.run_roots(ranks.clone());
        let numbers = SequenceNumbers::after(last_final, count);
        Self { index, ranks, engine, numbers, inbox: Vec::new() }
    }

    fn log(&mut self) -> &mut WindowLog {
        self.engine.log.get_or_insert_default()
    }

    /// Takes its messages from the last window's `logs`, runs up to `last`, and returns
    /// [`Self::earliest`].
    fn run_window(
        &mut self,
        logs: &[Vec<LoggedStep>],
        lookahead: Time,
        last: Time,
    ) -> Option<Time> {
        self.inbox.clear();
        self.numbers.merge(logs, |logged, order| {
            if let Some((task, peer)) = logged.sent.filter(|(_, peer)| self.ranks.contains(peer)) {
                let step =
                    ReadyStep { time: logged.time + lookahead, order, kind: StepKind::Message };
                self.inbox.push((peer, step, task));
            }
        });
        self.finalise_numbers();
        for (index, &(rank, step, task)) in self.inbox.iter().enumerate() {
            self.inbox.get(index + 8).inspect(|(rank, ..)| self.engine.ready.prefetch(*rank));
            self.engine.enqueue_remote(rank, step, task);
        }
        self.engine.run_until(last);
        self.earliest()
    }

    /// Replaces the provisional numbers, and queues the steps that were deferred until then.
    fn finalise_numbers(&mut self) {
        let mut touched = std::mem::take(&mut self.log().touched);
        let (engine, final_order) =
            (&mut self.engine, |order| self.numbers.final_order(self.index, order));
        engine.ready.renumber_entries(final_order);
        for rank in touched.drain(..) {
            if let Some(next) = engine.next_step(rank).filter(|next| next.order > PROVISIONAL) {
                engine
                    .queue
                    .push(event(rank, ReadyStep { order: final_order(next.order), ..next }));
            }
            engine.ready.renumber_heads(rank, final_order);
        }
        engine.steps.last_order = PROVISIONAL;
        self.log().touched = touched;
    }

    /// A lower bound on the time of its next step and of its messages' arrivals, if any is left.
    fn earliest(&mut self) -> Option<Time> {
        self.log().earliest.take().into_iter().chain(self.engine.queue.lower_bound()).min()
    }
}
