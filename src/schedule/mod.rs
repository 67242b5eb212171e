//! The one representation of a schedule, which every format and generator lowers to.
//!
//! It holds GOAL's sends, receives and calcs as spcl/LogGOPSim defines them, and what GPU
//! collectives add: local work priced by bytes, transports, and operations in a switch. It knows
//! nothing of buffers or their contents.

mod builder;
mod coarse;
mod draft;
mod folding;
mod generator;
mod operation;
mod origin;
mod packed;
mod part;
mod recorded;

use std::ops::Range;
use std::sync::Arc;

pub use builder::{OpHandle, RankBuilder};
pub(crate) use coarse::{CoarseCollective, CoarseFlow, Group, LinkLoad};
pub(crate) use draft::Draft;
pub(crate) use folding::Folding;
pub(crate) use generator::Generator;
pub use operation::Operation;
pub(crate) use operation::{Kind, Op, Transport};
pub(crate) use origin::{Label, Origin};
pub(crate) use part::Part;
pub(crate) use recorded::GpuActivity;
pub use recorded::{KernelTimes, Recorded, RecordedCalls, Straggler};

use crate::base::error::Location;
use crate::base::memory::prefetch;
use crate::{Bytes, Error, Limits, Result};

/// An operation's place in a schedule: ranks in order, and each rank's operations as added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct OpId(pub(crate) u32);

impl OpId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// One of a rank's processors: GOAL's `cpu`, a stream or a thread block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Lane {
    pub(crate) number: u32,
    /// How many thread blocks the lane stands for; a fraction if it has some of a block's threads.
    pub(crate) blocks: f32,
}

/// An edge to an operation that waits for this one. It holds a distance, so ranks can be moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Dependent(i32);

impl Dependent {
    fn new(earlier: u32, later: u32, on_start: bool) -> Self {
        Self((later as i32 - earlier as i32) << 1 | i32::from(on_start))
    }

    /// The waiting operation, given the one in whose list this stands.
    pub(crate) fn of(self, earlier: OpId) -> OpId {
        OpId(earlier.0.wrapping_add_signed(self.0 >> 1))
    }

    /// Whether it waits only for the start (`irequires`).
    pub(crate) fn on_start(self) -> bool {
        self.0 & 1 == 1
    }
}

/// What every rank does, and in which order. Immutable, so runs on many threads can share one.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// Ends with one more rank start, so that every range has an end.
    data: Part,
    groups: Vec<Group>,
    folding: Option<Arc<Folding>>,
    /// None, one for all ranks, or one for each.
    files: Vec<String>,
    /// The protocol, if MSCCL's interpreter runs the schedule and not the library's own kernels.
    pub(crate) interpreted: Option<Transport>,
    warnings: Vec<String>,
    /// What a profiler measured, if the schedule replays its trace.
    pub(crate) recorded: Option<Box<Recorded>>,
}

impl Schedule {
    /// Builds a schedule by calling `program` for every rank, in parallel.
    ///
    /// # Errors
    ///
    /// If an operation names a rank that does not exist, or the default [`Limits`] are passed.
    pub fn build(ranks: u32, program: impl Fn(u32, &mut RankBuilder) + Sync) -> Result<Self> {
        Self::build_within(&Limits::default(), ranks, program)
    }

    /// As [`build`](Self::build), within other limits.
    ///
    /// # Errors
    ///
    /// If an operation names a rank that does not exist, or `limits` are passed.
    pub fn build_within(
        limits: &Limits,
        ranks: u32,
        program: impl Fn(u32, &mut RankBuilder) + Sync,
    ) -> Result<Self> {
        let mut whole = Part::default();
        generator::generate_parts(limits, ranks, program, |part| whole.append(part))?;
        Ok(Self::from_part(whole))
    }

    /// A schedule from programs that were written side by side, one for each rank.
    pub(crate) fn from_ranks(limits: &Limits, programs: Vec<RankBuilder>) -> Result<Self> {
        let ranks = limits.check_ranks(programs.len() as u64)?;
        limits.check_operations(programs.iter().map(|program| program.len() as u64).sum())?;
        let mut whole = Part::default();
        programs.into_iter().try_for_each(|program| whole.push(&program, ranks))?;
        Ok(Self::from_part(whole))
    }

    /// `whole` holds every rank, in order.
    pub(crate) fn from_part(mut whole: Part) -> Self {
        whole.starts.push(whole.end());
        let (groups, folding, files, interpreted, warnings, recorded) = Default::default();
        Self { data: whole, groups, folding, files, interpreted, warnings, recorded }
    }

    /// Sets the groups of ranks that switch operations and coarse collectives name by index.
    pub(crate) fn with_groups(self, groups: Vec<impl Into<Group>>) -> Result<Self> {
        let groups: Vec<Group> = groups.into_iter().map(Into::into).collect();
        let has_group =
            |op: &Op| matches!(op.kind(), Kind::Multicast | Kind::SwitchReduce | Kind::Collective);
        if self.ops().filter(has_group).any(|op| op.peer() as usize >= groups.len())
            || groups.iter().flat_map(|group| &group.ranks).any(|&rank| rank >= self.ranks())
        {
            return Err(Error::refused("a switch operation names ranks that do not exist"));
        }
        Ok(Self { groups, ..self })
    }

    pub(crate) fn with_folding(self, folding: Folding) -> Self {
        Self { folding: Some(Arc::new(folding)), ..self }
    }

    /// `None` if every rank is simulated.
    pub(crate) fn folding(&self) -> Option<&Folding> {
        self.folding.as_deref()
    }

    /// The rank whose operations stand for those of `rank`: itself, unless the schedule is folded.
    pub(crate) fn stand_in(&self, rank: u32) -> u32 {
        self.folding().map_or(rank, |folding| folding.ranks[rank as usize])
    }

    /// For each rank, how many it stands in for, itself included.
    pub(crate) fn multiplicities(&self) -> Vec<u32> {
        let mut counts = vec![0; self.ranks() as usize];
        (0..self.ranks()).for_each(|rank| counts[self.stand_in(rank) as usize] += 1);
        counts
    }

    /// Names the file that lines refer to: one for all ranks, or one for each.
    pub(crate) fn with_files(self, files: Vec<String>) -> Self {
        Self { files, ..self }
    }

    /// Adds what a reader or generator has to say about its input.
    pub(crate) fn with_warnings(mut self, warnings: impl IntoIterator<Item = String>) -> Self {
        self.warnings.extend(warnings);
        self
    }

    pub(crate) fn with_recorded(self, recorded: Option<Recorded>) -> Self {
        Self { recorded: recorded.map(Box::new), ..self }
    }

    /// The number of ranks.
    pub fn ranks(&self) -> u32 {
        self.data.starts.len() as u32 - 1
    }

    /// The number of operations on all ranks together.
    pub fn operations(&self) -> usize {
        self.data.ops.len()
    }

    /// What was odd about the input that this schedule was read from.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Every operation, in the order of their [`OpId`]s.
    pub(crate) fn ops(&self) -> impl Iterator<Item = Op> {
        self.data.ops.iter().map(|packed| packed.unpack(&self.data.wide))
    }

    #[inline(always)]
    pub(crate) fn op(&self, id: OpId) -> Op {
        self.data.ops[id.index()].unpack(&self.data.wide)
    }

    /// Cheaper than unpacking the operation.
    #[inline(always)]
    pub(crate) fn kind(&self, id: OpId) -> Kind {
        self.data.ops[id.index()].kind()
    }

    /// Starts loading an operation.
    #[inline(always)]
    pub(crate) fn prefetch(&self, id: OpId) {
        prefetch(&self.data.ops, id.index());
    }

    /// Starts loading an operation's list of dependents, and what follows it, where they tend to be.
    #[inline(always)]
    pub(crate) fn prefetch_dependents(&self, id: OpId) {
        if let Some(start) = self.data.ops[id.index()].list() {
            [0, 15].into_iter().for_each(|ahead| prefetch(&self.data.dependents, start + ahead));
            [4, 8, 12].into_iter().for_each(|ahead| prefetch(&self.data.ops, id.index() + ahead));
        }
    }

    /// The indices of a rank's operations.
    pub(crate) fn op_range(&self, rank: u32) -> Range<u32> {
        self.data.starts[rank as usize].op..self.data.starts[rank as usize + 1].op
    }

    pub(crate) fn op_ids(&self, rank: u32) -> impl DoubleEndedIterator<Item = OpId> + use<> {
        self.op_range(rank).map(OpId)
    }

    /// A binary search: carry the rank along in a hot loop.
    pub(crate) fn rank_of(&self, id: OpId) -> u32 {
        self.data.starts.partition_point(|start| start.op <= id.0) as u32 - 1
    }

    /// The operation as it was stated, with its lane's number.
    pub(crate) fn operation(&self, rank: u32, id: OpId) -> Operation {
        let op = self.op(id);
        op.0.lane(self.lanes(rank)[op.lane_index() as usize].number)
    }

    /// What waits for `id`: `irequires` before `requires`, each in the order stated.
    #[inline(always)]
    pub(crate) fn dependents(&self, id: OpId) -> &[Dependent] {
        self.data.ops[id.index()].dependents(&self.data.dependents)
    }

    /// A rank's lanes by rising number. The first is always lane 0, used or not.
    pub(crate) fn lanes(&self, rank: u32) -> &[Lane] {
        &self.data.lanes[self.first_lane(rank) as usize..self.first_lane(rank + 1) as usize]
    }

    /// The lanes on lower ranks. Adding an operation's lane index gives a dense global index.
    pub(crate) fn first_lane(&self, rank: u32) -> u32 {
        self.data.starts[rank as usize].lane
    }

    pub(crate) fn total_lanes(&self) -> usize {
        self.data.lanes.len()
    }

    /// Whether every operation uses lane 0 and NIC 0.
    pub(crate) fn has_one_lane_and_nic(&self) -> bool {
        self.total_lanes() == self.ranks() as usize && !self.data.uses_nics
    }

    pub(crate) fn largest_send(&self) -> Bytes {
        Bytes(self.data.largest_send)
    }

    /// The ranks of a switch operation's group.
    pub(crate) fn group(&self, index: u32) -> &[u32] {
        &self.groups[index as usize].ranks
    }

    /// What the coarse collectives that name this group do.
    pub(crate) fn coarse_collective(&self, group: u32) -> &CoarseCollective {
        self.groups[group as usize].collective.as_ref().expect("the lowering gave the group one")
    }

    /// Whether a collective was lowered coarsely. Only the fabric engine can run such a schedule.
    pub(crate) fn is_coarse(&self) -> bool {
        self.groups.iter().any(|group| group.collective.is_some())
    }

    /// The origins of a rank's operations, in order. They decode one after another.
    pub(crate) fn origins(&self, rank: u32) -> impl Iterator<Item = Origin<'_>> {
        let starts = &self.data.starts[rank as usize..];
        origin::decode(&self.data.origins[starts[0].origin..starts[1].origin])
    }

    /// One operation's origin, at the cost of decoding those before it in its rank.
    pub(crate) fn origin(&self, id: OpId) -> Origin<'_> {
        let rank = self.rank_of(id);
        let position = id.0 - self.op_range(rank).start;
        self.origins(rank).nth(position as usize).unwrap_or_default()
    }

    /// The file and line of an operation that was read from a text file.
    pub(crate) fn location(&self, id: OpId) -> Option<Location> {
        let file = self.files.get(self.rank_of(id) as usize).or(self.files.first())?;
        let line = self.origin(id).line;
        (line > 0).then(|| Location::line(file, line))
    }

    /// An operation for a message: `rank 1, l2: recv 8b from 0 tag 3 (a.goal:9)`.
    pub(crate) fn describe(&self, id: OpId) -> String {
        let rank = self.rank_of(id);
        let name = match self.origin(id).label {
            Label::None => format!("operation {}", id.0 - self.op_range(rank).start + 1),
            label => label.to_string(),
        };
        let place = self.location(id).map(|location| format!(" ({location})"));
        format!("rank {rank}, {name}: {}{}", self.operation(rank, id), place.unwrap_or_default())
    }
}
