//! Ticks from the core's own timer, for a domain that the system file grants it.
//!
//! The timer only makes the CPU look at what has been posted, so each tick posts the next.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use uicom_plan::protocol::Request;

use crate::sys::root::delivery::interrupt;
use crate::sys::root::{client, clock, critical, state};

const NO_INDEX: u64 = u64::MAX;
/// The table entry that posts a tick, while the timer runs. At other times a post would be
/// delivered at once.
static NEXT_TICK: AtomicU64 = AtomicU64::new(NO_INDEX);

/// The right to tick from the core's timer.
#[derive(Clone, Copy, Debug)]
pub struct CoreTimer {
    index: u64,
}

impl CoreTimer {
    /// The shortest period and the longest.
    pub const PERIODS: [Duration; 2] = [Duration::from_micros(10), Duration::from_millis(1)];

    /// Asks the root for it.
    pub fn take() -> Option<Self> {
        interrupt::install().ok().and(state::uintr())?;
        let index: Option<u64> = client::ask(&Request::CoreTimer).ok()?;
        index.map(|index| Self { index })
    }

    /// Ticks with this period while the main thread runs, or stops. Peers' user interrupts wait
    /// for the next tick meanwhile.
    pub fn set(self, period: Option<Duration>) {
        let [shortest, longest] = Self::PERIODS;
        let ticks = period.map(|period| clock::ticks_in(period.clamp(shortest, longest)));
        critical::with(|| {
            NEXT_TICK.store(ticks.map_or(NO_INDEX, |_| self.index), Relaxed);
            interrupt::set_tick(ticks.unwrap_or(0));
        });
    }
}

/// For the interrupt of each tick.
#[inline(always)]
pub(super) fn post_next_tick() {
    interrupt::try_send(NEXT_TICK.load(Relaxed));
}
