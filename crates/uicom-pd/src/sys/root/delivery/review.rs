//! The checks that are too slow for every interrupt: for a flood, and for what a busy line starves.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU64};

use super::{Arrival, entry, fair_share, interrupt};
use crate::sys::root::{boot, counters, state};

/// An interrupt is reviewed if its line's count has none of these bits.
pub(super) static REVIEW_MASK: AtomicU8 = AtomicU8::new(u8::MAX);
/// How many more interrupts to review before going back to one in 256.
static CLOSE_REVIEWS: AtomicU8 = AtomicU8::new(0);

/// Counts an interrupt, and reviews it if that is due. Every route ends with this.
#[inline(always)]
pub(super) fn count(line: usize) {
    let count = counters::INTERRUPTS[line].next();
    if count as u8 & REVIEW_MASK.load(Relaxed) == 0 {
        review(line as u8, count);
    }
}

/// Has the next few interrupts each reviewed.
pub(super) fn watch_closely() {
    if state::has_handlers() {
        CLOSE_REVIEWS.store(4, Relaxed);
        REVIEW_MASK.store(0, Relaxed);
    }
}

#[cold]
#[inline(never)]
fn review(line: u8, count: u64) {
    super::flood::note_rings(line, count);
    match CLOSE_REVIEWS.load(Relaxed) {
        // A thread that is all but starved still moves a little in 256 interrupts, so look at two
        // in a row.
        0 if count as u8 == 0 && state::has_handlers() => REVIEW_MASK.store(0, Relaxed),
        0 => REVIEW_MASK.store(u8::MAX, Relaxed),
        left => CLOSE_REVIEWS.store(left - 1, Relaxed),
    }
    if line == 0 || !state::has_handlers() || checkpoint() {
        return;
    }
    // The highest vector goes first, so while one stays busy the lower ones are never delivered.
    let mut arrival = interrupt::take_forwarded();
    if count.is_multiple_of(32) {
        arrival.uncounted |= super::connection_lines();
    }
    if arrival != Arrival::NONE {
        super::deliver(arrival);
    }
}

/// Says whether the interrupted code has moved since the last checkpoint.
pub(super) fn checkpoint() -> bool {
    static LAST: AtomicU64 = AtomicU64::new(0);
    static LAST_AT: AtomicU64 = AtomicU64::new(0);

    // A thread that sleeps between interrupts is always found in the same place.
    let digest = entry::digest() ^ counters::SLEEPS.get();
    // So is one in a short loop, but then the interrupts may be far apart: half a millisecond, not
    // counting the handlers' time, which the thread did not get.
    let now = fair_share::ticks_outside_handlers();
    let is_late = now.saturating_sub(LAST_AT.swap(now, Relaxed)) > boot::record().tsc_hz / 2000;
    let moved = LAST.swap(digest, Relaxed) != digest || is_late;
    if moved {
        fair_share::main_has_run();
    } else {
        watch_closely();
        fair_share::main_is_held_up();
    }
    moved
}
