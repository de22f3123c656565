//! The memory in which a protection domain leaves its records for the tool.
//!
//! Nothing reads it while the system runs, so the newest records overwrite the oldest. The tool
//! searches the machine's memory for it afterwards. That is why every page starts with a label,
//! and why every record holds its own number: the pages can be found in any order.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, Release};

/// The size of a ring in bytes: one large page.
pub const BYTES: usize = 2 << 20;
/// The distance between labels, in bytes.
pub const PAGE_BYTES: usize = 4096;
/// How many slots a page has. The first holds its label, and each other one a record.
pub const PAGE_SLOTS: u64 = (PAGE_BYTES / size_of::<Slot>()) as u64;
/// How many slots a ring has.
pub const SLOTS: u64 = (BYTES / size_of::<Slot>()) as u64;
/// The first word of a label.
pub const MAGIC: u64 = u64::from_le_bytes(*b"uicomtr1");
/// How far a record's number is shifted in its first word, above its tag.
pub const TAG_BITS: u32 = 24;

/// A label is [`MAGIC`] and a secret that the tool chose for the ring, so that no other domain can
/// forge one. The first label goes on with the next record's number and the clock's frequency.
///
/// A record is its number and its tag, the time, and two words that depend on its kind. The tag's
/// bytes are that kind, the thread and the request that is being polled.
type Slot = [AtomicU64; 4];

/// A ring. It starts as zeros, but for the secret in its second word, and outlasts a restart.
#[derive(Debug)]
#[repr(transparent)]
pub struct Ring([Slot; SLOTS as usize]);

impl Ring {
    /// Labels the pages. The clock of the records has `hz` ticks in a second.
    pub fn open(&self, hz: u64) {
        let [_, secret, _, frequency] = &self.0[0];
        frequency.store(hz, Relaxed);
        for label in self.0.iter().step_by(PAGE_SLOTS as usize) {
            label[1].store(secret.load(Relaxed), Relaxed);
            label[0].store(MAGIC, Relaxed);
        }
    }

    /// Adds a record, from any thread or handler, and gives its first word.
    #[inline(always)]
    pub fn push(&self, tag: u64, now: impl FnOnce() -> u64, words: [u64; 2]) -> u64 {
        let number = loop {
            let number = self.0[0][2].fetch_add(1, Relaxed);
            if !number.is_multiple_of(PAGE_SLOTS) {
                break number;
            }
            core::hint::cold_path();
        };
        let [first, time, a, b] = &self.0[(number % SLOTS) as usize];
        a.store(words[0], Relaxed);
        b.store(words[1], Relaxed);
        time.store(now(), Relaxed);
        // Last, so that a record that a crash cuts short keeps a number that is too old to be read.
        first.store(number << TAG_BITS | tag, Release);
        number << TAG_BITS | tag
    }
}
