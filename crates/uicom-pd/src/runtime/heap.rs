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
}));

struct Heap(Shared<State>);

struct State {
    blocks: Tlsf,
    /// Set at first use, so that a program without `alloc` links none of this.
    filled: bool,
}

impl Heap {
    fn with<R>(&self, f: impl FnOnce(&mut Tlsf) -> R) -> R {
        self.0.lock(|state| {
            if !state.filled {
                state.filled = true;
                // SAFETY: it is mapped for the heap alone, and it is given only once.
                unsafe { state.blocks.insert_free_block_ptr(memory()) };
            }
            f(&mut state.blocks)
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
        let block = self.with(|blocks| blocks.allocate(layout));
        block.map_or(ptr::null_mut(), NonNull::as_ptr)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller got `block` from this allocator, with this alignment.
        self.with(|blocks| unsafe {
            blocks.deallocate(NonNull::new_unchecked(block), layout.align());
        });
    }
}
