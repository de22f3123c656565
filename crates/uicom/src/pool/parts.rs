//! What a runtime hands over to make a [`Pool`].

use core::fmt;

use super::ledger::{self, Ledgers, PoolMember};
use crate::platform::Platform;
use crate::sync::AtomicU64;
use crate::wait::Expiry;

/// A pool of [`Buffer`](super::Buffer)s, as one of its members sees it. Any thread or handler may
/// use it.
///
/// Each member has a number of *credits*, and can have that many buffers out at a time. A credit
/// comes back when whoever then holds the buffer drops it, or dies.
///
/// ```
/// fn greeting(pool: uicom::Pool) -> Result<uicom::Buffer, uicom::Error> {
///     let mut buffer = pool.alloc()?;
///     buffer.fill(b"hello")?;
///     Ok(buffer)
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Pool(pub(super) &'static PoolParts);

impl Pool {
    /// For tests that play a hostile member: the buffers' memory. Its layout is not API.
    #[doc(hidden)]
    pub fn data_words(self) -> &'static [AtomicU64] {
        self.0.data
    }

    /// The same for a member's ledger, or else our own, which alone is mapped writable.
    #[doc(hidden)]
    pub fn ledger_words(self, member: Option<usize>) -> &'static [AtomicU64] {
        self.ledgers().words_of(member)
    }

    #[inline(always)]
    pub(super) fn ledgers(self) -> &'static Ledgers<'static> {
        &self.0.ledgers
    }
}

/// One member's view of a pool.
#[non_exhaustive]
#[repr(align(64))]
pub struct PoolParts {
    pub(super) platform: &'static dyn Platform,
    pub(super) number: u8,
    pub(super) buffer_size: usize,
    pub(super) data: &'static [AtomicU64],
    pub(super) ledgers: Ledgers<'static>,
    pub(super) expiry: Expiry,
    /// The physical address of the data, if its frames are consecutive.
    pub phys_addr: Option<u64>,
}

impl PoolParts {
    /// A system's pools are numbered from zero to below this.
    pub const MAX_POOLS: u8 = 64;
    /// The most members of a pool.
    pub const MAX_MEMBERS: usize = ledger::MAX_MEMBERS;
    /// The most buffers in a pool, which has one for each credit.
    pub const MAX_BUFFERS: usize = ledger::MAX_BUFFERS;
    /// The largest buffer, in bytes.
    pub const MAX_BUFFER_SIZE: usize = 1 << 30;

    /// The view of `members[own]`. Every member has the same `number`, `data` and list of members.
    ///
    /// # Panics
    ///
    /// If a limit is passed, or some memory is too small.
    pub fn new(
        platform: &'static dyn Platform,
        number: u8,
        buffer_size: usize,
        data: &'static [AtomicU64],
        members: &'static [PoolMember],
        own: usize,
    ) -> Self {
        let ledgers = Ledgers::new(members, own);
        assert!(
            number < Self::MAX_POOLS
                && buffer_size <= Self::MAX_BUFFER_SIZE
                && 8 * data.len() >= Self::data_size(ledgers.buffers(), buffer_size),
            "a pool is too large, or its memory too small"
        );
        Self {
            platform,
            number,
            buffer_size,
            data,
            ledgers,
            expiry: Expiry::new(),
            phys_addr: None,
        }
    }

    /// The bytes that hold the buffers. Each starts on a cache line.
    pub const fn data_size(buffers: usize, buffer_size: usize) -> usize {
        buffers * buffer_size.next_multiple_of(64)
    }

    /// The bytes of each member's ledger.
    pub const fn ledger_size(buffers: usize, members: usize) -> usize {
        8 * ledger::words(buffers, members)
    }

    /// Frees the buffers that the member with the id `dead` held or was being sent, once it has
    /// stopped. Only its own ledger is written.
    ///
    /// Those that it had passed on stay with their holders. So do those that it was sending, if
    /// `is_open(receiver, connection)`: the two have a connection of that number that is yet to be
    /// [swept](Self::sweep).
    pub fn reclaim(members: &[PoolMember], dead: u32, is_open: impl Fn(u32, u64) -> bool) {
        Self::reclaim_except(members, dead, is_open, |_| false);
    }

    /// Like [`PoolParts::reclaim`], for a platform on which a connection that the dead member had
    /// not accepted waits for its successor. What is in one stays there, if `is_inherited(connection)`.
    pub fn reclaim_except(
        members: &[PoolMember],
        dead: u32,
        is_open: impl Fn(u32, u64) -> bool,
        is_inherited: impl Fn(u64) -> bool,
    ) {
        if let Some(ledgers) = Ledgers::of(members, dead) {
            ledgers.reclaim(is_open, is_inherited);
        }
    }

    /// Frees the buffers that are still in a connection, once both its ends are closed. Only the
    /// ledgers of `ends`, which are the ids of its two domains, are written.
    ///
    /// An end that closes drops what it has been sent, so these are only the ones that came later.
    pub fn sweep(members: &[PoolMember], ends: [u32; 2], connection: u64) {
        for [from, to] in [ends, [ends[1], ends[0]]] {
            if let Some(ledgers) = Ledgers::of(members, from)
                && let Some(to) = ledgers.member(to)
            {
                ledgers.sweep(to, connection);
            }
        }
    }
}

impl fmt::Debug for PoolParts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolParts")
            .field("number", &self.number)
            .field("buffer_size", &self.buffer_size)
            .finish_non_exhaustive()
    }
}
