//! MSCCL and MSCCL++ files.
