//! Axes: their range, their ticks and how these read.

use std::ops::Range;

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint, Ranged};
use plotters::coord::types::RangedCoordf64;

use crate::Bytes;
use crate::base::units::significant;

/// What an axis's numbers mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    /// Printed as they are; the label names the unit.
    Plain,
    /// Whole numbers, such as ranks.
    Count,
    Bytes,
    /// Nanoseconds, printed in a unit that suits them.
    Time,
    /// Fractions, printed as percentages.
    Percent,
}

impl Unit {
    /// A value with its unit.
    pub(crate) fn format(self, value: f64) -> String {
        match self {
            Self::Plain | Self::Count => significant(value, 6),
            Self::Bytes => Bytes(value as u64).to_string(),
            Self::Percent => format!("{} %", significant(value * 100.0, 3)),
            Self::Time => {
                let (unit, scale) = time_unit(value);
                format!("{} {unit}", significant(value / scale, 4))
            }
        }
    }
}

fn time_unit(nanoseconds: f64) -> (&'static str, f64) {
    let units = [("s", 1e9), ("ms", 1e6), ("µs", 1e3)];
    units.into_iter().find(|&(_, scale)| nanoseconds.abs() >= scale).unwrap_or(("ns", 1.0))
}

#[derive(Clone, Debug)]
enum Spacing {
    Linear,
    Logarithmic,
    /// Name `i` stands at the value `i`.
    Named(Vec<String>),
}

/// What is measured along one side of a chart.
#[derive(Clone, Debug)]
pub(crate) struct Axis {
    label: String,
    pub(super) unit: Unit,
    spacing: Spacing,
    /// The least and the greatest value to show.
    range: Option<(f64, f64)>,
    /// The share of the range that is left free beyond each end, other than at zero.
    margin: f64,
    reversed: bool,
    pub(super) has_grid: bool,
}

impl Axis {
    /// Shows zero and the data.
    pub(crate) fn linear(label: impl Into<String>, unit: Unit) -> Self {
        let (label, spacing, range) = (label.into(), Spacing::Linear, Some((0.0, 0.0)));
        Self { label, unit, spacing, range, margin: 0.04, reversed: false, has_grid: true }
    }

    /// Shows the data that is above zero.
    pub(crate) fn log(label: impl Into<String>, unit: Unit) -> Self {
        Self { spacing: Spacing::Logarithmic, range: None, ..Self::linear(label, unit) }
    }

    /// Name `i` stands at the value `i`.
    pub(crate) fn named(label: impl Into<String>, names: Vec<String>) -> Self {
        let last = names.len().max(1) as f64 - 0.5;
        let spacing = Spacing::Named(names);
        Self { spacing, ..Self::linear(label, Unit::Count) }.exactly(-0.5, last).without_grid()
    }

    /// Shows these values and nothing beyond.
    pub(crate) fn exactly(self, least: f64, greatest: f64) -> Self {
        Self { range: Some((least, greatest)), margin: 0.0, ..self }
    }

    /// Lets a linear axis start near its data instead of at zero.
    pub(crate) fn without_zero(self) -> Self {
        if matches!(self.spacing, Spacing::Linear) { Self { range: None, ..self } } else { self }
    }

    pub(crate) fn without_grid(self) -> Self {
        Self { has_grid: false, ..self }
    }

    /// Runs downwards, or leftwards.
    pub(crate) fn reversed(self) -> Self {
        Self { reversed: true, ..self }
    }

    /// Widens the range to take in `values`.
    pub(crate) fn including(mut self, values: impl IntoIterator<Item = f64>) -> Self {
        for value in values {
            if self.shows(value) {
                let (least, greatest) = self.range.unwrap_or((value, value));
                self.range = Some((least.min(value), greatest.max(value)));
            }
        }
        self
    }

    pub(super) fn shows(&self, value: f64) -> bool {
        value.is_finite() && (value > 0.0 || !self.is_logarithmic())
    }

    pub(super) fn is_named(&self) -> bool {
        matches!(self.spacing, Spacing::Named(_))
    }

    pub(super) fn names(&self) -> &[String] {
        if let Spacing::Named(names) = &self.spacing { names } else { &[] }
    }

    fn is_logarithmic(&self) -> bool {
        matches!(self.spacing, Spacing::Logarithmic)
    }

    /// The values at the two ends, margins included.
    fn ends(&self) -> (f64, f64) {
        let (least, greatest) = self.range.unwrap_or((1.0, 1.0));
        if self.is_logarithmic() {
            let margin = if greatest > least { (greatest / least).powf(self.margin) } else { 2.0 };
            return (least / margin, greatest * margin);
        }
        let margin = if greatest > least { (greatest - least) * self.margin } else { 1.0 };
        let start = if least < 0.0 { least - margin } else { (least - margin).max(0.0) };
        (start, greatest + margin)
    }

    /// How far along the axis `value` lies, from 0 to 1.
    pub(super) fn share(&self, value: f64) -> f64 {
        let (start, end) = self.ends();
        let share = match self.is_logarithmic() {
            true => (value / start).ln() / (end / start).ln(),
            false => (value - start) / (end - start),
        };
        if self.reversed { 1.0 - share } else { share }
    }

    /// The value that lies `share` of the way from the least to the greatest.
    pub(super) fn value(&self, share: f64) -> f64 {
        let (start, end) = self.ends();
        match self.is_logarithmic() {
            true => start * (end / start).powf(share),
            false => start + (end - start) * share,
        }
    }

    /// The label, with the unit if the ticks do not carry it.
    pub(super) fn title(&self) -> String {
        match (self.unit, &self.spacing) {
            (Unit::Time, Spacing::Linear) => {
                format!("{} ({})", self.label, time_unit(self.ends().1).0)
            }
            _ => self.label.clone(),
        }
    }

    /// At most `most` round values.
    pub(super) fn ticks(&self, most: usize) -> Vec<f64> {
        let (start, end) = self.ends();
        match &self.spacing {
            _ if most == 0 => Vec::new(),
            Spacing::Named(names) => {
                let step = names.len().div_ceil(most).max(1);
                (0..names.len()).step_by(step).map(|index| index as f64).collect()
            }
            Spacing::Logarithmic => logarithmic_ticks(self.unit, start, end, most),
            Spacing::Linear => linear_ticks(self.unit, start, end, most),
        }
    }

    pub(super) fn tick_text(&self, tick: f64) -> String {
        match (self.unit, &self.spacing) {
            (_, Spacing::Named(names)) => names[tick as usize].clone(),
            (Unit::Time, Spacing::Linear) => significant(tick / time_unit(self.ends().1).1, 9),
            _ => self.unit.format(tick),
        }
    }
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        start + (self.share(*value) * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        self.ticks(hint.max_num_points())
    }

    fn range(&self) -> Range<f64> {
        self.ends().0..self.ends().1
    }
}

fn linear_ticks(unit: Unit, start: f64, end: f64, most: usize) -> Vec<f64> {
    let mut ticks = if unit == Unit::Bytes {
        let step = ((end - start) / most as f64).log2().ceil().exp2();
        multiples(step, start, end).collect()
    } else {
        RangedCoordf64::from(start..end).key_points(most)
    };
    if matches!(unit, Unit::Count | Unit::Bytes) {
        ticks.retain(|tick| (tick - tick.round()).abs() < 1e-6);
        ticks.iter_mut().for_each(|tick| *tick = tick.round());
    }
    // Rounding leaves zero with a sign, or a little beside itself.
    let is_zero = |tick: f64| tick.abs() < 1e-9 * (end - start);
    ticks.into_iter().map(|tick| if is_zero(tick) { 0.0 } else { tick }).collect()
}

/// The densest set of round values that fits. Bytes step by powers of two that meet 1 KiB, 1 MiB.
fn logarithmic_ticks(unit: Unit, start: f64, end: f64, most: usize) -> Vec<f64> {
    let is_binary = matches!(unit, Unit::Bytes | Unit::Count);
    let (base, strides): (f64, &[f64]) = match is_binary {
        true => (2.0, &[1.0, 2.0, 5.0, 10.0, 20.0, 40.0]),
        false => (10.0, &[1.0, 2.0, 3.0, 6.0, 12.0, 60.0]),
    };
    let powers = |stride: f64| {
        let exponents = multiples(stride, start.log(base) - 1.0, end.log(base) + 1.0);
        exponents.map(move |exponent| base.powi(exponent as i32))
    };
    let thirds = powers(1.0).flat_map(|power| [power, 2.0 * power, 5.0 * power]);
    let mut candidates: Vec<Vec<f64>> = if is_binary { vec![] } else { vec![thirds.collect()] };
    candidates.extend(strides.iter().map(|&stride| powers(stride).collect()));
    let within = |tick: &f64| (start..=end).contains(tick) && (!is_binary || *tick >= 1.0);
    candidates.iter_mut().for_each(|ticks| ticks.retain(within));
    if candidates[0].len() < 3 {
        return linear_ticks(unit, start, end, most.min(6));
    }
    candidates.into_iter().find(|ticks| ticks.len() <= most).unwrap_or_default()
}

fn multiples(step: f64, start: f64, end: f64) -> impl Iterator<Item = f64> {
    ((start / step).ceil() as i64..=(end / step).floor() as i64).map(move |n| n as f64 * step)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(axis: &Axis, most: usize) -> Vec<String> {
        axis.ticks(most).into_iter().map(|tick| axis.tick_text(tick)).collect()
    }

    #[test]
    fn byte_ticks_meet_the_binary_prefixes() {
        let sizes = Axis::log("size", Unit::Bytes).including([8.0, 2f64.powi(33)]);
        assert_eq!(texts(&sizes, 8), ["32 B", "1 KiB", "32 KiB", "1 MiB", "32 MiB", "1 GiB"]);
    }

    #[test]
    fn times_take_a_fitting_unit() {
        let linear = Axis::linear("time", Unit::Time).including([3e6]);
        assert_eq!(linear.title(), "time (ms)");
        assert_eq!(texts(&linear, 4), ["0", "1", "2", "3"]);
        let log = Axis::log("time", Unit::Time).including([0.0, 100.0, 1e5]);
        assert_eq!(texts(&log, 5), ["100 ns", "1 µs", "10 µs", "100 µs"]);
    }

    #[test]
    fn two_ranks_have_a_tick_each() {
        assert_eq!(texts(&Axis::linear("rank", Unit::Count).exactly(-0.5, 1.5), 13), ["0", "1"]);
    }

    #[test]
    fn one_value_or_none_still_has_a_range() {
        for axis in [Axis::log("", Unit::Plain), Axis::linear("", Unit::Plain).without_zero()] {
            assert!(!axis.ticks(5).is_empty());
            assert!((axis.including([7.0]).share(7.0) - 0.5).abs() < 1e-9);
        }
    }
}
