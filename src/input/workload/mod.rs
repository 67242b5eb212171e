//! What to simulate: an input file of any format, or a pattern.

mod built;
mod contents;
mod plan;
mod shorthands;
mod unused_flags;

use std::path::PathBuf;

use built::Built;
use contents::Contents;

use crate::base::files::{self, Source};
use crate::base::options::{Flag, Options, options};
use crate::collective::dataflow::Proof;
use crate::collective::{self, CollectiveOptions, Detail};
use crate::input::call_log::{self, CallLogOptions};
use crate::input::chunked::Signature;
use crate::input::goal;
use crate::input::gpu_trace::{self, GpuTraceOptions};
use crate::input::liballprof::{self, TraceOptions};
use crate::input::msccl::{self, MscclOptions};
use crate::input::mscclpp;
use crate::input::patterns::alltoallv::{self, AllToAllVOptions};
use crate::input::patterns::halo::{self, HaloOptions};
use crate::input::patterns::mpi::{self, MpiOptions};
use crate::input::training::{self, TrainingOptions};
use crate::lower::lower;
use crate::machine::Request;
use crate::schedule::Generator;
use crate::{Bytes, Error, Limits, Result, Schedule, Topology};

options! {
    /// What to simulate: files of any supported format or a built-in pattern, with their options.
    ///
    /// The options are the input flags of `simgoal run`, such as `size`, `ranks` and `algo`.
    ///
    /// ```
    /// use simgoal::{Limits, Topology, Workload};
    ///
    /// let allreduce = Workload::pattern("allreduce").with("size", "1MiB")?.with("algo", "tree")?;
    /// let schedule = allreduce.schedule(&Topology::load("h100")?, &Limits::default())?;
    /// assert_eq!(schedule.ranks(), 8);
    /// # Ok::<(), simgoal::Error>(())
    /// ```
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Workload, heading "Input" {
        /// A schedule, the traces or logs of a job, or a folder of traces; - for standard input
        pub(crate) files: Vec<PathBuf> =
            Flag::positional("input", "INPUT")
                .conflicts_with("pattern")
                .conflicts_with("plan")
                .conflicts_with("model"),
        /// Generate the schedule: a collective, alltoallv, one of Schedgen's patterns, halo or stencil
        pub(crate) pattern: Option<String> =
            Flag::new("pattern", "NAME").alias("ptrn").conflicts_with("plan").conflicts_with("model"),
        /// The number of ranks of a pattern, or to which a traced job is widened
        pub(crate) ranks: Option<u32> = Flag::new("ranks", "N").alias("commsize"),
        /// The message size of a pattern, or the largest buffer of an MSCCL or MSCCL++ file
        pub(crate) size: Option<Bytes> = Flag::new("size", "BYTES").alias("datasize"),
        /// The root of a pattern that has one [default: 0]
        pub(crate) root: Option<u32> = Flag::new("root", "RANK"),
        /// Fixes every random choice [default: 0]
        pub(crate) seed: u64 = Flag::new("seed", "N"),
        pub(crate) collective: CollectiveOptions,
        pub(crate) alltoallv: AllToAllVOptions,
        pub(crate) mpi: MpiOptions,
        pub(crate) halo: HaloOptions,
        pub(crate) msccl: MscclOptions,
        pub(crate) trace: TraceOptions,
        pub(crate) call_log: CallLogOptions,
        pub(crate) gpu_trace: GpuTraceOptions,
        pub(crate) training: TrainingOptions,
        pub(crate) built: Built,
    }
}

/// What `check` works from.
pub(crate) enum Checkable {
    /// The input says what it should compute, and this is whether it does.
    Proved(Proof),
    /// The input defines no result, so it can only finish or not.
    Plain(Box<Schedule>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileFormat {
    Goal,
    Msccl,
    Mscclpp,
    Trace,
    CallLog,
    /// PyTorch or Chakra.
    GpuTrace,
}

impl FileFormat {
    pub(crate) fn of(source: &Source) -> Self {
        match source {
            _ if gpu_trace::recognises(source) => Self::GpuTrace,
            _ if liballprof::recognises(source) => Self::Trace,
            _ if call_log::recognises(source) => Self::CallLog,
            _ if msccl::recognises(source) => Self::Msccl,
            _ if mscclpp::recognises(source) => Self::Mscclpp,
            _ => Self::Goal,
        }
    }
}

impl Workload {
    /// A file of any supported format, plain or compressed; `-` is standard input.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::files([path])
    }

    /// The traces or logs of one job, a file for each rank or process.
    pub fn files(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { files: paths.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// A built-in pattern: a collective, one of Schedgen's patterns, `halo` or `stencil`.
    pub fn pattern(name: &str) -> Self {
        Self { pattern: Some(name.to_owned()), ..Self::default() }
    }

    /// What output calls this input.
    pub(crate) fn name(&self) -> String {
        let file = self.files.first().map(|path| files::name_of(path));
        let name = self.pattern.clone().or(file).or_else(|| self.training.name());
        name.unwrap_or_else(|| "the schedule".to_owned())
    }

    /// Reads or generates the schedule. Collectives are laid out for `topology`, chunk by chunk.
    ///
    /// # Errors
    ///
    /// If the input cannot be read, is not valid, lacks an option that it needs, or passes `limits`.
    pub fn schedule(&self, topology: &Topology, limits: &Limits) -> Result<Schedule> {
        let schedule = self.in_full().schedule_to_run(topology, false, limits)?;
        Ok(schedule.with_warnings(self.ignored_detail()))
    }

    /// The generator of a pattern's schedule, with collectives chunk by chunk.
    pub(crate) fn generator(&self, topology: &Topology, limits: &Limits) -> Result<Generator> {
        let mut generator = self.in_full().generator_to_run(topology, limits)?;
        generator.warnings.extend(self.ignored_detail());
        Ok(generator)
    }

    /// The schedule for simulating on `topology` and nowhere else, so collectives may be coarse.
    /// Noise acts on single messages, and so by default needs them all.
    pub(crate) fn schedule_to_run(
        &self,
        topology: &Topology,
        has_noise: bool,
        limits: &Limits,
    ) -> Result<Schedule> {
        if self.is_plan() {
            return self.plan_schedule(topology, has_noise, limits);
        }
        if has_noise && self.collective.detail.is_none() {
            return self.schedule(topology, limits);
        }
        self.check_combination()?;
        let request = self.request(topology, limits);
        let schedule = match (&self.pattern, &self.built()) {
            (Some(name), _) if alltoallv::knows(name) => {
                let schedule = alltoallv::schedule(&request, &self.alltoallv, &self.collective)?;
                Ok(schedule.with_warnings(self.unused_flags(None)))
            }
            (Some(_), _) => self.generator_to_run(topology, limits)?.build(limits),
            (None, None) => self.read(self.open(limits)?, &request),
            // Such a schedule, like GOAL, takes no options.
            (None, Some(built)) => {
                Ok(Schedule::clone(built).with_warnings(self.unused_flags(Some(FileFormat::Goal))))
            }
        }?;
        let warning = "noise delays the launch of a coarse collective, but none of its messages";
        let warning = (has_noise && schedule.is_coarse()).then(|| warning.to_owned());
        Ok(schedule.with_warnings(warning))
    }

    fn in_full(&self) -> Self {
        let collective =
            CollectiveOptions { detail: Some(Detail::Full), ..self.collective.clone() };
        Self { collective, ..self.clone() }
    }

    fn ignored_detail(&self) -> Option<String> {
        let warning = "--detail coarse serves simulations only; this schedule has every message";
        (self.collective.detail == Some(Detail::Coarse)).then(|| warning.to_owned())
    }

    pub(crate) fn checkable(&self, topology: &Topology, limits: &Limits) -> Result<Checkable> {
        self.check_combination()?;
        let request = self.request(topology, limits);
        let plain = |schedule: Schedule| Checkable::Plain(Box::new(schedule));
        match &self.pattern {
            None if self.is_plan() => self.plan_schedule(topology, false, limits).map(plain),
            Some(name) if collective::knows(name) => {
                collective::prove(name, &request, &self.collective).map(Checkable::Proved)
            }
            Some(_) => self.schedule(topology, limits).map(plain),
            None if self.built().is_some() => self.schedule(topology, limits).map(plain),
            None => {
                let source = self.open(limits)?;
                match FileFormat::of(&source) {
                    FileFormat::Msccl => {
                        msccl::prove(source, &request, &self.msccl).map(Checkable::Proved)
                    }
                    FileFormat::Mscclpp => mscclpp::prove(source, &request).map(Checkable::Proved),
                    _ => self.in_full().read(source, &request).map(plain),
                }
            }
        }
    }

    /// What an MSCCL or MSCCL++ file says of itself.
    pub(crate) fn signature(&self, topology: &Topology, limits: &Limits) -> Result<Signature> {
        let (source, request) = (self.open(limits)?, self.request(topology, limits));
        match FileFormat::of(&source) {
            FileFormat::Msccl => msccl::signature(source, &request, &self.msccl),
            FileFormat::Mscclpp => mscclpp::signature(source, &request),
            _ => Err(Error::refused(format!("{} is no MSCCL or MSCCL++ file", source.name()))
                .hint("its sizes are its own; `simgoal run` gives its time")),
        }
    }

    fn generator_to_run(&self, topology: &Topology, limits: &Limits) -> Result<Generator> {
        self.check_combination()?;
        let request = self.request(topology, limits);
        let names = || [collective::NAMES, alltoallv::NAMES, mpi::NAMES, halo::NAMES].concat();
        let listed = |error: Error| error.hint(format!("the patterns are {}", names().join(", ")));
        let mut generator = match self.pattern.as_deref() {
            Some(name) if collective::knows(name) => {
                collective::generator(name, &request, &self.collective)
            }
            Some(name) if mpi::knows(name) => mpi::generator(name, &request, &self.mpi),
            Some(name) if halo::knows(name) => halo::generator(name, &request, &self.halo),
            Some(name) => Err(listed(
                Error::refused(format!("there is no pattern `{name}`")).suggest(name, names()),
            )),
            None => Err(listed(Error::refused("--pattern is missing"))),
        }?;
        generator.warnings.extend(self.unused_flags(None));
        Ok(generator)
    }

    /// Whether the schedule is the same on every machine, and that of a file also for every seed.
    pub(crate) fn ignores_machine(&self, limits: &Limits) -> bool {
        match &self.pattern {
            Some(name) => mpi::knows(name) && self.ranks.is_some(),
            None if self.built().is_some() => true,
            None => self.open(limits).is_ok_and(|it| {
                matches!(FileFormat::of(&it), FileFormat::Goal | FileFormat::Trace)
            }),
        }
    }

    pub(crate) fn request<'a>(&self, topology: &'a Topology, limits: &'a Limits) -> Request<'a> {
        let Self { ranks, size, root, seed, .. } = *self;
        Request { ranks, size, root, seed, topology, limits }
    }

    /// The input files, with each folder replaced by the traces in it.
    fn paths(&self, limits: &Limits) -> Result<Vec<PathBuf>> {
        let expand = |path: &PathBuf| match path.is_dir() {
            true => gpu_trace::in_folder(path, limits),
            false => Ok(vec![path.clone()]),
        };
        Ok(self.files.iter().map(expand).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Opens the first input file.
    fn open(&self, limits: &Limits) -> Result<Source> {
        let missing = || {
            Error::refused("no input")
                .hint("name a file, - for standard input, a --pattern or a --plan")
        };
        Source::open(self.paths(limits)?.first().ok_or_else(missing)?, limits)
    }

    fn read(&self, source: Source, request: &Request<'_>) -> Result<Schedule> {
        let format = FileFormat::of(&source);
        let schedule = match self.contents(source, request)? {
            Contents::Program(program) => {
                lower(&program, request.topology, &self.collective, request.limits)?
            }
            Contents::Schedule(schedule) => *schedule,
        };
        Ok(schedule.with_warnings(self.unused_flags(Some(format))))
    }

    fn contents(&self, source: Source, request: &Request<'_>) -> Result<Contents> {
        let paths = self.paths(request.limits)?;
        let (others, collective) = (paths.get(1..).unwrap_or_default(), &self.collective);
        match FileFormat::of(&source) {
            FileFormat::CallLog => {
                call_log::read(source, others, request, &self.call_log, collective)
                    .map(Contents::from)
            }
            FileFormat::Trace => {
                liballprof::read(source, others, request, &self.trace).map(Contents::from)
            }
            FileFormat::GpuTrace => {
                gpu_trace::read(source, others, request, &self.gpu_trace, collective)
                    .map(Contents::from)
            }
            _ if !others.is_empty() => {
                let message = format!("unexpected second input {}", others[0].display());
                Err(Error::refused(message)
                    .hint("only the traces and call logs of a job come in several files"))
            }
            FileFormat::Goal if training::recognises(&source) => Err(training::misplaced(&source)),
            FileFormat::Goal => goal::read(source).map(Contents::from),
            FileFormat::Msccl => msccl::read(source, request, &self.msccl).map(Contents::from),
            FileFormat::Mscclpp => mscclpp::read(source, request).map(Contents::from),
        }
    }
}
