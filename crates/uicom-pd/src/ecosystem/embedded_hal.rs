//! The delays of `embedded-hal`, for drivers that are written against it.

use core::time::Duration;

use crate::pd::Pd;

/// A shorter delay spins, since falling asleep and being woken would take longer.
const SHORTEST_SLEEP: Duration = Duration::from_micros(20);

impl Pd {
    fn delay(self, duration: Duration) {
        let end = self.now() + duration;
        // A handler cannot sleep, and a delay has no way to fail.
        if duration < SHORTEST_SLEEP || self.sleep_until(end).is_err() {
            while self.now() < end {
                core::hint::spin_loop();
            }
        }
    }
}

impl embedded_hal::delay::DelayNs for Pd {
    fn delay_ns(&mut self, ns: u32) {
        self.delay(Duration::from_nanos(ns.into()));
    }
}

impl embedded_hal_async::delay::DelayNs for Pd {
    async fn delay_ns(&mut self, ns: u32) {
        self.sleep_async(Duration::from_nanos(ns.into())).await;
    }
}
