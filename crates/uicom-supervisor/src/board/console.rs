//! The consoles that the supervisor can drive. It polls them, and keeps the firmware's settings.

use alloc::vec::Vec;

use uicom_microkit_abi::{self as abi, Cap};
use uicom_plan::microkit::{Console as Kind, Plan, slot};

/// Far longer than a full FIFO takes to drain, so that a stuck port loses text and not the system.
const MAX_POLLS: u32 = 1_000_000;
/// The most bytes that wait to be read. A missing port always has more.
const FIFO_SIZE: usize = 32;

mod pl011 {
    pub(super) const DATA: usize = 0;
    pub(super) const FLAGS: usize = 0x18;
    pub(super) const NOTHING_RECEIVED: u32 = 1 << 4;
    pub(super) const FULL: u32 = 1 << 5;
    pub(super) const CONTROL: usize = 0x30;
    pub(super) const ENABLED: u32 = 1 << 0 | 1 << 8 | 1 << 9;
}

mod ns16550 {
    pub(super) const DATA: usize = 0;
    pub(super) const FIFO_CONTROL: usize = 2;
    pub(super) const FIFOS_ON: u32 = 0x01;
    pub(super) const LINE_CONTROL: usize = 3;
    pub(super) const DIVISOR_LATCH: u32 = 0x80;
    pub(super) const EIGHT_BITS_NO_PARITY: u32 = 0x03;
    pub(super) const LINE_STATUS: usize = 5;
    pub(super) const RECEIVED: u32 = 0x01;
    pub(super) const EMPTY: u32 = 0x20;
}

pub(super) struct Console(&'static Plan);

impl Console {
    /// # Safety
    ///
    /// The program must be the supervisor of the system that `plan` was laid out for.
    pub(super) unsafe fn new(plan: &'static Plan) -> Self {
        let console = Self(plan);
        match plan.target.console {
            Kind::Pl011(_) => {
                console.set(pl011::CONTROL, console.get(pl011::CONTROL) | pl011::ENABLED)
            }
            // A PC's firmware may not have used the port, so set it to 115,200 baud.
            Kind::Ports(_) => {
                console.wait_for_room();
                console.set(ns16550::LINE_CONTROL, ns16550::DIVISOR_LATCH);
                console.set(0, 1);
                console.set(1, 0);
                console.set(ns16550::LINE_CONTROL, ns16550::EIGHT_BITS_NO_PARITY);
                console.set(ns16550::FIFO_CONTROL, ns16550::FIFOS_ON);
            }
            _ => {}
        }
        console
    }

    pub(super) fn write(&self, bytes: &[u8]) {
        match self.0.target.console {
            Kind::None => {}
            Kind::Kernel => bytes.iter().copied().for_each(abi::debug_put_char),
            Kind::Driver { .. } => {
                for chunk in bytes.chunks(32) {
                    let mut padded = [[0; 8]; 4];
                    padded.as_flattened_mut()[..chunk.len()].copy_from_slice(chunk);
                    let words = &padded.map(u64::from_le_bytes)[..chunk.len().div_ceil(8)];
                    Self::cap(slot::endpoint).call(chunk.len() as u64, words);
                }
            }
            Kind::Pl011(_) | Kind::Ns16550(_) | Kind::Ports(_) => {
                const { assert!(pl011::DATA == ns16550::DATA) };
                for &byte in bytes {
                    self.wait_for_room();
                    self.set(pl011::DATA, byte.into());
                }
            }
        }
    }

    /// Reads what has arrived, from a console that [has input](Kind::has_input).
    pub(super) fn received(&self) -> Vec<u8> {
        let has_byte = |_: &usize| match self.0.target.console {
            Kind::Pl011(_) => self.get(pl011::FLAGS) & pl011::NOTHING_RECEIVED == 0,
            _ => self.get(ns16550::LINE_STATUS) & ns16550::RECEIVED != 0,
        };
        let bytes = (0..FIFO_SIZE).take_while(has_byte);
        bytes.map(|_| self.get(pl011::DATA) as u8).collect()
    }

    fn wait_for_room(&self) {
        (0..MAX_POLLS).any(|_| match self.0.target.console {
            Kind::Pl011(_) => self.get(pl011::FLAGS) & pl011::FULL == 0,
            _ => self.get(ns16550::LINE_STATUS) & ns16550::EMPTY != 0,
        });
    }

    fn cap(slot_of: fn(u8) -> u64) -> Cap {
        // SAFETY: it leads to the console, or to its driver.
        unsafe { Cap::new(slot_of(Plan::CONSOLE)) }
    }

    fn get(&self, register: usize) -> u32 {
        let (target, address) = (&self.0.target, self.0.console_registers as usize + register);
        match target.console {
            Kind::Ports(first) => Self::cap(slot::io_ports)
                .port_in(&target.labels, first + register as u16, 1)
                .unwrap_or(0),
            // SAFETY: the layout has mapped the registers there.
            Kind::Pl011(_) => unsafe { (address as *const u32).read_volatile() },
            // SAFETY: as above; no other kind has registers.
            _ => unsafe { (address as *const u8).read_volatile() }.into(),
        }
    }

    fn set(&self, register: usize, value: u32) {
        let (target, address) = (&self.0.target, self.0.console_registers as usize + register);
        match target.console {
            Kind::Ports(first) => {
                Self::cap(slot::io_ports).port_out(
                    &target.labels,
                    first + register as u16,
                    1,
                    value,
                );
            }
            // SAFETY: as in `get`.
            Kind::Pl011(_) => unsafe { (address as *mut u32).write_volatile(value) },
            // SAFETY: as in `get`.
            _ => unsafe { (address as *mut u8).write_volatile(value as u8) },
        }
    }
}
