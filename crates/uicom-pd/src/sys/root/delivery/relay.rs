//! The second thread, which takes Notifications while the main thread cannot wait for them.
//!
//! That is so while a handler is installed, and always in a domain that receives on an Endpoint.
//! It has the higher priority, so it preempts the main thread. With user interrupts it only turns
//! each Notification into one; without them it runs the handlers itself.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64};

use sel4_abi::Message;
use sel4_abi::cap::Notification;
use uicom_plan::boot::Preemption;

use super::{Arrival, fair_share, handlers, interrupt, review};
use crate::sys::root::slots::{DOORBELL, PARK, REST, STANDBY, WAKE};
use crate::sys::root::{boot, counters, critical, state};

/// What the main thread sleeps on: [`WAKE`], or [`PARK`] while the second thread has taken that.
static WAKE_NOTIFICATION: AtomicU64 = AtomicU64::new(WAKE.bits());
/// The main thread sleeps, or is about to, with no user interrupt to wake it.
pub(crate) static ASLEEP: AtomicBool = AtomicBool::new(false);
/// The second thread waits for the main thread to take an interrupt. Only the second clears it: a
/// signal may be for an earlier interrupt, and it then waits on for another.
static STALLED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub(crate) fn wake_notification() -> Notification {
    crate::sys::root::slots::named(WAKE_NOTIFICATION.load(Relaxed))
}

#[inline]
pub(crate) fn is_running() -> bool {
    wake_notification() == PARK
}

/// Starts or stops the second thread, as the domain now needs. For the main thread.
pub(crate) fn update() {
    let record = boot::record();
    let preemption = match (state::scheduler(), state::has_handlers()) {
        (Some(_), _) => Preemption::Tasks,
        (None, true) => Preemption::Handlers,
        (None, false) => Preemption::None,
    };
    boot::activity().set_preemption(preemption);
    let preemptive = preemption != Preemption::None;
    let needed = preemptive || record.receives_endpoint_doorbells || record.receives_calls;
    if needed == is_running() {
        return;
    }
    WAKE_NOTIFICATION.store(if needed { PARK } else { WAKE }.bits(), SeqCst);
    interrupt::wake_through(wake_notification());
    if needed {
        STANDBY.signal();
    } else {
        fair_share::cancel_rest();
        WAKE.signal();
    }
}

/// The second thread's life.
pub(crate) fn run() -> ! {
    let mut arrival = Arrival::NONE;
    loop {
        if is_running() {
            arrival = receive(arrival);
            relay(arrival);
        } else {
            STANDBY.wait();
        }
    }
}

/// The main thread has taken what was forwarded to it.
pub(super) fn resume() {
    if STALLED.load(SeqCst) {
        STANDBY.signal();
    }
}

impl From<Message> for Arrival {
    fn from(message: Message) -> Self {
        if !message.is_ipc() {
            return Self::notified(message.badge());
        }
        counters::ENDPOINT_MESSAGES.bump();
        Self::uncounted(1 << (message.badge() % 64))
    }
}

fn receive(last: Arrival) -> Arrival {
    let endpoint = boot::record().receives_endpoint_doorbells;
    let poll = || match endpoint {
        true => DOORBELL.nb_recv().into(),
        false => Arrival::notified(WAKE.poll()),
    };
    let wait = || match endpoint {
        true => DOORBELL.recv().into(),
        false => Arrival::notified(WAKE.wait()),
    };
    // The timer signals this too, so the main thread's deadlines and the rest's end are still heard.
    if fair_share::is_resting() {
        REST.wait();
        return poll();
    }
    if !last.may_starve() || state::uintr().is_some() {
        return wait();
    }
    // Only by finding nothing to do does this thread learn that the main thread gets a turn.
    let arrival = poll();
    if arrival != Arrival::NONE || handlers::are_unfinished() {
        return arrival;
    }
    fair_share::main_has_run();
    wait()
}

fn relay(arrival: Arrival) {
    let delivered = state::uintr().is_none()
        && critical::from_second_thread(|| {
            // The main thread may have installed them while it held the lock.
            let without_interrupts = state::uintr().is_none();
            if without_interrupts {
                if arrival.may_starve() {
                    fair_share::main_is_held_up();
                }
                super::deliver(arrival);
                if let Some(scheduler) = state::scheduler() {
                    // SAFETY: this is the second thread, and the end of its section.
                    unsafe { (scheduler.divert)() };
                }
            }
            without_interrupts
        });
    if delivered {
        wake_main();
    } else if arrival != Arrival::NONE {
        forward(arrival);
    }
}

fn forward(arrival: Arrival) {
    let behind = interrupt::has_forwarded();
    interrupt::forward(arrival);
    review::watch_closely();
    // Otherwise a flood of Notifications would keep from running the thread that can stop it.
    if behind && arrival.notified != 0 {
        STALLED.store(true, SeqCst);
        while interrupt::has_forwarded() {
            STANDBY.wait();
        }
        STALLED.store(false, SeqCst);
    }
}

/// Ends the main thread's sleep. Call it once the doorbell is recorded.
fn wake_main() {
    if ASLEEP.load(SeqCst) {
        ASLEEP.store(false, Relaxed);
        wake_notification().signal();
    }
}
