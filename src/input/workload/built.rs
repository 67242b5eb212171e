//! A schedule that a program has built, as the workload of a study.

use std::sync::Arc;

use super::Workload;
use crate::Schedule;
use crate::base::call;
use crate::base::options::{Field, Flag, Options};

/// Holds that schedule, if there is one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Built(pub(super) Option<Arc<Schedule>>);

impl PartialEq for Built {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

/// No flag sets it.
impl Options for Built {
    fn fields(&mut self) -> Vec<(Flag, &mut dyn Field)> {
        Vec::new()
    }
}

/// Lets a study take a schedule from [`Schedule::build`].
impl From<Schedule> for Workload {
    fn from(schedule: Schedule) -> Self {
        Self { built: Built(Some(Arc::new(schedule))), ..Self::default() }
    }
}

impl Workload {
    /// The schedule that it was made from, or that stands in for its only file.
    pub(super) fn built(&self) -> Option<Arc<Schedule>> {
        let only_file = self.files.first().filter(|_| self.files.len() == 1);
        self.built.0.clone().or_else(|| call::lent(only_file?))
    }
}
