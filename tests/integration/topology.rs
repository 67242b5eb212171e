//! Topology files, presets and placement.
