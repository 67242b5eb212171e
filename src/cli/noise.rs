//! The flags that add noise.
