//! A recording beside its replay.

use super::{Document, Table, counted};
use crate::study::{KernelTimes, Recorded, RecordedCalls, Straggler};

/// Adds nothing unless the input was a recording.
pub(super) fn describe(
    out: &mut Document,
    recorded: Option<&Recorded>,
    simulated: Option<KernelTimes>,
) {
    let (Some(recorded), Some(simulated)) = (recorded, simulated) else { return };
    let gpu = recorded.gpu.as_ref().map(|gpu| format!(" on {gpu}")).unwrap_or_default();
    let steps = match recorded.steps[..] {
        [] => String::new(),
        [only] => format!(", step {only}"),
        [first, .., last] => format!(", steps {first} to {last}"),
    };
    out.fact("recorded", format!("rank {}{gpu}{steps}", recorded.rank));
    if let Some(Straggler { rank, last_in, collectives, wait }) = recorded.straggler {
        let all = counted(collectives, "collective");
        let lateness = format!("came last to {last_in} of {all}; the others waited {wait}");
        out.fact("straggler", format!("rank {rank} {lateness}"));
    }
    let column = |it: KernelTimes| [it.span, it.compute, it.communication, it.exposed];
    let rows = ["span", "compute", "communication", "exposed communication"].into_iter();
    let rows = rows.zip(column(recorded.times)).zip(column(simulated));
    let rows =
        rows.map(|((name, before), after)| [name.into(), before.to_string(), after.to_string()]);
    out.section("The recording beside its replay");
    out.table(Table::new(["kernels", "recorded", "simulated"]).with_rows(rows));
    if recorded.calls.is_empty() {
        return;
    }
    let row = |RecordedCalls { collective, count, bytes }: &RecordedCalls| {
        let bytes = bytes.map_or_else(|| "unknown".to_owned(), |bytes| bytes.to_string());
        [collective.clone(), count.to_string(), bytes]
    };
    let calls = Table::new(["recorded calls", "count", "input"]);
    out.blank().table(calls.with_rows(recorded.calls.iter().map(row)));
}
