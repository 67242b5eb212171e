//! Finds operations that wait for each other.

use rustc_hash::FxHashMap;

use crate::Schedule;
use crate::schedule::{Kind, OpId};

/// One link of a cycle: this operation waits for the next link's.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    op: OpId,
    /// It has started and waits for its send or receive; otherwise for a predecessor.
    for_partner: bool,
}

impl Wait {
    pub(super) fn describe(&self, schedule: &Schedule) -> String {
        let reason = match (self.for_partner, schedule.op(self.op).kind()) {
            (false, _) => "requires",
            (true, Kind::Send) => "is a rendezvous send and waits for",
            (true, _) => "waits for",
        };
        format!("{} {reason}", schedule.describe(self.op))
    }
}

/// A cycle, or nothing if every chain of waits ends at an operation with no partner.
/// `blocked` have started and wait for their `partners`.
pub(super) fn find(
    schedule: &Schedule,
    unreleased: &[OpId],
    blocked: &[OpId],
    partners: &FxHashMap<OpId, OpId>,
) -> Vec<Wait> {
    // Following one cause of each wait is enough to reach a cycle or a missing partner.
    let mut cause: Vec<Option<OpId>> = vec![None; schedule.operations()];
    for (ops, have_started) in [(blocked, true), (unreleased, false)] {
        for &op in ops {
            let unmet =
                schedule.dependents(op).iter().filter(|edge| !(have_started && edge.on_start()));
            unmet.for_each(|edge| cause[edge.of(op).index()] = Some(op));
        }
    }
    blocked.iter().for_each(|op| cause[op.index()] = partners.get(op).copied());

    let mut visited = vec![false; schedule.operations()];
    let mut path = Vec::new();
    for &start in blocked.iter().chain(unreleased) {
        path.clear();
        let mut next = Some(start);
        while let Some(op) = next.filter(|op| !visited[op.index()]) {
            visited[op.index()] = true;
            path.push(op);
            next = cause[op.index()];
        }
        if let Some(first) = path.iter().position(|&op| Some(op) == next) {
            let wait =
                |&op: &OpId| Wait { op, for_partner: unreleased.binary_search(&op).is_err() };
            return path[first..].iter().map(wait).collect();
        }
    }
    Vec::new()
}

/// The way out of a cycle, where one is near.
pub(super) fn hint(schedule: &Schedule, cycle: &[Wait]) -> Option<String> {
    let started = || cycle.iter().filter(|wait| wait.for_partner).map(|wait| schedule.op(wait.op));
    if let Some(size) = started().filter(|op| op.kind() == Kind::Send).map(|op| op.size().0).max() {
        return Some(format!(
            "a send larger than S is a rendezvous, which finishes only once its receive is posted: \
             post the receive first, or raise S to {size} bytes"
        ));
    }
    (!cycle.is_empty() && started().next().is_none()).then(|| {
        "this dependency cycle lies within one rank: remove one of its dependencies".to_owned()
    })
}
