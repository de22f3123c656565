//! The record of doorbells received.

use core::sync::atomic::{AtomicBool, Ordering};

use crate::sync::AtomicU32;

const LOG_LEN: usize = 64;
const LINE_BITS: u32 = 6;

/// Counts the doorbells that a platform has received, and remembers the lines of the latest.
///
/// There are 64 *lines*, which connections may share. Reading takes nothing away, so any number of
/// servers and channels can each follow the record with a [`Cursor`] of their own.
// On Linux, separate programs map one. All zeros is a new one.
#[derive(Debug)]
#[repr(C)]
pub struct Bells {
    count: AtomicU32,
    handling: AtomicBool,
    /// The count after a doorbell, shifted over its line. A reader that finds another count there
    /// has been overtaken, or has overtaken the writer.
    log: [AtomicU32; LOG_LEN],
}

/// How far a reader of [`Bells`] has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor(u32);

/// Where the parts of [`Bells`] lie, in bytes, and the form of its log.
#[derive(Debug)]
pub struct Layout {
    pub count: usize,
    pub log: usize,
    pub log_len: usize,
    pub line_bits: u32,
}

impl Bells {
    /// For `uicom-pd`, whose interrupt entry has a copy of [`Bells::ring`] in assembly. It is not API.
    #[doc(hidden)]
    pub const LAYOUT: Layout = Layout {
        count: core::mem::offset_of!(Self, count),
        log: core::mem::offset_of!(Self, log),
        log_len: LOG_LEN,
        line_bits: LINE_BITS,
    };

    /// The line that says that a connection waits, or that a [`Status`](super::Status) has changed.
    pub const CONTROL: u8 = 0;

    /// A record in which nothing has rung.
    #[cfg(not(loom))]
    pub const fn new() -> Self {
        Self {
            count: AtomicU32::new(0),
            handling: AtomicBool::new(false),
            log: [const { AtomicU32::new(0) }; LOG_LEN],
        }
    }

    /// Records a doorbell on `line`, which is below 64. Any thread or handler may call it.
    #[inline]
    pub fn ring(&self, line: u8) {
        let count = self.count.fetch_add(1, Ordering::AcqRel).wrapping_add(1);
        let entry = count << LINE_BITS | u32::from(line);
        self.log[count as usize % LOG_LEN].store(entry, Ordering::Release);
    }

    /// The place in the log, and the entry, of the next doorbell if it is on `line`. With these a
    /// platform that alone rings can work out before a sleep what it will record after it.
    #[doc(hidden)]
    #[inline]
    pub fn prepare(&self, line: u8) -> (&AtomicU32, u32) {
        let count = self.count().wrapping_add(1);
        let entry = count << LINE_BITS | u32::from(line);
        (&self.log[count as usize % LOG_LEN], entry)
    }

    /// Records what [`Bells::prepare`] gave. Nothing may have rung since.
    #[doc(hidden)]
    #[inline]
    pub fn ring_prepared(&self, (place, entry): (&AtomicU32, u32)) {
        self.count.fetch_add(1, Ordering::AcqRel);
        place.store(entry, Ordering::Release);
    }

    /// Records a doorbell on each line whose bit is set.
    #[inline]
    pub fn ring_each(&self, mut lines: u64) {
        while lines != 0 {
            self.ring(lines.trailing_zeros() as u8);
            lines &= lines - 1;
        }
    }

    /// Records that any line may have rung.
    pub fn ring_all(&self) {
        let count = self.count.fetch_add(1, Ordering::AcqRel).wrapping_add(1);
        self.log[count as usize % LOG_LEN].store(!count << LINE_BITS, Ordering::Release);
    }

    /// How many doorbells there have been; it wraps.
    #[inline]
    pub fn count(&self) -> u32 {
        self.count.load(Ordering::Acquire)
    }

    /// A cursor that has seen every doorbell so far.
    #[inline]
    pub fn cursor(&self) -> Cursor {
        Cursor(self.count())
    }

    /// Whether anything has rung since `cursor`.
    #[inline]
    pub fn rang_since(&self, cursor: Cursor) -> bool {
        self.count() != cursor.0
    }

    /// The lines that have rung since `cursor`, as a mask, and moves it on. In doubt, all of them.
    #[inline]
    pub fn lines_since(&self, cursor: &mut Cursor) -> u64 {
        let count = self.count();
        let mut lines = 0;
        while cursor.0 != count {
            cursor.0 = cursor.0.wrapping_add(1);
            let entry = self.log[cursor.0 as usize % LOG_LEN].load(Ordering::Acquire);
            let line = entry ^ cursor.0 << LINE_BITS;
            if line >> LINE_BITS != 0 || count.wrapping_sub(cursor.0) >= LOG_LEN as u32 {
                cursor.0 = count;
                return u64::MAX;
            }
            lines |= 1 << line;
        }
        lines
    }

    /// The log's entry for the first doorbell after the count was `seen`.
    #[inline(always)]
    pub(crate) fn entry_after(&self, seen: u32) -> u32 {
        let entry = self.log[seen.wrapping_add(1) as usize % LOG_LEN].load(Ordering::Acquire);
        // Its count becomes relative, so that it can be checked without `seen`.
        entry.wrapping_sub(seen << LINE_BITS)
    }

    /// The line in such an entry, unless it is of another doorbell.
    pub(crate) fn line_in(entry: u32) -> Option<u8> {
        let line = entry ^ 1 << LINE_BITS;
        (line >> LINE_BITS == 0).then_some(line as u8)
    }

    /// Moves `cursor` past the next doorbell, if that is on `line` and is not the control line's.
    #[inline(always)]
    pub(crate) fn skip(&self, cursor: &mut Cursor, line: u8) {
        let next = cursor.0.wrapping_add(1);
        let entry = self.log[next as usize % LOG_LEN].load(Ordering::Acquire);
        if entry == next << LINE_BITS | u32::from(line) && line != Self::CONTROL {
            cursor.0 = next;
        }
    }

    /// Says whether some preemptive handler may be running. While one may, every operation that
    /// could wait first asks [`Platform::in_handler`](super::Platform::in_handler).
    #[inline]
    pub fn set_handling(&self, handling: bool) {
        self.handling.store(handling, Ordering::Relaxed);
    }

    /// What [`Bells::set_handling`] last said.
    #[inline]
    pub fn handling(&self) -> bool {
        self.handling.load(Ordering::Relaxed)
    }

    pub(crate) fn handling_flag(&self) -> &AtomicBool {
        &self.handling
    }
}

impl Default for Bells {
    fn default() -> Self {
        Self {
            count: AtomicU32::new(0),
            handling: AtomicBool::new(false),
            log: core::array::from_fn(|_| AtomicU32::new(0)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reader_sees_each_line_once() {
        let bells = Bells::new();
        let (mut early, mut late) = (bells.cursor(), bells.cursor());
        for line in 0..64 {
            bells.ring(line);
            assert_eq!(bells.lines_since(&mut early), 1 << line);
            assert_eq!(bells.lines_since(&mut early), 0);
            if line == 1 {
                assert_eq!(bells.lines_since(&mut late), 0b11);
            }
        }
        assert_eq!(bells.lines_since(&mut late), !0b11);
    }

    #[test]
    fn a_prepared_doorbell_shows_only_once_it_is_rung() {
        let bells = Bells::new();
        let mut cursor = bells.cursor();
        for line in (0..64).cycle().step_by(5).take(2 * LOG_LEN) {
            let prepared = bells.prepare(line);
            assert_eq!(bells.lines_since(&mut cursor), 0);
            bells.ring_prepared(prepared);
            assert_eq!(bells.lines_since(&mut cursor), 1 << line);
        }
    }

    #[test]
    fn only_the_named_line_is_skipped() {
        let bells = Bells::new();
        let mut cursor = bells.cursor();
        [5, 9, Bells::CONTROL]
            .into_iter()
            .for_each(|line| bells.ring(line));
        bells.skip(&mut cursor, 9);
        bells.skip(&mut cursor, 5);
        bells.skip(&mut cursor, 5);
        assert_eq!(bells.lines_since(&mut { cursor }), 1 << 9 | 1);
        bells.skip(&mut cursor, 9);
        bells.skip(&mut cursor, Bells::CONTROL);
        assert_eq!(bells.lines_since(&mut cursor), 1);
    }

    #[test]
    fn a_reader_that_falls_behind_is_told_every_line() {
        let bells = Bells::new();
        let mut cursor = bells.cursor();
        bells.ring(5);
        (0..LOG_LEN).for_each(|_| bells.ring(9));
        assert_eq!(bells.lines_since(&mut cursor), u64::MAX);
        bells.ring_all();
        assert_eq!(bells.lines_since(&mut cursor), u64::MAX);
        assert!(!bells.rang_since(cursor));
    }
}
