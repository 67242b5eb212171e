//! The flat arrays behind a run of ranks. Threads fill parts of their own, which are then joined.

use std::ops::Range;

use super::builder::RankBuilder;
use super::operation::{Kind, Op};
use super::packed::Packed;
use super::{Dependent, Lane};
use crate::base::call::stop_if_cancelled;
use crate::base::memory::reserve_large;
use crate::{Error, Limits, Result};

const MOST_LANES: usize = 1 << 22;

/// Where one rank's data starts in each array.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct RankStart {
    pub(super) op: u32,
    pub(super) lane: u32,
    dependent: u32,
    wide: u32,
    pub(super) origin: usize,
}

/// The programs of some ranks, one after another.
#[derive(Clone, Debug, Default)]
pub(crate) struct Part {
    pub(super) starts: Vec<RankStart>,
    pub(super) ops: Vec<Packed>,
    pub(super) wide: Vec<Op>,
    pub(super) dependents: Vec<Dependent>,
    pub(super) lanes: Vec<Lane>,
    pub(super) origins: Vec<u8>,
    /// Whether an operation names a NIC other than 0.
    pub(super) uses_nics: bool,
    pub(super) largest_send: u64,
    /// Room for sorting edges.
    cursors: Vec<u32>,
}

impl Part {
    pub(crate) fn operations(&self) -> usize {
        self.ops.len()
    }

    pub(super) fn end(&self) -> RankStart {
        RankStart {
            op: self.ops.len() as u32,
            lane: self.lanes.len() as u32,
            dependent: self.dependents.len() as u32,
            wide: self.wide.len() as u32,
            origin: self.origins.len(),
        }
    }

    /// Empties the part and keeps its memory.
    pub(crate) fn clear(&mut self) {
        self.starts.clear();
        self.ops.clear();
        self.wide.clear();
        self.dependents.clear();
        self.lanes.clear();
        self.origins.clear();
        (self.uses_nics, self.largest_send) = (false, 0);
    }

    /// Appends the program of one rank of a schedule of `ranks` ranks.
    pub(crate) fn push(&mut self, program: &RankBuilder, ranks: u32) -> Result<()> {
        stop_if_cancelled();
        self.check_room(program.operations.len(), 2 * program.edges.len())?;
        let start = self.end();
        self.starts.push(start);
        self.origins.extend_from_slice(&program.origins.bytes);
        self.push_lanes(program)?;
        let lanes = &self.lanes[start.lane as usize..];
        reserve_large(&mut self.ops, program.operations.len());
        for operation in &program.operations {
            operation.check(ranks)?;
            let lane = match operation.lane {
                0 => 0,
                number => lanes.partition_point(|lane| lane.number < number),
            };
            self.uses_nics |= operation.nic != 0;
            let sent = if operation.kind == Kind::Send { operation.amount } else { 0 };
            self.largest_send = self.largest_send.max(sent);
            self.ops.push(Packed::new(Op(operation.lane(lane as u32)), &mut self.wide));
        }
        self.push_dependents(program, start.op as usize)
    }

    /// Lists the rank's lanes by number. Lane 0 is always there.
    fn push_lanes(&mut self, program: &RankBuilder) -> Result<()> {
        let used = program.operations.iter().map(|operation| operation.lane);
        let mut numbers: Vec<u32> = used.filter(|&number| number != 0).collect();
        numbers.sort_unstable();
        numbers.dedup();
        if numbers.len() >= MOST_LANES {
            return Err(Error::refused(format!("a rank has more than {MOST_LANES} lanes")));
        }
        let first = self.lanes.len();
        self.lanes
            .extend([0].into_iter().chain(numbers).map(|number| Lane { number, blocks: 1.0 }));
        let lanes = &mut self.lanes[first..];
        for wide in &program.wide_lanes {
            if let Ok(index) = lanes.binary_search_by_key(&wide.number, |lane| lane.number) {
                lanes[index] = *wide;
            }
        }
        Ok(())
    }

    /// A counting sort of the edges by predecessor: `irequires` first, then in the order given.
    fn push_dependents(&mut self, program: &RankBuilder, first_op: usize) -> Result<()> {
        let (ops, cursors) = (&mut self.ops[first_op..], &mut self.cursors);
        cursors.clear();
        cursors.resize(ops.len(), 0);
        let mut any_on_start = false;
        for edge in &program.edges {
            if edge.earlier.max(edge.later) as usize >= ops.len() {
                return Err(Error::refused("a dependency names an operation of another rank"));
            }
            cursors[edge.earlier as usize] += 1;
            any_on_start |= edge.on_start;
        }
        for (op, cursor) in ops.iter_mut().zip(&mut *cursors).filter(|(_, count)| **count > 1) {
            let (start, count) = (self.dependents.len(), *cursor as usize);
            op.set_list(start);
            self.dependents.resize(start + 1 + count, Dependent(count as i32));
            *cursor = start as u32 + 1;
        }
        for on_start in [true, false].into_iter().skip(usize::from(!any_on_start)) {
            for edge in program.edges.iter().filter(|edge| edge.on_start == on_start) {
                let (op, cursor) =
                    (&mut ops[edge.earlier as usize], &mut cursors[edge.earlier as usize]);
                let dependent = Dependent::new(edge.earlier, edge.later, on_start);
                if op.list().is_some() {
                    self.dependents[*cursor as usize] = dependent;
                    *cursor += 1;
                } else {
                    op.set_dependent(dependent);
                }
            }
        }
        Ok(())
    }

    /// Appends all of `other`.
    pub(crate) fn append(&mut self, other: &Self) -> Result<()> {
        self.append_ranks(other, 0..other.starts.len())
    }

    /// Appends the programs at `positions` in `other`.
    pub(super) fn append_ranks(&mut self, other: &Self, positions: Range<usize>) -> Result<()> {
        let start_of = |position: usize| other.starts.get(position).copied().unwrap_or(other.end());
        let (from, to, here) = (start_of(positions.start), start_of(positions.end), self.end());
        let ops = &other.ops[from.op as usize..to.op as usize];
        let dependents = from.dependent as usize..to.dependent as usize;
        self.check_room(ops.len(), dependents.len())?;

        self.starts.extend(other.starts[positions].iter().map(|start| RankStart {
            op: start.op - from.op + here.op,
            lane: start.lane - from.lane + here.lane,
            dependent: start.dependent - from.dependent + here.dependent,
            wide: start.wide - from.wide + here.wide,
            origin: start.origin - from.origin + here.origin,
        }));
        let shift = here.dependent as i32 - from.dependent as i32;
        reserve_large(&mut self.ops, ops.len());
        self.ops.extend(ops.iter().map(|op| op.moved(shift, here.wide as i32 - from.wide as i32)));
        self.wide.extend_from_slice(&other.wide[from.wide as usize..to.wide as usize]);
        reserve_large(&mut self.dependents, dependents.len());
        self.dependents.extend_from_slice(&other.dependents[dependents]);
        self.lanes.extend_from_slice(&other.lanes[from.lane as usize..to.lane as usize]);
        self.origins.extend_from_slice(&other.origins[from.origin..to.origin]);
        self.uses_nics |= other.uses_nics;
        self.largest_send = self.largest_send.max(other.largest_send);
        Ok(())
    }

    /// The same programs in rank order, given the rank of each; other ranks do nothing.
    pub(crate) fn arranged(self, owners: &[u32], ranks: u32) -> Result<Self> {
        let idle = RankBuilder::default();
        if owners.iter().enumerate().all(|(position, &rank)| position == rank as usize) {
            let mut whole = self;
            (owners.len()..ranks as usize).try_for_each(|_| whole.push(&idle, ranks))?;
            return Ok(whole);
        }
        let mut positions = vec![None; ranks as usize];
        for (position, &rank) in owners.iter().enumerate() {
            positions[rank as usize] = Some(position as u32);
        }
        let mut whole = Self::default();
        for position in positions {
            match position.map(|position| position as usize) {
                Some(position) => whole.append_ranks(&self, position..position + 1)?,
                None => whole.push(&idle, ranks)?,
            }
        }
        Ok(whole)
    }

    fn check_room(&self, operations: usize, dependencies: usize) -> Result<()> {
        let most = Limits { operations: Limits::MOST_OPERATIONS, ..Limits::default() };
        most.check_operations((self.ops.len() + operations) as u64)?;
        if self.dependents.len() + dependencies > i32::MAX as usize {
            return Err(Error::refused(format!(
                "a schedule holds at most {} dependencies",
                i32::MAX
            )));
        }
        Ok(())
    }
}
