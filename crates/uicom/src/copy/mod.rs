//! Copying bytes to and from memory that a peer may write at any moment.
//!
//! An ordinary access to such memory is a data race, and lets the compiler read a value again after
//! it has been checked. So there are two ways to reach it, with the same functions:
//!
//! | Module | Accesses | Used |
//! |---|---|---|
//! | `x86_64` | unaligned moves of any width, in assembly | on x86-64 |
//! | `words` | aligned, relaxed atomics of 64 bits | on every other CPU, and under loom and Miri |
//!
//! Each takes the memory's [`Start`], and a byte offset `at`. For each, the caller promises that
//! the words reach as far as the access does. `load` and `store` move a little-endian number of 1, 2,
//! 4 or 8 bytes. `read` and `write` move bytes to and from private memory, and their
//! `_value` forms a number of them that the compiler knows. A peer's write may tear
//! what is being read, so only the private copy is ever checked.

#[cfg(not(target_endian = "little"))]
compile_error!("uicom copies numbers as they lie in memory, so it needs a little-endian CPU");

cfg_select! {
    all(target_arch = "x86_64", target_feature = "sse2", not(loom), not(miri)) => {
        #[cfg(test)]
        mod words;
        mod x86_64;
        pub(crate) use x86_64::{load, read, read_value, store, write, write_value};
    }
    _ => {
        mod words;
        pub(crate) use words::{load, read, read_value, store, write, write_value};
    }
}

#[cfg(all(test, not(loom)))]
mod tests;

use crate::geometry::SLOT_HEADER_WORDS;
use crate::sync::AtomicU64;

/// The bit of each byte of a word that is clear in ASCII.
const NOT_ASCII: u64 = 0x8080_8080_8080_8080;

const BIAS: usize = 8 * SLOT_HEADER_WORDS;

/// Where some words of shared memory start.
///
/// It is kept less [`BIAS`], which an instruction adds again for nothing. For a message that leaves
/// the slot's own address, which is in a register already.
#[derive(Clone, Copy)]
pub(crate) struct Start(*const u8);

impl Start {
    #[inline(always)]
    pub(crate) fn new(first: *const AtomicU64) -> Self {
        Self(first.cast::<u8>().wrapping_sub(BIAS))
    }

    #[inline(always)]
    pub(crate) fn first(self) -> *const AtomicU64 {
        self.0.wrapping_add(BIAS).cast()
    }
}

/// Fills `bytes` from byte `at` of `words`.
#[inline]
pub(crate) fn read_bytes(words: &[AtomicU64], at: usize, bytes: &mut [u8]) {
    assert!(at <= 8 * words.len() && bytes.len() <= 8 * words.len() - at);
    // SAFETY: both ranges are within their slices.
    unsafe {
        read(
            Start::new(words.as_ptr()),
            at,
            bytes.as_mut_ptr(),
            bytes.len(),
        )
    };
}

/// Copies `bytes` to byte `at` of `words`.
#[inline]
pub(crate) fn write_bytes(words: &[AtomicU64], at: usize, bytes: &[u8]) {
    assert!(at <= 8 * words.len() && bytes.len() <= 8 * words.len() - at);
    // SAFETY: both ranges are within their slices.
    unsafe { write(Start::new(words.as_ptr()), at, bytes.as_ptr(), bytes.len()) };
}
