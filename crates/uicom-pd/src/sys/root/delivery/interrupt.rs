//! User interrupts, which the main thread takes.
//!
//! They are installed at first need, since from then on each switch to this domain costs the kernel
//! several MSR accesses. Vector `n` is line `n`. The domain sends vector 0 to itself, to have the
//! interrupt take over lines that rang in another way.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64};

use sel4_abi::cap::Notification;
use uicom_plan::boot::Uintr as Support;
use uicom_plan::protocol::{Refusal, Request};
use uintr_caps::{TableIndex, Uipi};

use super::{Arrival, entry, relay, review};
use crate::sys::root::context::Context;
use crate::sys::root::slots::UINTR_IRQ;
use crate::sys::root::state::{self, TABLE_LEN};
use crate::sys::root::{boot, client, counters, critical, transport};

/// The table entry that interrupts the main thread on line 0.
static OWN_INDEX: AtomicU64 = AtomicU64::new(0);
static OWN_PENDING: AtomicBool = AtomicBool::new(false);
/// The period of the core's own timer, in ticks of the clock, or zero.
static TICK_PERIOD: AtomicU64 = AtomicU64::new(0);
static FORWARDED_NOTIFIED: AtomicU64 = AtomicU64::new(0);
static FORWARDED_UNCOUNTED: AtomicU64 = AtomicU64::new(0);

/// Lets the domain send and receive user interrupts, if the machine has them, and has them
/// delivered to the entry point that it now needs.
pub(crate) fn install() -> Result<(), Refusal> {
    static ENTRY: AtomicU64 = AtomicU64::new(0);
    if boot::record().uintr == Support::Absent {
        return Ok(());
    }
    // The thread starts masked, and the end of the section unmasks it.
    critical::with(|| {
        let entry = entry::address();
        if entry == ENTRY.load(Relaxed) {
            return Ok(());
        }
        entry::mark_x87_unused();
        OWN_INDEX.store(client::ask(&Request::InstallHandler(entry))?, Relaxed);
        if ENTRY.swap(entry, Relaxed) == 0 {
            TABLE_LEN.store(TableIndex::COUNT.into(), SeqCst);
            wake_through(relay::wake_notification());
        }
        Ok(())
    })
}

/// Names what the kernel signals when an interrupt finds the main thread asleep.
pub(super) fn wake_through(notification: Notification) {
    if state::uintr().is_some() {
        transport::using_ipc_buffer(|| UINTR_IRQ.irq_handler_set_notification(notification))
            .expect("the root granted no IRQHandler for user interrupts");
    }
}

/// Sends through an entry of the domain's table, if there is such an entry.
#[inline(always)]
pub(crate) fn try_send(index: u64) -> bool {
    let exists = index < TABLE_LEN.load(Relaxed);
    if exists {
        // SAFETY: both threads have the table, and the index is within it.
        unsafe { Uipi::assume(TableIndex::new(index).unwrap_unchecked()) }.send();
    }
    exists
}

/// Has the interrupt deliver `arrival`, and go on with unfinished handlers.
pub(super) fn forward(arrival: Arrival) {
    FORWARDED_NOTIFIED.fetch_or(arrival.notified, SeqCst);
    FORWARDED_UNCOUNTED.fetch_or(arrival.uncounted, SeqCst);
    if !OWN_PENDING.swap(true, SeqCst) {
        try_send(OWN_INDEX.load(Relaxed));
        if TICK_PERIOD.load(Relaxed) != 0 {
            deliver_before_tick();
        }
    }
}

/// Starts or stops the core's own timer. The caller must be in a critical section.
pub(crate) fn set_tick(period: u64) {
    TICK_PERIOD.store(period, Relaxed);
    (UINTR_IRQ.irq_handler_set_tick(period)).expect("the root has granted the timer");
}

/// While the core's timer ticks, a send only posts. The kernel delivers what is posted when it sets
/// the timer, and when it switches to the main thread from the second.
#[cold]
fn deliver_before_tick() {
    if Context::current() != Context::Second {
        critical::with(|| set_tick(TICK_PERIOD.load(Relaxed)));
    }
}

/// Interrupts the main thread, with nothing to deliver.
pub(crate) fn raise() {
    forward(Arrival::NONE);
}

/// Whether anything that the second thread forwarded has yet to be taken.
pub(super) fn has_forwarded() -> bool {
    FORWARDED_NOTIFIED.load(SeqCst) != 0
}

pub(super) fn take_forwarded() -> Arrival {
    let arrival = Arrival {
        notified: FORWARDED_NOTIFIED.swap(0, SeqCst),
        uncounted: FORWARDED_UNCOUNTED.swap(0, SeqCst),
    };
    relay::resume();
    arrival
}

/// What vector 0 does.
pub(super) fn on_line_zero() {
    if OWN_PENDING.swap(false, SeqCst) {
        counters::OWN_INTERRUPTS.bump();
    }
    let mut arrival = take_forwarded();
    if boot::record().lines.connections().contains(&0) {
        arrival.uncounted |= 1;
    }
    if arrival.may_starve() {
        review::checkpoint();
    }
    super::deliver(arrival);
}
