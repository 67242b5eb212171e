//! Looks for an unmatched send and receive that were probably meant for each other.

use crate::schedule::{Kind, OpId};
use crate::{Operation, Schedule};

/// Each receive is compared with every send, so only the first few are tried.
const RECEIVES_TRIED: usize = 8;

/// Names a pair among `unmatched` that differs in just one of tag, source and destination.
pub(super) fn hint(schedule: &Schedule, unmatched: &[OpId]) -> Option<String> {
    let of_kind =
        |kind| unmatched.iter().copied().filter(move |&op| schedule.op(op).kind() == kind);
    let pairs = of_kind(Kind::Recv)
        .take(RECEIVES_TRIED)
        .flat_map(|recv| of_kind(Kind::Send).map(move |send| (recv, send)));
    let near =
        pairs.filter_map(|(recv, send)| Some((difference(schedule, recv, send)?, recv, send)));
    let (difference, recv, send) = near.min()?;
    let but = match difference {
        Difference::Tag => "has another tag",
        Difference::Source => "comes from another rank",
        Difference::Destination => "goes to another rank",
    };
    Some(format!(
        "{} nearly matches {}, which {but}",
        schedule.describe(recv),
        schedule.describe(send)
    ))
}

/// The likeliest slip comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Difference {
    Tag,
    Source,
    Destination,
}

fn difference(schedule: &Schedule, recv: OpId, send: OpId) -> Option<Difference> {
    let (wanted, sent) = (schedule.op(recv), schedule.op(send));
    let on_rank = |op: OpId, rank: u32| schedule.op_range(rank).contains(&op.0);
    let same_tag = [sent.tag(), Operation::ANY_TAG].contains(&wanted.tag());
    let same_source = wanted.peer() == Operation::ANY_SOURCE || on_rank(send, wanted.peer());
    match (same_tag, same_source, on_rank(recv, sent.peer())) {
        (false, true, true) => Some(Difference::Tag),
        (true, false, true) => Some(Difference::Source),
        (true, true, false) => Some(Difference::Destination),
        _ => None,
    }
}
