//! The record that the supervisor keeps for this domain, and what the thread has noticed.
//!
//! There is one thread, so the atomics are only cells, and nothing needs a read-modify-write.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use uicom::platform::Bells;
use uicom_microkit_abi::Cap;
use uicom_plan::microkit::{Mailbox, Record};

use super::boot;

/// The record of doorbells.
pub(super) static BELLS: Bells = Bells::new();
/// The ids of the channels and interrupts that have been notified, and not taken.
pub(super) static NOTIFIED: AtomicU64 = AtomicU64::new(0);
/// Whether a handler or a critical section is running.
pub(super) static INSIDE: AtomicBool = AtomicBool::new(false);

pub(super) static SENT: Count = Count::new();
/// From the peers of connections.
pub(super) static RECEIVED: Count = Count::new();
/// On channels, and from interrupts.
pub(super) static NOTIFICATIONS: Count = Count::new();
pub(super) static SLEEPS: Count = Count::new();

pub(super) struct Count(AtomicU64);

impl Count {
    pub(super) const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Adds one, and gives the sum.
    #[inline(always)]
    pub(super) fn bump(&self) -> u64 {
        let count = self.get().wrapping_add(1);
        self.0.store(count, Relaxed);
        count
    }

    #[inline(always)]
    pub(super) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[inline(always)]
pub(super) fn record() -> &'static Record {
    // SAFETY: the entry point gave `boot` the start of a whole record.
    unsafe { &*boot::address().cast() }
}

#[inline(always)]
pub(super) fn mailbox() -> &'static Mailbox {
    // SAFETY: the supervisor maps one there for the domain's whole life.
    unsafe { &*(record().boot.activity as *const Mailbox) }
}

/// The capability in a slot that Microkit has filled.
#[inline(always)]
pub(super) const fn cap(slot: u64) -> Cap {
    // SAFETY: no capability leaves this crate, and it names none to a thread or an address space.
    unsafe { Cap::new(slot) }
}

/// The domain's own Notification.
#[inline(always)]
pub(super) fn own_notification() -> Cap {
    cap(record().notification)
}
