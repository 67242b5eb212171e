//! The time of a collective on a machine, as nccl-tests would report it.
