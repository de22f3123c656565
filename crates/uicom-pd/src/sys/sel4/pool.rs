//! The pools that list this domain as a member.

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64};

use uicom::Pool;
use uicom::platform::{Platform, PoolMember, PoolParts};
use uicom_plan::boot::{PAGE_SIZE, Span};
use uicom_plan::protocol::{self, Refusal, Request};

use super::{boot, client};

/// The pools that have been used, by number.
static OPEN: [AtomicPtr<PoolParts>; PoolParts::MAX_POOLS as usize] =
    [const { AtomicPtr::new(ptr::null_mut()) }; _];

pub(crate) fn named(platform: &'static dyn Platform, name: &str) -> Result<Pool, Refusal> {
    let number = client::ask(&Request::FindPool(name))?;
    Ok(numbered(platform, number).expect("the root lists each pool that it grants"))
}

#[inline]
pub(crate) fn numbered(platform: &'static dyn Platform, number: u8) -> Option<Pool> {
    let place = OPEN.get(usize::from(number))?;
    if place.load(Acquire).is_null() {
        if boot::record().pools >> number & 1 == 0 {
            return None;
        }
        open(platform, number, place);
    }
    // SAFETY: only `open` stores one, and what it points to is only ever shared, and stays mapped.
    Some(Pool::new(unsafe { &*place.load(Acquire) }))
}

#[cold]
fn open(platform: &'static dyn Platform, number: u8, place: &AtomicPtr<PoolParts>) {
    const MEMBERS_SIZE: usize = PoolParts::MAX_MEMBERS * size_of::<PoolMember>();
    const { assert!(size_of::<PoolParts>() + MEMBERS_SIZE <= PAGE_SIZE as usize) };

    let pool: protocol::Pool = client::ask(&Request::Pool(number)).expect("the root listed it");
    let parts = pool.private as *mut PoolParts;
    let members = parts.wrapping_add(1).cast::<PoolMember>();
    critical_section::with(|_| {
        // A handler may have got here first.
        if !place.load(Acquire).is_null() {
            return;
        }
        // SAFETY: the root maps all these for the domain's whole life. The private page has room
        // for the parts and the members, and nothing refers to it until the store below.
        unsafe {
            let listed = &pool.members[..pool.member_count.into()];
            for (index, member) in listed.iter().enumerate() {
                let (start, len) = (member.ledger, pool.ledger_len);
                let ledger = words(Span { start, len });
                let (id, credits) = (member.id.into(), member.credits);
                (members.add(index)).write(PoolMember::new(
                    id,
                    credits,
                    member.max_borrowed,
                    ledger,
                ));
            }
            let members = core::slice::from_raw_parts(members, listed.len());
            let (size, data) = (pool.buffer_size as usize, words(pool.data));
            let mut new = PoolParts::new(platform, number, size, data, members, pool.own.into());
            new.phys_addr = pool.phys_addr;
            parts.write(new);
        }
        place.store(parts, Release);
    });
}

/// # Safety
///
/// `span` must be aligned, mapped for ever, and touched in this domain only as these atomics.
unsafe fn words(span: Span) -> &'static [AtomicU64] {
    // SAFETY: the caller says so.
    unsafe { core::slice::from_raw_parts(span.start as *const AtomicU64, span.len as usize / 8) }
}
