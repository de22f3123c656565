//! Copying by aligned atomics, for CPUs that may not allow any other access.
//!
//! A copy goes a word of the private side at a time, and shifts it to where it lies on the shared
//! side. So neither side is ever accessed unaligned.

use core::sync::atomic::Ordering::Relaxed;

use super::{NOT_ASCII, Start};

/// A word whose lowest `size` bytes are set, from 1 to 8.
#[inline(always)]
fn mask(size: usize) -> u64 {
    u64::MAX >> (64 - 8 * size)
}

/// # Safety
///
/// See [the parent module](super). Here `size` may be anything from 1 to 8.
#[inline(always)]
pub(crate) unsafe fn load(words: Start, at: usize, size: usize) -> u64 {
    // SAFETY: it is asked only for a word that holds one of the bytes.
    let word = |index| unsafe { &*words.first().add(at / 8 + index) }.load(Relaxed);
    let shift = 8 * (at % 8);
    let mut value = word(0) >> shift;
    if at % 8 + size > 8 {
        value |= word(1) << (64 - shift);
    }
    value & mask(size)
}

/// # Safety
///
/// As for [`load`].
#[inline(always)]
pub(crate) unsafe fn store(words: Start, at: usize, size: usize, value: u64) {
    let merge = |index, mask: u64, bits: u64| {
        // SAFETY: it is asked only for a word that holds one of the bytes.
        let word = unsafe { &*words.first().add(at / 8 + index) };
        // No honest peer writes the word meanwhile, so the two steps need not be one.
        let kept = match mask {
            u64::MAX => 0,
            _ => word.load(Relaxed) & !mask,
        };
        word.store(kept | bits & mask, Relaxed);
    };
    let shift = 8 * (at % 8);
    merge(0, mask(size) << shift, value << shift);
    if at % 8 + size > 8 {
        merge(1, mask(size) >> (64 - shift), value >> (64 - shift));
    }
}

/// Divides `len` private bytes into those before the first whole word, a count of words, and the rest.
#[inline(always)]
fn divide(start: *const u8, len: usize) -> (usize, usize, usize) {
    let head = len.min(start.addr().wrapping_neg() % 8);
    (head, (len - head) / 8, (len - head) % 8)
}

/// Says true only if every byte is ASCII.
///
/// # Safety
///
/// See [the parent module](super). `to` must have room for `len` bytes.
#[inline]
pub(crate) unsafe fn read(words: Start, at: usize, to: *mut u8, len: usize) -> bool {
    let (head, whole, tail) = divide(to, len);
    // SAFETY: the three parts make up the `len` bytes, and the middle one is aligned in `to`.
    unsafe {
        let few = |start: usize, size: usize| {
            if size == 0 {
                return 0;
            }
            let value = load(words, at + start, size);
            (0..size).for_each(|index| to.add(start + index).write((value >> (8 * index)) as u8));
            value
        };
        let mut seen = few(0, head);
        let (first, offset) = (words.first().add((at + head) / 8), (at + head) % 8);
        for index in 0..whole {
            let value = load(Start::new(first.add(index)), offset, 8);
            to.add(head).cast::<u64>().add(index).write(value);
            seen |= value;
        }
        (seen | few(len - tail, tail)) & NOT_ASCII == 0
    }
}

/// # Safety
///
/// See [the parent module](super). `from` must hold `len` bytes.
#[inline]
pub(crate) unsafe fn write(words: Start, at: usize, from: *const u8, len: usize) {
    let (head, whole, tail) = divide(from, len);
    // SAFETY: the three parts make up the `len` bytes, and the middle one is aligned in `from`.
    unsafe {
        let few = |start: usize, size: usize| {
            if size > 0 {
                let bytes = (0..size).map(|index| u64::from(from.add(start + index).read()));
                let value = bytes.rfold(0, |value, byte| value << 8 | byte);
                store(words, at + start, size, value);
            }
        };
        few(0, head);
        let (first, offset) = (words.first().add((at + head) / 8), (at + head) % 8);
        let private = |index| from.add(head).cast::<u64>().add(index).read();
        if offset == 0 {
            (0..whole).for_each(|index| (*first.add(index)).store(private(index), Relaxed));
        } else if whole > 0 {
            let mut carried = load(Start::new(first), 0, offset);
            for index in 0..whole {
                let value = private(index);
                (*first.add(index)).store(carried | value << (8 * offset), Relaxed);
                carried = value >> (64 - 8 * offset);
            }
            store(Start::new(first.add(whole)), 0, offset, carried);
        }
        few(len - tail, tail);
    }
}

/// # Safety
///
/// As for [`read`], with the size of `T`.
#[inline(always)]
pub(crate) unsafe fn read_value<T>(words: Start, at: usize, to: *mut T) {
    // SAFETY: passed on to the caller.
    unsafe { read(words, at, to.cast(), size_of::<T>()) };
}

/// # Safety
///
/// As for [`write()`], with the size of `T`, which must have no padding.
#[inline(always)]
pub(crate) unsafe fn write_value<T>(words: Start, at: usize, from: *const T) {
    // SAFETY: passed on to the caller.
    unsafe { write(words, at, from.cast(), size_of::<T>()) };
}
