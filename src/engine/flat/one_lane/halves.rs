//! Runs the two halves of the ranks on two threads, with the result of one.
//!
//! No message arrives sooner than o + L after its send starts. Within a window of that length the
//! halves therefore cannot affect each other, so long as no send waits for its receive.

use std::ops::Range;

use super::agenda::{Choice, Line};
use super::ledger::{Ledger, Numbering, PROVISIONAL, Record};
use super::{Engine, event};
use crate::engine::flat::Task;
use crate::engine::flat::steps::Steps;
use crate::engine::{Outcome, Simulation};
use crate::schedule::OpId;
use crate::{LogGops, Schedule, Time};

/// Fewer steps in a window do not pay for waking a thread.
const BUSY_WINDOW: usize = 64;
/// With fewer ranks, few windows are busy.
const LEAST_RANKS: u32 = 512;
/// Above it, final numbers could reach the provisional ones.
const MOST_OPERATIONS: usize = 1 << 29;

/// Aligned, so that the two threads write to no common cache line.
#[repr(align(128))]
struct Half<'a> {
    index: usize,
    ranks: Range<u32>,
    engine: Engine<'a, ()>,
    numbering: Numbering,
    /// The last window's messages to its ranks, in order.
    inbox: Vec<(u32, Choice, Task)>,
}

/// Whether a second thread is at hand and has enough to do. Within a sweep all are busy.
pub(in crate::engine::flat) fn would_pay(schedule: &Schedule) -> bool {
    schedule.ranks() >= LEAST_RANKS
        && rayon::current_thread_index().is_none()
        && rayon::current_num_threads() > 1
}

/// `None` if the run cannot be split, or has something to report, which one thread does in order.
pub(in crate::engine::flat) fn run(
    simulation: &Simulation<'_>,
    parameters: &LogGops,
) -> Option<Outcome> {
    let (schedule, flight) = (simulation.schedule, parameters.overhead + parameters.latency);
    if flight == Time::ZERO
        || !schedule.has_one_lane_and_nic()
        || schedule.largest_send() > parameters.eager_limit
        || !(1..=MOST_OPERATIONS).contains(&schedule.operations())
    {
        return None;
    }
    let (silent, mut observers) = (Simulation { progress: None, ..*simulation }, [(); 2]);
    let [lower, upper] = observers.each_mut().map(|it| Steps::new(&silent, *parameters, it, false));
    let middle = schedule.rank_of(OpId(schedule.operations() as u32 / 2));
    let [lower, upper] = rayon::scope(|_| {
        let (lower, upper) = rayon::join(
            || Half::new(0, 0..middle, lower),
            || Half::new(1, middle..schedule.ranks(), upper),
        );
        run_windows([lower, upper], flight, simulation)
    });
    lower.engine.steps.conclude_with(upper.engine.steps)
}

fn run_windows<'a>(
    mut halves: [Half<'a>; 2],
    flight: Time,
    simulation: &Simulation<'_>,
) -> [Half<'a>; 2] {
    let mut records = [Vec::new(), Vec::new()];
    let mut starts = halves.each_mut().map(|half| half.earliest());
    loop {
        for (half, records) in halves.iter_mut().zip(&mut records) {
            records.clear();
            std::mem::swap(&mut half.ledger().records, records);
        }
        let Some(start) = starts.into_iter().flatten().min() else { return halves };
        let last = start + (flight - Time::from_ps(1));
        let records = records.each_ref().map(Vec::as_slice);
        let ([lower, upper], run) =
            (&mut halves, |half: &mut Half<'_>| half.run(records, flight, last));
        starts = if records[0].len().min(records[1].len()) < BUSY_WINDOW {
            [run(lower), run(upper)]
        } else {
            rayon::join(|| run(lower), || run(upper)).into()
        };
        let finished = || halves.iter().map(|half| half.engine.steps.dependencies.finished()).sum();
        simulation.progress.inspect(|progress| progress(finished()));
    }
}

impl<'a> Half<'a> {
    /// Runs the operations that have no dependency.
    fn new(index: usize, ranks: Range<u32>, mut steps: Steps<'a, ()>) -> Self {
        let numbering = Numbering::after(std::mem::replace(&mut steps.last_order, PROVISIONAL));
        let ledger = Some(Ledger::default());
        let mut engine = Engine { ledger, ..Engine::new(steps, ranks.clone()) };
        engine.run_roots(ranks.clone());
        Self { index, ranks, engine, numbering, inbox: Vec::new() }
    }

    fn ledger(&mut self) -> &mut Ledger {
        self.engine.ledger.get_or_insert_default()
    }

    /// Takes in the last window's `records`, runs up to `last`, and returns [`Self::earliest`].
    fn run(&mut self, records: [&[Record]; 2], flight: Time, last: Time) -> Option<Time> {
        self.inbox.clear();
        self.numbering.merge(records, |record, order| {
            if let Some((task, peer)) = record.sent.filter(|(_, peer)| self.ranks.contains(peer)) {
                let step = Choice { time: record.time + flight, order, line: Line::Message };
                self.inbox.push((peer, step, task));
            }
        });
        self.renumber();
        for (index, &(rank, step, task)) in self.inbox.iter().enumerate() {
            self.inbox.get(index + 8).inspect(|(rank, ..)| self.engine.agendas.prefetch(*rank));
            self.engine.join_from_afar(rank, step, task);
        }
        self.engine.run_until(last);
        self.earliest()
    }

    /// Replaces the provisional numbers, and queues the turns that waited for that.
    fn renumber(&mut self) {
        let mut touched = std::mem::take(&mut self.ledger().touched);
        let (engine, final_order) =
            (&mut self.engine, |order| self.numbering.final_order(self.index, order));
        engine.agendas.renumber_entries(final_order);
        for rank in touched.drain(..) {
            if let Some(next) = engine.choose(rank).filter(|next| next.order > PROVISIONAL) {
                engine.queue.push(event(rank, Choice { order: final_order(next.order), ..next }));
            }
            engine.agendas.renumber_heads(rank, final_order);
        }
        engine.steps.last_order = PROVISIONAL;
        self.ledger().touched = touched;
    }

    /// A time before which none of its steps and none of its messages is due, if any is left.
    fn earliest(&mut self) -> Option<Time> {
        self.ledger().earliest.take().into_iter().chain(self.engine.queue.lower_bound()).min()
    }
}
