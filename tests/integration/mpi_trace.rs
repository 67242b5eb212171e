//! MPI traces.
