//! Fits a topology to measurements, and scores it against them.

pub(crate) mod collectives;
pub(crate) mod least_squares;
pub(crate) mod point_to_point;
pub(crate) mod score;

use least_squares::Estimate;
use score::Point;

use crate::Topology;

/// What a fit gives.
#[derive(Clone, Debug)]
pub(crate) struct Calibration {
    pub(crate) topology: Topology,
    pub(crate) estimates: Vec<Estimate>,
    /// The measurements, beside what the fitted topology predicts.
    pub(crate) points: Vec<Point>,
    /// What the values describe and where they come from; kept in the topology's file.
    pub(crate) notes: Vec<String>,
}
