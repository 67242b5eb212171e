//! Benchmark logs and fits to them.
