//! Labels and source lines. Only messages read them, so they are kept apart and compressed:
//! one byte for an operation that follows the last one's label and lies a few lines below it.

use std::fmt;

/// An operation's name within its rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Label<'a> {
    #[default]
    None,
    /// `l` and this number, by far the commonest kind.
    Numbered(u32),
    Text(&'a str),
}

impl fmt::Display for Label<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => Ok(()),
            Self::Numbered(number) => write!(formatter, "l{number}"),
            Self::Text(text) => formatter.write_str(text),
        }
    }
}

/// Where an operation came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Origin<'a> {
    pub(crate) label: Label<'a>,
    /// From 1; 0 for a generated operation.
    pub(crate) line: u64,
}

const NO_LABEL: u64 = 0;
const NEXT_NUMBER: u64 = 1;
const NUMBER: u64 = 2;
const TEXT: u64 = 3;

/// Encodes the origins of one rank, in order.
#[derive(Clone, Debug, Default)]
pub(super) struct OriginWriter {
    pub(super) bytes: Vec<u8>,
    line: u64,
    number: u32,
}

impl OriginWriter {
    #[inline(always)]
    pub(super) fn push(&mut self, origin: Origin<'_>) {
        let step = origin.line.wrapping_sub(self.line) as i64;
        let zigzag = ((step << 1) ^ (step >> 63)) as u64;
        self.line = origin.line;
        match origin.label {
            Label::None => self.varint(zigzag << 2 | NO_LABEL),
            Label::Numbered(number) => {
                if number == self.number.wrapping_add(1) {
                    self.varint(zigzag << 2 | NEXT_NUMBER);
                } else {
                    self.varint(zigzag << 2 | NUMBER);
                    self.varint(number.into());
                }
                self.number = number;
            }
            Label::Text(text) => {
                self.varint(zigzag << 2 | TEXT);
                self.varint(text.len() as u64);
                self.bytes.extend_from_slice(text.as_bytes());
            }
        }
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        (self.line, self.number) = (0, 0);
    }

    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }
}

/// Decodes what [`OriginWriter`] wrote.
pub(super) fn decode(mut bytes: &[u8]) -> impl Iterator<Item = Origin<'_>> {
    fn varint(bytes: &mut &[u8]) -> Option<u64> {
        let length = bytes.iter().position(|byte| byte & 0x80 == 0)? + 1;
        let digits = bytes.split_off(..length)?;
        Some(digits.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
    }
    let (mut line, mut number) = (0u64, 0u32);
    std::iter::from_fn(move || {
        let head = varint(&mut bytes)?;
        let zigzag = head >> 2;
        line = line.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
        let label = match head & 3 {
            NO_LABEL => Label::None,
            TEXT => {
                let length = varint(&mut bytes)? as usize;
                Label::Text(str::from_utf8(bytes.split_off(..length)?).ok()?)
            }
            kind => {
                number = if kind == NUMBER {
                    varint(&mut bytes)? as u32
                } else {
                    number.wrapping_add(1)
                };
                Label::Numbered(number)
            }
        };
        Some(Origin { label, line })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn origins_survive_encoding() {
        let origins = [
            (Label::Numbered(1), 7),
            (Label::Numbered(2), 8),
            (Label::Text("tb 3, step 0"), 5_000_000_000),
            (Label::None, 2),
            (Label::Numbered(900), 2),
        ]
        .map(|(label, line)| Origin { label, line });
        let mut writer = OriginWriter::default();
        origins.iter().for_each(|&origin| writer.push(origin));
        assert_eq!(decode(&writer.bytes).collect::<Vec<_>>(), origins);
    }
}
