//! The fabric model against closed forms.
