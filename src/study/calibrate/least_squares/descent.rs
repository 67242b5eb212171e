//! Levenberg-Marquardt steps on reweighted rows, within bounds.
//!
//! Every evaluation is a simulation, so derivatives are taken only when a step has failed, and are
//! carried along by Broyden's secant update in between.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::Problem;
use crate::Result;
use crate::base::call::stop_if_cancelled;

/// Far above the rounding of times, and small enough for a derivative.
const DIFFERENCE_STEP: f64 = 0.01;
/// A time grows at most in proportion to a parameter. A far steeper slope is a discontinuity, as
/// when the library switches algorithm, and is taken as zero.
const STEEPEST: f64 = 8.0;
const LONGEST_STEP: f64 = 1.0;
/// In units of log-probability.
const NEGLIGIBLE_GAIN: f64 = 0.005;
/// The Jacobian is not computed again within this distance.
const NEGLIGIBLE_DISTANCE: f64 = 0.03;

/// A point in the space of the parameters' logarithms, with the model around it.
#[derive(Clone, Debug)]
pub(super) struct Position {
    pub(super) logarithms: DVector<f64>,
    /// `ln(predicted / measured)` for each row.
    pub(super) residuals: DVector<f64>,
    jacobian: DMatrix<f64>,
    differentiated_at: DVector<f64>,
}

/// A problem with a weight for each row.
pub(super) struct Descent<'a> {
    problem: &'a Problem<'a>,
    weights: DVector<f64>,
    prior_centres: DVector<f64>,
    prior_precisions: DMatrix<f64>,
}

impl<'a> Descent<'a> {
    pub(super) fn new(problem: &'a Problem<'a>, weights: DVector<f64>) -> Self {
        let parameters = problem.parameters;
        let count = parameters.len();
        let covariance = DMatrix::from_fn(count, count, |row, column| match row == column {
            true => parameters[row].prior_variance(),
            false => parameters[row].shared_variance(&parameters[column]),
        });
        Self {
            problem,
            weights,
            prior_centres: DVector::from_fn(count, |at, _| parameters[at].start.ln()),
            prior_precisions: covariance.try_inverse().unwrap_or(DMatrix::zeros(count, count)),
        }
    }

    pub(super) fn position(&self, logarithms: DVector<f64>) -> Result<Position> {
        let residuals = self.residuals(&logarithms)?;
        let jacobian = self.jacobian(&logarithms, &residuals);
        Ok(Position { differentiated_at: logarithms.clone(), logarithms, residuals, jacobian })
    }

    /// Descends under a loss that is wide at first: far from the answer, a narrow one would take
    /// every row for an outlier.
    pub(super) fn anneal(&self, mut position: Position) -> Position {
        let mut budget = self.problem.most_evaluations;
        let mut scale = position.residuals.norm() / (position.residuals.len().max(1) as f64).sqrt();
        while scale > 2.0 * self.problem.loss_scale {
            let mut share = budget / 3;
            budget -= share;
            position = self.descend(position, scale, &mut share);
            budget += share;
            scale /= 4.0;
        }
        self.descend(position, self.problem.loss_scale, &mut budget)
    }

    /// Descends from near the answer.
    pub(super) fn resume(&self, position: Position) -> Position {
        self.descend(position, self.problem.loss_scale, &mut (self.problem.most_evaluations / 8))
    }

    pub(super) fn cost(&self, position: &Position) -> f64 {
        self.cost_at(&position.logarithms, &position.residuals, self.problem.loss_scale)
    }

    /// Standard deviations of the logarithms, from the curvature of the cost.
    pub(super) fn uncertainties(&self, position: &Position) -> Vec<f64> {
        let weights = self.reweighted(&position.residuals, self.problem.loss_scale);
        let covariance = self.curvature(&position.jacobian, &weights).try_inverse();
        let variances = covariance.map_or_else(
            || self.prior_precisions.diagonal().map(f64::recip),
            |matrix| matrix.diagonal(),
        );
        variances.iter().map(|variance| variance.sqrt()).collect()
    }

    fn descend(&self, mut here: Position, scale: f64, budget: &mut usize) -> Position {
        let mut damping = 1.0;
        let mut failures = 0;
        while *budget > 0 {
            stop_if_cancelled();
            let cost = self.cost_at(&here.logarithms, &here.residuals, scale);
            let step = self.step(&here, scale, damping);
            let target = &here.logarithms + &step;
            let expected = &here.residuals + &here.jacobian * &step;
            let promised = cost - self.cost_at(&target, &expected, scale);
            let stalled = promised < NEGLIGIBLE_GAIN;
            if stalled || failures >= 2 {
                let moved = (&here.logarithms - &here.differentiated_at).amax();
                if moved > NEGLIGIBLE_DISTANCE && *budget > step.len() {
                    *budget -= step.len();
                    here.jacobian = self.jacobian(&here.logarithms, &here.residuals);
                    here.differentiated_at = here.logarithms.clone();
                    (damping, failures) = (damping.min(16.0), 0);
                    continue;
                } else if stalled {
                    break;
                }
            }
            *budget -= 1;
            match self.residuals(&target) {
                Ok(residuals) if self.cost_at(&target, &residuals, scale) < cost => {
                    here.jacobian +=
                        (&residuals - expected) * step.transpose() / step.norm_squared();
                    (here.logarithms, here.residuals) = (target, residuals);
                    (damping, failures) = (damping / 3.0, 0);
                }
                _ => (damping, failures) = (damping.max(2.0) * 8.0, failures + 1),
            }
        }
        here
    }

    /// The step that is best if the model is linear. Rows are reweighted several times, since that
    /// costs no evaluation.
    fn step(&self, here: &Position, scale: f64, damping: f64) -> DVector<f64> {
        const REWEIGHTINGS: usize = 6;
        let mut step = DVector::zeros(here.logarithms.len());
        for _ in 0..REWEIGHTINGS {
            let residuals = &here.residuals + &here.jacobian * &step;
            let weights = self.reweighted(&residuals, scale);
            let from_prior = &here.logarithms + &step - &self.prior_centres;
            let mut gradient = here.jacobian.tr_mul(&weights.component_mul(&residuals))
                + &self.prior_precisions * from_prior
                + &step * damping;
            let mut curvature = self.curvature(&here.jacobian, &weights);
            for at in 0..step.len() {
                let downhill = step[at] - 1e-9 * gradient[at].signum();
                if self.bounded(here, at, downhill) != downhill {
                    curvature.row_mut(at).fill(0.0);
                    curvature.column_mut(at).fill(0.0);
                    (curvature[(at, at)], gradient[at]) = (1.0, 0.0);
                }
                curvature[(at, at)] += damping;
            }
            let Some(factors) = curvature.cholesky() else { break };
            step -= factors.solve(&gradient);
            step *= (LONGEST_STEP / step.amax()).min(1.0);
            step = step.map_with_location(|at, _, length| self.bounded(here, at, length));
        }
        step
    }

    /// As much of a step of parameter `at` as its bounds allow.
    fn bounded(&self, here: &Position, at: usize, length: f64) -> f64 {
        let (parameter, from) = (&self.problem.parameters[at], here.logarithms[at]);
        length.clamp(parameter.least.ln() - from, parameter.most.ln() - from)
    }

    fn cost_at(&self, logarithms: &DVector<f64>, residuals: &DVector<f64>, scale: f64) -> f64 {
        let losses = residuals.map(|residual| (residual / scale).powi(2).ln_1p());
        let from_prior = logarithms - &self.prior_centres;
        self.weights.dot(&losses) + from_prior.dot(&(&self.prior_precisions * &from_prior)) / 2.0
    }

    /// The weights under which least squares has the gradient of the Cauchy loss.
    fn reweighted(&self, residuals: &DVector<f64>, scale: f64) -> DVector<f64> {
        let slope = |weight: f64, residual: f64| 2.0 * weight / (scale.powi(2) + residual.powi(2));
        self.weights.zip_map(residuals, slope)
    }

    fn curvature(&self, jacobian: &DMatrix<f64>, weights: &DVector<f64>) -> DMatrix<f64> {
        // Most of a fit's time goes here, so only one triangle is worked out, and on plain slices.
        let columns: Vec<&[f64]> = jacobian.as_slice().chunks(weights.len().max(1)).collect();
        let mut curvature = self.prior_precisions.clone();
        for (one, column) in columns.iter().enumerate() {
            let weighted: Vec<f64> =
                column.iter().zip(weights.as_slice()).map(|(a, b)| a * b).collect();
            for (other, column) in columns[..=one].iter().enumerate() {
                curvature[(one, other)] += dot(&weighted, column);
                curvature[(other, one)] = curvature[(one, other)];
            }
        }
        curvature
    }

    fn residuals(&self, logarithms: &DVector<f64>) -> Result<DVector<f64>> {
        let predicted = (self.problem.model)(logarithms.map(f64::exp).as_slice())?;
        let rows = predicted.iter().zip(self.problem.measured);
        let residual = |(predicted, measured): (&f64, &f64)| {
            (predicted / measured).max(f64::EPSILON).min(f64::EPSILON.recip()).ln()
        };
        Ok(DVector::from_vec(rows.map(residual).collect()))
    }

    /// A parameter that the model cannot take a step in counts as having no effect.
    fn jacobian(&self, logarithms: &DVector<f64>, residuals: &DVector<f64>) -> DMatrix<f64> {
        let column = |at: usize| {
            let fits = logarithms[at] + DIFFERENCE_STEP <= self.problem.parameters[at].most.ln();
            let step = if fits { DIFFERENCE_STEP } else { -DIFFERENCE_STEP };
            let mut moved = logarithms.clone();
            moved[at] += step;
            let changed = self.residuals(&moved).unwrap_or_else(|_| residuals.clone());
            ((changed - residuals) / step)
                .map(|slope| if slope.abs() > STEEPEST { 0.0 } else { slope })
        };
        let columns: Vec<DVector<f64>> =
            (0..logarithms.len()).into_par_iter().map(column).collect();
        DMatrix::from_fn(residuals.len(), columns.len(), |row, at| columns[at][row])
    }
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}
