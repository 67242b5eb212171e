//! Sweeps on a real Slurm cluster.
