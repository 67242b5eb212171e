//! A timeline for Perfetto.
