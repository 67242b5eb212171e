//! Runs a call on threads of its own, while the caller's thread listens for an interrupt.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::base::call::{Call, Lent};
use crate::{Error, Result};

/// The result of some work, unless `E` interrupted it.
pub(super) type Interrupted<T, E> = Result<Result<T>, E>;

const BETWEEN_CHECKS: Duration = Duration::from_millis(50);
/// Cancelled work gets this long to remove its unfinished files. It may be waiting on a pipe.
const TIME_TO_STOP: Duration = Duration::from_secs(1);
/// What the command line's main thread has, since the limit on nesting counts on it.
const STACK_SIZE: usize = 8 << 20;

/// The threads end with the work, so a process may fork between two calls.
pub(super) fn run_apart<T: Send + 'static, E>(
    lent: Lent,
    threads: usize,
    mut interrupt: impl FnMut() -> Result<(), E>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Interrupted<T, E> {
    let call = Arc::new(Call::new(lent));
    let shared = Arc::clone(&call);
    let builder = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_SIZE);
    let pool = match builder.start_handler(move |_| Arc::clone(&shared).enter()).build() {
        Ok(pool) => pool,
        Err(error) => {
            return Ok(Err(Error::refused(format!("cannot start {threads} threads: {error}"))));
        }
    };
    let (sender, receiver) = mpsc::channel();
    pool.spawn(move || drop(sender.send(panic::catch_unwind(AssertUnwindSafe(work)))));
    loop {
        if let Ok(ended) = receiver.recv_timeout(BETWEEN_CHECKS) {
            return Ok(ended.unwrap_or_else(|panic| panic::resume_unwind(panic)));
        }
        interrupt().inspect_err(|_| {
            call.cancel();
            drop(receiver.recv_timeout(TIME_TO_STOP));
        })?;
    }
}
