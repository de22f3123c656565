//! The global allocator. Its operations take constant time, since they hold handlers off.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{self, NonNull};

use crate::shared::Shared;
use crate::sys::{Backend, Domain};

/// Sixteen classes to each power of two, for blocks of up to 128 GiB.
type Tlsf = rlsf::Tlsf<'static, u32, u16, 32, 16>;

#[global_allocator]
static HEAP: Heap = Heap(Shared::new(State {
    blocks: Tlsf::new(),
    filled: false,
    used: 0,
    peak: 0,
}));

struct Heap(Shared<State>);

struct State {
    blocks: Tlsf,
    /// Set at first use, so that a program without `alloc` links none of this.
    filled: bool,
    /// The bytes that are allocated, and the most that have been.
    used: usize,
    peak: usize,
}

impl State {
    fn set_used(&mut self, used: usize) {
        (self.used, self.peak) = (used, self.peak.max(used));
        (Domain::current().activity()).set_heap(used as u64, self.peak as u64);
    }
}

impl Heap {
    fn with<R>(&self, f: impl FnOnce(&mut State) -> R) -> R {
        self.0.lock(|state| {
            if !state.filled {
                state.filled = true;
                // SAFETY: it is mapped for the heap alone, and it is given only once.
                unsafe { state.blocks.insert_free_block_ptr(memory()) };
            }
            f(state)
        })
    }
}

fn memory() -> NonNull<[u8]> {
    let heap = NonNull::new(Domain::current().heap()).filter(|heap| !heap.is_empty());
    heap.expect("no heap: give this protection domain a heap_size in the system file")
}

// SAFETY: `Tlsf` meets the contract, and the critical section gives it one user at a time. Panics
// abort, so none unwinds out of here.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = self.with(|state| {
            let block = state.blocks.allocate(layout);
            block.inspect(|_| state.set_used(state.used + layout.size()))
        });
        block.map_or(ptr::null_mut(), NonNull::as_ptr)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.with(|state| {
            // SAFETY: the caller got `block` from this allocator, with this alignment.
            unsafe { (state.blocks).deallocate(NonNull::new_unchecked(block), layout.align()) };
            state.set_used(state.used - layout.size());
        });
    }
}
