//! Putting off the signals that end this program, so that a run can first write what it measured.

use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

/// The signal that has been put off, or zero.
static PENDING: AtomicI32 = AtomicI32::new(0);

/// From now on, the first Ctrl-C, `kill` or hang-up only makes [`is_pending`] true.
pub(crate) fn put_off() {
    extern "C" fn note(signal: libc::c_int) {
        PENDING.store(signal, Relaxed);
        // `timeout` sends its signal twice, but a second Ctrl-C is meant.
        if signal == libc::SIGINT {
            // SAFETY: a handler may call it, and the default action runs none of our code.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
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
        // SAFETY: the default action runs none of our code.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}
