//! A text file of any size, a line at a time.

use super::Source;
use crate::Result;
use crate::error::Location;

const CHUNK_LENGTH: u64 = 256 << 10;

impl Source {
    /// Calls `visit` with each line's number and its text without the line end. An error that it
    /// returns is placed at that line.
    pub(crate) fn for_each_line(
        self,
        mut visit: impl FnMut(u64, &str) -> Result<()>,
    ) -> Result<()> {
        let (name, mut source) = (self.name(), self.decoded());
        let (mut buffer, mut number) = (Vec::new(), 0);
        loop {
            let kept = buffer.len();
            let within = source.limits().check_document_size(kept as u64, "a line");
            within.map_err(|error| error.at(Location::line(&name, number + 1)))?;
            let ended = source.read_into(&mut buffer, CHUNK_LENGTH)? == 0;
            let last_end = memchr::memrchr(b'\n', &buffer[kept..]).map_or(0, |at| kept + at + 1);
            let whole = if ended { kept } else { last_end };
            for line in String::from_utf8_lossy(&buffer[..whole]).lines() {
                number += 1;
                let place =
                    || Location::span_from_line(&name, number, line.as_bytes(), 0..line.len());
                visit(number, line).map_err(|error| error.at(place()))?;
            }
            buffer.drain(..whole);
            if ended {
                return Ok(());
            }
        }
    }
}
