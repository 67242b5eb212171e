//! What all the threads of one command share.
//!
//! The command line runs one command in a process. A program that embeds simgoal runs many, each
//! on threads of its own that have [entered](Call::enter) its call.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, OnceLock};

#[derive(Default)]
pub(crate) struct Call {
    /// The command's outputs, each with its flag. They are here because only a reader knows which
    /// further files an input leads to, such as the traces of the other ranks.
    pub(super) outputs: OnceLock<Vec<(&'static str, PathBuf)>>,
}

thread_local!(static ENTERED: OnceCell<Arc<Call>> = const { OnceCell::new() });

/// Gives `look` the call that this thread has entered, or else that of the process.
pub(super) fn with_current<T>(look: impl FnOnce(&Call) -> T) -> T {
    static OF_PROCESS: LazyLock<Call> = LazyLock::new(Call::default);
    ENTERED.with(|entered| look(entered.get().map_or(&OF_PROCESS, Arc::as_ref)))
}
