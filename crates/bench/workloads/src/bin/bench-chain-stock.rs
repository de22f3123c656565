//! The chain of three servers over Endpoints, in a bare root task: on four cores, and on one.
//!
//! Each pair of neighbours shares a buffer, and the cipher works in place there. That is the fewest
//! copies that keep the client from the cache's plain text, and as many as uicom makes with a pool.
//! On one core every call and reply takes the kernel's fast path.

#![no_std]
#![cfg_attr(uicom_sel4, no_main)]

use core::cell::UnsafeCell;

use base_kernel::{Root, Thread, Work, init_thread, named};
use bench_harness::Bench;
use bench_workloads::chain::{self, FILE, Key, LARGEST};
use sel4_abi::{ObjectBlueprint, Word, cap, cap_type};

base_kernel::root_task!(run);

#[repr(align(64))]
struct Shared(UnsafeCell<[u8; LARGEST]>);

// SAFETY: only `with` reaches the bytes.
unsafe impl Sync for Shared {}

impl Shared {
    /// # Safety
    ///
    /// No other thread may be in this method for the same buffer.
    unsafe fn with(&self, size: Word, f: impl FnOnce(&mut [u8])) {
        // SAFETY: the caller says so.
        f(&mut unsafe { &mut *self.0.get() }[..size as usize]);
    }
}

/// What the front end shares with each of the others. All calls block, so of the four threads only
/// one is ever outside a system call.
static CLIENT: Shared = Shared(UnsafeCell::new([0; _]));
static CACHE: Shared = Shared(UnsafeCell::new([0; _]));
static CIPHER: Shared = Shared(UnsafeCell::new([0; _]));

fn run(root: &mut Root) {
    // SAFETY: this runs once.
    let (mut bench, mut own) = (unsafe { Bench::in_root_task() }, [0; LARGEST]);
    let [here, there] = bench.options.cores;
    let moved = init_thread::TCB.tcb_set_affinity(here);
    moved.expect("the machine has the client's core");
    let mut others = (0..).filter(|core| ![here, there].contains(core));
    let apart = [Some(there), others.next(), others.next()].map(Option::unwrap_or_default);
    let spaces = [(); 3].map(|()| root.space().expect("there is memory for an address space"));
    for (series, cores) in [("stock", apart), ("stock-one-core", [here; 3])] {
        // Their slots follow each other, so the first names all three.
        let [front, ..]: [cap::Endpoint; 3] =
            [(); _].map(|()| root.make(ObjectBlueprint::ENDPOINT));
        let works: [Work; 3] = [front_end, cache, cipher];
        for ((work, core), space) in works.into_iter().zip(cores).zip(spaces) {
            let thread = Thread {
                space,
                core,
                priority: u8::MAX,
                ..Thread::new(work, front.bits())
            };
            root.spawn(thread).expect("the machine has four cores");
        }
        chain::measure(&mut bench, series, |size, take| {
            front.call(0, &[size as Word]);
            // SAFETY: one thread runs at a time.
            unsafe { CLIENT.with(size as Word, |page| own[..size].copy_from_slice(page)) };
            take(&own[..size]);
        });
    }
    bench.log.end();
}

fn endpoints(first: Word) -> [cap::Endpoint; 3] {
    [0, 1, 2].map(|offset| named::<cap_type::Endpoint>(first + offset))
}

/// Answers each call, which holds a size, once `work` has run.
fn serve(endpoint: cap::Endpoint, work: impl Fn(Word)) -> ! {
    let mut call = endpoint.recv();
    loop {
        work(call.first_result());
        call = endpoint.reply_recv(0, &[]);
    }
}

extern "C" fn front_end(first: Word) -> ! {
    let [front, cache, cipher] = endpoints(first);
    serve(front, |size| {
        // SAFETY: one thread runs at a time, and the two buffers differ.
        let copy = |from: &Shared, to: &Shared| unsafe {
            from.with(size, |from| to.with(size, |to| to.copy_from_slice(from)));
        };
        cache.call(0, &[size]);
        copy(&CACHE, &CIPHER);
        cipher.call(0, &[size]);
        copy(&CIPHER, &CLIENT);
    })
}

extern "C" fn cache(first: Word) -> ! {
    // SAFETY: one thread runs at a time.
    serve(endpoints(first)[1], |size| unsafe {
        CACHE.with(size, |page| page.copy_from_slice(&FILE[..page.len()]));
    })
}

extern "C" fn cipher(first: Word) -> ! {
    let key = Key::default();
    // SAFETY: one thread runs at a time.
    serve(endpoints(first)[2], |size| unsafe {
        CIPHER.with(size, |page| key.encrypt(page));
    })
}
