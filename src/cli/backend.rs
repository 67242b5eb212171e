//! The flags that choose a backend, and what `validate` and `calibrate` do with one.
