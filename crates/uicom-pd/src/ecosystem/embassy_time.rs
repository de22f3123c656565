//! The driver of `embassy-time`, at whatever tick rate the program has chosen.

use core::task::Waker;

use embassy_time_driver::{Driver, TICK_HZ};
use uicom::Instant;
use uicom::platform::Bells;

use crate::sys::{Backend, Domain};

const NANOS_PER_SECOND: u128 = 1_000_000_000;

struct Clock;

embassy_time_driver::time_driver_impl!(static CLOCK: Clock = Clock);

impl Driver for Clock {
    fn now(&self) -> u64 {
        let nanos = u128::from(Domain::current().now().as_nanos());
        (nanos * u128::from(TICK_HZ) / NANOS_PER_SECOND) as u64
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        // Rounded up, or the timer would wake just before its tick and have to wait again.
        let nanos = (u128::from(at) * NANOS_PER_SECOND).div_ceil(TICK_HZ.into());
        let deadline = u64::try_from(nanos).ok().map(Instant::from_nanos);
        let platform = Domain::current().platform();
        platform.wake_later(waker, platform.bells().map_or(0, Bells::count), deadline);
    }
}
