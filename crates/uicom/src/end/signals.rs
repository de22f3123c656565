//! Signals, which carry nothing and coalesce.
//!
//! Nothing limits how fast an end may signal, so a doorbell for each would look like a flood to a
//! slower receiver. The receiver therefore publishes the count that it has seen, and a sender that
//! is far ahead of that stops notifying it until the receiver has caught up.

use core::cell::Cell;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::{End, Gate};
use crate::Error;
use crate::platform::Delivery;
use crate::sync::fence;
use crate::wake::Changes;

/// How far beyond the receiver's published count signals still notify it.
const MAX_LEAD: u64 = 8;
/// How far the published count may lag. It is below [`MAX_LEAD`], so a sender never stops
/// notifying a receiver that has taken everything.
const MAX_LAG: u64 = 4;
/// In place of the count seen, from a receiver that wants every notification.
const NOTIFY_ALWAYS: u64 = u64::MAX;

pub(super) struct Signals {
    /// The peer's count, when this end last looked.
    seen: Cell<u64>,
    /// The same, as last published.
    published: Cell<u64>,
    /// How often it has been. Atomic only so that a [`Meter`](crate::platform::Meter) can read it.
    publications: AtomicU32,
    /// The next signal may need no doorbell. Finding out takes a cache line that the peer writes,
    /// so that is done after each notification, and not before.
    throttled: Cell<bool>,
}

impl Signals {
    pub(super) fn new(outgoing: Delivery) -> Self {
        Self {
            seen: Cell::new(0),
            published: Cell::new(0),
            publications: AtomicU32::new(0),
            throttled: Cell::new(outgoing == Delivery::Never),
        }
    }

    /// Each count that is published lets the peer notify us so many times more.
    pub(super) fn traffic(&self) -> u32 {
        self.publications
            .load(Relaxed)
            .wrapping_mul(MAX_LEAD as u32)
    }
}

impl End {
    /// A platform that records no doorbells cannot make up for one that the sender has left out.
    pub(super) fn open_signals(&self) {
        if self.bells.is_none() {
            self.own.signals_seen.store(NOTIFY_ALWAYS, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn signal(&self) -> Result<(), Error> {
        self.check_open()?;
        // A peer that rewrites the count fools only itself.
        let count = &self.own.signals;
        count.store(count.load(Relaxed).wrapping_add(1), Release);
        if (!self.signals.throttled.get() || self.ends_throttling())
            && let Some(ring) = self.wake.due(Changes::ARRIVAL)
        {
            self.notify(ring);
            self.signals.throttled.set(self.is_far_ahead());
        }
        Ok(())
    }

    #[cold]
    fn ends_throttling(&self) -> bool {
        if !self.wake.has_doorbell() {
            return false;
        }
        // Pairs with the fence in `publish_signals_seen`. Without both, we could miss that the peer
        // has caught up while it misses this signal, and nothing would tell it.
        fence(SeqCst);
        self.signals.throttled.set(self.is_far_ahead());
        !self.signals.throttled.get()
    }

    #[inline]
    fn is_far_ahead(&self) -> bool {
        let seen = self.peer.signals_seen.load(Relaxed);
        seen != NOTIFY_ALWAYS && self.own.signals.load(Relaxed).wrapping_sub(seen) > MAX_LEAD
    }

    #[inline]
    pub(crate) fn has_signal(&self) -> bool {
        (self.gate.get() == Gate::Open || self.pass_gate()) && self.signal_is_written()
    }

    #[inline]
    pub(crate) fn take_signal(&self) -> bool {
        self.see_signal()
            .then(|| self.acknowledge_signal())
            .is_some()
    }

    /// Takes a signal, and leaves [`End::acknowledge_signal`] to the caller.
    #[inline]
    pub(crate) fn see_signal(&self) -> bool {
        if self.gate.get() != Gate::Open && !self.pass_gate() {
            return false;
        }
        let count = self.peer.signals.load(Acquire);
        count != self.signals.seen.replace(count)
    }

    #[inline]
    pub(crate) fn acknowledge_signal(&self) {
        let Signals {
            seen, published, ..
        } = &self.signals;
        if seen.get().wrapping_sub(published.get()) > MAX_LAG {
            self.publish_signals_seen();
        }
        self.settle_gate();
    }

    #[cold]
    #[inline(never)]
    fn publish_signals_seen(&self) {
        let Signals {
            seen,
            published,
            publications,
            ..
        } = &self.signals;
        let before = published.replace(seen.get());
        publications.store(publications.load(Relaxed).wrapping_add(1), Relaxed);
        if self.bells.is_none() || self.is_polled() {
            return;
        }
        self.own.signals_seen.store(seen.get(), Relaxed);
        // Pairs with the fence in `ends_throttling`.
        fence(SeqCst);
        let count = self.peer.signals.load(Relaxed);
        // A signal that came before the sender could see our count has had no doorbell. Whoever is
        // about to sleep looks first, but these two wait for one.
        let needs_doorbell =
            self.standing.get().is_some() || self.gate.get() == Gate::AwaitingDoorbell;
        if count != seen.get() && count.wrapping_sub(before) > MAX_LEAD && needs_doorbell {
            self.common.poke();
        }
    }

    #[inline]
    pub(super) fn signal_is_written(&self) -> bool {
        self.peer.signals.load(Relaxed) != self.signals.seen.get()
    }
}
