//! The members of a pool.

use crate::sync::AtomicU64;

/// What every member of a pool knows of one of them.
#[derive(Debug)]
pub struct PoolMember {
    pub(super) id: u32,
    pub(super) credits: u32,
    pub(super) max_borrowed: Option<u32>,
    pub(super) ledger: &'static [AtomicU64],
}

impl PoolMember {
    /// The member that its peers know by `id`: see
    /// [`Parts::member_id`](crate::platform::Parts::member_id).
    ///
    /// `ledger` starts as zeros. Only this member should be able to write it.
    pub fn new(
        id: u32,
        credits: u32,
        max_borrowed: Option<u32>,
        ledger: &'static [AtomicU64],
    ) -> Self {
        Self {
            id,
            credits,
            max_borrowed,
            ledger,
        }
    }
}

/// A position in a pool's list of members. It is for that pool's ledgers alone, which rely on
/// its being in range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::pool) struct MemberIndex(pub(super) usize);

impl MemberIndex {
    /// # Safety
    ///
    /// `index` must come from [`MemberIndex::get`], for the pool that it will be used with.
    #[inline(always)]
    pub(in crate::pool) unsafe fn new(index: usize) -> Self {
        Self(index)
    }

    #[inline(always)]
    pub(in crate::pool) fn get(self) -> usize {
        self.0
    }
}
