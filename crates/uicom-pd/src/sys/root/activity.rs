//! Telling the root what this domain waits for, so that it can find deadlocks.

use core::sync::atomic::Ordering::Acquire;

use uicom_plan::boot::Doing;

use super::delivery::flood;
use super::{boot, counters};
use crate::bits::bits;

/// Answers the root's probe, if there is a new one. For a main thread that has just looked for work
/// and found none.
#[inline(always)]
pub(crate) fn answer_probe(doing: Doing, timed: bool) {
    let probe = boot::record().probe.load(Acquire);
    if !boot::activity().has_answered(probe) {
        answer(probe, doing, timed);
    }
}

/// Whether [`answer_probe`] would do nothing.
#[inline(always)]
pub(crate) fn has_answered() -> bool {
    boot::activity().has_answered(boot::record().probe.load(Acquire))
}

#[cold]
#[inline(never)]
fn answer(probe: u32, doing: Doing, timed: bool) {
    let notifications: u64 = bits(boot::record().lines.of_ids())
        .map(counters::rings)
        .sum();
    let progress = flood::traffic().wrapping_add(notifications);
    boot::activity().answer(probe, doing, timed, progress);
}
