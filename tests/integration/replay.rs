//! Call logs.
