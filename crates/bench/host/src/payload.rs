//! What both ends do with a large payload, whatever carries it: write every byte, and read every byte.

/// The word at `index` of the payload for `number`.
#[inline(always)]
pub(crate) fn word(number: u64, index: usize) -> u64 {
    number + index as u64
}

/// The number after the one whose payload has `words` words that add up to `sum`.
#[inline(always)]
pub(crate) fn next_number(sum: u64, words: usize) -> u64 {
    let words = words as u64;
    (sum - words * (words - 1) / 2) / words + 1
}
