//! Collectives and their prediction.
