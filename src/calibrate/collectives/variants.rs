//! What a log does not say, and no smooth fit can find: settings of the library, and other NICs.
//!
//! Each is fitted in turn, and kept only if it explains the rows far better.

use super::{Choice, Data, Trial};
use crate::topology::Gpu;
use crate::units::Rate;
use crate::{Result, Topology};

/// By how much a variant must lower the cost, which is a negative log-probability.
const CLEAR_GAIN: f64 = 4.0;

/// Changes to a topology, and what they say about the machine.
struct Variant {
    settings: Vec<(&'static str, String)>,
    meaning: String,
}

fn flipped(key: &'static str, now: bool, what: &str) -> Option<Variant> {
    let state = if now { "off" } else { "on" };
    Some(Variant { settings: vec![(key, (!now).to_string())], meaning: format!("{what} {state}") })
}

/// NICs of another generation, with the PCIe that they need.
fn other_nics(topology: &Topology, factor: f64) -> Option<Variant> {
    let scaled = |key| Some((key, topology.get::<Rate>(key)?.scaled(factor).to_string()));
    let network = scaled("class.network.bandwidth")?;
    let meaning = format!("NICs of {}", network.1);
    let pcie = scaled("class.pcie.bandwidth").filter(|_| factor > 1.0);
    Some(Variant { settings: [network].into_iter().chain(pcie).collect(), meaning })
}

/// Faster NICs if the largest call across nodes beats the fit, and slower ones if they are idle.
fn suggested_nics(Choice { trial, fit, .. }: &Choice<'_>) -> Option<Variant> {
    let across_nodes = trial.rows.iter().zip(&fit.predicted).filter(|(row, _)| row.nodes > 1);
    let (largest, predicted) = across_nodes.max_by_key(|(row, _)| row.bytes)?;
    let used = fit.estimates.iter().find(|value| value.name == "gpu.network_efficiency")?.value;
    let needed = used * predicted / largest.measured.as_ns();
    let factor = (needed / 1.1).log2().ceil().exp2();
    other_nics(&trial.topology, factor).filter(|_| factor != 1.0)
}

const VARIANTS: [fn(&Choice<'_>, &Gpu) -> Option<Variant>; 4] = [
    |best, _| suggested_nics(best),
    |_, gpu| flipped("gpu.nvls.enabled", gpu.nvls.enabled, "NVLS"),
    |_, gpu| flipped("gpu.ll128_over_network", gpu.ll128_over_network, "LL128 over the network"),
    |_, gpu| flipped("gpu.long_ll_transfers", gpu.long_ll_transfers, "long LL transfers"),
];

pub(super) fn best<'a>(start: &Topology, data: &Data<'a>) -> Result<Choice<'a>> {
    let trial = Trial::new(start.clone(), data)?;
    let fit = trial.with_problem(|problem| problem.solve())?;
    let mut best = Choice { trial, fit, notes: Vec::new() };
    for variant in VARIANTS {
        let mut topology = best.trial.topology.clone();
        let Some(Variant { settings, meaning }) = variant(&best, start.gpu()) else { continue };
        for (key, value) in settings {
            topology.set_noted(key, &value, "estimate: this fits the measurements far better")?;
        }
        let (trial, gpu) = (Trial::new(topology, data)?, start.gpu());
        if trial.nanoseconds(gpu) == best.trial.nanoseconds(gpu) {
            continue;
        }
        let fit = trial.with_problem(|problem| problem.solve())?;
        if fit.cost < best.fit.cost - CLEAR_GAIN {
            best.notes.push(format!("The rows fit far better with {meaning}, so that is assumed."));
            best = Choice { trial, fit, notes: best.notes };
        }
    }
    Ok(best)
}
