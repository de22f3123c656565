//! The CPU's features, the interrupt vectors, and the devices that the root keeps for itself.

mod acpi;
pub(crate) mod clock;
pub(crate) mod console;
pub(crate) mod interrupt;
pub(crate) mod power;
pub(crate) mod uintr;

use core::time::Duration;

use sel4_abi::BootInfo;
use uicom_plan::cmos;
use uintr_caps::{BenchCap, Waitpkg};

use self::clock::Clock;
use crate::error::BootError;
use crate::init_thread::IO_PORT;

/// What the root found at boot.
#[derive(Clone, Copy)]
pub(crate) struct Machine {
    pub(crate) clock: Clock,
    /// The time since 1970 at the clock's epoch, if the machine knows.
    pub(crate) unix_epoch: Option<Duration>,
    pub(crate) cpus: u8,
    pub(crate) uintr: bool,
    pub(crate) waitpkg: bool,
    pub(crate) bench: Option<BenchCap>,
}

impl Machine {
    pub(crate) fn probe(info: &BootInfo) -> Result<Self, BootError> {
        Ok(Self {
            uintr: uintr::probe()?,
            unix_epoch: cmos::unix_time(|register| {
                port_out(cmos::INDEX_PORT, register);
                port_in(cmos::INDEX_PORT + 1)
            }),
            clock: Clock::start(info),
            cpus: info.num_nodes() as u8,
            waitpkg: Waitpkg::detect().is_ok(),
            // SAFETY: this is the root task, which fills only the slots that were empty at boot.
            bench: unsafe { BenchCap::of_root_task() }.ok(),
        })
    }
}

fn port_in(port: u16) -> u8 {
    IO_PORT.ioport_in8(port).expect("the root has every port")
}

fn port_out(port: u16, value: u8) {
    IO_PORT
        .ioport_out8(port, value)
        .expect("the root has every port");
}
