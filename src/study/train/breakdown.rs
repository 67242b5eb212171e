//! Divides a step among computation and the things that hold it up.
//!
//! The labelled operations on a rank's compute stream follow one another, so each is given the time
//! since the last one finished. Time in which a call's other ranks had not yet arrived is not traffic.

use std::collections::VecDeque;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::Time;
use crate::input::training::{Activity, Pass};
use crate::schedule::{Kind, Label, OpId};
use crate::study::TrainingPlan;
use crate::study::explain::Recording;

/// A step's time, as a mean over the GPUs. The parts add up to the step. Traffic counts only while
/// it holds up computation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StepBreakdown {
    /// Both passes, recomputation and the optimizer.
    pub compute: Time,
    /// Waiting for another stage of the pipeline.
    pub bubble: Time,
    /// Tensor-parallel collectives.
    pub tp: Time,
    /// The exchange of keys and values between context-parallel ranks.
    pub cp: Time,
    /// The all-to-alls to and from experts.
    pub ep: Time,
    /// Sends between stages.
    pub pp: Time,
    /// The reduction of gradients and the gathering of weights.
    pub dp: Time,
    /// Waiting for a slower GPU to join a collective.
    pub stragglers: Time,
}

impl StepBreakdown {
    /// Every part with the name of its field.
    pub fn parts(&self) -> [(&'static str, Time); 8] {
        [
            ("compute", self.compute),
            ("bubble", self.bubble),
            ("tp", self.tp),
            ("cp", self.cp),
            ("ep", self.ep),
            ("pp", self.pp),
            ("dp", self.dp),
            ("stragglers", self.stragglers),
        ]
    }

    fn part(&mut self, activity: Activity, is_waiting: bool) -> &mut Time {
        match (activity, is_waiting) {
            (Activity::Forward | Activity::Backward | Activity::Optimizer, _) => &mut self.compute,
            (Activity::Pipeline, true) => &mut self.bubble,
            (_, true) => &mut self.stragglers,
            (Activity::Tensor, _) => &mut self.tp,
            (Activity::Context, _) => &mut self.cp,
            (Activity::Expert, _) => &mut self.ep,
            (Activity::Data, _) => &mut self.dp,
            (Activity::Pipeline, _) => &mut self.pp,
        }
    }
}

/// A part of a stage's timeline.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stretch {
    pub(crate) kind: StretchKind,
    pub(crate) start: Time,
    pub(crate) end: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StretchKind {
    /// With the collectives inside it.
    Pass(Pass),
    /// Data-parallel traffic that is not hidden.
    Data,
    /// Waiting for a slower GPU to join such traffic.
    Stragglers,
    Optimizer,
}

/// Time on the compute stream.
struct Interval {
    activity: Activity,
    start: Time,
    end: Time,
    /// The part in which the call's other ranks were not there yet.
    waiting: Time,
}

/// The breakdown, and the timeline of the first rank of each stage.
pub(super) fn of(run: &Recording<'_>, plan: &TrainingPlan) -> (StepBreakdown, Vec<Vec<Stretch>>) {
    let (schedule, step) = (run.schedule, run.outcome.makespan());
    let simulated = (0..).zip(schedule.multiplicities()).filter(|&(_, count)| count > 0);
    let sums = simulated.collect::<Vec<_>>().into_par_iter().map(|(rank, count)| {
        let mut sums = FxHashMap::<(Activity, bool), Time>::default();
        for Interval { activity, start, end, waiting } in intervals(run, rank) {
            *sums.entry((activity, true)).or_default() += waiting;
            *sums.entry((activity, false)).or_default() += end - start - waiting;
        }
        let idle = step - run.outcome.finish_times()[rank as usize];
        let waits_for = if plan.pp > 1 { Activity::Pipeline } else { Activity::Data };
        *sums.entry((waits_for, true)).or_default() += idle;
        (sums, f64::from(count) / f64::from(plan.gpus))
    });
    let mut mean = StepBreakdown::default();
    for (sums, share) in sums.collect::<Vec<_>>() {
        for ((activity, is_waiting), time) in sums {
            *mean.part(activity, is_waiting) += time.scaled(share);
        }
    }
    // The largest part takes up the rounding.
    mean.compute = step + mean.compute - mean.parts().into_iter().map(|(_, time)| time).sum();

    let first_of = |stage| schedule.stand_in(stage * (plan.gpus / plan.pp));
    let stages = (0..plan.pp).map(|it| stretches(intervals(run, first_of(it)), plan.passes(it)));
    (mean, stages.collect())
}

fn intervals(run: &Recording<'_>, rank: u32) -> Vec<Interval> {
    let (mut intervals, mut now) = (Vec::new(), Time::ZERO);
    // By their ends, when this rank joined each call and when its bytes could move.
    let (mut calls, mut call) = (FxHashMap::default(), None::<[Time; 2]>);
    // Data-parallel calls queue on one stream, so the last also waits for whoever held up the others.
    let mut data_waits = VecDeque::<[Time; 2]>::new();
    for (op, origin) in run.schedule.op_ids(rank).zip(run.schedule.origins(rank)) {
        if let Some(own) = joined_and_began(run, op) {
            call = Some([0, 1].map(|it| call.map_or(own[it], |others| others[it].min(own[it]))));
        }
        let (Label::Text(label), Kind::Calc | Kind::Collective) =
            (origin.label, run.schedule.kind(op))
        else {
            continue;
        };
        let Some((activity, is_on_compute_stream)) = Activity::of_label(label) else { continue };
        let end = run.finish(op);
        let own_call = call.take();
        if !is_on_compute_stream {
            match own_call.filter(|_| activity == Activity::Data) {
                Some([joined, began]) => data_waits.push_back([joined, began.min(end)]),
                None => calls.extend(own_call.map(|call| ((activity, end), call))),
            }
            continue;
        }
        let [joined, began] =
            own_call.or_else(|| calls.remove(&(activity, end))).unwrap_or([now; 2]);
        let mut waiting = began.min(end) - joined.max(now);
        if activity == Activity::Data {
            while data_waits.pop_front_if(|&mut [_, began]| began <= now).is_some() {}
            let during = data_waits.iter().take_while(|&&[joined, _]| joined < end);
            let waits = during.map(|&[joined, began]| (joined.max(now), began.min(end)));
            waiting = waiting.max(Time::covered(waits));
        }
        intervals.push(Interval { activity, start: now, end, waiting });
        now = end;
    }
    intervals
}

/// For an operation of a call: when its rank was ready, and when its peers were too.
fn joined_and_began(run: &Recording<'_>, id: OpId) -> Option<[Time; 2]> {
    let op = run.schedule.op(id);
    let began = match op.kind() {
        Kind::Collective => run.start(run.last_joiner(id)),
        // An empty message only says that its sender is ready.
        Kind::Send | Kind::Recv if op.size().0 == 0 => Time::OVERFLOW,
        Kind::Recv => run.start(run.partner(id)).max(run.start(id)),
        Kind::Send | Kind::Multicast | Kind::SwitchReduce => run.start(id),
        _ => return None,
    };
    Some([run.start(id), began])
}

/// A pass lies between two waits for the pipeline.
fn stretches(intervals: Vec<Interval>, mut passes: impl Iterator<Item = Pass>) -> Vec<Stretch> {
    let (mut stretches, mut pass) = (Vec::<Stretch>::new(), None);
    let mut add = |kind, start, end| match stretches.last_mut() {
        _ if start == end => {}
        Some(last) if last.kind == kind && last.end == start => last.end = end,
        _ => stretches.push(Stretch { kind, start, end }),
    };
    for Interval { activity, start, end, waiting } in intervals {
        match (activity, pass) {
            (Activity::Pipeline, _) => pass = passes.next(),
            (Activity::Data, _) => {
                add(StretchKind::Stragglers, start, start + waiting);
                add(StretchKind::Data, start + waiting, end);
            }
            (_, Some(pass)) => add(StretchKind::Pass(pass), start, end),
            (_, None) => add(StretchKind::Optimizer, start, end),
        }
    }
    stretches
}
