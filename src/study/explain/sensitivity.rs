//! How the makespan responds to more latency or less bandwidth, found by running again.
//!
//! The schedule, the routes and the noise stay as they are: a library that would choose another
//! algorithm on the slower machine is not modelled. Only coarse collectives are lowered again.

use rayon::prelude::*;
use serde::Serialize;

use super::curve::Curve;
use super::rerun::Job;
use super::{CriticalPath, Recording};
use crate::machine::{Fabric, Machine};
use crate::{LogGops, Outcome, PerByte, Time};

/// The shares by which a run may get slower, for which tolerances are found.
pub(crate) const SLOWDOWNS: [f64; 3] = [0.01, 0.02, 0.05];
/// Bandwidth is lowered at most by this factor.
const MOST_STRETCH: f64 = 1e4;

/// How the makespan responds to a change of some links.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Sensitivity {
    /// The name of their class; `None` for all links, or a flat machine.
    pub class: Option<String>,
    /// The makespan gained per unit of latency that is added to each.
    pub latency: f64,
    /// The share by which the makespan grows, per share by which their bytes take longer.
    pub bandwidth: f64,
    /// For a run that is 1, 2 and 5 % slower.
    pub tolerances: Vec<Tolerance>,
}

/// How much worse some links can get before the run is slower by a given share.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Tolerance {
    /// That share.
    pub slowdown: f64,
    /// The latency that can be added to each; `None` for any amount.
    #[serde(rename = "added_latency_ns")]
    pub added_latency: Option<Time>,
    /// The share of their bandwidth that can be lost; `None` for any amount.
    pub lost_bandwidth: Option<f64>,
}

/// A job that has been run and recorded, to which its reruns are compared.
pub(super) struct Baseline<'a> {
    pub(super) job: Job<'a>,
    pub(super) run: &'a Recording<'a>,
    pub(super) path: &'a CriticalPath,
    /// What [`with_latency_step`] gave.
    pub(super) stepped_makespan: f64,
}

/// The makespan with a little more latency on all links. Every explanation needs this rerun, and it
/// needs nothing from the first run.
pub(super) fn with_latency_step(job: Job<'_>) -> f64 {
    makespan(job, None, Time::from_ps_f64(LATENCY_STEP), 0.0)
}

impl Baseline<'_> {
    /// All links together, then each class that carried anything. `on_run` is called after each rerun.
    pub(super) fn sensitivities(&self, on_run: &(dyn Fn() + Sync)) -> Vec<Sensitivity> {
        let reruns = |class| Reruns { baseline: self, class, on_run };
        let Some(fabric) = self.run.fabric() else { return vec![reruns(None).run()] };
        let classes = used_classes(fabric, &self.run.outcome);
        let parts = classes.iter().copied().map(Some).filter(|_| classes.len() > 1);
        let all: Vec<_> = [None].into_iter().chain(parts).map(reruns).collect();
        let mut results = all.par_iter().map(Reruns::run).collect::<Vec<_>>();
        if classes.len() == 1 {
            results.push(results[0].clone());
        }
        for (result, class) in results[1..].iter_mut().zip(classes) {
            result.class = Some(fabric.classes()[class as usize].name.clone());
        }
        results
    }

    /// The makespan gained per unit of latency on all links, with no search for tolerances.
    pub(super) fn latency_sensitivity(&self) -> f64 {
        let reruns = Reruns { baseline: self, class: None, on_run: &|| () };
        reruns.latency_slope(&mut reruns.latency_curve())
    }

    fn makespan(&self) -> f64 {
        self.run.outcome.makespan().as_ps() as f64
    }
}

/// The classes that carried bytes, or all of them if the run sent only empty messages.
fn used_classes(fabric: &Fabric, outcome: &Outcome) -> Vec<u32> {
    let is_idle = outcome.link_bytes.iter().all(|&bytes| bytes == 0) && outcome.messages() > 0;
    let links = fabric.links().iter().zip(&outcome.link_bytes);
    let used = links.filter(|&(_, &bytes)| bytes > 0 || is_idle);
    let mut classes: Vec<u32> = used.map(|(link, _)| link.class).collect();
    classes.sort_unstable();
    classes.dedup();
    classes
}

/// Picoseconds: small beside any latency, and large beside the rounding of a run. It is prime, so
/// that a jump of the makespan is seldom a multiple of it.
const LATENCY_STEP: f64 = 997.0;
const STRETCH_STEP: f64 = 0.002;
/// A makespan that has no steady slope is followed over this many steps, to see past its jumps.
const WIDE: f64 = 192.0;

/// Runs of one schedule with one class of links changed, or all of them.
struct Reruns<'a> {
    baseline: &'a Baseline<'a>,
    class: Option<u32>,
    on_run: &'a (dyn Fn() + Sync),
}

impl Reruns<'_> {
    fn run(&self) -> Sensitivity {
        let baseline = self.baseline.makespan();
        // A message that takes this long ends the run too late, whatever else happens.
        let too_long = (2.0 * baseline).clamp(LATENCY_STEP, 1e18);
        let ((latency, added), (bandwidth, stretches)) = rayon::join(
            || {
                let mut curve = self.latency_curve();
                (self.latency_slope(&mut curve), self.crossings(curve, too_long))
            },
            || {
                let mut curve = self.bandwidth_curve();
                let slope = self.steady_slope(&mut curve, STRETCH_STEP);
                let slope = slope.unwrap_or_else(|| curve.mean_slope(WIDE * STRETCH_STEP));
                (slope, self.crossings(curve, MOST_STRETCH))
            },
        );
        let tolerances = (0..SLOWDOWNS.len()).map(|index| Tolerance {
            slowdown: SLOWDOWNS[index],
            added_latency: added[index].map(Time::from_ps_f64),
            lost_bandwidth: stretches[index].map(|stretch| stretch / (1.0 + stretch)),
        });
        Sensitivity {
            class: None,
            latency,
            bandwidth: bandwidth / baseline.max(1.0),
            tolerances: tolerances.collect(),
        }
    }

    fn latency_slope(&self, curve: &mut Curve<impl Fn(f64) -> f64>) -> f64 {
        // A path crosses a whole number of links, so such a slope needs no second run to confirm it.
        let first = curve.mean_slope(LATENCY_STEP);
        // The upper end keeps out a rerun that failed.
        if (0.0..1e12).contains(&first) && first.fract() == 0.0 {
            return first;
        }
        let Baseline { run, path, .. } = self.baseline;
        let slope = self.steady_slope(curve, LATENCY_STEP);
        let slope = slope.or_else(|| path.latencies(run, self.class));
        slope.unwrap_or_else(|| curve.mean_slope(WIDE * LATENCY_STEP))
    }

    /// Approximate sharing makes the makespan jump at every small change, so it shows no slope.
    fn steady_slope(&self, curve: &mut Curve<impl Fn(f64) -> f64>, step: f64) -> Option<f64> {
        if self.baseline.run.outcome.is_approximate { None } else { curve.slope(step) }
    }

    fn crossings(
        &self,
        mut curve: Curve<impl Fn(f64) -> f64>,
        limit: f64,
    ) -> [Option<f64>; SLOWDOWNS.len()] {
        SLOWDOWNS.map(|slowdown| curve.crossing(slowdown * self.baseline.makespan(), limit))
    }

    /// The makespan by the latency added, both in picoseconds.
    fn latency_curve(&self) -> Curve<impl Fn(f64) -> f64> {
        let makespan = |added| self.makespan(Time::from_ps_f64(added), 0.0);
        let curve = Curve::new(self.baseline.makespan(), 1.0, makespan);
        match self.class {
            None => curve.with_sample(LATENCY_STEP, self.baseline.stepped_makespan),
            Some(_) => curve,
        }
    }

    /// The makespan by the share that bytes take longer.
    fn bandwidth_curve(&self) -> Curve<impl Fn(f64) -> f64> {
        Curve::new(self.baseline.makespan(), 1e-6, |stretch| self.makespan(Time::ZERO, stretch))
    }

    fn makespan(&self, added: Time, stretch: f64) -> f64 {
        let makespan = makespan(self.baseline.job, self.class, added, stretch);
        (self.on_run)();
        makespan
    }
}

/// In picoseconds, with `added` latency on the links of a class, or on all, and with their bytes
/// taking longer by the share `stretch`.
fn makespan(job: Job<'_>, studied: Option<u32>, added: Time, stretch: f64) -> f64 {
    let machine = match job.simulation.machine {
        Machine::Flat(flat) => Machine::Flat(LogGops {
            latency: flat.latency + added,
            gap_per_byte: PerByte::from_ns(flat.gap_per_byte.as_ns() * (1.0 + stretch)),
            ..*flat
        }),
        Machine::Fabric(fabric) => {
            let mut fabric = fabric.clone();
            for class in 0..fabric.classes().len() as u32 {
                if studied.is_none_or(|studied| studied == class) {
                    fabric.add_latency(class, added);
                    fabric.scale_class(class, 1.0, 1.0 / (1.0 + stretch));
                }
            }
            Machine::Fabric(fabric)
        }
    };
    // With wildcards, another order of arrival can deadlock, which counts as an endless run.
    job.rerun(&machine).unwrap_or(Time::OVERFLOW).as_ps() as f64
}
