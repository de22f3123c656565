//! Runs futures on a domain's one thread, and sleeps while none can go on.

use core::pin::pin;
use core::ptr;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;
use core::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use uicom::Instant;
use uicom::platform::Bells;

use crate::shared::Shared;

/// How many different wakers can wait at once. Any more are woken at once, and so poll.
const MAX_WAKERS: usize = 128;

static SLEEPERS: Shared<heapless::Vec<Sleeper, MAX_WAKERS>> = Shared::new(heapless::Vec::new());
/// How many calls of `block_on` are under way. With none, nothing would wake a sleeper.
static RUNNING: AtomicU32 = AtomicU32::new(0);

struct Sleeper {
    waker: Waker,
    seen: u32,
    deadline: Option<Instant>,
}

/// What the executor needs of a back end.
pub(crate) trait Thread {
    fn bells() -> &'static Bells;

    fn now() -> Instant;

    /// Sleeps until the count of doorbells differs from `seen`, or until `deadline`, or less long.
    fn sleep(seen: u32, deadline: Option<Instant>);

    /// Records the doorbells that have rung, for a future that keeps the thread from sleeping.
    fn collect();

    /// What to call when a future has been woken, from any context. It must be a `static`.
    fn on_wake() -> &'static fn();
}

pub(crate) fn block_on<T: Thread, F: IntoFuture>(future: F) -> F::Output {
    let mut future = pin!(future.into_future());
    // SAFETY: the functions only call what the pointer refers to, which lasts for ever.
    let waker = unsafe { Waker::new(ptr::from_ref(T::on_wake()).cast(), &VTABLE) };
    let mut context = Context::from_waker(&waker);
    RUNNING.fetch_add(1, Relaxed);
    let output = loop {
        let seen = T::bells().count();
        let wakes = WAKES.load(Relaxed);
        wake_those_due(T::bells().count(), T::now());
        if let Poll::Ready(output) = future.as_mut().poll(&mut context) {
            break output;
        }
        if WAKES.load(Relaxed) == wakes {
            let deadline = SLEEPERS.lock(|all| all.iter().filter_map(|one| one.deadline).min());
            T::sleep(seen, deadline);
        } else {
            T::collect();
        }
    };
    if RUNNING.fetch_sub(1, Relaxed) == 1 {
        wake_where(|_| true);
    }
    output
}

pub(crate) fn wake_later(waker: &Waker, seen: u32, deadline: Option<Instant>) {
    let sleeper = Sleeper {
        waker: waker.clone(),
        seen,
        deadline,
    };
    let refused = SLEEPERS.lock(|all| {
        if RUNNING.load(Relaxed) == 0 {
            return Some(sleeper);
        }
        match all.iter_mut().find(|one| one.waker.will_wake(waker)) {
            // Its `seen` is the older, so it is due no later.
            Some(same) => same.deadline = same.deadline.into_iter().chain(deadline).min(),
            None => return all.push(sleeper).err(),
        }
        None
    });
    if let Some(sleeper) = refused {
        sleeper.waker.wake();
    }
}

fn wake_those_due(count: u32, now: Instant) {
    wake_where(|one| one.seen != count || one.deadline.is_some_and(|deadline| deadline <= now));
}

fn wake_where(due: impl Fn(&Sleeper) -> bool) {
    // A waker runs anyone's code, so it is called with the list unlocked.
    while let Some(one) = SLEEPERS.lock(|all| Some(all.swap_remove(all.iter().position(&due)?))) {
        // Each task's `block_on` has the same waker, so this may be another's.
        if !ptr::eq(one.waker.vtable(), &VTABLE) || RUNNING.load(Relaxed) > 1 {
            one.waker.wake();
        }
    }
}

/// How often the waker of `block_on` has been woken. `block_on` polls after every sleep in any case.
static WAKES: AtomicU32 = AtomicU32::new(0);

static VTABLE: RawWakerVTable =
    RawWakerVTable::new(|data| RawWaker::new(data, &VTABLE), wake, wake, drop);

/// A handler that calls this needs no more: whatever made it run also ends the sleep.
fn wake(on_wake: *const ()) {
    WAKES.fetch_add(1, Relaxed);
    // SAFETY: `block_on` made the pointer of a `&'static fn()`.
    unsafe { (*on_wake.cast::<fn()>())() };
}
