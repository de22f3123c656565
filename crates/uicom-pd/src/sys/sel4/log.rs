//! Writing to the ring from which the root prints this domain's log.

use uicom_plan::protocol::{Level, Request};

use super::{boot, client, clock};
#[cfg(uicom_microkit)]
use crate::sys::microkit::transport;
#[cfg(not(uicom_microkit))]
use crate::sys::root::transport;

/// Waits only if the ring is full.
pub(crate) fn write(level: Level, text: &str) {
    as_only_writer(|| {
        push(level, text);
        if boot::activity().log.take_doorbell() {
            transport::notify_supervisor();
        }
    });
}

/// Returns once all that this domain has logged is on the console.
pub(crate) fn flush() {
    while !print_some() {}
}

/// Logs a line and waits for it. It rings no doorbell, which would have the root run again later,
/// in the midst of whatever a benchmark measures next.
pub fn log_and_flush(text: &str) {
    as_only_writer(|| push(Level::Info, text));
    flush();
}

fn push(level: Level, text: &str) {
    while !boot::activity().log.push(level, clock::ticks(), text) {
        print_some();
    }
}

/// Says whether that was all.
#[cold]
#[inline(never)]
fn print_some() -> bool {
    client::ask(&Request::FlushLog).unwrap_or(true)
}

#[inline(always)]
fn as_only_writer(f: impl FnOnce()) {
    // On Microkit nothing preempts the thread, and the end of a section could run handlers.
    match cfg!(uicom_microkit) {
        true => f(),
        false => critical_section::with(|_| f()),
    }
}
