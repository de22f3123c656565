//! The deadlines of calls, which lie beside the ring.
//!
//! Each of the client's slots has two words: a mark that names a call, and that call's deadline. A
//! call without a deadline writes neither, and a method that does not ask reads neither. What a
//! client writes there is only its own claim of how long it will wait.

use core::sync::atomic::Ordering::Relaxed;

use super::End;
use crate::Instant;
use crate::sync::AtomicU64;

/// Never zero, which is what new memory holds.
fn mark_of(call: u32) -> u64 {
    1 << 32 | u64::from(call)
}

impl End {
    #[inline]
    fn deadline_words(&self, call: u32) -> &[AtomicU64; 2] {
        let geometry = self.common.geometry;
        let (pairs, _) = self.common.shared()[geometry.deadlines()..].as_chunks();
        &pairs[call as usize & (geometry.depth() - 1)]
    }

    /// Gives the next message a deadline. It must then be published, which releases these words.
    #[inline]
    pub(crate) fn set_next_deadline(&self, deadline: Instant) {
        let call = self.tx.sent().wrapping_add(1);
        let [mark, time] = self.deadline_words(call);
        mark.store(mark_of(call), Relaxed);
        time.store(deadline.as_nanos(), Relaxed);
    }

    /// The deadline of a call whose slot has not been released.
    #[inline]
    pub(crate) fn deadline_of(&self, call: u32) -> Option<Instant> {
        let [mark, time] = self.deadline_words(call);
        (mark.load(Relaxed) == mark_of(call)).then(|| Instant::from_nanos(time.load(Relaxed)))
    }

    /// Erases the marks of calls that have left the ring. A client must do so before sequence
    /// numbers come round again, or a later call would inherit a deadline.
    pub(crate) fn erase_old_deadlines(&self) {
        let depth = self.common.geometry.depth() as u32;
        for call in (0..depth).map(|back| self.tx.sent().wrapping_sub(back)) {
            let [mark, _] = self.deadline_words(call);
            if ![0, mark_of(call)].contains(&mark.load(Relaxed)) {
                mark.store(0, Relaxed);
            }
        }
    }
}
