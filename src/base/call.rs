//! What all the threads of one command share.
//!
//! The command line runs one command in a process. A program that embeds simgoal runs many, each
//! on threads of its own that have [entered](Call::enter) its call.

use std::any::Any;
use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

/// Objects that stand in for files, each with the name that the command's flags give it.
pub(crate) type Lent = Vec<(PathBuf, Arc<dyn Any + Send + Sync>)>;

#[derive(Default)]
pub(crate) struct Call {
    /// The command's outputs, each with its flag. They are here because only a reader knows which
    /// further files an input leads to, such as the traces of the other ranks.
    pub(super) outputs: OnceLock<Vec<(&'static str, PathBuf)>>,
    lent: Lent,
    is_cancelled: AtomicBool,
}

thread_local!(static ENTERED: OnceCell<Arc<Call>> = const { OnceCell::new() });

/// Until some call is cancelled, a check is one load.
static ANY_CANCELLED: AtomicBool = AtomicBool::new(false);

impl Call {
    pub(crate) fn new(lent: Lent) -> Self {
        Self { lent, ..Self::default() }
    }

    /// Makes this the call of the current thread, for as long as that lives.
    pub(crate) fn enter(self: Arc<Self>) {
        ENTERED.with(|entered| _ = entered.set(self));
    }

    pub(crate) fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
        ANY_CANCELLED.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }
}

/// The call of this thread, for other threads that it starts to watch.
pub(crate) fn entered() -> Option<Arc<Call>> {
    ENTERED.with(|entered| entered.get().cloned())
}

/// Gives `look` the call that this thread has entered, or else that of the process.
pub(super) fn with_current<T>(look: impl FnOnce(&Call) -> T) -> T {
    static OF_PROCESS: LazyLock<Call> = LazyLock::new(Call::default);
    ENTERED.with(|entered| look(entered.get().map_or(&OF_PROCESS, Arc::as_ref)))
}

/// The object of this type that stands in for the file at `path`.
pub(crate) fn lent<T: Any + Send + Sync>(path: &Path) -> Option<Arc<T>> {
    let object = |call: &Call| Some(call.lent.iter().find(|it| it.0 == path)?.1.clone());
    with_current(object)?.downcast().ok()
}

/// Unwinds the thread if its call is cancelled. Any loop that can run for seconds calls this.
///
/// An error would not do: a search passes over a candidate that fails, and a sweep stores it.
#[inline]
pub(crate) fn stop_if_cancelled() {
    #[cold]
    fn check() {
        if with_current(Call::is_cancelled) {
            std::panic::resume_unwind(Box::new("cancelled"));
        }
    }
    if ANY_CANCELLED.load(Ordering::Relaxed) {
        check();
    }
}
