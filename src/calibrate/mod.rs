//! Fits a topology to measurements, and scores it against them.
