//! The flat model against closed forms.
