//! The bytes that messages carry. They depend on the sender and on the place in its buffer, and
//! none is zero, so a message that is lost, short or in the wrong place cannot pass for right.

/// The number, in the pattern of all ranks, of the word at `offset` in a rank's source buffer.
pub(super) fn word_index(rank: u32, offset: u64) -> u64 {
    (u64::from(rank) << 38) + offset / 8
}

/// As in `kernels/interpreter.cpp`.
fn word(index: u64) -> [u8; 8] {
    let mixed = (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 32) | 0x0101_0101_0101_0101).to_le_bytes()
}

/// Writes what belongs at `offset` of a rank's source buffer; both are multiples of 8 bytes.
pub(super) fn fill(bytes: &mut [u8], rank: u32, offset: u64) {
    let indices = word_index(rank, offset)..;
    bytes.as_chunks_mut().0.iter_mut().zip(indices).for_each(|(chunk, index)| *chunk = word(index));
}

/// Whether `bytes` came from `offset` of a rank's source buffer.
pub(super) fn matches(bytes: &[u8], rank: u32, offset: u64) -> bool {
    let first = word_index(rank, offset);
    let (words, rest) = bytes.as_chunks();
    words.iter().zip(first..).all(|(chunk, index)| *chunk == word(index))
        && word(first + words.len() as u64).starts_with(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_right_bytes_match() {
        let mut source = [0; 512];
        fill(&mut source, 3, 0);
        assert!(matches(&source[256..277], 3, 256));
        assert!(!matches(&source[256..277], 2, 256), "another sender");
        assert!(!matches(&source[256..277], 3, 0), "another message");
        source[276] = 0;
        assert!(!matches(&source[256..277], 3, 256), "the last byte is missing");
    }
}
