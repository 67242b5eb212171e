//! JSON of any length, one value at a time.
//!
//! `serde_json` parses text in memory several times as fast as a reader, and can borrow from it.
//! So this holds a window of the file, and steps over the outer brackets and commas itself.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::Source;
use crate::base::error::Location;
use crate::{Error, Result};

const CHUNK_LENGTH: usize = 1 << 20;
/// At least this much text follows the start of a value, so that no number is cut in two.
const LOOKAHEAD: usize = 4 << 10;

pub(crate) struct JsonStream {
    source: Source,
    window: String,
    /// The start of the text in `window` that has not been parsed.
    at: usize,
    /// The start of a character whose other bytes have not been read.
    undecoded: Vec<u8>,
    has_ended: bool,
    line: u64,
}

/// The value at the start of `text`, and its length.
pub(crate) fn leading<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<(T, usize)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    // On blank text, `from_str` gives the error for an early end.
    let value = values.next().unwrap_or_else(|| serde_json::from_str(text))?;
    Ok((value, values.byte_offset()))
}

/// Calls `visit` with each element of the list under `key` in the file's object.
pub(crate) fn for_each_element<T: DeserializeOwned>(
    source: Source,
    key: &str,
    mut visit: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    JsonStream::read_object(source, |json, found| match found == key {
        true => json.for_each_element(|json| visit(json.value()?)),
        false => json.skip(),
    })
}

impl JsonStream {
    /// Calls `visit` with each key of the file's object; it must consume that key's value. Every
    /// error is placed at the line that was reached.
    pub(crate) fn read_object(
        source: Source,
        mut visit: impl FnMut(&mut Self, &str) -> Result<()>,
    ) -> Result<()> {
        let (source, (window, undecoded)) = (source.decoded(), Default::default());
        let mut json = Self { source, window, at: 0, undecoded, has_ended: false, line: 1 };
        let members = json.for_each_between('{', '}', |json| {
            let key: String = json.value()?;
            json.expect(':')?;
            visit(json, &key)
        });
        let whole = members.and_then(|()| match json.peek()? {
            Some(_) => Err(Error::refused("malformed JSON: more text follows the object")),
            None => Ok(()),
        });
        whole.map_err(|error| error.at(Location::line(json.source.name(), json.line)))
    }

    /// Calls `visit` before each element of the list that comes next; it must consume the element.
    pub(crate) fn for_each_element(
        &mut self,
        visit: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.for_each_between('[', ']', visit)
    }

    pub(crate) fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.parse(|text, _| leading(text))
    }

    pub(crate) fn skip(&mut self) -> Result<()> {
        self.value().map(|IgnoredAny| ())
    }

    /// For a value that borrows from the text. `parse` gets the text and its first line, and uses
    /// [`leading`] on it. If that fails at the window's end, `parse` is called again with more.
    pub(crate) fn parse<T>(
        &mut self,
        mut parse: impl FnMut(&str, u64) -> serde_json::Result<(T, usize)>,
    ) -> Result<T> {
        self.peek()?;
        loop {
            match parse(&self.window[self.at..], self.line) {
                Ok((value, length)) => {
                    self.advance(length);
                    return Ok(value);
                }
                Err(error) if self.may_be_cut(&error) => self.refill()?,
                Err(error) => {
                    self.line += error.line().saturating_sub(1) as u64;
                    let place = format!(" at line {} column {}", error.line(), error.column());
                    let cause = error.to_string().replace(&place, "");
                    return Err(malformed((!error.is_eof()).then_some(cause)));
                }
            }
        }
    }

    /// Where it skips a number that ends in its sign, point or exponent, `serde_json` calls the
    /// number invalid and not the text short.
    fn may_be_cut(&self, error: &serde_json::Error) -> bool {
        !self.has_ended && (error.is_eof() || self.window.ends_with(['-', '+', '.', 'e', 'E']))
    }

    fn for_each_between(
        &mut self,
        open: char,
        close: char,
        mut visit: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.expect(open)?;
        let mut is_first = true;
        while self.peek()? != Some(close) {
            if !std::mem::take(&mut is_first) {
                self.expect(',')?;
            }
            visit(self)?;
        }
        self.expect(close)
    }

    fn expect(&mut self, wanted: char) -> Result<()> {
        match self.peek()? {
            Some(found) if found == wanted => self.at += 1,
            found => return Err(malformed(found.map(|_| format!("expected `{wanted}`")))),
        }
        Ok(())
    }

    /// Steps over blanks, and returns the next character.
    fn peek(&mut self) -> Result<Option<char>> {
        loop {
            let rest = &self.window[self.at..];
            self.advance(rest.len() - rest.trim_ascii_start().len());
            if self.has_ended || self.window.len() - self.at >= LOOKAHEAD {
                return Ok(self.window[self.at..].chars().next());
            }
            self.refill()?;
        }
    }

    fn advance(&mut self, length: usize) {
        let passed = &self.window.as_bytes()[self.at..self.at + length];
        self.line += memchr::memchr_iter(b'\n', passed).count() as u64;
        self.at += length;
    }

    /// Doubles the window for a long value, so that parsing it again and again takes linear time.
    fn refill(&mut self) -> Result<()> {
        self.window.drain(..std::mem::take(&mut self.at));
        self.source.limits().check_document_size(self.window.len() as u64, "a JSON value")?;
        let length = self.window.len().max(CHUNK_LENGTH);
        self.has_ended = self.source.read_into(&mut self.undecoded, length as u64)? < length;
        let bytes = &self.undecoded;
        let last_start =
            (bytes.len().saturating_sub(3)..bytes.len()).rfind(|&at| bytes[at] >= 0xc0);
        let end = last_start.filter(|_| !self.has_ended).unwrap_or(bytes.len());
        self.window += &encoding_rs::UTF_8.decode_without_bom_handling(&bytes[..end]).0;
        self.undecoded.drain(..end);
        Ok(())
    }
}

/// `cause` is `None` at the end of the file.
fn malformed(cause: Option<String>) -> Error {
    Error::refused(format!("malformed JSON: {}", cause.as_deref().unwrap_or("the file is cut off")))
}
