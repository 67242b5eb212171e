//! Which link set the rate of each transfer on the critical path.
//!
//! Under max-min fairness a flow is held down by a link that is full. So of a transfer's links, the
//! one that was fullest while it ran takes the blame. Every flow is taken to run at an even rate.

use rustc_hash::FxHashMap;

use super::{Cause, Causes, CriticalPath, Place, Recording};
use crate::Time;
use crate::base::ids::Link;
use crate::engine::fabric::{IdleFlow, IdleFlows, LinkUse};
use crate::machine::Fabric;
use crate::schedule::{Kind, OpId};

/// A link that is busy for this share of a transfer counts as full.
const FULL: f64 = 0.9;

/// The load on one link during one transfer of the path.
struct Window {
    segment: usize,
    start: Time,
    end: Time,
    busy_ps: f64,
}

/// For each segment of `path`, the link that set its rate, and the causes that count against it.
pub(super) fn limiting_links(
    run: &Recording<'_>,
    fabric: &Fabric,
    path: &CriticalPath,
) -> Vec<Option<(Link, Causes)>> {
    let mut flows = IdleFlows::new(run.schedule, fabric);
    let mut windows = FxHashMap::<Link, Vec<Window>>::default();
    let mut is_limited_by_gpu = vec![false; path.segments.len()];
    for (index, segment) in path.segments.iter().enumerate() {
        let flow = (segment.place == Place::Links).then(|| flows.of(segment.rank, segment.op));
        let Some(flow) = flow.flatten() else { continue };
        let (start, end) = interval(run, segment.op, &flow);
        is_limited_by_gpu[index] = flow.is_limited_by_gpu;
        for &LinkUse { link, .. } in flow.links.iter().filter(|_| start < end) {
            let window = Window { segment: index, start, end, busy_ps: 0.0 };
            windows.entry(link).or_default().push(window);
        }
    }
    add_loads(run, &mut flows, &mut windows);

    // Loads are rounded, so that of links that are equally full the lowest number wins.
    let mut fullest = vec![None; path.segments.len()];
    for (&link, windows) in &windows {
        for window in windows {
            let load = window.busy_ps / (window.end - window.start).as_ps() as f64;
            let candidate = Some(((load * 1e4).round() as u64, std::cmp::Reverse(link)));
            fullest[window.segment] = fullest[window.segment].max(candidate);
        }
    }
    let segments = path.segments.iter().zip(fullest).zip(is_limited_by_gpu);
    let blamed = segments.map(|((segment, fullest), is_limited_by_gpu)| {
        let (load, link) = fullest?;
        let causes: &[Cause] = match is_limited_by_gpu && (load as f64) < FULL * 1e4 {
            true => &[Cause::Queueing],
            false => &[Cause::Transfer, Cause::Queueing],
        };
        Some((link.0, segment.causes.only(|cause| causes.contains(&cause))))
    });
    blamed.collect()
}

/// Adds every flow of the run to the windows that it overlaps. Those of a link are in order of time.
fn add_loads(
    run: &Recording<'_>,
    flows: &mut IdleFlows<'_>,
    windows: &mut FxHashMap<Link, Vec<Window>>,
) {
    let mut expected_bytes = vec![0.0; run.outcome.link_bytes.len()];
    for rank in 0..run.schedule.ranks() {
        for op in run.schedule.op_ids(rank).filter(|&op| run.last_joiner(op) == op) {
            let Some(flow) = flows.of(rank, op) else { continue };
            let (start, end) = interval(run, op, &flow);
            for &LinkUse { link, bytes, busy_ps, .. } in flow.links.iter().filter(|_| start < end) {
                let Some(windows) = windows.get_mut(&link) else { continue };
                expected_bytes[link] += bytes;
                let first = windows.partition_point(|window| window.end <= start);
                for window in windows[first..].iter_mut().take_while(|window| window.start < end) {
                    let overlap = window.end.min(end) - window.start.max(start);
                    window.busy_ps += busy_ps * overlap.as_ns() / (end - start).as_ns();
                }
            }
        }
    }
    // Detours take bytes off some links and onto others. Only their totals are known.
    for (&link, windows) in windows.iter_mut().filter(|it| expected_bytes[*it.0] > 0.0) {
        let carried = run.outcome.link_bytes[link] as f64 / expected_bytes[link];
        if (carried - 1.0).abs() > 0.01 {
            windows.iter_mut().for_each(|window| window.busy_ps *= carried);
        }
    }
}

/// When the first and the last byte of a flow left.
fn interval(run: &Recording<'_>, op: OpId, flow: &IdleFlow) -> (Time, Time) {
    match run.schedule.kind(op) {
        Kind::Send => (run.flight(op).departed, run.flight(op).left),
        Kind::Collective => (run.start(op) + flow.latency, run.finish(op)),
        _ => (run.start(op) + flow.overhead, run.finish(op) - flow.latency),
    }
}
