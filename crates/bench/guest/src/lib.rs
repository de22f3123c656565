//! What benchmarks in protection domains share.
//!
//! The domain that measures calls [`start`], then [`Bench::measure`] for each case that its options
//! [want](Options::wants), then `bench.log.end()`. Its peers call [`join`].

#![no_std]

pub mod parts;

use core::hint::black_box;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32};

use bench_harness::Host;
pub use bench_harness::{Bench, Case, Options, Watch, now};
use uicom::Handler;
use uicom_pd::{Error, Pd, internal};
use uicom_plan::boot::slot;
use uintr_caps::BenchCap;

/// Makes this domain one that measures.
pub fn start(pd: Pd) -> Result<Bench, Error> {
    let iterations = join(pd).iterations;
    let bytes = (iterations * size_of::<u32>()).next_multiple_of(sel4_abi::PAGE_SIZE);
    let memory = internal::map_stack(bytes)?;
    // SAFETY: the pages are fresh, zeroed and large enough, and are never unmapped.
    let samples = unsafe { core::slice::from_raw_parts_mut(memory.start as *mut u32, iterations) };
    let host = Host {
        print: internal::log_and_flush,
        // SAFETY: the root task puts a BenchCap there, or nothing.
        bench_cap: unsafe { BenchCap::from_cptr(slot::BENCH) }.ok(),
    };
    Ok(Bench::new(host, samples))
}

/// What the command has asked for.
pub fn join(_: Pd) -> Options<'static> {
    Options::get()
}

/// Computes Fibonacci numbers while `handler` serves preemptively, until its peer has gone.
pub fn compute_beside(pd: Pd, handler: &mut (impl Handler + Send)) -> Result<(), Error> {
    Ok(pd.with_handler(handler, |installed| {
        while !installed.is_done() {
            fibonacci();
        }
    })?)
}

#[inline(never)]
fn fibonacci() {
    let next = |(a, b): (u64, u64), _| black_box((b, a.wrapping_add(b)));
    (0..1000).fold((0, 1), next);
}

/// Carries the time at which something arrived back to its sender, in the memory region `stamp`.
#[derive(Clone, Copy)]
pub struct Stamp(&'static (AtomicU32, AtomicBool));

impl Stamp {
    /// The one that this domain maps.
    pub fn new(pd: Pd) -> Result<Self, Error> {
        // SAFETY: the page stays mapped and starts as zeros, and only `Stamp`s touch it.
        Ok(Self(unsafe { &*pd.region("stamp")?.as_ptr().cast() }))
    }

    /// Notes the time.
    #[inline(always)]
    pub fn put(self) {
        let time = now();
        self.0.0.store(time, Relaxed);
        self.0.1.store(true, Release);
    }

    /// Calls `pass` until the time has been noted, and takes it.
    #[inline(always)]
    pub fn take(self, mut pass: impl FnMut()) -> u32 {
        while !self.0.1.load(Acquire) {
            pass();
        }
        self.0.1.store(false, Relaxed);
        self.0.0.load(Relaxed)
    }
}
