//! Repeated runs under noise.

use crate::engine::Simulation;
use crate::engine::noise::{Noise, NoiseOptions, Spread};
use crate::report::progress_bar;
use crate::{Limits, Result};

/// The noise of the run to report in full: the only one, or the median of several.
#[derive(Debug, Default)]
pub(super) struct Chosen {
    /// `None` without noise.
    pub(super) noise: Option<Noise>,
    /// `None` for a single run.
    pub(super) spread: Option<Spread>,
}

/// Repeats `simulation` as often as `options` ask.
pub(super) fn choose(
    options: &NoiseOptions,
    simulation: Simulation<'_>,
    seed: u64,
    limits: &Limits,
) -> Result<Chosen> {
    let Some(model) = options.model(limits)? else { return Ok(Chosen::default()) };
    let repeat = || {
        let bar = progress_bar(model.runs().into(), "runs");
        model.makespans(simulation, seed, || bar.inc(1)).map(Spread::of)
    };
    let spread = (model.runs() > 1).then(repeat).transpose()?;
    let repetition = spread.as_ref().map_or(0, Spread::median_run);
    let noise = model.draw(simulation.schedule.ranks(), seed, repetition)?;
    Ok(Chosen { noise: Some(noise), spread })
}
