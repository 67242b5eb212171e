//! The slope of a function that is costly to evaluate, and where it crosses a level.
//!
//! The function is a makespan, so each value takes a whole simulation.
//! A makespan is piecewise linear in a latency or a cost per byte, with a jump wherever two events
//! change places. Secants hit a linear piece at once, and bisection deals with the rest.

/// How closely a crossing is found, as a share of the rise or of the argument.
const PRECISION: f64 = 5e-3;
/// A secant aims this share of the rise below the level, so that rounding leaves it within.
const AIM: f64 = 5e-4;
const MOST_EVALUATIONS: usize = 40;

/// A function for arguments from zero up, with the values that are known so far.
pub(super) struct Curve<F> {
    evaluate: F,
    /// By rising argument, from zero.
    samples: Vec<(f64, f64)>,
    /// Arguments are multiples of this.
    grain: f64,
}

impl<F: Fn(f64) -> f64> Curve<F> {
    pub(super) fn new(at_zero: f64, grain: f64, evaluate: F) -> Self {
        Self { evaluate, samples: vec![(0.0, at_zero)], grain }
    }

    /// Adds a value that was worked out elsewhere.
    pub(super) fn with_sample(mut self, argument: f64, value: f64) -> Self {
        let index = self.samples.partition_point(|sample| sample.0 < argument);
        self.samples.insert(index, (argument, value));
        self
    }

    /// The slope just above zero: one that two stretches of length `step` agree on, so that a jump
    /// in one of them is not taken for it. Longer steps follow if there is none.
    pub(super) fn slope(&mut self, step: f64) -> Option<f64> {
        let agree = |a: f64, b: f64| (a - b).abs() <= 0.02 * a.abs().max(b.abs());
        for step in [step, 8.0 * step, 64.0 * step] {
            let mut slopes: Vec<f64> = Vec::new();
            for start in [0.0, step, 2.0 * step] {
                let slope = (self.at(start + step) - self.at(start)) / step;
                if let Some(&earlier) = slopes.iter().find(|&&earlier| agree(earlier, slope)) {
                    return Some(earlier);
                }
                slopes.push(slope);
            }
        }
        None
    }

    /// The mean slope from zero to `argument`.
    pub(super) fn mean_slope(&mut self, argument: f64) -> f64 {
        (self.at(argument) - self.at(0.0)) / argument
    }

    /// The largest argument that was found to keep the function within `rise` of its start, below
    /// one that does not. `None` if it stays within that as far as `limit`.
    pub(super) fn crossing(&mut self, rise: f64, limit: f64) -> Option<f64> {
        let level = self.samples[0].1 + rise;
        for round in 0..MOST_EVALUATIONS {
            let ((low, value), high) = self.bracket(level);
            let is_narrow = high.is_some_and(|high| high - low <= self.grain.max(PRECISION * low));
            if is_narrow || level - value < PRECISION * rise {
                break;
            }
            let secant = self.secant(level - AIM * rise).filter(|&next| next > low);
            let next = match (high, secant) {
                (None, _) if low >= limit => return None,
                (None, secant) => {
                    secant.unwrap_or(limit).clamp(low + self.grain, limit.max(low + self.grain))
                }
                (Some(high), Some(secant)) if secant < high && round % 3 != 2 => {
                    secant.max(low + self.grain).min(high - self.grain)
                }
                (Some(high), _) if high > 4.0 * low && low > 0.0 => (low * high).sqrt(),
                (Some(high), _) => low.midpoint(high),
            };
            self.at(next);
        }
        Some(self.bracket(level).0.0)
    }

    /// The last sample before the first that is above `level`, and the argument of that one.
    fn bracket(&self, level: f64) -> ((f64, f64), Option<f64>) {
        let within = self.samples.iter().take_while(|&&(_, value)| value <= level).count();
        (self.samples[within.max(1) - 1], self.samples.get(within).map(|&(argument, _)| argument))
    }

    /// Where the line through the two samples nearest to `level` reaches it. Samples that have not
    /// risen yet say nothing of the piece that does.
    fn secant(&self, level: f64) -> Option<f64> {
        let start = self.samples[0].1;
        let risen = self.samples.iter().filter(|&&(_, value)| value > start);
        let mut nearest: Vec<(f64, f64)> = risen.copied().collect();
        nearest.sort_by(|a, b| (a.1 - level).abs().total_cmp(&(b.1 - level).abs()));
        let &[(x0, y0), (x1, y1)] = nearest.first_chunk()?;
        Some(x0 + (level - y0) * (x1 - x0) / (y1 - y0)).filter(|argument| argument.is_finite())
    }

    fn at(&mut self, argument: f64) -> f64 {
        let argument = (argument / self.grain).round() * self.grain;
        match self.samples.binary_search_by(|sample| sample.0.total_cmp(&argument)) {
            Ok(index) => self.samples[index].1,
            Err(index) => {
                let value = (self.evaluate)(argument);
                self.samples.insert(index, (argument, value));
                value
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn curve(function: fn(f64) -> f64) -> Curve<impl Fn(f64) -> f64> {
        Curve::new(function(0.0), 1.0, function)
    }

    #[test]
    fn a_line_takes_two_runs_for_its_slope_and_one_for_a_crossing() {
        let mut line = curve(|x| 1e6 + 4.0 * x);
        assert_eq!(line.slope(10.0), Some(4.0));
        assert!((9990.0..=10_000.0).contains(&line.crossing(4e4, 1e7).unwrap()));
        assert_eq!(line.samples.len(), 1 + 3);
    }

    #[test]
    fn slack_is_used_up_before_the_rise_begins() {
        let mut stick = curve(|x| (3.0 * x).max(1e6));
        assert_eq!(stick.slope(10.0), Some(0.0));
        let crossing = stick.crossing(2e4, 1e7).unwrap();
        assert!((339_660.0..=340_000.0).contains(&crossing), "{crossing}");
    }

    #[test]
    fn a_jump_is_no_slope_but_it_is_a_crossing() {
        let mut step = curve(|x| 1e6 + 2.0 * x + if x > 3.0 { 5e4 } else { 0.0 });
        assert_eq!(step.slope(10.0), Some(2.0));
        assert_eq!(step.crossing(1e4, 1e7), Some(3.0));
    }

    #[test]
    fn a_function_that_is_all_jumps_has_no_slope() {
        assert_eq!(curve(|x| 1e6 + 1e4 * (x * x).sin()).slope(10.0), None);
    }

    #[test]
    fn a_constant_never_crosses() {
        assert_eq!(curve(|_| 5.0).crossing(1.0, 1e7), None);
    }
}
