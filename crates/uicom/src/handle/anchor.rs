//! The counts behind weak references to ends.
//!
//! An `Arc` keeps its counts in the allocation, which a `Weak` therefore pins. Here that allocation
//! is the connection, which counts against a client's quota. So the counts are in a static
//! *anchor*, which the end gives up when it is over.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// As many as a protection domain can have connections.
pub(super) const ANCHOR_COUNT: usize = 1024;
const OPEN: u64 = 1 << 23;
const USERS: u64 = OPEN - 1;
const SERIAL_SHIFT: u32 = 24;

static ANCHORS: [Anchor; ANCHOR_COUNT] = [const { Anchor(AtomicU64::new(0)) }; _];
static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);

/// Names an anchor, and the end that has it: what it holds while it is open and has no user, with
/// its index in place of the count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Token(pub(super) u64);

impl Token {
    /// For a reference that has no anchor. No end has this token, not even one that has no anchor.
    pub(super) const NONE: Self = Self(1);

    #[inline]
    pub(super) fn anchor(self) -> Option<&'static Anchor> {
        (self.0 & OPEN != 0).then(|| &ANCHORS[self.0 as usize % ANCHOR_COUNT])
    }
}

/// Zero while it is free. Otherwise it holds a serial number, [`OPEN`] until its end is over, and
/// below that a count of users. Until both are zero, it owns a handle to the end.
pub(super) struct Anchor(AtomicU64);

impl Anchor {
    /// Adds a user, if it is still open for the end with this token. Says whether it was.
    #[inline]
    pub(super) fn enter(&self, token: Token) -> bool {
        let idle = token.0 & !USERS;
        let enter = |word: u64| (word.wrapping_sub(idle) < USERS).then(|| word + 1);
        self.0.fetch_update(Acquire, Relaxed, enter).is_ok()
    }

    /// Removes a user. If it says true, the anchor is free and its handle is now the caller's.
    #[inline]
    pub(super) fn leave(&self) -> bool {
        self.subtract(1)
    }

    #[inline]
    fn subtract(&self, share: u64) -> bool {
        let was_last = self.0.fetch_sub(share, AcqRel) & (OPEN | USERS) == share;
        if was_last {
            self.0.store(0, Relaxed);
        }
        was_last
    }
}

/// An end's anchor, once it has one. Only the thread that owns the connection touches this.
#[derive(Default)]
pub(super) struct Anchored(AtomicU64);

impl Anchored {
    #[inline]
    pub(super) fn token(&self) -> Token {
        Token(self.0.load(Relaxed))
    }

    #[inline]
    pub(super) fn get(&self) -> Option<&'static Anchor> {
        self.token().anchor()
    }

    /// Takes a free anchor, if there is one.
    pub(super) fn open(&self) -> Option<Token> {
        let serial = NEXT_SERIAL.fetch_add(1, Relaxed);
        if serial > u64::MAX >> SERIAL_SHIFT {
            return None;
        }
        let idle = serial << SERIAL_SHIFT | OPEN;
        let take =
            |&index: &usize| (ANCHORS[index].0.compare_exchange(0, idle, AcqRel, Relaxed)).is_ok();
        let mut indices =
            (0..ANCHOR_COUNT).map(|step| (serial as usize % ANCHOR_COUNT + step) % ANCHOR_COUNT);
        self.0.store(idle | indices.find(take)? as u64, Relaxed);
        Some(self.token())
    }

    /// Lets no more users in. It is called once, when the end is over. If it says true, the anchor
    /// is free and its handle is now the caller's.
    pub(super) fn close(&self) -> bool {
        self.get().is_some_and(|anchor| anchor.subtract(OPEN))
    }
}
