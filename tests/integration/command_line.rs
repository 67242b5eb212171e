//! Flags, output and exit status.
