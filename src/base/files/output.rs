//! Output that is either complete or absent, and never replaces an input.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::IntoRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::Duration;

use crate::base::call;
use crate::{Error, Result};

const BUFFER_LENGTH: usize = 256 << 10;

/// Global, because a signal handler must find them.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes every later attempt of this call to read one of `outputs` fail.
pub(crate) fn forbid_reading(outputs: impl Iterator<Item = (&'static str, PathBuf)>) {
    call::with_current(|call| _ = call.outputs.set(outputs.collect()));
}

pub(super) fn check_not_an_output(input: &Path) -> Result<()> {
    let found = call::with_current(|call| {
        call.outputs.get()?.iter().find(|it| is_same_file(input, &it.1)).cloned()
    });
    found.map_or(Ok(()), |(flag, output)| {
        let message = format!("--{flag} would replace {}, which is an input", output.display());
        Err(Error::refused(message).hint(format!("give --{flag} another name")))
    })
}

/// Whether both paths lead to one ordinary file, or would once it is written. `-` is standard input.
pub(crate) fn is_same_file(first: &Path, second: &Path) -> bool {
    let metadata = |path| fs::metadata(if path == "-" { Path::new("/dev/stdin") } else { path });
    let place =
        |path: &Path| Some(folder_of(path).ok()?.canonicalize().ok()?.join(path.file_name()?));
    match (metadata(first), metadata(second)) {
        (Ok(a), Ok(b)) => a.is_file() && (a.dev(), a.ino()) == (b.dev(), b.ino()),
        (Err(_), Err(_)) => place(first).is_some_and(|it| Some(it) == place(second)),
        _ => false,
    }
}

pub(crate) fn is_standard_output(path: &Path) -> bool {
    path == "-" || path == "/dev/stdout"
}

/// Fails if [`write_file`] would, as far as that can be known without writing.
pub(crate) fn check_writable(path: &Path) -> Result<()> {
    let try_folder = |target: &Path| {
        // Unlike a named one, this file cannot be left behind.
        tempfile::tempfile_in(folder_of(target)?).map(drop).map_err(|error| error.kind().into())
    };
    let tried = match fs::metadata(path) {
        Ok(existing) if existing.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        // Opening a pipe would wait for its reader.
        Ok(existing) if !existing.is_file() => Ok(()),
        Ok(_) => {
            File::options().append(true).open(path).and_then(|_| try_folder(&path.canonicalize()?))
        }
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        Err(error) if path.as_os_str().as_encoded_bytes().ends_with(b"/") => Err(error),
        Err(_) => try_folder(path),
    };
    tried.map_err(|error| cannot_write(&path.display().to_string(), error))
}

/// Fails for a missing folder, so that the message does not name a temporary file in it.
fn folder_of(path: &Path) -> io::Result<PathBuf> {
    let folder = std::path::absolute(path)?.with_file_name("");
    fs::metadata(&folder).map(|_| folder)
}

/// Deletes the files being written and lets no other start. The process must then exit.
pub(crate) fn remove_unfinished_files() {
    // Gives up in the end, since the caller itself may have run out of memory holding the lock.
    let attempt = |_| UNFINISHED.try_lock().inspect_err(|_| sleep(Duration::from_millis(1))).ok();
    let paths = (0..1000).find_map(attempt);
    paths.iter().flat_map(|paths| paths.iter()).for_each(|path| drop(fs::remove_file(path)));
    std::mem::forget(paths);
}

/// Replaces the file at `path` with what `write` writes, or leaves it as it was.
///
/// An [`Error`] that `write` wraps with `io::Error::other` comes back as it was.
pub(crate) fn write_file(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let written = match fs::metadata(path) {
        // A device or a pipe cannot be replaced.
        Ok(existing) if !existing.is_file() => {
            File::create(path).and_then(|file| buffered(file, write))
        }
        existing => replace(&target, existing.ok().map(|file| file.permissions()), write),
    };
    written.map_err(|error| cannot_write(&path.display().to_string(), error))
}

/// As [`write_file`], but to standard output for no path or `-`. A reader that has gone away, as
/// `head` does, is no error.
pub(crate) fn write_to(
    path: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    if let Some(path) = path.filter(|&path| !is_standard_output(path)) {
        return write_file(path, write);
    }
    match buffered(io::stdout().lock(), write) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(|error| cannot_write("standard output", error)),
    }
}

fn replace(
    target: &Path,
    permissions: Option<Permissions>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".simgoal-").permissions(permissions.unwrap_or(Permissions::from_mode(0o666)));
    let folder = folder_of(target)?;
    let mut paths = unfinished();
    let file = builder.tempfile_in(folder)?;
    let temporary = file.path().to_owned();
    paths.push(temporary.clone());
    drop(paths);
    let (file, name) = file.into_parts();
    let written = buffered(&file, write).and_then(|()| close(file));
    let written = written.and_then(|()| Ok(name.persist(target)?));
    unfinished().retain(|path| *path != temporary);
    written
}

/// NFS reports a full disk or quota only now, and dropping the file would hide that.
fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is open, and nothing else owns it.
    match unsafe { libc::close(file.into_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn buffered(
    out: impl Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_LENGTH, out);
    write(&mut out)?;
    out.flush()
}

fn cannot_write(name: &str, error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| Error::io(format_args!("write {name}"), &error))
}
