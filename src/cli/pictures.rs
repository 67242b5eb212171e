//! The flags that draw a run.
