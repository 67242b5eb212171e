//! GOAL files, from reading to finish times.
