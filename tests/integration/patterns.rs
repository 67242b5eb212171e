//! Schedgen's patterns.
