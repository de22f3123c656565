//! What a client has used of its [`Budget`].

mod ledger;

use core::cell::UnsafeCell;
use core::fmt;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

pub use ledger::Ledger;

use crate::{Budget, Instant};

/// One client's use of one service's time. A [platform](crate::platform::Platform::account) keeps
/// it, so that it outlasts connections and servers.
///
/// Servers in a thread and in a handler that preempts it may share one, so nothing waits for it.
///
/// It takes one page of the server's domain, from the client's first connection on. A server whose
/// clients have no budget reads no clock for this.
pub struct Account {
    ledger: UnsafeCell<Ledger>,
    is_locked: AtomicBool,
    /// Nanoseconds that are yet to enter the ledger, because it was locked.
    unposted: AtomicU64,
    /// When some time comes back, in nanoseconds; zero if some is left.
    resume: AtomicU64,
}

// SAFETY: only the holder of the lock touches the ledger.
unsafe impl Sync for Account {}

impl Account {
    /// One with all of `budget` left.
    pub fn new(budget: Budget) -> Self {
        let nanos = |duration| (Instant::from_nanos(0) + duration).as_nanos();
        let [time, period] = [budget.time, budget.period].map(nanos);
        Self {
            ledger: UnsafeCell::new(Ledger::new(time, period)),
            is_locked: AtomicBool::new(false),
            unposted: AtomicU64::new(0),
            resume: AtomicU64::new(0),
        }
    }

    /// If no request may begin `now`, when to ask again.
    pub(crate) fn held_until(&self, now: Instant) -> Option<Instant> {
        if (1..=now.as_nanos()).contains(&self.resume.load(Relaxed)) {
            self.charge(now, now);
        }
        Some(Instant::from_nanos(self.resume.load(Relaxed))).filter(|&resume| resume > now)
    }

    /// Charges for a stretch of work that has just ended.
    pub(crate) fn charge(&self, start: Instant, end: Instant) {
        let (start, end) = (start.as_nanos(), end.as_nanos());
        self.unposted.fetch_add(end.saturating_sub(start), Relaxed);
        if self.is_locked.swap(true, Acquire) {
            return;
        }
        // SAFETY: we hold the lock.
        let ledger = unsafe { &mut *self.ledger.get() };
        ledger.available(start);
        ledger.charge(start, self.unposted.swap(0, Relaxed));
        let resume = match (ledger.available(end), ledger.next_refill()) {
            (1.., _) => 0,
            // A budget of nothing.
            (0, 0) => u64::MAX,
            (0, refill) => refill,
        };
        self.resume.store(resume, Relaxed);
        self.is_locked.store(false, Release);
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Account").finish_non_exhaustive()
    }
}
