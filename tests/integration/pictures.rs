//! Plots and traces.
