//! Resetting a board, and powering it off.

use uicom_microkit_abi::{self as abi, Cap};
use uicom_plan::microkit::{Plan, PowerControl, slot};
use uicom_plan::report::Power;

const PSCI_SYSTEM_OFF: u64 = 0x8400_0008;
const PSCI_SYSTEM_RESET: u64 = 0x8400_0009;
const FINISHER_PASS: u32 = 0x5555;
const FINISHER_RESET: u32 = 0x7777;
const KEYBOARD_PULSE_RESET: u32 = 0xfe;

/// Returns only if the board has ignored it.
///
/// # Safety
///
/// The program must be the supervisor of the system that `plan` was laid out for.
pub(super) unsafe fn apply(plan: &Plan, power: Power, ticks_per_second: u64) {
    let wait = |ticks| {
        let end = abi::ticks() + ticks;
        while abi::ticks() < end {}
    };
    // For the UART to send its last bytes.
    wait(ticks_per_second / 20);
    let (labels, is_off) = (&plan.target.labels, power == Power::Off);
    match plan.target.power {
        Some(PowerControl::Psci) => {
            let mut registers = [0; 8];
            registers[0] = if is_off {
                PSCI_SYSTEM_OFF
            } else {
                PSCI_SYSTEM_RESET
            };
            // SAFETY: the call ends the system, or does nothing.
            unsafe { Cap::new(slot::SMC) }.call(labels.smc, &registers);
        }
        Some(PowerControl::Finisher(_)) => {
            let value = if is_off {
                FINISHER_PASS
            } else {
                FINISHER_RESET
            };
            // SAFETY: the layout has mapped the register there.
            unsafe { (plan.power_register as *mut u32).write_volatile(value) };
        }
        Some(PowerControl::Keyboard) => {
            // SAFETY: it leads to the keyboard controller's command port.
            let port = unsafe { Cap::new(slot::io_ports(Plan::POWER)) };
            port.port_out(labels, PowerControl::KEYBOARD_PORT, 1, KEYBOARD_PULSE_RESET);
        }
        None => {}
    }
    wait(3 * ticks_per_second);
}
