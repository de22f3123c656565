//! Both ways to copy, at every alignment, against copying a byte at a time.

extern crate std;

use core::sync::atomic::Ordering::Relaxed;
use std::vec::Vec;

use super::Start;
use crate::sync::AtomicU64;

const UNTOUCHED: u8 = 0xee;

/// Memory of exactly the words that `bytes` need, so that Miri sees any access past them.
fn shared(bytes: &[u8]) -> Vec<AtomicU64> {
    let word = |chunk: &[u8]| {
        let mut word = [UNTOUCHED; 8];
        word[..chunk.len()].copy_from_slice(chunk);
        AtomicU64::new(u64::from_le_bytes(word))
    };
    bytes.chunks(8).map(word).collect()
}

fn contents(words: &[AtomicU64]) -> Vec<u8> {
    let bytes = |word: &AtomicU64| word.load(Relaxed).to_le_bytes();
    words.iter().flat_map(bytes).collect()
}

/// `len` bytes of ASCII, after `at` that are not.
fn text(at: usize, len: usize) -> Vec<u8> {
    let letters = (0..len).map(|index| (index % 127) as u8);
    core::iter::repeat_n(UNTOUCHED, at).chain(letters).collect()
}

/// The offset on the shared side, that on the private side, and the length.
fn cases() -> impl Iterator<Item = (usize, usize, usize)> {
    let lens = (0..=200).chain(1000..=1100).chain([2047, 2048, 2049, 5000]);
    let all = lens.flat_map(|len| (0..64).map(move |both| (both / 8, both % 8, len)));
    all.filter(|&(at, skew, len)| len < 26 || !cfg!(miri) && (at + skew + len) % 7 == 0)
}

macro_rules! tests {
    ($module:ident: $($way:tt)*) => {
        mod $module {
            use super::*;
            use $($way)*::{load, read, read_value, store, write, write_value};

            #[test]
            fn a_copy_moves_its_bytes_and_no_others() {
                for (at, skew, len) in cases() {
                    let (expected, source) = (shared(&text(at, len)), text(skew, len));
                    let words = shared(&std::vec![UNTOUCHED; at + len]);
                    let mut back = std::vec![UNTOUCHED; skew + len + 64];
                    // SAFETY: each has `len` bytes from its offset.
                    unsafe {
                        write(Start::new(words.as_ptr()), at, source[skew..].as_ptr(), len);
                        read(Start::new(words.as_ptr()), at, back[skew..].as_mut_ptr(), len);
                    }
                    assert_eq!(contents(&words), contents(&expected), "{at} {skew} {len}");
                    assert_eq!(back, [&source[..], &[UNTOUCHED; 64]].concat());
                }
            }

            #[test]
            fn no_byte_that_is_not_ascii_is_missed() {
                for (at, skew, len) in cases().filter(|&(at, _, len)| len < 70 && at % 3 == 0) {
                    let is_ascii = |bytes: &[u8]| {
                        let (words, mut back) = (shared(bytes), text(skew, len));
                        // SAFETY: each has `len` bytes from its offset.
                        unsafe { read(Start::new(words.as_ptr()), at, back[skew..].as_mut_ptr(), len) }
                    };
                    assert!(is_ascii(&text(at, len)) || len > 32);
                    for place in (at..at + len).step_by(if cfg!(miri) { 7 } else { 1 }) {
                        let mut bytes = text(at, len);
                        bytes[place] |= 0x80;
                        assert!(!is_ascii(&bytes), "{at} {skew} {len} {place}");
                    }
                }
            }

            #[test]
            fn a_number_is_little_endian_and_keeps_to_its_bytes() {
                for (at, size) in (0..16).flat_map(|at| [1, 2, 4, 8].map(|size| (at, size))) {
                    let words = shared(&std::vec![UNTOUCHED; at + size]);
                    // SAFETY: it has `size` bytes from `at`.
                    let back = unsafe {
                        store(Start::new(words.as_ptr()), at, size, 0x0706_0504_0302_0100);
                        load(Start::new(words.as_ptr()), at, size)
                    };
                    assert_eq!(contents(&words), contents(&shared(&text(at, size))));
                    assert_eq!(back, 0x0706_0504_0302_0100 & u64::MAX >> (64 - 8 * size));
                }
            }

            #[test]
            fn a_value_of_any_size_is_moved_whole() {
                fn check<const N: usize>() {
                    let value: [u8; N] = text(0, N).try_into().unwrap();
                    let (words, mut back) = (shared(&std::vec![UNTOUCHED; 3 + N]), [[0; N]; 2]);
                    // SAFETY: it has `N` bytes from 3.
                    unsafe {
                        write_value(Start::new(words.as_ptr()), 3, &value);
                        read_value(Start::new(words.as_ptr()), 3, &raw mut back[0]);
                    }
                    assert_eq!(contents(&words), contents(&shared(&text(3, N))));
                    assert_eq!(back, [value, [0; N]]);
                }
                let sizes = [check::<3>, check::<15>, check::<16>, check::<17>, check::<48>];
                let more = [check::<100>, check::<241>, check::<256>, check::<257>];
                sizes.into_iter().chain(more).for_each(|check| check());
            }
        }
    };
}

tests!(by_words: crate::copy::words);
#[cfg(not(miri))]
tests!(on_this_cpu: crate::copy);
