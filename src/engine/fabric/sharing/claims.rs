//! Divides one link among its flows: first its capacity, and then its backlog.

use std::hint::select_unpredictable;

use super::flow::{FlowId, OWN_LIMIT, at_most};
use super::links::{LinkState, lesser};
use crate::base::ids::Link;

/// What a flow asks of the link that is being revised, and then what it is granted.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub(super) flow: FlowId,
    pub(super) weight: f64,
    /// All the flow's bytes.
    pub(super) size: f64,
    pub(super) old_rate: f64,
    pub(super) old_bottleneck: Link,
    pub(super) rate: f64,
    /// What sets `rate`.
    pub(super) bottleneck: Link,
    /// The bytes that the flow moves at once, or gives back if negative.
    pub(super) gain: f64,
}

impl Claim {
    #[inline]
    pub(super) fn cut_to(&mut self, level: f64, link: Link) {
        // In a tie a flow stays with its link, or two links could pass it to and fro for ever.
        let wins_ties = (self.old_bottleneck == link) & (self.bottleneck != OWN_LIMIT);
        let is_cut = !at_most(self.rate, level) | (wins_ties & at_most(level, self.rate));
        (self.rate, self.bottleneck) =
            select_unpredictable(is_cut, (level, link), (self.rate, self.bottleneck));
    }

    #[inline]
    pub(super) fn changes_its_flow(&self) -> bool {
        (self.rate != self.old_rate) | (self.bottleneck != self.old_bottleneck) | (self.gain != 0.0)
    }
}

/// The highest rate to which the claims can be cut and fit `capacity`; infinity if all fit uncut.
///
/// This is Newton's method on the load, which is concave and piecewise linear in the level. So the
/// first step from any `guess` lands at or below the answer, and later ones rise to it.
pub(super) fn filling_level(capacity: f64, claims: &[Claim], guess: f64) -> f64 {
    let (mut level, mut is_guess) = if guess.is_finite() { (guess, true) } else { (0.0, false) };
    loop {
        let (mut room, mut cut_weight) = (capacity, 0.0);
        let (mut highest_met, mut lowest_cut) = (0.0, f64::INFINITY);
        for &Claim { rate, weight, .. } in claims {
            let (met, cut) = select_unpredictable(rate <= level, (rate, 0.0), (0.0, weight));
            room -= met * weight;
            cut_weight += cut;
            highest_met = if met > highest_met { met } else { highest_met };
            lowest_cut = lesser(select_unpredictable(rate <= level, lowest_cut, rate), lowest_cut);
        }
        if cut_weight == 0.0 && (room >= 0.0 || !is_guess) {
            return f64::INFINITY;
        }
        let next = room / cut_weight;
        if next <= lowest_cut && (next >= highest_met || !is_guess) {
            return if is_guess { next } else { next.max(level) };
        }
        (level, is_guess) = (next.max(0.0), false);
    }
}

/// Sets the gains that work off the backlog of `link`, as it was before the revision. Returns what
/// is left of it, which is never above zero.
pub(super) fn repay(link: &LinkState, tolerance: f64, claims: &mut [Claim]) -> f64 {
    // The new rates count from as long ago as the imbalance takes to cause the backlog. After a
    // single start or end, that gives the exact result.
    let has_cause = link.backlog * link.excess > 0.0;
    let backdated = if has_cause { link.backlog / link.excess } else { 0.0 };
    let (mut backlog, mut all_bytes) = (link.backlog, 0.0);
    for claim in claims.iter_mut() {
        // Much of the backlog can be older than a small flow.
        let (gain, most) =
            ((claim.rate - claim.old_rate) * backdated, 2.0 * tolerance * claim.size);
        claim.gain = -lesser(-lesser(gain, most), most);
        backlog += claim.gain * claim.weight;
        all_bytes += claim.size * claim.weight;
    }
    if backlog > link.capacity {
        let part = backlog / all_bytes;
        claims.iter_mut().for_each(|claim| claim.gain -= part * claim.size);
    }
    lesser(backlog, 0.0)
}
