//! Readers of benchmark output.
