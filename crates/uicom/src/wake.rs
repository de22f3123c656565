//! The protocol that decides when to notify the peer, and loses no wake-up.
//!
//! Each end has a *wake word*. Before it sleeps, an end writes there what it waits for, with a new
//! round number, and looks once more. After changing anything, an end reads the peer's word, and
//! notifies it if the change is wanted and it has not yet done so in that round. So a sleeper is
//! notified once however much arrives, and has nothing to undo when it wakes.

use core::cell::Cell;
use core::ops::BitOr;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::platform::{Delivery, Ring};
use crate::ring::Word;
use crate::sync::fence;

/// The changes for which an end wants a doorbell every time lie this far above those for which it
/// wants one in the round.
const EVERY_TIME_SHIFT: u32 = 2;
const ROUND_SHIFT: u32 = 8;

/// Which doorbells a [`Source`](crate::Source) asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arm {
    /// One, to end a sleep.
    Once,
    /// One for everything that arrives, until [`Arm::Off`]: for preemptive handlers, and for event
    /// loops that another runtime owns.
    Always,
    /// Undoes [`Arm::Always`].
    Off,
}

/// Kinds of change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Changes(u64);

impl Changes {
    /// A message or a signal has been sent.
    pub(crate) const ARRIVAL: Self = Self(1 << 0);
    /// A message or an event has been taken.
    pub(crate) const ROOM: Self = Self(1 << 1);
    pub(crate) const ANY: Self = Self(Self::ARRIVAL.0 | Self::ROOM.0);

    #[inline]
    pub(crate) fn include(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOr for Changes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// What a wake word asks for.
pub(crate) fn wants_every_arrival(word: u64) -> bool {
    word & Changes::ARRIVAL.0 << EVERY_TIME_SHIFT != 0
}

/// Both wake words, as one end sees them.
pub(crate) struct Wake {
    own: Word,
    peer: Word,
    outgoing: Delivery,
    /// What the peer is taken to ask for, whatever its word says.
    implied: u64,
    /// The peer's word when we last notified it in its round.
    answered: Cell<u64>,
    round: Cell<u32>,
}

impl Wake {
    pub(crate) fn new(own: Word, peer: Word, outgoing: Delivery) -> Self {
        Self {
            own,
            peer,
            outgoing,
            implied: match outgoing {
                Delivery::Always => Changes::ARRIVAL.0 << EVERY_TIME_SHIFT,
                _ => 0,
            },
            answered: Cell::new(0),
            round: Cell::new(0),
        }
    }

    /// Asks for a doorbell. The caller must then look for the changes once more.
    #[inline]
    pub(crate) fn ask(&self, wanted: Changes, every_time: bool) {
        let round = self.round.get().wrapping_add(1);
        self.round.set(round);
        let shift = if every_time { EVERY_TIME_SHIFT } else { 0 };
        let word = u64::from(round) << ROUND_SHIFT | wanted.0 << shift;
        self.own.store(word, Relaxed);
        // Pairs with the fence in `peer_word`. Without both, we could miss the peer's change while
        // it misses our word, and sleep for ever.
        fence(SeqCst);
    }

    /// Asks for no more doorbells.
    pub(crate) fn withdraw(&self) {
        self.own.store(0, Relaxed);
    }

    /// The doorbell, if any, that is due now that `changes` are in shared memory.
    #[inline]
    pub(crate) fn after(&self, changes: Changes) -> Option<Ring> {
        if !self.has_doorbell() {
            return None;
        }
        // One test is enough for a peer that spins.
        let word = self.peer_word();
        if word & (changes.0 | changes.0 << EVERY_TIME_SHIFT) == 0 {
            return None;
        }
        self.answer(word, changes, true)
    }

    #[inline]
    pub(crate) fn has_doorbell(&self) -> bool {
        self.outgoing != Delivery::Never
    }

    /// [`Wake::after`], for a caller that knows that there is a doorbell.
    #[inline]
    pub(crate) fn due(&self, changes: Changes) -> Option<Ring> {
        let word = self.peer_word();
        self.answer(word, changes, word & changes.0 != 0)
    }

    #[inline(always)]
    fn peer_word(&self) -> u64 {
        // Pairs with the fence in `ask`.
        fence(SeqCst);
        self.peer.load(Relaxed) | self.implied
    }

    /// Unless `word` asks for a doorbell every time, `wants_one` says whether it asks for any.
    #[inline(always)]
    fn answer(&self, word: u64, changes: Changes, wants_one: bool) -> Option<Ring> {
        let is_due = word & changes.0 << EVERY_TIME_SHIFT != 0
            || wants_one && word != self.answered.replace(word);
        let room = !changes.include(Changes::ARRIVAL);
        is_due.then_some(Ring { room })
    }
}
