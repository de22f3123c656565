//! The real-time clocks that the supervisor can read.

use core::time::Duration;

use uicom_plan::cmos;
use uicom_plan::microkit::{Plan, Rtc, slot};

use super::cap;

/// The time since 1970, if the board has a clock that knows it.
///
/// # Safety
///
/// The program must be the supervisor of the system that `plan` was laid out for.
pub(super) unsafe fn unix_time(plan: &Plan) -> Option<Duration> {
    // SAFETY: the layout has mapped the registers there, for each kind of clock that has any.
    let word = |at| u64::from(unsafe { ((plan.rtc_registers + at) as *const u32).read_volatile() });
    match plan.target.rtc? {
        Rtc::Pl031(_) => Some(Duration::from_secs(word(0))),
        // Reading the low half latches the high.
        Rtc::Goldfish(_) => Some(Duration::from_nanos(word(0) | word(4) << 32)),
        Rtc::Cmos => cmos::unix_time(|register| {
            let (ports, labels) = (cap(slot::io_ports(Plan::RTC)), &plan.target.labels);
            ports.port_out(labels, cmos::INDEX_PORT, 1, register.into());
            (ports.port_in(labels, cmos::INDEX_PORT + 1, 1)).map_or(u8::MAX, |value| value as u8)
        }),
    }
}
