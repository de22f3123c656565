//! The installed handlers, which run on the domain's thread whenever it has heard a doorbell.

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use uicom::internal::trace;
use uicom::{Handler, Progress};
use uicom_plan::boot::Preemption;

use super::boot;
use super::state::{BELLS, INSIDE, mailbox};
use crate::bits::bits;

/// How many messages a handler takes before the others, and the thread, get a turn.
const BUDGET: u32 = 16;

static TABLE: Table = Table {
    entries: [const { Cell::new(None) }; _],
    occupied: Cell::new(0),
    done: Cell::new(0),
    seen: Cell::new(0),
    unfinished: Cell::new(false),
};

struct Table {
    entries: [Cell<Option<Entry>>; u16::BITS as usize],
    /// Which places are taken.
    occupied: Cell<u16>,
    /// Which hold a handler that has said [`Progress::Done`].
    done: Cell<u16>,
    /// The count of doorbells when the handlers last ran.
    seen: Cell<u32>,
    /// A handler may have work of which no doorbell will tell.
    unfinished: Cell<bool>,
}

// SAFETY: the domain has one thread.
unsafe impl Sync for Table {}

#[derive(Clone, Copy)]
struct Entry {
    handler: NonNull<()>,
    poll: unsafe fn(NonNull<()>) -> Progress,
}

/// Installs a handler if there is room, and gives its place.
///
/// # Safety
///
/// Until [`remove`], `handler` must stay valid, and others may use it only in critical sections.
pub(super) unsafe fn add<H: Handler>(handler: NonNull<H>) -> Option<u8> {
    /// # Safety
    ///
    /// `handler` must point to an `H` that nothing else is using.
    unsafe fn poll<H: Handler>(handler: NonNull<()>) -> Progress {
        // SAFETY: the caller says so.
        unsafe { handler.cast::<H>().as_mut() }.poll(BUDGET)
    }

    let place = TABLE.occupied.get().trailing_ones();
    let (handler, poll) = (handler.cast(), poll::<H> as _);
    TABLE
        .entries
        .get(place as usize)?
        .set(Some(Entry { handler, poll }));
    TABLE.done.update(|done| done & !(1 << place));
    set_occupied(TABLE.occupied.get() | 1 << place);
    resume_later();
    Some(place as u8)
}

pub(super) fn remove(place: u8) {
    TABLE.entries[usize::from(place)].set(None);
    set_occupied(TABLE.occupied.get() & !(1 << place));
}

fn set_occupied(occupied: u16) {
    TABLE.occupied.set(occupied);
    boot::activity().set_preemption(match occupied {
        0 => Preemption::None,
        _ => Preemption::Handlers,
    });
}

#[inline(always)]
pub(super) fn any() -> bool {
    TABLE.occupied.get() != 0
}

pub(super) fn is_done(place: u8) -> bool {
    TABLE.done.get() >> place & 1 == 1
}

pub(super) fn resume_later() {
    TABLE.unfinished.set(true);
}

/// Whether they may have work.
#[inline(always)]
pub(super) fn are_due() -> bool {
    any() && (TABLE.unfinished.get() || TABLE.seen.get() != BELLS.count())
}

/// Gives each a turn if they are due, unless this is a handler or a critical section already.
#[inline(always)]
pub(super) fn run_if_due() {
    #[inline(never)]
    fn run() {
        let _traced = trace::handling();
        INSIDE.store(true, Relaxed);
        BELLS.set_handling(true);
        TABLE.unfinished.set(false);
        TABLE.seen.set(BELLS.count());
        for place in bits(TABLE.occupied.get().into()) {
            let Some(entry) = TABLE.entries[usize::from(place)].get() else {
                continue;
            };
            // SAFETY: it is installed, and was not in use since no section had begun.
            match unsafe { (entry.poll)(entry.handler) } {
                Progress::Done => TABLE.done.update(|done| done | 1 << place),
                Progress::More => resume_later(),
                Progress::Idle | Progress::Worked => {}
            }
        }
        // Whoever waits must look again, since this may have come between its look and its sleep,
        // and even a handler that says it was idle may have changed something. The handlers need not.
        BELLS.ring(boot::record().lines.timer());
        TABLE.seen.update(|seen| seen.wrapping_add(1));
        BELLS.set_handling(false);
        INSIDE.store(false, Relaxed);
    }

    if any() && !INSIDE.load(Relaxed) {
        let turns = &mailbox().turns;
        turns.store(turns.load(Relaxed).wrapping_add(1), Relaxed);
        if are_due() {
            run();
        }
    }
}
