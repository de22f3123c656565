//! The ring in which a protection domain leaves its log for its supervisor to print.
//!
//! A record is a word with its level and length, a word with its time in ticks, and its text, padded
//! to a word. Positions count words, and wrap. Each word has one writer, so neither side needs a
//! read-modify-write, which the other could keep failing.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64, fence};

use crate::protocol::{Level, MAX_TEXT};

const HEADER_WORDS: u32 = 2;

/// A domain's log. All zeros is an empty one whose next record rings the doorbell.
#[derive(Debug)]
#[repr(C)]
pub struct LogRing {
    /// The position after the domain's last record.
    written: AtomicU32,
    /// How often the domain has rung the doorbell. It may ring while this equals `armed`.
    rung: AtomicU32,
    armed: AtomicU32,
    /// The position up to which the supervisor has given room back.
    released: AtomicU32,
    words: [AtomicU64; Self::WORDS as usize],
}

impl Default for LogRing {
    fn default() -> Self {
        Self {
            written: 0.into(),
            rung: 0.into(),
            armed: 0.into(),
            released: 0.into(),
            words: [const { AtomicU64::new(0) }; _],
        }
    }
}

/// For the domain, one writer at a time.
impl LogRing {
    /// Adds a record with at most [`MAX_TEXT`] bytes of `text`. Says whether there was room.
    #[must_use]
    pub fn push(&self, level: Level, ticks: u64, text: &str) -> bool {
        let text = &text.as_bytes()[..text.len().min(MAX_TEXT)];
        let start = self.written.load(Relaxed);
        let end = start.wrapping_add(words_for(text.len()));
        // Pairs with `release`, so that nothing is overwritten while it is being read.
        if end.wrapping_sub(self.released.load(Acquire)) > Self::WORDS {
            return false;
        }
        let mut position = start;
        let mut put = |word| {
            self.word(position).store(word, Relaxed);
            position = position.wrapping_add(1);
        };
        put((level as u64) << 16 | text.len() as u64);
        put(ticks);
        let (whole, rest) = text.as_chunks();
        whole.iter().for_each(|&word| put(u64::from_le_bytes(word)));
        if !rest.is_empty() {
            put((rest.iter()).rfold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
        self.written.store(end, Release);
        true
    }

    /// After a [`push`](Self::push), says whether the caller must ring the supervisor's doorbell.
    /// It need not while the supervisor is known to be coming.
    #[must_use]
    pub fn take_doorbell(&self) -> bool {
        // Pairs with the fence in `arm`. Without both, we could miss the supervisor's request while
        // it misses our record, and that would stay unprinted.
        fence(SeqCst);
        let rung = self.rung.load(Relaxed);
        let is_armed = rung == self.armed.load(Relaxed);
        if is_armed {
            self.rung.store(rung.wrapping_add(1), Relaxed);
        }
        is_armed
    }
}

/// For the supervisor, which keeps its own positions. All that it reads here is the domain's claim.
impl LogRing {
    /// The capacity. It also bounds how long one domain's lines can keep another's waiting.
    pub const WORDS: u32 = 512;

    /// The position after the last record.
    pub fn written(&self) -> u32 {
        self.written.load(Acquire)
    }

    /// Whether the domain has rung since the last [`arm`](Self::arm).
    pub fn has_rung(&self) -> bool {
        self.rung.load(Relaxed) != self.armed.load(Relaxed)
    }

    /// Asks for a doorbell with the next record. Look for records once more afterwards.
    pub fn arm(&self) {
        self.armed.store(self.rung.load(Relaxed), Relaxed);
        // Pairs with the fence in `take_doorbell`.
        fence(SeqCst);
    }

    /// Lets the domain overwrite what lies before `position`.
    pub fn release(&self, position: u32) {
        self.released.store(position, Release);
    }

    /// The time of the record at `position`.
    pub fn ticks_at(&self, position: u32) -> u64 {
        self.word(position.wrapping_add(1)).load(Relaxed)
    }

    /// Copies out the record at `position`. Gives its level, its text and its size in words. It is
    /// cut off at `end`, so that a domain gets no more printed than it has used room for.
    pub fn read<'a>(
        &self,
        position: u32,
        end: u32,
        buffer: &'a mut [u8; MAX_TEXT],
    ) -> (Level, &'a str, u32) {
        use Level::{Debug, Error, Info, Trace, Warn};
        let header = self.word(position).load(Relaxed);
        let level = [Error, Warn, Info, Debug, Trace].get((header >> 16) as usize);
        let left = end.wrapping_sub(position);
        let most = 8 * left.saturating_sub(HEADER_WORDS) as usize;
        let len = usize::from(header as u16).min(MAX_TEXT).min(most);
        for (offset, bytes) in (HEADER_WORDS..words_for(len)).zip(buffer.as_chunks_mut().0) {
            let word = self.word(position.wrapping_add(offset));
            *bytes = word.load(Relaxed).to_le_bytes();
        }
        let text = (buffer[..len].utf8_chunks().next()).map_or("", |chunk| chunk.valid());
        let words = words_for(len).min(left);
        (level.copied().unwrap_or(Info), text, words)
    }

    /// Empties it for a new run of the domain.
    pub fn clear(&self) {
        for word in [&self.written, &self.rung, &self.armed, &self.released] {
            word.store(0, Relaxed);
        }
    }

    fn word(&self, position: u32) -> &AtomicU64 {
        &self.words[(position % Self::WORDS) as usize]
    }
}

fn words_for(text_len: usize) -> u32 {
    HEADER_WORDS + text_len.div_ceil(8) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_of_every_length_reads_back_across_both_wraps() {
        let (ring, buffer) = (LogRing::default(), &mut [0; _]);
        let bytes: [u8; MAX_TEXT] = core::array::from_fn(|at| b'!' + (at % 90) as u8);
        let mut position = u32::MAX - 1000;
        ring.written.store(position, Relaxed);
        for len in 0..=MAX_TEXT {
            let text = str::from_utf8(&bytes[..len]).unwrap();
            ring.release(position);
            assert!(ring.push(Level::Debug, len as u64, text));
            assert_eq!(ring.ticks_at(position), len as u64);
            let (level, read, words) = ring.read(position, ring.written(), buffer);
            position = position.wrapping_add(words);
            assert_eq!(
                (level, read, position),
                (Level::Debug, text, ring.written())
            );
        }
    }

    #[test]
    fn the_doorbell_rings_once_each_time_that_it_is_armed() {
        let ring = LogRing::default();
        for _ in 0..3 {
            assert!(!ring.has_rung());
            assert!(ring.take_doorbell() && !ring.take_doorbell() && ring.has_rung());
            ring.arm();
        }
    }
}
