//! Resetting a PC, and powering it off.

use core::time::Duration;

use sel4_abi::BootInfo;
use uicom_plan::boot::PAGE_SIZE;
use uicom_plan::report::Power;
use uicom_plan::system::PageSize;
use zerocopy::IntoBytes;

use super::acpi::Acpi;
use super::clock::{self, Clock};
use super::port_out;
use crate::init_thread::IO_PORT;
use crate::memory::Placed;

/// The chipset's reset control register: ask for a hard reset, and then for it to begin.
const CHIPSET_RESET: [(u16, u8); 2] = [(0xcf9, 0x02), (0xcf9, 0x06)];
/// The keyboard controller's command to pulse the reset line.
const KEYBOARD_RESET: (u16, u8) = (0x64, 0xfe);

// Bits of a PM1 control register.
const SCI_EN: u16 = 1 << 0;
const SLP_TYP_SHIFT: u16 = 10;
const SLP_TYP: u16 = 7 << SLP_TYP_SHIFT;
const SLP_EN: u16 = 1 << 13;

/// For the serial port to send its last bytes, and for each means of reset to work.
const MOMENT: Duration = Duration::from_millis(50);
/// How long the firmware may take to hand over, and the power to go.
const PATIENCE: Duration = Duration::from_secs(3);

/// The means that this machine has.
#[derive(Clone, Copy, Default)]
pub(crate) struct PowerControl(Acpi);

impl PowerControl {
    pub(crate) fn find(info: &BootInfo) -> Self {
        Self(Acpi::find(&read_physical, info.acpi_root()).unwrap_or_default())
    }

    pub(crate) fn obstacle_to(self, power: Power) -> Option<&'static str> {
        let cause = "this machine's ACPI tables give no I/O port and value for that";
        (power == Power::Off && self.0.off[0].is_none()).then_some(cause)
    }

    /// Returns only if the machine has ignored it.
    pub(crate) fn apply(self, power: Power, clock: Clock) {
        let wait = |time, is_done: &dyn Fn() -> bool| {
            let end = clock::now() + clock.ticks(time);
            while clock::now() < end && !is_done() {}
        };
        wait(MOMENT, &|| false);
        if power == Power::Reboot {
            let writes = self.0.reset.into_iter().chain(CHIPSET_RESET);
            for (port, value) in writes.chain([KEYBOARD_RESET]) {
                port_out(port, value);
                wait(MOMENT, &|| false);
            }
        } else {
            let read = |port| IO_PORT.ioport_in16(port).unwrap_or(0);
            let is_ours = || self.0.off[0].is_some_and(|(port, _)| read(port) & SCI_EN != 0);
            if let Some((port, value)) = self.0.enable.filter(|_| !is_ours()) {
                port_out(port, value);
                wait(PATIENCE, &is_ours);
            }
            // Some chipsets need the type to be there before the bit that acts on it.
            for enable in [0, SLP_EN] {
                for (port, kind) in self.0.off.into_iter().flatten() {
                    let kind = u16::from(kind) << SLP_TYP_SHIFT & SLP_TYP;
                    let _ = IO_PORT.ioport_out16(port, read(port) & !SLP_TYP | kind | enable);
                }
            }
        }
        wait(PATIENCE, &|| false);
    }
}

/// Fails if a region has those pages, or the kernel has.
fn read_physical(mut address: u64, mut bytes: &mut [u8]) -> Option<()> {
    while !bytes.is_empty() {
        let offset = address % PAGE_SIZE;
        let placed = Placed::at(address - offset, PAGE_SIZE, PageSize::Small)
            .ok()?
            .ok()?;
        let frames = placed.into_frames(PAGE_SIZE, PageSize::Small).ok()?;
        let page = frames.read_page(0);
        let rest = &page.as_bytes()[offset as usize..];
        let part = bytes.split_off_mut(..rest.len().min(bytes.len()))?;
        part.copy_from_slice(&rest[..part.len()]);
        address += part.len() as u64;
    }
    Some(())
}
