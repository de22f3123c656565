//! The time-stamp counter, and the root's one alarm.

use core::time::Duration;

use sel4_abi::{BootInfo, cap};

use super::interrupt::Interrupt;
use crate::init_thread::IRQ_CONTROL;

pub(crate) fn now() -> u64 {
    // SAFETY: every x86-64 CPU has RDTSC, and the kernel allows it.
    unsafe { core::arch::x86_64::_rdtsc() }
}

#[derive(Clone, Copy)]
pub(crate) struct Clock {
    pub(crate) hz: u64,
    pub(crate) epoch: u64,
}

impl Clock {
    pub(super) fn start(info: &BootInfo) -> Self {
        Self {
            hz: info.tsc_khz() * 1000,
            epoch: now(),
        }
    }

    /// The time since the epoch.
    pub(crate) fn elapsed(self) -> Duration {
        self.time_of(now())
    }

    /// How long after the epoch the counter had this value.
    pub(crate) fn time_of(self, ticks: u64) -> Duration {
        let ticks = ticks.saturating_sub(self.epoch);
        let nanos = u128::from(ticks % self.hz) * 1_000_000_000 / u128::from(self.hz);
        Duration::new(ticks / self.hz, nanos as u32)
    }

    /// A tick at which [`Clock::elapsed`] has reached `elapsed`.
    pub(crate) fn time_at(self, elapsed: Duration) -> u64 {
        self.epoch + self.ticks(elapsed) + 1
    }

    pub(crate) fn ticks(self, duration: Duration) -> u64 {
        let ticks = duration.as_nanos().saturating_mul(self.hz.into()) / 1_000_000_000;
        ticks.try_into().unwrap_or(u64::MAX)
    }
}

/// Has the kernel signal `interrupt`'s Notification once, at `deadline` and not before, in place of
/// any alarm that was set earlier.
pub(crate) fn set_alarm(interrupt: &Interrupt, deadline: u64) {
    IRQ_CONTROL
        .irq_control_set_alarm(interrupt.vector().into(), deadline)
        .expect("the vector was issued");
}

/// Has the kernel pass the signals of `source` on to `interrupt`'s Notification, by its next tick.
pub(crate) fn relay_at_ticks(source: cap::Notification, interrupt: &Interrupt) {
    IRQ_CONTROL
        .irq_control_set_relay(interrupt.vector().into(), source)
        .expect("the vector was issued, and the capability can wait");
}
