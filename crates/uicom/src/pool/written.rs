//! Which bytes of a buffer have been written since it was allocated. The others read as zeros.
//!
//! They are one run, whose bounds go from ledger to ledger with the buffer. So allocation clears
//! nothing, and memory is zeroed only where a write leaves a gap, or where a device could see it.

use core::ops::Range;

use crate::copy;
use crate::sync::AtomicU64;

/// A run of a buffer's bytes. It may be an earlier holder's lie, and lie outside the buffer.
#[derive(Clone, Copy)]
pub(super) struct Written {
    start: u32,
    end: u32,
}

/// One buffer's memory: `size` bytes, from byte `base` of `words`.
#[derive(Clone, Copy)]
pub(super) struct Data<'a> {
    pub(super) words: &'a [AtomicU64],
    pub(super) base: usize,
    pub(super) size: usize,
}

impl Written {
    pub(super) const NOTHING: Self = Self { start: 0, end: 0 };

    #[inline(always)]
    pub(super) fn from_word(word: u64) -> Self {
        let (start, end) = (word as u32, (word >> 32) as u32);
        Self { start, end }
    }

    #[inline(always)]
    pub(super) fn word(self) -> u64 {
        u64::from(self.end) << 32 | u64::from(self.start)
    }

    #[inline(always)]
    pub(super) fn covers(self, range: &Range<usize>) -> bool {
        self.start as usize <= range.start && range.end <= self.end as usize
    }

    /// The part of `range` that it covers. It lies within `range` even if it is empty.
    fn within(self, range: &Range<usize>) -> Range<usize> {
        let start = (self.start as usize).clamp(range.start, range.end);
        start..(self.end as usize).clamp(start, range.end)
    }

    /// Fills `bytes` from byte `at` of a buffer.
    #[inline(always)]
    pub(super) fn read(self, data: Data<'_>, at: usize, mut bytes: &mut [u8]) {
        let mut range = at..at + bytes.len();
        if !self.covers(&range) {
            core::hint::cold_path();
            range = self.within(&range);
            bytes.fill(0);
            bytes = &mut bytes[range.start - at..range.end - at];
        }
        copy::read_bytes(data.words, data.base + range.start, bytes);
    }

    /// The run once `range`, which is within the buffer, has been written too. This zeroes what
    /// lies between the two.
    #[inline(always)]
    pub(super) fn join(self, data: Data<'_>, range: Range<usize>) -> Self {
        let (start, end) = (range.start as u32, range.end as u32);
        if range.is_empty() {
            return self;
        }
        if self.start >= self.end {
            return Self { start, end };
        }
        if self.end < start {
            data.zero(self.end as usize..range.start);
        } else if end < self.start {
            data.zero(range.end..data.size.min(self.start as usize));
        }
        Self {
            start: start.min(self.start),
            end: end.max(self.end),
        }
    }

    /// Like [`Written::join`], and zeroes the bytes of `range` that have not been written.
    #[inline(never)]
    pub(super) fn fill_out(self, data: Data<'_>, range: Range<usize>) -> Self {
        let kept = self.within(&range);
        data.zero(range.start..kept.start);
        data.zero(kept.end..range.end);
        self.join(data, range)
    }
}

impl Data<'_> {
    #[inline(never)]
    fn zero(self, range: Range<usize>) {
        static ZEROS: [u8; 1024] = [0; _];
        for at in range.clone().step_by(ZEROS.len()) {
            let len = ZEROS.len().min(range.end - at);
            copy::write_bytes(self.words, self.base + at, &ZEROS[..len]);
        }
    }
}
