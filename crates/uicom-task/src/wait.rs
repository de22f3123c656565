//! The ways in which a task gives up the thread.

use core::mem::transmute;
use core::ptr::NonNull;
use core::time::Duration;

use uicom::{Deadline, Error, Instant};
use uicom_pd::internal;

use crate::record::{NEVER, Until};
use crate::scheduler::{self, Scheduler, current};

/// Lets the ready tasks that rank as high as this one go first. In a handler it does nothing.
pub fn yield_now() {
    if scheduler::is_running() {
        let _ = scheduler::suspend(|_| current().turn_ends.set(0));
    }
}

/// Lets others run for at least `duration`. It is the same as [`Pd::sleep`](uicom_pd::Pd::sleep).
pub fn sleep(duration: Duration) -> Result<(), Error> {
    internal::pd().sleep(duration)
}

/// Like [`sleep`], until a time.
pub fn sleep_until(end: Instant) -> Result<(), Error> {
    internal::pd().sleep_until(end)
}

/// Waits for an [`unpark`](crate::Task::unpark), unless one has come since the last `park`.
pub fn park() -> Result<(), Error> {
    park_until(Deadline::Never)
}

/// Like [`park`], with a deadline.
pub fn park_until(deadline: impl Into<Deadline>) -> Result<(), Error> {
    let unparked = |_: &Scheduler| current().unparked.take();
    let pd = internal::pd();
    match deadline.into() {
        deadline if !scheduler::is_running() => {
            pd.wait_for_until(|| scheduler::inspect(unparked), deadline)
        }
        Deadline::Never => until(unparked),
        Deadline::At(end) => {
            internal::check_deadline(Some(end))?;
            until_or(end.as_nanos(), unparked)
        }
        Deadline::After(duration) => until_or((pd.now() + duration).as_nanos(), unparked),
    }
}

/// Runs `wait`, during which a doorbell does not wake this task if `stays_idle` then says true.
/// Connections share lines, and that test is far quicker than two switches.
///
/// # Safety
///
/// The scheduler calls `stays_idle` in a critical section, from any context, while the task waits.
/// What it touches must be fit for that wherever `wait` may wait, and it must not use the
/// scheduler.
pub(crate) unsafe fn filtered<R>(
    stays_idle: &(dyn Fn() -> bool + '_),
    wait: impl FnOnce() -> R,
) -> R {
    // SAFETY: only the lifetime changes, and the pointer is withdrawn before the borrow ends. A
    // panic does not unwind a task.
    let filter = unsafe {
        transmute::<NonNull<dyn Fn() -> bool + '_>, NonNull<dyn Fn() -> bool>>(stays_idle.into())
    };
    scheduler::inspect(|_| current().filter.set(Some(filter)));
    let result = wait();
    scheduler::inspect(|_| current().filter.set(None));
    result
}

/// Waits until `done` holds. Whoever makes it so must wake the task.
pub(crate) fn until(done: impl FnMut(&Scheduler) -> bool) -> Result<(), Error> {
    until_or(NEVER, done)
}

fn until_or(time: u64, mut done: impl FnMut(&Scheduler) -> bool) -> Result<(), Error> {
    loop {
        let outcome = scheduler::suspend(|scheduler| {
            if done(scheduler) {
                return Some(Ok(()));
            }
            if time <= scheduler::now() {
                return Some(Err(Error::TimedOut));
            }
            scheduler.block(Until::time(time));
            None
        })?;
        if let Some(outcome) = outcome {
            return outcome;
        }
    }
}
