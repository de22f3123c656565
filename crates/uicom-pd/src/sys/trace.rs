//! Writing trace records to the ring that `cargo uicom run --trace` maps into the domain.

use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use uicom::internal::trace::{self, ring::Ring};

use super::{Backend, Domain};

static RING: AtomicPtr<Ring> = AtomicPtr::new(ptr::null_mut());

/// Starts to record, if the domain has a ring. No other thread may be recording yet.
pub(crate) fn start(domain: Domain) {
    let ring = crate::microkit::var!(uicom_trace_ring) as *mut Ring;
    // SAFETY: the tool sets the variable only to a writable map of a ring's size, which is the
    // domain's for its whole life. Any bits are a ring.
    if let Some(mapped) = unsafe { ring.as_ref() } {
        mapped.open(clock::hz());
        RING.store(ring, Relaxed);
        trace::start(write, domain.restarts());
    }
}

fn write(kind: u64, a: u64, b: u64) -> u64 {
    // SAFETY: `start` set it to a ring before it passed this function on.
    let ring = unsafe { &*RING.load(Relaxed) };
    let tag = trace::future() | u64::from(clock::thread()) << 8 | kind;
    ring.push(tag, clock::ticks, [a, b])
}

#[cfg(any(uicom_sel4, uicom_microkit))]
mod clock {
    pub(super) use crate::arch::ticks;

    pub(super) fn hz() -> u64 {
        crate::sys::sel4::boot::record().tsc_hz
    }

    /// The second thread only ever preempts the first, so their records nest as one thread's do.
    #[inline(always)]
    pub(super) fn thread() -> u8 {
        0
    }
}

#[cfg(not(any(uicom_sel4, uicom_microkit)))]
mod clock {
    use core::sync::atomic::AtomicU8;
    use core::sync::atomic::Ordering::Relaxed;

    pub(super) fn ticks() -> u64 {
        uicom_host::internal::now().as_nanos()
    }

    pub(super) fn hz() -> u64 {
        1_000_000_000
    }

    /// Threads are numbered by their first record, so the main one has 0, and no other ever does.
    pub(super) fn thread() -> u8 {
        static NEXT: AtomicU8 = AtomicU8::new(0);
        std::thread_local! {
            static NUMBER: u8 = NEXT.update(Relaxed, Relaxed, |number| number % u8::MAX + 1);
        }
        NUMBER.with(|number| *number)
    }
}
