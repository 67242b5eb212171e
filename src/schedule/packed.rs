//! An operation in 16 bytes. These are most of a run's memory, and so of its page faults and
//! cache misses. The rare operation that does not fit lies in a second array.

use super::Dependent;
use super::operation::{Kind, Op, Operation, Transport};

struct Field {
    shift: u32,
    bits: u32,
}

const KIND: Field = Field { shift: 0, bits: 3 };
const TRANSPORT: Field = Field { shift: 3, bits: 3 };
/// 0, 1, or `SEVERAL`.
const DEPENDENTS: Field = Field { shift: 6, bits: 2 };
/// The operation lies in the second array, at the index in `tag`. Its kind is here too.
const IS_WIDE: Field = Field { shift: 8, bits: 1 };
const LANE: Field = Field { shift: 9, bits: 4 };
/// One more than the peer, so that any source is 0.
const PEER: Field = Field { shift: 13, bits: 21 };
const AMOUNT: Field = Field { shift: 34, bits: 30 };

const SEVERAL: u64 = 2;

/// In the order of their discriminants.
pub(super) const KINDS: [Kind; 8] = {
    use Kind::*;
    [Send, Recv, Calc, Copy, Reduce, Multicast, SwitchReduce, Collective]
};
pub(super) const TRANSPORTS: [Transport; 8] = {
    use Transport::*;
    [Plain, Dma, Simple, Ll, Ll128, SendRecv, Direct, Packets]
};

impl Field {
    const fn holds(&self, value: u64) -> bool {
        value >> self.bits == 0
    }
    const fn pack(&self, value: u64) -> u64 {
        value << self.shift
    }
    const fn unpack(&self, word: u64) -> u64 {
        (word >> self.shift) & ((1 << self.bits) - 1)
    }
}

/// An operation with its dependents.
#[derive(Clone, Copy, Debug)]
pub(super) struct Packed {
    fields: u64,
    /// Signed, so that any tag is -1.
    tag: i32,
    /// A sole dependent itself, which saves a cache miss. Of several, the index in the schedule's
    /// array where their count stands, followed by them.
    dependents: Dependent,
}

impl Packed {
    #[inline(always)]
    pub(super) fn new(Op(operation): Op, wide: &mut Vec<Op>) -> Self {
        let Operation { kind, transport, amount, peer, tag, lane, nic } = operation;
        let (peer, lane) = (u64::from(peer.wrapping_add(1)), u64::from(lane));
        let fits = nic == 0 && LANE.holds(lane) && PEER.holds(peer) && AMOUNT.holds(amount);
        let kind = KIND.pack(kind as u64);
        if let (true, Ok(tag)) = (fits, i32::try_from(tag as i64)) {
            let route = TRANSPORT.pack(transport as u64) | LANE.pack(lane) | PEER.pack(peer);
            return Self {
                fields: kind | route | AMOUNT.pack(amount),
                tag,
                dependents: Dependent(0),
            };
        }
        wide.push(Op(operation));
        Self {
            fields: kind | IS_WIDE.pack(1),
            tag: wide.len() as i32 - 1,
            dependents: Dependent(0),
        }
    }

    #[inline(always)]
    pub(super) fn kind(&self) -> Kind {
        KINDS[KIND.unpack(self.fields) as usize]
    }

    #[inline(always)]
    pub(super) fn unpack(&self, wide: &[Op]) -> Op {
        if IS_WIDE.unpack(self.fields) == 1 {
            std::hint::cold_path();
            return wide[self.tag as usize];
        }
        Op(Operation {
            kind: self.kind(),
            transport: TRANSPORTS[TRANSPORT.unpack(self.fields) as usize],
            amount: AMOUNT.unpack(self.fields),
            peer: (PEER.unpack(self.fields) as u32).wrapping_sub(1),
            tag: i64::from(self.tag) as u64,
            lane: LANE.unpack(self.fields) as u32,
            nic: 0,
        })
    }

    #[inline(always)]
    pub(super) fn dependents<'a>(&'a self, lists: &'a [Dependent]) -> &'a [Dependent] {
        match DEPENDENTS.unpack(self.fields) {
            count @ (0 | 1) => &std::slice::from_ref(&self.dependents)[..count as usize],
            _ => {
                let list = &lists[self.dependents.0 as usize..];
                &list[1..=list[0].0 as usize]
            }
        }
    }

    /// Where its list of dependents starts, if it has one.
    #[inline(always)]
    pub(super) fn list(&self) -> Option<usize> {
        (DEPENDENTS.unpack(self.fields) == SEVERAL).then_some(self.dependents.0 as usize)
    }

    pub(super) fn set_dependent(&mut self, dependent: Dependent) {
        (self.fields, self.dependents) = (self.fields | DEPENDENTS.pack(1), dependent);
    }

    pub(super) fn set_list(&mut self, start: usize) {
        self.fields |= DEPENDENTS.pack(SEVERAL);
        self.dependents = Dependent(start as i32);
    }

    /// The same once its list and its wide form have moved by so many places.
    #[inline(always)]
    pub(super) fn moved(mut self, lists: i32, wide: i32) -> Self {
        self.dependents.0 += if self.list().is_some() { lists } else { 0 };
        self.tag += if IS_WIDE.unpack(self.fields) == 1 { wide } else { 0 };
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operations_on_both_sides_of_every_bound_survive() {
        let near = |bits: u32| [0, (1 << bits) - 2, (1 << bits) - 1, 1 << bits, u64::MAX];
        let mut operations = Vec::new();
        for (kind, transport) in KINDS.into_iter().zip(TRANSPORTS) {
            let plain = Operation::new(kind, 5, 6).transport(transport).tag(7).lane(8);
            operations.extend(near(30).map(|amount| Operation { amount, ..plain }));
            operations.extend(near(21).map(|peer| Operation { peer: peer as u32, ..plain }));
            operations.extend(near(31).into_iter().chain(near(32)).map(|tag| plain.tag(tag)));
            operations.extend(near(4).map(|lane| plain.lane(lane as u32)));
            operations.push(plain.nic(1));
        }
        let mut wide = Vec::new();
        for op in operations.into_iter().map(Op) {
            let packed = Packed::new(op, &mut wide);
            assert_eq!((packed.unpack(&wide), packed.kind()), (op, op.kind()));
        }
    }
}
