//! What a log does not say, and no smooth fit can find: settings of the library, and other NICs.
//!
//! Each is fitted in turn, and kept only if it explains the rows far better.

use super::{Choice, Data, Trial};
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

const VARIANTS: [fn(&Topology) -> Option<Variant>; 5] = [
    |topology| other_nics(topology, 2.0),
    |topology| other_nics(topology, 0.5),
    |topology| other_nics(topology, 0.5),
    |topology| flipped("gpu.nvls.enabled", topology.gpu().nvls.enabled, "NVLS"),
    |topology| {
        let now = topology.gpu().ll128_over_network;
        flipped("gpu.ll128_over_network", now, "LL128 over the network")
    },
];

pub(super) fn best<'a>(start: &Topology, data: &Data<'a>) -> Result<Choice<'a>> {
    let trial = Trial::new(start.clone(), data)?;
    let fit = trial.with_problem(|problem| problem.solve())?;
    let mut best = Choice { trial, fit, notes: Vec::new() };
    for variant in VARIANTS {
        let mut topology = best.trial.topology.clone();
        let Some(Variant { settings, meaning }) = variant(&topology) else { continue };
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
