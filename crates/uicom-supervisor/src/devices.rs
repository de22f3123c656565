//! Finds, grants and stops the virtio-MMIO devices of the system file.

use alloc::format;
use core::sync::atomic::{Ordering::SeqCst, fence};

use uicom_plan::boot::Span;
use uicom_plan::device::{Bar, Found, Grant, InterruptKind};
use uicom_plan::microkit::{VirtioBus, Window};
use uicom_plan::protocol::{Refusal, Region};
use uicom_plan::report::Verdict;
use uicom_plan::supervision::{Console, Finished};
use uicom_plan::system::PdId;

use crate::machine::Machine;
use crate::supervisor::Supervisor;

/// The register that holds the device's type, or zero in an empty window.
pub(crate) const DEVICE_ID: u64 = 0x08;
/// Writing zero to this register begins a reset, and it reads as zero once that is over.
pub(crate) const STATUS: u64 = 0x70;
/// Each read crosses the bus, so this many last for seconds. QEMU needs one.
const RESET_POLLS: u32 = 1 << 24;

impl<M: Machine> Supervisor<M> {
    /// Fails the run if the machine lacks a device that is not optional.
    pub(crate) fn check_devices(&self) -> Result<(), Finished> {
        for window in &self.plan.windows {
            let device = &self.plan.system[window.pd].devices[window.device];
            if !device.optional && !self.has_device(window) {
                let (driver, name) = (self.name(window.pd), &device.name);
                let reason = format!(
                    "{driver} needs the device {name:?}, and the machine has no {device} at {:#x}",
                    window.phys_addr
                );
                let verdict = Verdict::Error;
                return Err(Finished::new(verdict, reason));
            }
        }
        Ok(())
    }

    pub(crate) fn device(&self, pd: PdId, name: &str) -> Result<Found, Refusal> {
        let mut devices = self.plan.system[pd].devices.iter().enumerate();
        let (position, device) = (devices.find(|(_, device)| device.name == name))
            .ok_or_else(|| self.not_granted(self.name(pd), format_args!("device {name:?}")))?;
        let Some(window) = self.devices_of(pd).find(|it| it.device == position) else {
            return Ok(Found::Absent);
        };
        let mut bars = [Bar::None; _];
        bars[0] = Bar::Memory(Region {
            span: Span {
                start: window.registers,
                len: VirtioBus::WINDOW_SIZE,
            },
            phys_addr: Some(window.phys_addr),
            write: true,
        });
        Ok(Found::Ready(Grant {
            channel: device.channel,
            pci_address: None,
            virtio: device.virtio,
            interrupt: InterruptKind::Pin,
            bars,
        }))
    }

    /// Returns once no device of `pd`, which is suspended, can touch memory.
    pub(crate) fn reset_devices(&self, pd: PdId) {
        for window in self.devices_of(pd) {
            // SAFETY: as in `read`.
            unsafe { self.register(window, STATUS).write_volatile(0) };
            let has_stopped = (0..RESET_POLLS).any(|_| self.read(window, STATUS) == 0);
            // Going on would hand out memory that the device may yet write.
            assert!(
                has_stopped,
                "the device at {:#x} does not reset",
                window.phys_addr
            );
        }
        // Otherwise another core could see a buffer freed before the reset had been read back.
        fence(SeqCst);
    }

    /// The windows of `pd` in which the machine has the device that it was granted.
    fn devices_of(&self, pd: PdId) -> impl Iterator<Item = &Window> {
        (self.plan.windows.iter()).filter(move |it| it.pd == pd && self.has_device(it))
    }

    fn has_device(&self, window: &Window) -> bool {
        let wanted = self.plan.system[window.pd].devices[window.device].virtio;
        wanted.map(u32::from) == Some(self.read(window, DEVICE_ID))
    }

    fn register(&self, window: &Window, offset: u64) -> *mut u32 {
        self.machine.memory(window.registers + offset).cast()
    }

    fn read(&self, window: &Window, offset: u64) -> u32 {
        // SAFETY: the layout has mapped the window, whose registers are aligned words.
        unsafe { self.register(window, offset).read_volatile() }
    }
}
