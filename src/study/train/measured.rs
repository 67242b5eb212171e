//! Measured training steps: how well a topology predicts them, and the GPU values that fit them.
//!
//! A step's time is close to linear in the inverses of the two efficiencies. The fit therefore works
//! on a linear model, which three simulations of each row give, and then checks it anew.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::TrainRequest;
use crate::base::options::Options;
use crate::base::statistics::quantiles;
use crate::base::units::{counted, significant};
use crate::input::training::steps_csv::{self, MeasuredStep};
use crate::study::calibrate::Calibration;
use crate::study::calibrate::least_squares::{Parameter, Problem};
use crate::study::calibrate::score::Point;
use crate::study::run::PreparedRun;
use crate::study::{
    CalibrateAnswer, MeasuredFiles, Progress, TrainingPlan, ValidateAnswer, Validation,
};
use crate::{Error, Limits, Result, Time, Topology};

/// The fitted keys, each with the standard deviation of its logarithm before any measurement. One
/// step thus sets mostly the first, and two steps that differ enough set both.
const FITTED: [(&str, f64); 2] =
    [("gpu.compute.efficiency", 1.5), ("gpu.compute.memory_efficiency", 1.0)];
/// The error from which a row counts as an outlier.
const LOSS_SCALE: f64 = 0.15;
const MOST_ROUNDS: usize = 4;
/// A round that changes no value by this share is the last.
const SETTLED: f64 = 0.03;
/// After a fit to two steps, four of five other layouts of the published runs lie within this
/// (`results/training.md`).
const LEAST_UNCERTAINTY: f64 = 0.08;

/// The rows of some files, each with its plan.
pub(in crate::study) struct MeasuredSteps<'a> {
    files: &'a MeasuredFiles,
    limits: &'a Limits,
    rows: Vec<Row>,
    left_out: u64,
    warnings: Vec<String>,
}

struct Row {
    step: MeasuredStep,
    plan: TrainingPlan,
    /// The keys of the topology in which the row's machine differs, with its values.
    machine: Vec<(&'static str, String)>,
}

impl<'a> MeasuredSteps<'a> {
    /// `None` if the files are of another kind.
    pub(in crate::study) fn read(
        files: &'a MeasuredFiles,
        topology: &Topology,
        limits: &'a Limits,
    ) -> Result<Option<Self>> {
        if !files.paths.iter().any(|path| steps_csv::recognises(path, limits)) {
            return Ok(None);
        }
        topology.compute()?;
        let (mut steps, mut warnings) = steps_csv::read(&files.paths, limits)?;
        let count = steps.len();
        let gpu_of = |topology: &Topology| topology.gpu().model.clone();
        let mut presets: Vec<String> = steps.iter().filter_map(|it| it.preset.clone()).collect();
        presets.sort_unstable();
        presets.dedup();
        let is_other = |it: Topology| gpu_of(topology).is_some_and(|own| Some(own) != gpu_of(&it));
        presets.retain(|name| Topology::preset(name).is_ok_and(is_other));
        steps.retain(|step| step.preset.as_ref().is_none_or(|name| !presets.contains(name)));
        let left_out = (count - steps.len()) as u64;
        let others = format!("{} measured on {}", counted(left_out, "step"), presets.join(", "));
        if steps.is_empty() {
            let error =
                Error::refused(format!("no step is of this machine's GPU; there are {others}"));
            return Err(error.hint("give that --topo, or remove the column `preset`"));
        }
        warnings.extend((left_out > 0).then(|| format!("left out {others}")));

        let row = |step: MeasuredStep| {
            let plan =
                step.plan.resolve(topology, limits).map_err(|it| it.at(step.place.clone()))?;
            Ok(Row { machine: differences(&step, topology)?, step, plan })
        };
        let rows: Vec<Row> = steps.into_iter().map(row).collect::<Result<_>>()?;
        let of_plans = rows.iter().flat_map(|row| &row.plan.warnings);
        warnings.extend(BTreeSet::from_iter(of_plans).into_iter().cloned());
        let gpus = u64::from(topology.gpus_per_node()?);
        if rows.iter().any(|row| row.step.gpus_per_node > Some(gpus)) {
            warnings.push(format!("a gpus_per_node above the topology's {gpus} is not applied"));
        }
        let differences = rows.iter().flat_map(|row| &row.machine);
        let mut changes: Vec<_> =
            differences.map(|(key, value)| format!("{key}={value}")).collect();
        changes.sort_unstable();
        changes.dedup();
        warnings.extend((!changes.is_empty()).then(|| {
            format!("rows that describe their machine change the topology: {}", changes.join(", "))
        }));
        if rows.iter().any(|row| !row.step.plan.given().iter().any(|it| it.name == "global-batch"))
        {
            warnings
                .push("a row without global_batch is taken to have about 4 million tokens".into());
        }
        Ok(Some(Self { files, limits, rows, left_out, warnings }))
    }

    pub(in crate::study) fn validate(
        self,
        topology: &Topology,
        progress: &Progress,
    ) -> Result<ValidateAnswer> {
        let points = self.points(topology, &self.times(topology, progress)?)?;
        let title = format!("training steps against {}", topology.origin());
        let validation =
            Validation { rows_left_out: self.left_out, ..Validation::new(title, points) };
        Ok(ValidateAnswer { validation, warnings: self.warnings })
    }

    pub(in crate::study) fn calibrate(
        self,
        start: &Topology,
        progress: &Progress,
    ) -> Result<CalibrateAnswer> {
        let gpu = start.compute()?;
        let starts = [gpu.efficiency, gpu.memory_efficiency];
        let parameters = [0, 1]
            .map(|it| Parameter::new(FITTED[it].0, starts[it], FITTED[it].1).within(0.02, 1.0));
        let measured: Vec<f64> = self.rows.iter().map(|row| row.step.time.as_ns()).collect();
        let times = |values: [f64; 2]| self.times(&with_values(start, values)?, progress);
        let (mut values, mut estimates, mut held_out) = (starts, Vec::new(), None);
        for _ in 0..MOST_ROUNDS {
            // Lowering a value to 80 % raises its inverse by a quarter.
            let [first, second] = values;
            let (base, slower) =
                (times(values)?, [times([0.8 * first, second])?, times([first, 0.8 * second])?]);
            let mut problem = Problem::new(&parameters, &measured, |tried: &[f64]| {
                let change = |it: usize, row: usize| {
                    (slower[it][row] - base[row]) * (values[it] / tried[it] - 1.0) / 0.25
                };
                let time = |row: usize| (base[row] + change(0, row) + change(1, row)).max(1.0);
                Ok((0..base.len()).map(time).collect())
            });
            (problem.loss_scale, problem.most_evaluations) = (LOSS_SCALE, 1000);
            let fit = problem.solve()?;
            let folds: Vec<usize> = (0..measured.len()).map(|row| row % 10).collect();
            held_out =
                (folds.len() > 2).then(|| problem.cross_validate(&fit, &folds)).transpose()?;
            drop(problem);
            let is_settled = (0..2).all(|it| (fit.values[it] / values[it] - 1.0).abs() < SETTLED);
            (values, estimates) = ([fit.values[0], fit.values[1]], fit.estimates);
            if is_settled {
                break;
            }
        }

        let mut topology = with_values(start, values)?;
        let predicted = self.times(&topology, progress)?;
        let misses = held_out.as_ref().unwrap_or(&predicted).iter().zip(&measured);
        let [usual] = quantiles(misses.map(|(it, real)| (it / real).max(real / it) - 1.0), [0.8]);
        let uncertainty = significant(usual.clamp(LEAST_UNCERTAINTY, 1.0), 2);
        topology.set_noted(
            "gpu.compute.uncertainty",
            &uncertainty,
            "estimate: after a fit to steps",
        )?;
        let is_shared = |change: &&_| self.rows.iter().all(|row| row.machine.contains(change));
        for (key, value) in self.rows[0].machine.iter().filter(is_shared) {
            topology.set_noted(key, value, "rating: as the measured steps state")?;
        }
        let mut points = self.points(&topology, &predicted)?;
        for (point, &time) in points.iter_mut().zip(held_out.iter().flatten()) {
            point.held_out = Some(Time::from_ns_f64(time));
        }
        let mut calibration = Calibration {
            warnings: self.warnings,
            ..Calibration::new(topology, estimates, points)
        };
        calibration.warnings.extend((values[0] > 0.99).then(|| {
            "these steps need the GPU's whole rating; check their dtype, recompute and batch"
                .to_owned()
        }));
        let paths = self.files.paths.iter().map(|path| path.display().to_string());
        let mut answer = calibration.into_answer(paths.collect())?;
        answer.fitted.rows_left_out = self.left_out;
        Ok(answer)
    }

    /// The nanoseconds of each row's step.
    fn times(&self, topology: &Topology, progress: &Progress) -> Result<Vec<f64>> {
        let count = progress.counter(self.rows.len() as u64, "steps");
        let time = |row: &Row| {
            let mut request = TrainRequest::new(Default::default(), topology.clone());
            (request.collective, request.limits) = (self.files.options.clone(), *self.limits);
            request.topology.set_all(row.machine.iter().cloned())?;
            let outcome = PreparedRun::new(&request.run_of(&row.plan))?.simulation().run()?;
            count();
            Result::<_>::Ok(outcome.makespan().as_ns())
        };
        let placed = |row: &Row| time(row).map_err(|error| error.at(row.step.place.clone()));
        self.rows.par_iter().map(placed).collect::<Vec<_>>().into_iter().collect()
    }

    fn points(&self, topology: &Topology, predicted: &[f64]) -> Result<Vec<Point>> {
        let width = 1.0 + topology.compute()?.uncertainty;
        let point = |(Row { step, plan, .. }, &time): (&Row, &f64)| {
            let &TrainingPlan { gpus, tp, pp, micro_batch, .. } = plan;
            let layout = || format!("{gpus} GPUs, tp {tp}, pp {pp}, micro-batch {micro_batch}");
            Point::new(step.id.clone().unwrap_or_else(layout), step.time, Time::from_ns_f64(time))
                .with("low_ns", (time / width).round())
                .with("high_ns", (time * width).round())
                .with("memory_bytes", plan.memory().total().0)
        };
        Ok(self.rows.iter().zip(predicted).map(point).collect())
    }
}

fn with_values(start: &Topology, values: [f64; 2]) -> Result<Topology> {
    let mut topology = start.clone();
    for ((key, _), value) in FITTED.into_iter().zip(values) {
        topology.set_noted(key, &significant(value, 4), "measurement: from training steps")?;
    }
    Ok(topology)
}

/// The settings that give `topology` the GPUs and NICs that a row states.
fn differences(step: &MeasuredStep, topology: &Topology) -> Result<Vec<(&'static str, String)>> {
    let gpus = u64::from(topology.gpus_per_node()?);
    let nics = topology.get::<u64>("node.nics").unwrap_or(gpus);
    let rate = topology.get::<crate::base::units::Rate>("network.bandwidth");
    let is_other_rate = |&stated: &u64| {
        rate.is_some_and(|it| (8.0 * it.gigabytes_per_second()).round() != stated as f64)
    };
    let settings = [
        ("ranks-per-node", step.gpus_per_node.filter(|&it| it < gpus).map(|it| it.to_string())),
        ("node.nics", step.nics_per_node.filter(|&it| it != nics).map(|it| it.to_string())),
        ("network.bandwidth", step.nic_gbps.filter(is_other_rate).map(|it| format!("{it}Gb/s"))),
    ];
    Ok(settings.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}
