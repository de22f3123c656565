//! Interrupt vectors, and the IRQHandler of each.

use sel4_abi::{Badge, CapRights, IoApicPin, MsiSource, cap};
use uicom_plan::System;
use uicom_plan::system::IrqSource;

use crate::error::{BootError, Exhausted};
use crate::init_thread::IRQ_CONTROL;
use crate::local::Local;
use crate::memory::Slot;

/// The vectors that neither the system file names nor anything has taken.
static FREE: Local<u128> = Local::new((1 << cap::IrqControl::VECTORS) - 1);

/// Keeps back the vectors that the system file names.
pub(crate) fn reserve(system: &System) {
    for irq in system.pds.iter().flat_map(|pd| &pd.irqs) {
        FREE.with(|free| *free &= !(1 << irq.vector));
    }
}

pub(crate) fn free_vectors() -> u64 {
    FREE.with(|free| free.count_ones().into())
}

/// A vector, which is freed on drop.
pub(crate) struct Vector(u8);

impl Vector {
    /// One that the system file names.
    pub(crate) fn reserved(number: u8) -> Self {
        Self(number)
    }

    /// The highest that is free.
    pub(crate) fn any() -> Result<Self, Exhausted> {
        FREE.with(|free| {
            let number = free.checked_ilog2().ok_or(Exhausted::Vectors)?;
            *free &= !(1 << number);
            Ok(Self(number as u8))
        })
    }
}

impl Drop for Vector {
    fn drop(&mut self) {
        FREE.with(|free| *free |= 1 << self.0);
    }
}

/// An IRQHandler. Dropping it takes every copy away, and frees its vector.
pub(crate) struct Interrupt {
    handler: Slot,
    vector: Vector,
}

impl Interrupt {
    /// Routes a device's interrupt, which starts masked.
    pub(crate) fn new(source: IrqSource, vector: Vector) -> Result<Self, BootError> {
        let handler = Slot::new()?;
        let (number, path) = (vector.0.into(), handler.path());
        match source {
            IrqSource::IoApic {
                ioapic,
                pin,
                level,
                active_low,
            } => {
                let source = IoApicPin {
                    ioapic: ioapic.into(),
                    pin: pin.into(),
                    level_triggered: level,
                    active_low,
                };
                let missing =
                    || alloc::format!("the machine has no pin {pin} on I/O APIC {ioapic}");
                IRQ_CONTROL
                    .irq_control_get_ioapic(source, number, path)
                    .map_err(|_| BootError(missing()))?;
            }
            IrqSource::Msi {
                bus,
                device,
                function,
                handle,
            } => {
                let source = MsiSource {
                    bus,
                    device,
                    function,
                    handle: handle.into(),
                };
                IRQ_CONTROL
                    .irq_control_get_msi(source, number, path)
                    .expect("the tool has checked the address");
            }
            IrqSource::Line { .. } => unreachable!("the tool refuses those on x86-64"),
        }
        Ok(Self { handler, vector })
    }

    /// An edge-triggered pin of the first I/O APIC, as the PC's own devices have.
    pub(crate) fn isa(pin: u8) -> Result<Self, BootError> {
        let source = IrqSource::IoApic {
            ioapic: 0,
            pin,
            level: false,
            active_low: false,
        };
        Self::new(source, Vector::any()?)
    }

    /// A vector that no device raises, for user interrupts or the alarm.
    pub(crate) fn without_source() -> Result<Self, Exhausted> {
        let (handler, vector) = (Slot::new()?, Vector::any()?);
        IRQ_CONTROL
            .irq_control_get_msi(MsiSource::default(), vector.0.into(), handler.path())
            .expect("the vector is free");
        Ok(Self { handler, vector })
    }

    pub(crate) fn handler(&self) -> cap::IrqHandler {
        self.handler.cap()
    }

    /// Lets the receiver that has this vector take ticks from the timer of `cpu`.
    pub(crate) fn grant_timer(&self, cpu: u8, line: u8) {
        IRQ_CONTROL
            .irq_control_grant_timer(self.vector().into(), cpu.into(), line)
            .expect("the CPU delivers the vector to a receiver on that core");
    }

    pub(super) fn vector(&self) -> u8 {
        self.vector.0
    }

    pub(crate) fn cpu_vector(&self) -> u8 {
        cap::IrqControl::FIRST_CPU_VECTOR as u8 + self.vector.0
    }

    /// Makes the interrupt signal `notification` with `badge`.
    pub(crate) fn signal(
        &self,
        notification: cap::Notification,
        badge: Badge,
    ) -> Result<(), Exhausted> {
        let badged = Slot::minted(notification, CapRights::WRITE, badge)?;
        self.handler()
            .irq_handler_set_notification(badged.cap())
            .expect("the capability can signal");
        Ok(())
    }

    pub(crate) fn unmask(&self) {
        let acknowledged = self.handler().irq_handler_ack();
        acknowledged.expect("the slot holds an IRQHandler");
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        self.handler.path().revoke().expect("the slot exists");
    }
}
