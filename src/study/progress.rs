//! How a long study tells its caller how far it has come.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::base::call::stop_if_cancelled;

type Callback = dyn Fn(u64, u64, &str) + Send + Sync;

/// An optional callback for the progress of a study. The default does nothing.
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<Callback>>);

impl Progress {
    /// `callback` gets the count that is done, the total, and what is counted, such as `runs`. It
    /// is called from any thread. A study of several stages counts each from zero.
    pub fn new(callback: impl Fn(u64, u64, &str) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(callback)))
    }

    pub(crate) fn report(&self, done: u64, total: u64, unit: &str) {
        stop_if_cancelled();
        self.0.iter().for_each(|callback| callback(done, total, unit));
    }

    /// A function to call as each of `total` things is done.
    pub(crate) fn counter(&self, total: u64, unit: &str) -> impl Fn() + Sync {
        let done = AtomicU64::new(0);
        move || self.report(done.fetch_add(1, Ordering::Relaxed) + 1, total, unit)
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Progress").finish_non_exhaustive()
    }
}
