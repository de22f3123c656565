//! Interrupts and I/O ports.

use crate::ipc::{command, query};
use crate::numbers::{extension, label};
use crate::{AbsoluteCPtr, Result, Word, cap};

/// An input of an IOAPIC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IoApicPin {
    /// Which IOAPIC, counting from zero.
    pub ioapic: Word,
    /// Which of its pins.
    pub pin: Word,
    /// Whether the pin is triggered by level, not by edge.
    pub level_triggered: bool,
    /// Whether the pin is active when low.
    pub active_low: bool,
}

/// The PCI function that raises a message-signalled interrupt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MsiSource {
    /// Its bus.
    pub bus: u8,
    /// Its device.
    pub device: u8,
    /// Its function.
    pub function: u8,
    /// The handle that the device puts in the message.
    pub handle: Word,
}

impl cap::IrqControl {
    /// How many vectors there are to issue, numbered from zero.
    pub const VECTORS: Word = 108;
    /// The CPU's vector for vector zero: a device's MSI data is this plus the vector.
    pub const FIRST_CPU_VECTOR: Word = 48;

    /// Routes a pin to `vector`, and puts its handler in `destination`.
    pub fn irq_control_get_ioapic(
        self,
        pin: IoApicPin,
        vector: Word,
        destination: AbsoluteCPtr,
    ) -> Result<()> {
        let source = [
            pin.ioapic,
            pin.pin,
            pin.level_triggered.into(),
            pin.active_low.into(),
        ];
        self.issue(
            label::X86_IRQ_ISSUE_IRQ_HANDLER_IOAPIC,
            source,
            vector,
            destination,
        )
    }

    /// Reserves `vector` for messages, and puts its handler in `destination`.
    pub fn irq_control_get_msi(
        self,
        source: MsiSource,
        vector: Word,
        destination: AbsoluteCPtr,
    ) -> Result<()> {
        let source = [
            source.bus.into(),
            source.device.into(),
            source.function.into(),
            source.handle,
        ];
        self.issue(
            label::X86_IRQ_ISSUE_IRQ_HANDLER_MSI,
            source,
            vector,
            destination,
        )
    }

    /// Has the calling thread's core signal the Notification of `vector`'s handler once, when its
    /// time-stamp counter reaches `time`. It replaces that core's alarm. uicom adds this to the kernel.
    pub fn irq_control_set_alarm(self, vector: Word, time: u64) -> Result<()> {
        command(self.bits(), extension::SET_ALARM, &[vector, time], &[])
    }

    /// Has the calling thread's core pass each signal of `source`, with its badge, on to the
    /// Notification of `vector`'s handler by its next tick. It replaces the machine's one relay. uicom
    /// adds this to the kernel.
    pub fn irq_control_set_relay(self, vector: Word, source: cap::Notification) -> Result<()> {
        command(
            self.bits(),
            extension::SET_RELAY,
            &[vector],
            &[source.bits()],
        )
    }

    /// Lets the receiver of user interrupts that has `vector` [tick](cap::IrqHandler::irq_handler_set_tick)
    /// from the timer of `core`, on `user_vector`. uicom adds this to the kernel.
    pub fn irq_control_grant_timer(self, vector: Word, core: Word, user_vector: u8) -> Result<()> {
        let words = [vector, core, user_vector.into()];
        command(self.bits(), extension::GRANT_TIMER, &words, &[])
    }

    fn issue(
        self,
        label: Word,
        [a, b, c, d]: [Word; 4],
        vector: Word,
        slot: AbsoluteCPtr,
    ) -> Result<()> {
        let words = [slot.index, slot.depth.into(), a, b, c, d, vector];
        command(self.bits(), label, &words, &[slot.root.bits()])
    }
}

impl cap::IrqHandler {
    /// Unmasks the interrupt, which the kernel masked when it last fired.
    pub fn irq_handler_ack(self) -> Result<()> {
        command(self.bits(), label::IRQ_ACK_IRQ, &[], &[])
    }

    /// Makes the interrupt signal `notification`, in place of any earlier one.
    pub fn irq_handler_set_notification(self, notification: cap::Notification) -> Result<()> {
        command(
            self.bits(),
            label::IRQ_SET_IRQ_HANDLER,
            &[],
            &[notification.bits()],
        )
    }

    /// Has the core's timer interrupt this vector's receiver each `period` of the time-stamp counter
    /// while it runs, or with zero no more. uicom adds this to the kernel.
    pub fn irq_handler_set_tick(self, period: u64) -> Result<()> {
        command(self.bits(), extension::SET_TICK, &[period], &[])
    }

    /// Makes the interrupt signal nothing.
    pub fn irq_handler_clear(self) -> Result<()> {
        command(self.bits(), label::IRQ_CLEAR_IRQ_HANDLER, &[], &[])
    }
}

macro_rules! port_access {
    ($ty:ty, $read:ident = $read_label:ident, $write:ident = $write_label:ident) => {
        #[doc = concat!("Reads a `", stringify!($ty), "` from a port.")]
        pub fn $read(self, port: u16) -> Result<$ty> {
            query(self.bits(), label::$read_label, &[port.into()], &[])
                .map(|reply| reply.first_result() as $ty)
        }

        #[doc = concat!("Writes a `", stringify!($ty), "` to a port.")]
        pub fn $write(self, port: u16, value: $ty) -> Result<()> {
            command(
                self.bits(),
                label::$write_label,
                &[port.into(), value.into()],
                &[],
            )
        }
    };
}

impl cap::IoPort {
    /// The word for [`AbsoluteCPtr::mint`] that narrows a capability to the ports `first..=last`.
    pub const fn range(first: u16, last: u16) -> Word {
        (first as Word) << 16 | last as Word
    }

    port_access!(
        u8,
        ioport_in8 = X86_IO_PORT_IN8,
        ioport_out8 = X86_IO_PORT_OUT8
    );
    port_access!(
        u16,
        ioport_in16 = X86_IO_PORT_IN16,
        ioport_out16 = X86_IO_PORT_OUT16
    );
    port_access!(
        u32,
        ioport_in32 = X86_IO_PORT_IN32,
        ioport_out32 = X86_IO_PORT_OUT32
    );
}
