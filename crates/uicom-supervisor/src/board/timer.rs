//! The timers that can wake the supervisor. Each may do so early, and is then set again.

use uicom_microkit_abi::{self as abi, Cap};
use uicom_plan::microkit::{Plan, Timer as Kind, slot};

const NANOS_PER_SECOND: u64 = 1_000_000_000;
/// The label of `set_timeout` in the interface of sDDF's timer drivers.
const SET_TIMEOUT: u64 = 1;

mod pit {
    pub(super) const HZ: u64 = 1_193_182;
    pub(super) const COUNT: u16 = 0;
    pub(super) const MODE: u16 = 3;
    /// Channel 0 counts down once, from a count that is written low byte first.
    pub(super) const ONE_SHOT: u32 = 0x30;
}

mod goldfish {
    pub(super) const TIME_LOW: u64 = 0x00;
    pub(super) const TIME_HIGH: u64 = 0x04;
    pub(super) const ALARM_LOW: u64 = 0x08;
    pub(super) const ALARM_HIGH: u64 = 0x0c;
    pub(super) const IRQ_ENABLED: u64 = 0x10;
    pub(super) const CLEAR_INTERRUPT: u64 = 0x1c;
}

pub(super) struct Timer {
    plan: &'static Plan,
    ticks_per_second: u64,
    /// The time by which it will fire, if it is set.
    due: Option<u64>,
}

impl Timer {
    /// # Safety
    ///
    /// The program must be the supervisor of the system that `plan` was laid out for.
    pub(super) unsafe fn new(plan: &'static Plan, ticks_per_second: u64) -> Self {
        let mut timer = Self {
            plan,
            ticks_per_second,
            due: None,
        };
        // An interrupt that came before Microkit had given it to us is masked until this.
        timer.acknowledge();
        timer
    }

    /// Has the supervisor notified at `due`, or before.
    pub(super) fn wake_by(&mut self, due: u64) {
        if self.due.is_some_and(|set| set <= due) {
            return;
        }
        let was_set = self.due.replace(due).is_some();
        match self.plan.target.timer {
            Kind::ArmGeneric => set_generic_timer(Some(due)),
            Kind::Pit { .. } => {
                let count = self.until(due, pit::HZ).clamp(1, u16::MAX.into()) as u32;
                let (ports, labels) = (Self::cap(slot::io_ports), &self.plan.target.labels);
                for (port, value) in [
                    (pit::MODE, pit::ONE_SHOT),
                    (pit::COUNT, count & 0xff),
                    (pit::COUNT, count >> 8),
                ] {
                    ports.port_out(labels, Kind::PIT_PORTS + port, 1, value);
                }
            }
            Kind::Goldfish { .. } => {
                // Reading the low half latches the high, and writing the low half sets the alarm.
                let now = self.get(goldfish::TIME_LOW) | self.get(goldfish::TIME_HIGH) << 32;
                let alarm = now + self.until(due, NANOS_PER_SECOND);
                self.set(goldfish::IRQ_ENABLED, 1);
                self.set(goldfish::ALARM_HIGH, alarm >> 32);
                self.set(goldfish::ALARM_LOW, alarm);
            }
            Kind::Ticker if was_set => {}
            Kind::Ticker => Self::cap(slot::notification).signal(),
            Kind::Driver { .. } => {
                Self::cap(slot::endpoint).call(SET_TIMEOUT, &[self.until(due, NANOS_PER_SECOND)]);
            }
        }
    }

    /// It has fired.
    pub(super) fn acknowledge(&mut self) {
        self.due = None;
        let target = &self.plan.target;
        match target.timer {
            Kind::ArmGeneric => set_generic_timer(None),
            Kind::Goldfish { .. } => self.set(goldfish::CLEAR_INTERRUPT, 1),
            Kind::Pit { .. } | Kind::Ticker | Kind::Driver { .. } => {}
        }
        if target.timer.interrupt().is_some() {
            Self::cap(slot::irq).irq_ack(&target.labels);
        }
    }

    /// The time until `due` in periods of a clock of `hz`, rounded up. It is at most an hour, so
    /// that no device's arithmetic overflows.
    fn until(&self, due: u64, hz: u64) -> u64 {
        let ticks = (due.saturating_sub(abi::ticks())).min(3600 * self.ticks_per_second);
        (u128::from(ticks) * u128::from(hz)).div_ceil(self.ticks_per_second.into()) as u64
    }

    fn cap(slot_of: fn(u8) -> u64) -> Cap {
        // SAFETY: it leads to the timer, or to its driver.
        unsafe { Cap::new(slot_of(Plan::TIMER)) }
    }

    fn get(&self, register: u64) -> u64 {
        // SAFETY: the layout has mapped the registers there.
        unsafe { ((self.plan.timer_registers + register) as *const u32).read_volatile() }.into()
    }

    fn set(&self, register: u64, value: u64) {
        // SAFETY: as in `get`.
        unsafe {
            ((self.plan.timer_registers + register) as *mut u32).write_volatile(value as u32)
        };
    }
}

#[cfg(target_arch = "aarch64")]
fn set_generic_timer(due: Option<u64>) {
    // SAFETY: the kernel leaves this timer to user mode, and keeps its own time with another.
    unsafe {
        core::arch::asm!(
            "msr cntp_cval_el0, {}", "msr cntp_ctl_el0, {}", "isb",
            in(reg) due.unwrap_or(0), in(reg) u64::from(due.is_some()),
            options(nomem, nostack),
        );
    }
}

#[cfg(not(target_arch = "aarch64"))]
fn set_generic_timer(_: Option<u64>) {
    panic!("only Arm has a generic timer");
}

/// The frequency of the counter, if the processor has a register for that and it has been set.
pub(super) fn firmware_frequency() -> Option<u64> {
    #[cfg(target_arch = "aarch64")]
    {
        let hz: u64;
        // SAFETY: user mode may read it wherever it may read the counter.
        unsafe { core::arch::asm!("mrs {}, cntfrq_el0", out(reg) hz, options(nomem, nostack)) };
        (hz != 0).then_some(hz)
    }
    #[cfg(not(target_arch = "aarch64"))]
    None
}
