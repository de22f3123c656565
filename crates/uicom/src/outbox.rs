//! How other threads tell the owner of a connection that they have left it something to send.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::sync::{AtomicU32, AtomicU64};

/// There may be something to send.
const CHANGED: u32 = 1;
/// The client has a budget. It shares a word with the other, so that one test rules out both.
const BUDGETED: u32 = 2;

/// What other threads have left in a reply table for the thread that owns the connection.
#[derive(Default)]
pub(crate) struct Outbox {
    flags: AtomicU32,
    pub(crate) events: Events,
    /// Calls that have been deferred. Only the server touches it.
    deferred: AtomicU64,
}

impl Outbox {
    #[inline]
    pub(crate) fn has_changed(&self) -> bool {
        self.flags.load(Relaxed) & CHANGED != 0
    }

    /// Whether a server must do more than take the next request.
    #[inline]
    pub(crate) fn is_flagged(&self) -> bool {
        self.flags() != 0
    }

    #[inline(always)]
    pub(crate) fn flags(&self) -> u32 {
        self.flags.load(Relaxed)
    }

    pub(crate) fn flag_as_budgeted(&self) {
        self.flags.fetch_or(BUDGETED, AcqRel);
    }

    /// A read-modify-write, so that `take_mark` acquires from every marker and not only the last.
    pub(crate) fn mark(&self) {
        self.flags.fetch_or(CHANGED, AcqRel);
    }

    /// Clears the mark. Whatever was done before it was set is then visible.
    pub(crate) fn take_mark(&self) {
        self.flags.fetch_and(!CHANGED, AcqRel);
    }

    /// A number for a deferred call that, unlike its sequence number, no other will have.
    pub(crate) fn next_serial(&self) -> u64 {
        self.deferred.fetch_add(1, Relaxed)
    }
}

/// One connection's counts of events. Only the server touches the last three.
#[derive(Default)]
pub(crate) struct Events {
    /// How many have an entry here.
    pub(crate) waiting: AtomicU32,
    /// Where to start looking for a free entry.
    pub(crate) next_free: AtomicU32,
    /// Where to start looking for one to send, so that entries take turns.
    pub(crate) next_turn: AtomicU32,
    /// How many have gone to the client's shared entries.
    pub(crate) shared_sent: AtomicU32,
    /// The call that the last of those was for.
    pub(crate) last_shared: AtomicU32,
}

impl Events {
    #[inline]
    pub(crate) fn any_waiting(&self) -> bool {
        self.waiting.load(Acquire) != 0
    }
}
