//! A stack on which a thread can still handle the signal for overflowing its own.

use std::ptr;

use crate::memory::{Scope, Segment};

/// Enough to unwind the stack and send the result.
const SIZE: usize = 256 << 10;

/// The calling thread's signal stack, until this is dropped there.
pub(crate) struct SignalStack(#[expect(dead_code, reason = "the kernel uses it")] Segment);

impl SignalStack {
    /// `None` if the thread has one already, or there is no memory.
    pub(crate) fn new() -> Option<Self> {
        let mut old = describe(ptr::null_mut(), 0);
        // SAFETY: it only writes `old`.
        unsafe { libc::sigaltstack(ptr::null(), &raw mut old) };
        if old.ss_flags & libc::SS_DISABLE == 0 {
            return None;
        }
        let pages = Segment::new(SIZE, Scope::Threads).ok()?;
        let new = describe(pages.bytes().as_ptr().cast(), 0);
        // SAFETY: nothing else has the pages, and they are kept until the stack is disabled.
        unsafe { libc::sigaltstack(&raw const new, ptr::null_mut()) };
        Some(Self(pages))
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        let none = describe(ptr::null_mut(), libc::SS_DISABLE);
        // SAFETY: it only reads `none`.
        unsafe { libc::sigaltstack(&raw const none, ptr::null_mut()) };
    }
}

fn describe(ss_sp: *mut libc::c_void, ss_flags: libc::c_int) -> libc::stack_t {
    libc::stack_t {
        ss_sp,
        ss_flags,
        ss_size: SIZE,
    }
}
