//! Halo exchanges.
