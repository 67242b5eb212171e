//! A hand-written scanner for lines as generators write them: numbered labels or none, single spaces,
//! lower case and numbers of up to eight digits. It is only a fast path: `grammar` defines the language
//! and reads every other line, and a property test holds the two equal.

use super::grammar::Statement;
use crate::schedule::Label;
use crate::{Bytes, Operation, Time};

/// Any one-byte position leaves room for the longest read, so that none needs a check.
const WINDOW: usize = 256 + 16;

struct Cursor<'a> {
    window: &'a [u8; WINDOW],
    position: u8,
}

/// The statement on the first line of `text`, and the length of that line with its end.
#[inline(always)]
pub(super) fn scan_line(text: &[u8]) -> Option<(Statement<'static>, usize)> {
    let mut cursor = Cursor { window: text.first_chunk()?, position: 0 };
    let label = if cursor.window[0] == b'l' { cursor.label(b"l")? } else { Label::None };
    let statement = if label == Label::None || cursor.skip(b": ") {
        Statement::Operation(label, cursor.operation()?)
    } else {
        let on_start = cursor.skip(b" i");
        let earlier =
            if on_start { cursor.label(b"requires l") } else { cursor.label(b" requires l") }?;
        Statement::Dependency { later: label, earlier, on_start }
    };
    (cursor.skip(b"\n") || cursor.skip(b"\r\n")).then_some((statement, cursor.position.into()))
}

impl Cursor<'_> {
    #[inline(always)]
    fn operation(&mut self) -> Option<Operation> {
        let mut operation = if self.skip(b"send ") {
            Operation::send(Bytes(self.number()?.into()), self.number_after(b"b to ")?)
        } else if self.skip(b"recv ") {
            Operation::recv(Bytes(self.number()?.into()), self.number_after(b"b from ")?)
        } else {
            let calc = Operation::calc(Time::from_ns(self.number_after(b"calc ")?.into()));
            return Some(if self.skip(b" cpu ") { calc.lane(self.number()?) } else { calc });
        };
        if self.skip(b" tag ") {
            operation.tag = self.number()?.into();
        }
        if self.skip(b" cpu ") {
            operation.lane = self.number()?;
        }
        if self.skip(b" nic ") {
            operation.nic = self.number()?;
        }
        Some(operation)
    }

    /// `l01` is another label than `l1`.
    #[inline(always)]
    fn label<const N: usize>(&mut self, prefix: &[u8; N]) -> Option<Label<'static>> {
        self.skip(prefix).then_some(())?;
        Some(Label::Numbered(if self.skip(b"0") { 0 } else { self.number()? }))
    }

    #[inline(always)]
    fn number_after<const N: usize>(&mut self, prefix: &[u8; N]) -> Option<u32> {
        self.skip(prefix).then_some(())?;
        self.number()
    }

    /// Converts up to eight digits at once, by adding up neighbours in pairs.
    #[inline(always)]
    fn number(&mut self) -> Option<u32> {
        const EACH_BYTE: u64 = u64::MAX / 255;
        let digits = u64::from_le_bytes(*self.rest().first_chunk()?) ^ (EACH_BYTE * b'0' as u64);
        let above_nine = (digits | digits.wrapping_add(EACH_BYTE * 118)) & (EACH_BYTE * 128);
        let length = above_nine.trailing_zeros() / 8;
        self.position = self.position.wrapping_add(length as u8);
        let digits = digits.checked_shl(64 - 8 * length)?;
        let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
        Some((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as u32)
    }

    #[inline(always)]
    fn skip<const N: usize>(&mut self, word: &[u8; N]) -> bool {
        let is_there = self.rest().first_chunk() == Some(word);
        if is_there {
            self.position = self.position.wrapping_add(N as u8);
        }
        is_there
    }

    #[inline(always)]
    fn rest(&self) -> &[u8] {
        &self.window[self.position.into()..]
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::super::grammar::statement;
    use super::*;

    const FORMS: [&str; 9] = [
        "send #b to # tag #\n",
        "calc #\r\n",
        "l#: send #b to # tag #\n",
        "l#: recv #b from # tag # cpu # nic #\r\n",
        "l#: send #b to # nic #\n",
        "l#: calc #\n",
        "l#: calc # cpu #\n",
        "l# requires l#\n",
        "l# irequires l#\n",
    ];

    #[test]
    fn the_scanner_agrees_with_the_grammar() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut read = [0; FORMS.len()];
        for (index, form) in FORMS.iter().enumerate().cycle().take(40_000) {
            let mut text = Vec::new();
            for byte in form.bytes() {
                let count = if byte == b'#' { random.random_range(1..10) } else { 1 };
                text.extend((0..count).map(|_| match byte {
                    _ if random.random_ratio(1, 99) => {
                        *b"0 /:\nb-\xb0".choose(&mut random).unwrap()
                    }
                    b'#' => random.random_range(b'0'..=b'9'),
                    _ => byte,
                }));
            }
            text.resize(WINDOW, b'7');
            let Some((scanned, length)) = scan_line(&text) else { continue };
            let (rest, parsed) = statement(&text).ok().unwrap();
            assert_eq!(scanned, parsed);
            assert!(matches!(&text[WINDOW - rest.len()..length], b"\n" | b"\r\n"));
            read[index] += 1;
        }
        assert!(read.iter().all(|&count| count > 500), "{read:?}");
    }
}
