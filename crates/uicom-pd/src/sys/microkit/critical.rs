//! Critical sections, in which no handler runs and nothing may wait.

use core::sync::atomic::Ordering::Relaxed;

use super::state::{BELLS, Count, INSIDE};
use super::{handlers, park};

/// How many sections end between two looks for work for the handlers, which is a system call.
const STRIDE: u64 = 64;

struct Provider;
critical_section::set_impl!(Provider);

// SAFETY: the domain has one thread, and it runs no handler while the flag is set.
unsafe impl critical_section::Impl for Provider {
    unsafe fn acquire() -> bool {
        let nested = INSIDE.load(Relaxed);
        INSIDE.store(true, Relaxed);
        BELLS.set_handling(true);
        nested
    }

    unsafe fn release(nested: bool) {
        static ENDED: Count = Count::new();

        if !nested {
            BELLS.set_handling(false);
            INSIDE.store(false, Relaxed);
            // A loop that watches a `Shared` for what a handler will do never waits, and would
            // otherwise never end.
            if handlers::any() && ENDED.bump().is_multiple_of(STRIDE) {
                park::collect();
            }
        }
    }
}
