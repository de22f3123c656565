//! The counts behind [`Counters`].

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use uicom_plan::protocol::Request;

use super::{boot, client, critical};
use crate::arch;
use crate::bits::bits;
use crate::counters::{Counters, Doorbells};

/// A count that only this domain's core touches.
#[repr(transparent)]
pub(crate) struct Count(AtomicU64);

impl Count {
    const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Adds one, and gives the sum. For a count that only one context at a time changes.
    #[inline(always)]
    pub(crate) fn next(&self) -> u64 {
        let count = self.get() + 1;
        self.0.store(count, Relaxed);
        count
    }

    /// Adds one, from any context.
    #[inline(always)]
    pub(crate) fn bump(&self) {
        arch::increment(&self.0);
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// User interrupts delivered, by line.
pub(crate) static INTERRUPTS: [Count; 64] = [const { Count::new() }; 64];
/// Notifications received, by line.
pub(crate) static NOTIFICATIONS: [Count; 64] = [const { Count::new() }; 64];
/// How many of line 0's user interrupts the domain sent to itself.
pub(crate) static OWN_INTERRUPTS: Count = Count::new();
pub(crate) static ENDPOINT_MESSAGES: Count = Count::new();
pub(crate) static INTERRUPTS_SENT: Count = Count::new();
pub(crate) static NOTIFICATIONS_SENT: Count = Count::new();
pub(crate) static ENDPOINT_MESSAGES_SENT: Count = Count::new();
pub(crate) static SLEEPS: Count = Count::new();
pub(crate) static PAUSES: Count = Count::new();
pub(crate) static FLOODS: Count = Count::new();

/// How many times peers have rung `line`.
pub(crate) fn rings(line: u8) -> u64 {
    interrupts(line) + NOTIFICATIONS[usize::from(line)].get()
}

fn interrupts(line: u8) -> u64 {
    let own = if line == 0 { OWN_INTERRUPTS.get() } else { 0 };
    INTERRUPTS[usize::from(line)].get().saturating_sub(own)
}

pub(crate) fn read() -> Counters {
    let lines = boot::record().lines.connections();
    let notified = |line: u8| NOTIFICATIONS[usize::from(line)].get();
    let overruns = match boot::record().has_budget {
        true => client::ask(&Request::Overruns).expect("the root knows the budget"),
        false => 0,
    };
    critical::with(|| Counters {
        sent: Doorbells {
            user_interrupts: INTERRUPTS_SENT.get(),
            notifications: NOTIFICATIONS_SENT.get(),
            endpoint_messages: ENDPOINT_MESSAGES_SENT.get(),
        },
        received: Doorbells {
            user_interrupts: lines.clone().map(interrupts).sum(),
            notifications: lines.map(notified).sum(),
            endpoint_messages: ENDPOINT_MESSAGES.get(),
        },
        forwarded: bits(boot::record().lines.of_ids()).map(interrupts).sum(),
        sleeps: SLEEPS.get(),
        pauses: PAUSES.get(),
        floods: FLOODS.get(),
        overruns,
    })
}
