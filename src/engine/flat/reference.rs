//! The flat model written the slow, obvious way: one list of steps, retries in place of lines, and
//! matching by search. The fast engine is held to it on random schedules.

use std::collections::{BTreeMap, HashMap};

use rand::rngs::ChaCha8Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::one_lane::halves;
use crate::engine::Simulation;
use crate::engine::observer::Observer;
use crate::schedule::{Kind, OpId};
use crate::topology::Machine;
use crate::{
    Bytes, ErrorKind, Limits, LogGops, OpHandle, Operation, PerByte, RankBuilder, Schedule, Time,
};

#[derive(Clone, Copy)]
enum Step {
    Operation(OpId),
    /// With the number of its lane, once it has arrived.
    Message(OpId, Option<u32>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Clock {
    Lane(u32, u32),
    Out(u32, u32),
    In(u32, u32),
}

/// When each operation starts and finishes.
#[derive(Debug, Default, PartialEq)]
struct Times {
    started: BTreeMap<OpId, Time>,
    finished: BTreeMap<OpId, Time>,
}

impl Observer for Times {
    fn started(&mut self, op: OpId, time: Time) {
        self.started.insert(op, time);
    }
    fn finished(&mut self, op: OpId, time: Time) {
        self.finished.insert(op, time);
    }
}

struct Reference<'a> {
    schedule: &'a Schedule,
    parameters: LogGops,
    /// Each operation's predecessors, and whether their start is enough.
    predecessors: Vec<Vec<(OpId, bool)>>,
    steps: BTreeMap<(Time, u64), Step>,
    numbered: u64,
    clocks: HashMap<Clock, Time>,
    posted: Vec<OpId>,
    unexpected: Vec<(OpId, Time)>,
    lane_freed: HashMap<OpId, Time>,
    released: Vec<OpId>,
    times: Times,
}

impl<'a> Reference<'a> {
    fn run(schedule: &'a Schedule, parameters: LogGops) -> Self {
        let ops = || (0..schedule.operations() as u32).map(OpId);
        let mut predecessors = vec![Vec::new(); schedule.operations()];
        for op in ops() {
            for edge in schedule.dependents(op) {
                predecessors[edge.of(op).index()].push((op, edge.on_start()));
            }
        }
        let released = ops().filter(|op| predecessors[op.index()].is_empty()).collect();
        let (steps, clocks, posted, unexpected, lane_freed, times) = Default::default();
        let mut run = Self {
            schedule,
            parameters,
            predecessors,
            steps,
            numbered: 0,
            clocks,
            posted,
            unexpected,
            lane_freed,
            released,
            times,
        };
        run.number_released();
        while let Some(((now, number), mut step)) = run.steps.pop_first() {
            if let Some(retry) = run.try_step(now, &mut step) {
                run.steps.insert((retry, number), step);
            }
            run.number_released();
        }
        run
    }

    /// Each rank's finish time, unless the schedule is stuck.
    fn finish_times(&self) -> Option<Vec<Time>> {
        let of_rank = |rank| {
            let lanes = self
                .clocks
                .iter()
                .filter(|(clock, _)| matches!(clock, Clock::Lane(owner, _) if *owner == rank));
            lanes.map(|(_, &time)| time).max().unwrap_or(Time::ZERO)
        };
        (self.times.finished.len() == self.schedule.operations() && self.unexpected.is_empty())
            .then(|| (0..self.schedule.ranks()).map(of_rank).collect())
    }

    fn stated(&self, op: OpId) -> (u32, Operation) {
        let rank = self.schedule.rank_of(op);
        (rank, self.schedule.operation(rank, op))
    }

    fn free(&self, clock: Clock) -> Time {
        self.clocks.get(&clock).copied().unwrap_or(Time::ZERO)
    }

    fn free_for(&self, op: OpId) -> Time {
        let (rank, op) = self.stated(op);
        let nic =
            if op.kind == Kind::Send { self.free(Clock::Out(rank, op.nic)) } else { Time::ZERO };
        nic.max(self.free(Clock::Lane(rank, op.lane)))
    }

    fn matches(&self, send: OpId, recv: OpId) -> bool {
        let ((source, send), (rank, recv)) = (self.stated(send), self.stated(recv));
        send.peer == rank
            && [source, Operation::ANY_SOURCE].contains(&recv.peer)
            && [send.tag, Operation::ANY_TAG].contains(&recv.tag)
    }

    /// Returns when to try again if the step has to wait.
    fn try_step(&mut self, now: Time, step: &mut Step) -> Option<Time> {
        match step {
            Step::Operation(op) if self.stated(*op).1.kind == Kind::Recv => self.post(now, *op),
            Step::Operation(op) if self.free_for(*op) > now => return Some(self.free_for(*op)),
            Step::Operation(op) => self.start(now, *op),
            Step::Message(send, lane) => {
                let (_, op) = self.stated(*send);
                let recv = self.posted.iter().find(|&&recv| self.matches(*send, recv));
                let lane =
                    *lane.get_or_insert(recv.map_or(op.lane, |&recv| self.stated(recv).1.lane));
                let free = self
                    .free(Clock::Lane(op.peer, lane))
                    .max(self.free(Clock::In(op.peer, op.nic)));
                if free > now {
                    return Some(free);
                }
                self.handle(now, *send, lane);
            }
        }
        None
    }

    /// bO and bG.
    fn per_byte(&self, op: Operation) -> (Time, Time) {
        let bytes = Bytes(op.amount.saturating_sub(1));
        (self.parameters.overhead_per_byte.times(bytes), self.parameters.gap_per_byte.times(bytes))
    }

    fn start(&mut self, now: Time, id: OpId) {
        let ((rank, op), LogGops { latency, overhead, gap, eager_limit, .. }) =
            (self.stated(id), self.parameters);
        let mut end = now + Time::from_ps(op.amount);
        if op.kind == Kind::Send {
            let (on_lane, on_nic) = self.per_byte(op);
            end = now + overhead + on_lane;
            self.clocks.insert(Clock::Out(rank, op.nic), now + gap + on_nic);
            self.number(now + overhead + latency, Step::Message(id, None));
        }
        self.clocks.insert(Clock::Lane(rank, op.lane), end);
        self.lane_freed.insert(id, end);
        self.mark(id, now, true);
        if op.kind != Kind::Send || op.amount <= eager_limit.0 {
            self.mark(id, end, false);
        }
    }

    fn handle(&mut self, now: Time, send: OpId, lane: u32) {
        let (_, op) = self.stated(send);
        let (on_lane, on_nic) = self.per_byte(op);
        let end = now + self.parameters.overhead + on_lane.max(on_nic);
        self.clocks.insert(Clock::Lane(op.peer, lane), end);
        self.clocks.insert(Clock::In(op.peer, op.nic), now + self.parameters.gap + on_nic);
        match self.posted.iter().position(|&recv| self.matches(send, recv)) {
            Some(oldest) => {
                let recv = self.posted.remove(oldest);
                self.pair(now, (send, end), recv);
            }
            None => self.unexpected.push((send, end)),
        }
    }

    fn post(&mut self, now: Time, recv: OpId) {
        self.mark(recv, now, true);
        match self.unexpected.iter().position(|&(send, _)| self.matches(send, recv)) {
            Some(oldest) => {
                let message = self.unexpected.remove(oldest);
                self.pair(now, message, recv);
            }
            None => self.posted.push(recv),
        }
    }

    fn pair(&mut self, now: Time, (send, handled): (OpId, Time), recv: OpId) {
        let (rank, op) = self.stated(send);
        if op.amount > self.parameters.eager_limit.0 {
            for clock in [Clock::Lane(rank, op.lane), Clock::Out(rank, op.nic)] {
                self.clocks.insert(clock, self.free(clock).max(now));
            }
            self.mark(send, now.max(self.lane_freed[&send]), false);
        }
        self.mark(recv, now.max(handled), false);
    }

    /// When all of an operation's predecessors allow it, if they are settled.
    fn allowed(&self, op: OpId) -> Option<Time> {
        self.predecessors[op.index()].iter().try_fold(Time::ZERO, |latest, (earlier, on_start)| {
            let times = if *on_start { &self.times.started } else { &self.times.finished };
            Some(latest.max(*times.get(earlier)?))
        })
    }

    fn mark(&mut self, op: OpId, time: Time, is_start: bool) {
        if is_start {
            self.times.started(op, time)
        } else {
            self.times.finished(op, time)
        }
        let edges = self.schedule.dependents(op).iter().filter(|edge| edge.on_start() == is_start);
        for later in edges.map(|edge| edge.of(op)) {
            // Of repeated dependency lines, the last releases.
            self.released.retain(|&other| other != later);
            self.released.extend(self.allowed(later).map(|_| later));
        }
    }

    fn number_released(&mut self) {
        let mut released = std::mem::take(&mut self.released);
        released.sort_by_key(|&op| (self.stated(op).0, self.stated(op).1.kind));
        for op in released {
            self.number(self.free_for(op).max(self.allowed(op).unwrap()), Step::Operation(op));
        }
    }

    fn number(&mut self, time: Time, step: Step) {
        self.numbered += 1;
        self.steps.insert((time, self.numbered), step);
    }
}

/// Few distinct sizes and times, so that ties are common. Most of these schedules finish.
pub(crate) fn random_schedule(random: &mut ChaCha8Rng) -> Schedule {
    let ranks = random.random_range(1..6);
    let lanes = *[&[0][..], &[0], &[0, 1], &[0, 3, 70_000, 4, 5, 6]].choose(random).unwrap();
    let nics = *[1, 1, 1, 2, 3].choose(random).unwrap();
    let (tags, wild) = (random.random_range(1..40), random.random_ratio(1, 8));
    let mut operations = vec![Vec::new(); ranks as usize];
    for _ in 0..random.random_range(1..120) {
        let (from, to, tag) = (
            random.random_range(0..ranks),
            random.random_range(0..ranks),
            random.random_range(0..tags),
        );
        let size = Bytes(*[0, 1, 11, 101, 1001].choose(random).unwrap());
        let source = if wild && random.random() { Operation::ANY_SOURCE } else { from };
        let wanted = if wild && random.random_ratio(1, 9) { Operation::ANY_TAG } else { tag };
        operations[from as usize]
            .push(Operation::send(size, to).tag(tag).nic(random.random_range(0..nics)));
        operations[to as usize].push(Operation::recv(Bytes(1001), source).tag(wanted));
        operations[to as usize].extend(
            random
                .random::<bool>()
                .then(|| Operation::calc(Time::from_ns(100 * random.random_range(0..4)))),
        );
    }
    let most_predecessors = random.random_range(0..4);
    let program = |operations: Vec<Operation>| {
        let mut program = RankBuilder::default();
        let mut handles: Vec<OpHandle> = (0..operations.len() as u32).map(OpHandle).collect();
        handles.shuffle(random);
        for position in 0..handles.len() {
            let stated = handles.iter().position(|handle| handle.0 as usize == position).unwrap();
            let later = program.add(operations[stated].lane(*lanes.choose(random).unwrap()));
            for _ in 0..random.random_range(0..=most_predecessors) {
                if let Some(&earlier) = handles[..stated].choose(random) {
                    program.depends(later, earlier, random.random_ratio(1, 4));
                }
            }
        }
        program
    };
    Schedule::from_ranks(&Limits::default(), operations.into_iter().map(program).collect()).unwrap()
}

pub(crate) fn random_parameters(random: &mut ChaCha8Rng) -> LogGops {
    let [latency, overhead, gap] = [(); 3].map(|()| Time::from_ns(100 * random.random_range(0..4)));
    let [gap_per_byte, overhead_per_byte] =
        [(); 2].map(|()| PerByte::from_ns(*[0.0, 0.0004, 1.0, 2.0].choose(random).unwrap()));
    LogGops {
        latency,
        overhead,
        gap,
        gap_per_byte,
        overhead_per_byte,
        eager_limit: Bytes(*[100, 9999].choose(random).unwrap()),
    }
}

#[test]
fn two_halves_agree_with_the_reference() {
    let mut split = 0;
    for seed in 0..4000 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let (schedule, parameters) = (random_schedule(&mut random), random_parameters(&mut random));
        let parameters = LogGops { eager_limit: Bytes(9999), ..parameters };
        if schedule.has_one_lane_and_nic() && parameters.overhead + parameters.latency > Time::ZERO
        {
            let machine = Machine::Flat(parameters);
            let outcome = halves::run(&Simulation::new(&schedule, &machine), &parameters);
            split += u32::from(outcome.is_some());
            let expected = Reference::run(&schedule, parameters).finish_times();
            assert_eq!(outcome.map(|outcome| outcome.finish_times), expected, "seed {seed}");
        }
    }
    assert!(split > 600, "only {split} schedules were split");
}

/// Busy enough for both threads. Any message matches any receive, so every tie shows in the result.
#[test]
fn two_threads_agree_with_one() {
    let ranks = 600;
    for seed in 0..8 {
        let parameters = LogGops { overhead: Time::from_ns(100 * seed), ..LogGops::default() };
        let schedule = Schedule::build(ranks, |rank, program| {
            let mut random = ChaCha8Rng::seed_from_u64(seed << 32 | u64::from(rank));
            let mut earlier = Vec::new();
            for distance in [1, 299, 7, 300, 598, 301, 0, 13] {
                let work = Operation::calc(Time::from_ns(500 * random.random_range(0..3)));
                let computed = program.add_after(work, earlier.drain(..));
                for hops in 1..4 {
                    let size = Bytes(1 + 250 * random.random_range(0..3));
                    program.add_after(
                        Operation::send(size, (rank + hops * distance) % ranks),
                        [computed],
                    );
                    let recv = Operation::recv(Bytes(999), Operation::ANY_SOURCE);
                    earlier.push(program.add_after(recv, [computed]));
                }
            }
        });
        let (schedule, machine) = (schedule.unwrap(), Machine::Flat(parameters));
        let simulation = Simulation::new(&schedule, &machine);
        let alone = simulation.observe(&mut Times::default()).unwrap();
        assert_eq!(halves::run(&simulation, &parameters), Some(alone), "seed {seed}");
    }
}

#[test]
fn the_engine_agrees_with_the_reference_and_respects_dependencies() {
    let mut finished = 0;
    for seed in 0..1500 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let (schedule, parameters) = (random_schedule(&mut random), random_parameters(&mut random));
        let (reference, mut times) = (Reference::run(&schedule, parameters), Times::default());
        let outcome = Simulation::new(&schedule, &Machine::Flat(parameters)).observe(&mut times);

        assert_eq!(times, reference.times, "seed {seed}");
        assert!(
            times.started.iter().all(|(&op, &start)| reference.allowed(op).unwrap() <= start),
            "seed {seed}"
        );
        finished += u32::from(outcome.is_ok());
        let outcome = outcome.map(|outcome| outcome.finish_times).map_err(|error| error.kind());
        assert_eq!(outcome, reference.finish_times().ok_or(ErrorKind::Stuck), "seed {seed}");
    }
    assert!(finished > 1000, "only {finished} schedules finished");
}
