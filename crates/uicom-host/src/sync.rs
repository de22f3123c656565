//! Locks that a panic does not spoil, and the names of threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A test that panics must not take the others with it, and no lock here guards an invariant that
/// a panic could break.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A number that is not zero, and that no other live thread has.
pub(crate) fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

/// Runs its closure when dropped, so also after a panic.
pub(crate) struct Finally<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}
