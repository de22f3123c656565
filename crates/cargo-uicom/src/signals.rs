//! Putting off the signals that end this program, so that a run can first write what it measured.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicI64};

/// The signal that has been put off, or zero.
static PENDING: AtomicI32 = AtomicI32::new(0);
/// The second of the monotonic clock in which it came.
static SINCE: AtomicI64 = AtomicI64::new(0);

/// From now on, Ctrl-C, `kill` or a hang-up only makes [`is_pending`] true. One that is repeated
/// after a second or two ends the program at once.
pub(crate) fn put_off() {
    extern "C" fn note(signal: libc::c_int) {
        let mut now = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: a handler may call it, and it writes only `now`.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut now) };
        // A quick repeat means nothing: `timeout` sends its signal twice.
        if !is_pending() {
            SINCE.store(now.tv_sec, Relaxed);
            PENDING.store(signal, Relaxed);
        } else if now.tv_sec > SINCE.load(Relaxed) + 1 {
            deliver();
        }
    }

    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler does only what a handler may.
        unsafe {
            let handler = note as extern "C" fn(_) as libc::sighandler_t;
            if libc::signal(signal, handler) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

pub(crate) fn is_pending() -> bool {
    PENDING.load(Relaxed) != 0
}

/// Ends this program by the signal that was put off, if one was, as its parent expects.
pub(crate) fn deliver() {
    if let signal @ 1.. = PENDING.load(Relaxed) {
        // SAFETY: a handler may call both, and the default action runs none of our code.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}
