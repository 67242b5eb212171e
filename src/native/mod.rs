//! Runs schedules for real.
