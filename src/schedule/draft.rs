//! A schedule taken apart, so that it can be changed, or sent to another process as protobuf.
//!
//! It holds neither coarse collectives nor what a profiler recorded.

use super::origin;
use super::packed::{KINDS, TRANSPORTS};
use super::{Lane, OpHandle, Operation, Part, RankBuilder, Schedule};
use crate::{Error, Result};

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Draft {
    #[prost(message, repeated, tag = "1")]
    ranks: Vec<RankDraft>,
    #[prost(message, repeated, tag = "2")]
    groups: Vec<GroupDraft>,
    #[prost(string, repeated, tag = "3")]
    files: Vec<String>,
    #[prost(string, repeated, tag = "4")]
    warnings: Vec<String>,
    #[prost(uint64, optional, tag = "5")]
    interpreted: Option<u64>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct RankDraft {
    /// [`FIELDS`] numbers for each.
    #[prost(uint64, repeated, tag = "1")]
    operations: Vec<u64>,
    /// Three numbers for each: the later operation, the earlier, and 1 for `irequires`.
    #[prost(uint32, repeated, tag = "2")]
    edges: Vec<u32>,
    /// Operations past the last of these have no label and no line.
    #[prost(bytes = "vec", tag = "3")]
    origins: Vec<u8>,
    #[prost(uint32, repeated, tag = "4")]
    lane_numbers: Vec<u32>,
    #[prost(float, repeated, tag = "5")]
    lane_blocks: Vec<f32>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct GroupDraft {
    #[prost(uint32, repeated, tag = "1")]
    ranks: Vec<u32>,
}

const FIELDS: usize = 7;

fn pack(operation: Operation) -> [u64; FIELDS] {
    let Operation { kind, transport, amount, peer, tag, lane, nic } = operation;
    [kind as u64, transport as u64, amount, peer.into(), tag, lane.into(), nic.into()]
}

fn unpack(&[kind, transport, amount, peer, tag, lane, nic]: &[u64; FIELDS]) -> Operation {
    let (kind, transport) = (KINDS[kind as usize], TRANSPORTS[transport as usize]);
    let [peer, lane, nic] = [peer, lane, nic].map(|number| number as u32);
    Operation { kind, transport, amount, peer, tag, lane, nic }
}

impl Draft {
    pub(crate) fn idle(ranks: u32) -> Self {
        Self { ranks: vec![RankDraft::default(); ranks as usize], ..Self::default() }
    }

    pub(crate) fn of(schedule: &Schedule) -> Self {
        let rank = |rank: u32| {
            let first = schedule.op_range(rank).start;
            let edges = schedule.op_ids(rank).flat_map(|id| {
                schedule.dependents(id).iter().flat_map(move |dependent| {
                    [dependent.of(id).0 - first, id.0 - first, dependent.on_start().into()]
                })
            });
            let operations = schedule.op_ids(rank).map(|id| schedule.operation(rank, id));
            let starts = &schedule.data.starts[rank as usize..];
            RankDraft {
                operations: operations.flat_map(pack).collect(),
                edges: edges.collect(),
                origins: schedule.data.origins[starts[0].origin..starts[1].origin].into(),
                lane_numbers: schedule.lanes(rank).iter().map(|lane| lane.number).collect(),
                lane_blocks: schedule.lanes(rank).iter().map(|lane| lane.blocks).collect(),
            }
        };
        let groups = schedule.groups.iter().map(|group| GroupDraft { ranks: group.ranks.clone() });
        Self {
            ranks: (0..schedule.ranks()).map(rank).collect(),
            groups: groups.collect(),
            files: schedule.files.clone(),
            warnings: schedule.warnings.clone(),
            interpreted: schedule.interpreted.map(|transport| transport as u64),
        }
    }

    pub(crate) fn build(&self) -> Result<Schedule> {
        let (mut whole, mut builder) = (Part::default(), RankBuilder::default());
        for rank in &self.ranks {
            builder.clear();
            let mut origins = origin::decode(&rank.origins);
            for fields in rank.operations.as_chunks().0 {
                builder.add_from(unpack(fields), origins.next().unwrap_or_default());
            }
            for &[later, earlier, on_start] in rank.edges.as_chunks().0 {
                builder.depends(OpHandle(later), OpHandle(earlier), on_start == 1);
            }
            for (&number, &blocks) in rank.lane_numbers.iter().zip(&rank.lane_blocks) {
                builder.set_lane(Lane { number, blocks });
            }
            whole.push(&builder, self.ranks())?;
        }
        let interpreted = self.interpreted.map(|transport| TRANSPORTS[transport as usize]);
        let groups: Vec<Vec<u32>> = self.groups.iter().map(|group| group.ranks.clone()).collect();
        let schedule =
            Schedule { interpreted, ..Schedule::from_part(whole) }.with_groups(groups)?;
        Ok(schedule.with_files(self.files.clone()).with_warnings(self.warnings.clone()))
    }

    pub(crate) fn ranks(&self) -> u32 {
        self.ranks.len() as u32
    }

    pub(crate) fn len(&self) -> usize {
        self.ranks.iter().map(|rank| rank.operations.len() / FIELDS).sum()
    }

    pub(crate) fn operations(&mut self, rank: u32) -> Result<impl Iterator<Item = Operation>> {
        Ok(self.rank(rank)?.operations.as_chunks().0.iter().map(unpack))
    }

    /// Returns the operation's position in its rank.
    pub(crate) fn add(&mut self, rank: u32, operation: Operation, after: &[u32]) -> Result<u32> {
        operation.check(self.ranks())?;
        after.iter().try_for_each(|&earlier| self.fields(rank, earlier).map(drop))?;
        let RankDraft { operations, edges, .. } = self.rank(rank)?;
        let position = (operations.len() / FIELDS) as u32;
        operations.extend(pack(operation));
        edges.extend(after.iter().flat_map(|&earlier| [position, earlier, 0]));
        Ok(position)
    }

    pub(crate) fn change(
        &mut self,
        (rank, position): (u32, u32),
        change: impl FnOnce(Operation) -> Result<Operation>,
    ) -> Result<Operation> {
        let fields = self.fields(rank, position)?;
        *fields = pack(change(unpack(fields))?);
        Ok(unpack(fields))
    }

    pub(crate) fn depend(
        &mut self,
        rank: u32,
        later: u32,
        earlier: u32,
        on_start: bool,
    ) -> Result<()> {
        self.fields(rank, later.max(earlier))?;
        self.rank(rank)?.edges.extend([later, earlier, on_start.into()]);
        Ok(())
    }

    fn rank(&mut self, rank: u32) -> Result<&mut RankDraft> {
        let last = self.ranks() - 1;
        let missing = || format!("rank {rank} does not exist: the ranks are 0 to {last}");
        self.ranks.get_mut(rank as usize).ok_or_else(|| Error::refused(missing()))
    }

    fn fields(&mut self, rank: u32, position: u32) -> Result<&mut [u64; FIELDS]> {
        let fields = self.rank(rank)?.operations.as_chunks_mut().0.get_mut(position as usize);
        fields.ok_or_else(|| Error::refused(format!("rank {rank} has no operation {position}")))
    }
}
