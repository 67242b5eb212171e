//! What the processes say to each other outside the timed runs.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::library::{Request, World};
use crate::native::interpreter::Patience;
use crate::native::plan::ALIGNMENT;
use crate::{Error, ErrorKind, Result};

/// The tags of a plan's messages come after this one.
pub(super) const CONTROL_TAG: u32 = 0;
/// For what another process has only to write or read.
pub(super) const CONTROL_TIMEOUT: Duration = Duration::from_secs(120);

impl World {
    /// Runs a request on `buffer` to its end, and gives the buffer back; none on running out of
    /// time. The buffer is then lost, since the library may still use it.
    fn finish<T>(
        &self,
        mut buffer: Box<T>,
        start: impl FnOnce(*mut T) -> Result<Request>,
        mut may_go_on: impl FnMut() -> bool,
    ) -> Result<Option<T>> {
        let mut request = start(&raw mut *buffer)?;
        loop {
            match self.is_done(&mut request) {
                Ok(true) => return Ok(Some(*buffer)),
                Ok(false) if may_go_on() => {}
                unfinished => {
                    std::mem::forget(buffer);
                    return unfinished.map(|_| None);
                }
            }
        }
    }

    /// Sends its length, then `message` as JSON.
    pub(super) fn tell(&self, to: u32, message: &impl Serialize) -> Result<()> {
        let body = serde_json::to_vec(message).map_err(|error| garbled(to, &error))?;
        for bytes in [(body.len() as u64).to_le_bytes().to_vec(), padded(body)] {
            // SAFETY: `finish` keeps the bytes for as long as the library needs them.
            let start = |bytes: *mut Vec<u8>| unsafe {
                self.start_send((*bytes).as_ptr(), (*bytes).len() as u64, to, CONTROL_TAG)
            };
            self.finish(Box::new(bytes), start, dozing(Some(CONTROL_TIMEOUT)))?
                .ok_or_else(|| silent(to))?;
        }
        Ok(())
    }

    pub(super) fn hear<T: DeserializeOwned>(
        &self,
        from: u32,
        timeout: Option<Duration>,
    ) -> Result<T> {
        let receive = |bytes: Vec<u8>| {
            // SAFETY: `finish` keeps the bytes, untouched, for as long as the library needs them.
            let start = |bytes: *mut Vec<u8>| unsafe {
                self.start_receive((*bytes).as_mut_ptr(), (*bytes).len() as u64, from, CONTROL_TAG)
            };
            self.finish(Box::new(bytes), start, dozing(timeout))?.ok_or_else(|| silent(from))
        };
        let length = u64::from_le_bytes(receive(vec![0; 8])?.try_into().unwrap_or_default());
        serde_json::from_slice(&receive(padded(vec![0; length as usize]))?)
            .map_err(|error| garbled(from, &error))
    }

    /// The greatest of each word over all ranks, which makes it a barrier; none after `timeout`.
    pub(super) fn maximum<const N: usize>(
        &self,
        own: [u64; N],
        timeout: Duration,
    ) -> Result<Option<[u64; N]>> {
        // SAFETY: `finish` keeps both arrays, untouched, for as long as the library needs them.
        let start = |words: *mut [[u64; N]; 2]| unsafe {
            self.start_maximum(&raw const (*words)[0], &raw mut (*words)[1])
        };
        let mut patience = Patience::until(Instant::now() + timeout);
        Ok(self
            .finish(Box::new([own; 2]), start, || patience.holds())?
            .map(|[_, greatest]| greatest))
    }
}

/// With spaces, to the whole blocks that a very long message is counted in.
fn padded(mut json: Vec<u8>) -> Vec<u8> {
    json.resize(json.len().next_multiple_of(ALIGNMENT as usize), b' ');
    json
}

/// Sleeps between polls, which leaves the core to a rank that is still at work.
fn dozing(timeout: Option<Duration>) -> impl FnMut() -> bool {
    let start = Instant::now();
    move || {
        std::thread::sleep(Duration::from_micros(50));
        timeout.is_none_or(|timeout| start.elapsed() < timeout)
    }
}

fn silent(rank: u32) -> Error {
    Error::new(ErrorKind::Failed, format!("MPI rank {rank} does not answer"))
}

fn garbled(rank: u32, error: &serde_json::Error) -> Error {
    Error::new(ErrorKind::Failed, format!("cannot talk to MPI rank {rank}: {error}"))
        .hint("every rank must run the same build of simgoal")
}
