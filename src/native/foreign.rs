//! Loading a vendor's library at run time, so that building needs none of them.

use std::error::Error as _;
use std::path::PathBuf;

use libloading::Library;
use libloading::os::unix::{self, RTLD_GLOBAL, RTLD_LAZY};

use crate::{Error, Result};

/// The first of `names` that loads, or what the loader said of the first.
///
/// It is never unloaded, since such libraries start threads, and its symbols are global, since
/// their plug-ins look for them.
pub(super) fn open_first(names: &[PathBuf]) -> Result<&'static Library, String> {
    let mut first_cause = None;
    for name in names {
        // SAFETY: loading runs the library's initialisers, which is what its users ask for.
        match unsafe { unix::Library::open(Some(name), RTLD_LAZY | RTLD_GLOBAL) } {
            Ok(library) => return Ok(Box::leak(Box::new(library.into()))),
            Err(error) => {
                first_cause
                    .get_or_insert(error.source().map_or(error.to_string(), ToString::to_string));
            }
        }
    }
    Err(first_cause.unwrap_or_default())
}

/// A function, or the address of a variable.
///
/// # Safety
///
/// `T` is the function's type, or a pointer to the variable's.
pub(super) unsafe fn symbol<T: Copy>(library: &Library, name: &str) -> Result<T> {
    // SAFETY: the caller vouches for the type.
    let found = unsafe { library.get::<T>(name) };
    found.map(|symbol| *symbol).map_err(|_| Error::refused(format!("the library lacks {name}")))
}
