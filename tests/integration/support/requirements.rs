//! What some tests need and a fresh machine lacks. They skip visibly without it, except in CI.

use std::io::Write;
use std::path::{Path, PathBuf};

/// Passes `found` through, and says that the test is skipped if it is `None`.
pub(crate) fn required<T>(what: &str, found: Option<T>) -> Option<T> {
    if found.is_none() {
        assert!(std::env::var_os("CI").is_none(), "CI needs {what}");
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        // Not `eprintln!`, which the test harness would swallow.
        drop(writeln!(std::io::stderr(), "SKIPPED {test}: needs {what}"));
    }
    found
}

/// A path within the reference data, which lies beside the repository.
pub(crate) fn shared(path: &str) -> Option<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    required("../shared", root.is_dir().then(|| root.join(path)))
}

/// A program on the search path.
pub(crate) fn program(name: &str) -> Option<PathBuf> {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&search_path).map(|folder| folder.join(name));
    required(name, candidates.find(|path| path.is_file()))
}
