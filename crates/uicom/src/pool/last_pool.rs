//! What a connection remembers of the pool that it last carried a buffer of.

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::ledger::MemberIndex;
use super::{Pool, PoolParts};

const MEMBERS: usize = PoolParts::MAX_MEMBERS;
/// Set if the peer has a `max_borrowed`.
const LIMITED: usize = MEMBERS;
const TAG: usize = 2 * MEMBERS - 1;

/// A pool that both ends are members of, and the peer's index in it. It spares each hop a call to
/// the platform and a search of the members.
///
/// The index is in the pointer's low bits, so that no thread can pair it with another pool.
#[derive(Default)]
pub(crate) struct LastPool(AtomicPtr<PoolParts>);

impl LastPool {
    pub(super) fn set(&self, pool: Pool, peer: MemberIndex) {
        const { assert!(align_of::<PoolParts>() > TAG) };
        let tag = peer.get() | (usize::from(pool.ledgers().is_limited(peer)) * LIMITED);
        let parts = core::ptr::from_ref(pool.0).cast_mut();
        self.0.store(parts.map_addr(|at| at | tag), Release);
    }

    /// The peer's index, if this is that pool and the peer may borrow without limit.
    #[inline(always)]
    pub(super) fn unlimited_peer_in(&self, pool: Pool) -> Option<MemberIndex> {
        let tag = self.0.load(Acquire).addr() ^ core::ptr::from_ref(pool.0).addr();
        // SAFETY: only the tag differs, so `set` was given this index with this pool.
        (tag < LIMITED).then(|| unsafe { MemberIndex::new(tag) })
    }

    /// The pool and the peer's index, if it has this number.
    #[inline(always)]
    pub(super) fn numbered(&self, number: u8) -> Option<(Pool, MemberIndex)> {
        let tagged = self.0.load(Acquire);
        // SAFETY: it is null, or `set` made it of a static reference and an index in that pool.
        let (parts, peer) = unsafe {
            let parts = tagged.map_addr(|at| at & !TAG).as_ref()?;
            (parts, MemberIndex::new(tagged.addr() % MEMBERS))
        };
        (parts.number == number).then_some((Pool(parts), peer))
    }
}
