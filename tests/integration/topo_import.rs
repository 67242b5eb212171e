//! NCCL topology files.
