//! The futures that wait for one socket.

use alloc::vec::Vec;
use core::task::Waker;

#[derive(Default)]
pub(crate) struct Wakers(Vec<Waker>);

impl Wakers {
    pub(crate) fn add(&mut self, waker: &Waker) {
        // The waker that a `timeout` lends is unlike any other, but its clone is the executor's.
        let waker = waker.clone();
        if self.0.iter().any(|known| known.will_wake(&waker)) {
            return;
        }
        match self.0.try_reserve(1) {
            Ok(()) => self.0.push(waker),
            Err(_) => waker.wake(),
        }
    }

    #[inline]
    pub(crate) fn wake(&mut self) {
        while let Some(waker) = self.0.pop() {
            waker.wake();
        }
    }
}
