//! The page through which a domain is woken, and the clock by which it sleeps.

use std::io;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use rustix::thread::futex;
use rustix::time::{ClockId, Timespec, clock_gettime};
use uicom::platform::Bells;
use uicom::{Deadline, Instant};
use uicom_plan::boot::Activity;

use crate::memory::{Scope, Segment};

/// Set in [`Page::futex`] while a thread may be asleep on it.
const SLEEPING: u32 = 1;

/// Reads the clock that all processes share.
pub fn now() -> Instant {
    let time = clock_gettime(ClockId::Monotonic);
    Instant::from_nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// When an operation that starts now must end.
pub(crate) fn resolve(deadline: Deadline) -> Option<Instant> {
    match deadline {
        Deadline::Never => None,
        Deadline::At(instant) => Some(instant),
        Deadline::After(duration) => Some(now() + duration),
    }
}

/// What one run of a domain shares with the broker and with its peers. It starts as zeros.
#[repr(C)]
pub(crate) struct Page {
    /// [`SLEEPING`], under a count of the times that sleepers have been woken.
    futex: AtomicU32,
    /// How many doorbells peers have rung.
    pub(crate) received: AtomicU64,
    pub(crate) bells: Bells,
    /// Bit `n % 64` is set while a connection waits on listener `n`.
    pub(crate) waiting: AtomicU64,
    /// The pools of which the domain is a member, by number.
    pub(crate) pools: AtomicU64,
    /// The channels that have been notified, by id.
    pub(crate) notified: AtomicU64,
    /// The children whose ending has not been taken, by id.
    pub(crate) ended_children: AtomicU64,
    /// How many protected calls wait for the domain.
    pub(crate) calls: AtomicU32,
    /// Not zero once its own protected call has an outcome.
    pub(crate) answered: AtomicU32,
    /// Advances when the supervisor wants to know, through the activity, whether it still waits.
    pub(crate) probe: AtomicU32,
    pub(crate) activity: Activity,
}

/// A mapping of a [`Page`].
#[derive(Clone)]
pub(crate) struct Mailbox(pub(crate) Segment);

impl Deref for Mailbox {
    type Target = Page;

    #[inline]
    fn deref(&self) -> &Page {
        // SAFETY: the broker made the segment as large as a `Page`, and it is touched only as one,
        // which is all atomics.
        unsafe { self.0.bytes().cast().as_ref() }
    }
}

impl Mailbox {
    pub(crate) fn new(scope: Scope) -> io::Result<Self> {
        Segment::new(size_of::<Page>(), scope).map(Self)
    }

    pub(crate) fn ring(&self, line: u8) {
        self.bells.ring(line);
        self.wake();
    }

    /// Says that the broker has changed something.
    pub(crate) fn announce(&self) {
        self.ring(Bells::CONTROL);
    }

    /// Has sleeping threads test their conditions again. With none, it makes no system call.
    pub(crate) fn wake(&self) {
        // Pairs with the fence in `sleep_until`. Without both, we could miss the sleeper's flag
        // while it misses our change, and it would sleep on.
        fence(SeqCst);
        let clear_flag = |word: u32| (word & SLEEPING != 0).then_some(word.wrapping_add(1));
        if self.futex.fetch_update(SeqCst, Relaxed, clear_flag).is_ok() {
            let _ = futex::wake(&self.futex, self.flags(), i32::MAX as u32);
        }
    }

    /// Sleeps until the deadline or `awake`. Whoever makes that true must then call [`Self::wake`].
    pub(crate) fn sleep_until(&self, deadline: Option<Instant>, mut awake: impl FnMut() -> bool) {
        while !awake() {
            let left = deadline.map(|deadline| deadline - now());
            if left.is_some_and(|left| left.is_zero()) {
                return;
            }
            let word = self.futex.fetch_or(SLEEPING, SeqCst) | SLEEPING;
            // Pairs with the fence in `wake`.
            fence(SeqCst);
            if awake() {
                return;
            }
            let left = left.and_then(|left| Timespec::try_from(left).ok());
            // However it ends, the loop looks again.
            let _ = futex::wait(&self.futex, self.flags(), word, left.as_ref());
        }
    }

    fn flags(&self) -> futex::Flags {
        match self.0.scope() {
            Scope::Threads => futex::Flags::PRIVATE,
            Scope::Processes => futex::Flags::empty(),
        }
    }
}
