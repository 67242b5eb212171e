//! The `host` backend: ranks are threads of this process, and a send is a copy into the
//! receiver's buffer.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::interpreter::{self, Attempt, Carrier, Cursor, Pass, Patience};
use super::memory::{self, Buffers, FlagWord, View};
use super::plan::{Action, Delivery, Fault, Flag, Instruction, Lane, Lowering, Plan, RankPlan};
use super::{Backend, Executor, Hardware, Passes, Timings, cores, host_name, processor_name};
use crate::base::call::{self, Call};
use crate::base::units::counted;
use crate::native::Place;
use crate::{Error, Result, Time};

pub(super) struct Host {
    hardware: Hardware,
    threads: usize,
    available_memory: u64,
    buffers: Vec<Buffers>,
    passes_run: u64,
}

impl Host {
    pub(super) fn new() -> Self {
        let threads = rayon::current_num_threads();
        let cores = counted(threads as u64, "core");
        let description = format!("threads on {cores} of {} ({})", host_name(), processor_name());
        Self {
            hardware: Hardware { backend: Backend::Host, description, devices: Vec::new() },
            threads,
            available_memory: memory::available(),
            buffers: Vec::new(),
            passes_run: 0,
        }
    }

    fn allocate(&mut self, programs: &[RankPlan], checks: bool) -> Result<()> {
        let ranks = programs.len() as u32;
        let sizes = programs.iter().flat_map(|program| Buffers::sizes(program, ranks));
        memory::check_fits(
            sizes.fold(0, u64::saturating_add),
            self.available_memory,
            &host_name(),
        )?;
        let mut old = std::mem::take(&mut self.buffers).into_iter();
        for (program, rank) in programs.iter().zip(0..) {
            let mut buffers = Buffers::reusing(old.next(), program, ranks)?;
            if checks {
                buffers.write_payload(program, rank);
            }
            self.buffers.push(buffers);
        }
        Ok(())
    }
}

impl Executor for Host {
    fn hardware(&self) -> &Hardware {
        &self.hardware
    }

    fn lowering(&self, _ranks: u32) -> Result<Lowering> {
        Ok(Lowering { delivery: Delivery::OneSided, most_lanes: u32::MAX })
    }

    fn places(&self, ranks: u32) -> Vec<Place> {
        (0..ranks).map(|gpu| Place { node: 0, gpu }).collect()
    }

    fn run(&mut self, plan: &Plan<'_>, passes: Passes) -> Result<Timings> {
        self.allocate(&plan.programs, passes.checked > 0)?;
        let shares = deal_lanes(&plan.programs, self.threads);
        let team = Team {
            programs: &plan.programs,
            buffers: &self.buffers,
            flags: plan.programs.iter().map(memory::flags).collect(),
            gate: Gate::new(shares.len() as u64),
            passes,
            first_serial: self.passes_run,
        };
        self.passes_run += u64::from(passes.count);
        let logs = team.run(&shares)?;
        if logs.iter().any(|log| log.failed) {
            return Err(plan.error(logs.iter().flat_map(|log| log.faults.clone()), passes.timeout));
        }
        let lanes: usize = shares.iter().map(Vec::len).sum();
        let crowded = (lanes > shares.len()).then(|| {
            let threads = counted(shares.len() as u64, "thread");
            format!("{lanes} lanes shared {threads}, so their copies took turns")
        });
        let mut timings = Timings::new(plan, passes, crowded.into_iter().collect());
        for (pass, rank, finish) in logs.into_iter().flat_map(|log| log.finishes) {
            timings.record(pass, rank, finish);
        }
        Ok(timings)
    }
}

/// The lanes of one thread, each with its rank.
type Share<'a> = Vec<(u32, &'a Lane)>;

/// Splits the lanes, in the order of their ranks, evenly among at most `threads` threads.
fn deal_lanes(programs: &[RankPlan], threads: usize) -> Vec<Share<'_>> {
    let ranks = programs.iter().zip(0..);
    let lanes: Share<'_> = ranks
        .flat_map(|(program, rank)| program.lanes.iter().map(move |lane| (rank, lane)))
        .collect();
    let threads = threads.min(lanes.len());
    let edge = |thread| thread * lanes.len() / threads;
    (0..threads).map(|thread| lanes[edge(thread)..edge(thread + 1)].to_vec()).collect()
}

/// What the threads of a run share.
struct Team<'a> {
    programs: &'a [RankPlan],
    buffers: &'a [Buffers],
    flags: Vec<Vec<FlagWord>>,
    gate: Gate,
    passes: Passes,
    first_serial: u64,
}

/// What one thread saw.
#[derive(Default)]
struct Log {
    /// Pass, rank and time, for each lane.
    finishes: Vec<(u32, u32, Time)>,
    faults: Vec<Fault>,
    failed: bool,
}

impl Team<'_> {
    fn run(&self, shares: &[Share<'_>]) -> Result<Vec<Log>> {
        let mut cores = cores::allowed().into_iter();
        let call = &call::entered();
        let logs = thread::scope(|scope| {
            let spawn = |share| {
                let core = cores.next();
                let work = move || {
                    cores::confine(core.as_slice());
                    self.work(share, call.as_deref())
                };
                thread::Builder::new().spawn_scoped(scope, work).map_err(|error| {
                    self.gate.shut();
                    Error::io("start a thread", &error)
                })
            };
            let threads: Vec<_> = shares.iter().map(spawn).collect::<Result<_>>()?;
            let join = |thread: thread::ScopedJoinHandle<'_, _>| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            threads.into_iter().map(join).collect()
        });
        call::stop_if_cancelled();
        logs
    }

    fn work(&self, share: &Share<'_>, call: Option<&Call>) -> Result<Log> {
        let mut log = Log::default();
        for number in 0..self.passes.count {
            let cursor =
                |&(rank, lane): &(u32, _)| Cursor::new(rank, &self.programs[rank as usize], lane);
            let mut lanes: Vec<Cursor<'_>> = share.iter().map(cursor).collect();
            let checks = number < self.passes.checked;
            let serial = self.first_serial + u64::from(number);
            let ranks = self.buffers.iter().zip(self.programs);
            let views =
                ranks.map(|(buffers, program)| buffers.view(program, checks, serial)).collect();
            let mut carrier = SharedMemory { flags: &self.flags, views, checks };
            let Some(start) = self.gate.pass(number, self.passes.timeout) else {
                return Ok(Log { failed: true, ..log });
            };
            let pass = Pass { stamp: number + 1, start, deadline: start + self.passes.timeout };
            interpreter::run(&mut lanes, &mut carrier, pass)?;
            log.finishes.extend(lanes.iter().map(|lane| (number, lane.rank, lane.finish)));
            log.faults.extend(lanes.iter().filter_map(|lane| lane.fault));
            if !log.faults.is_empty() || call.is_some_and(Call::is_cancelled) {
                self.gate.shut();
                return Ok(Log { failed: true, ..log });
            }
        }
        Ok(log)
    }
}

struct SharedMemory<'a> {
    flags: &'a [Vec<FlagWord>],
    views: Vec<View>,
    checks: bool,
}

impl Carrier for SharedMemory<'_> {
    fn flag(&self, flag: Flag) -> &AtomicU32 {
        &self.flags[flag.rank as usize][flag.index as usize].0
    }

    fn attempt(&mut self, rank: u32, instruction: &Instruction) -> Result<Attempt> {
        let (own, peer) = (self.views[rank as usize], self.views[instruction.peer as usize]);
        // SAFETY: the interpreter attempts only instructions that are ready, and the team holds the
        // buffers.
        unsafe {
            match instruction.action {
                Action::Put => own.put(instruction, peer),
                Action::Reduce => own.reduce(instruction, peer),
                Action::Take if self.checks && !own.check_and_clear(instruction) => {
                    return Ok(Attempt::WrongPayload);
                }
                _ => {}
            }
        }
        Ok(Attempt::Done)
    }
}

/// A barrier that gives all threads the same moment to start at.
struct Gate {
    threads: u64,
    epoch: Instant,
    arrivals: AtomicU64,
    /// Nanoseconds after `epoch`.
    start: AtomicU64,
    passes_opened: AtomicU32,
    is_shut: AtomicBool,
}

impl Gate {
    /// Enough for every thread to learn of the start before it comes.
    const NOTICE: Duration = Duration::from_micros(5);

    fn new(threads: u64) -> Self {
        let (arrivals, start, passes_opened, is_shut) = Default::default();
        Self { threads, epoch: Instant::now(), arrivals, start, passes_opened, is_shut }
    }

    fn shut(&self) {
        self.is_shut.store(true, Ordering::Relaxed);
    }

    /// The start of pass `number`, unless the run has failed.
    fn pass(&self, number: u32, timeout: Duration) -> Option<Instant> {
        if self.arrivals.fetch_add(1, Ordering::AcqRel) + 1
            == (u64::from(number) + 1) * self.threads
        {
            let start = self.epoch.elapsed() + Self::NOTICE;
            self.start.store(start.as_nanos() as u64, Ordering::Relaxed);
            self.passes_opened.store(number + 1, Ordering::Release);
        }
        // Twice the time, so that a thread that hangs is the first to give up, and says where.
        let mut patience = Patience::until(Instant::now() + 2 * timeout);
        while self.passes_opened.load(Ordering::Acquire) <= number {
            if self.is_shut.load(Ordering::Relaxed) || !patience.holds() {
                return None;
            }
        }
        Some(self.epoch + Duration::from_nanos(self.start.load(Ordering::Relaxed)))
    }
}
