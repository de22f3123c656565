//! One PCI function's configuration space, which only the root's main thread touches.

use alloc::vec::Vec;

use uicom_plan::pci::{
    self, ADDRESS_PORT, BARS, COMMAND, ConfigAccess, DATA_PORT, FIRST_BAR, HEADER_TYPE, IDS,
    IO_SPACE, IS_INTERRUPTING, MEMORY_SPACE, MULTIFUNCTION, PciAddress, PciId, STATUS,
};

use crate::init_thread::IO_PORT;

const BRIDGE_BUSES: u8 = 0x18;
const SUBSYSTEM_ID: u8 = 0x2e;
const INTERRUPT_LINE: u8 = 0x3c;
const INTERRUPT_PIN: u8 = 0x3d;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Function(pub(super) PciAddress);

/// Every function of the machine, in order of address.
pub(super) fn scan() -> Vec<Function> {
    let addresses = pci::functions(|address, offset| Function(address).read32(offset));
    addresses.map(Function).collect()
}

/// Makes an access whose length is 1, 2 or 4. A write gives 0.
pub(super) fn access(access: ConfigAccess) -> u32 {
    let ConfigAccess {
        address,
        offset,
        len,
        value,
    } = access;
    let port = DATA_PORT + u16::from(offset & 3);
    let transfer = |()| match (len, value) {
        (1, None) => IO_PORT.ioport_in8(port).map(u32::from),
        (2, None) => IO_PORT.ioport_in16(port).map(u32::from),
        (_, None) => IO_PORT.ioport_in32(port),
        (1, Some(value)) => IO_PORT.ioport_out8(port, value as u8).map(|()| 0),
        (2, Some(value)) => IO_PORT.ioport_out16(port, value as u16).map(|()| 0),
        (_, Some(value)) => IO_PORT.ioport_out32(port, value).map(|()| 0),
    };
    (IO_PORT
        .ioport_out32(ADDRESS_PORT, address.selector(offset))
        .and_then(transfer))
    .expect("the root has every port")
}

impl Function {
    fn access(self, offset: u8, len: u8, value: Option<u32>) -> u32 {
        let address = self.0;
        access(ConfigAccess {
            address,
            offset,
            len,
            value,
        })
    }

    pub(super) fn read8(self, offset: u8) -> u8 {
        self.access(offset, 1, None) as u8
    }

    pub(super) fn read16(self, offset: u8) -> u16 {
        self.access(offset, 2, None) as u16
    }

    pub(super) fn read32(self, offset: u8) -> u32 {
        self.access(offset, 4, None)
    }

    pub(super) fn write16(self, offset: u8, value: u16) {
        self.access(offset, 2, Some(value.into()));
    }

    pub(super) fn write32(self, offset: u8, value: u32) {
        self.access(offset, 4, Some(value));
    }

    /// Whether it takes configuration accesses. Vendor 1 is the root port's way to say "not yet".
    pub(super) fn is_answering(self) -> bool {
        !matches!(self.id().vendor, 1 | u16::MAX)
    }

    pub(super) fn id(self) -> PciId {
        let ids = self.read32(IDS);
        let (vendor, device) = (ids as u16, (ids >> 16) as u16);
        PciId { vendor, device }
    }

    /// Its virtio device type. A transitional device gives that as its subsystem.
    pub(super) fn virtio(self) -> Option<u16> {
        match self.id() {
            PciId {
                vendor: PciId::VIRTIO_VENDOR,
                device: 0x1000..PciId::FIRST_VIRTIO,
            } => Some(self.read16(SUBSYSTEM_ID)),
            PciId {
                vendor: PciId::VIRTIO_VENDOR,
                device: id @ PciId::FIRST_VIRTIO..0x1080,
            } => Some(id - PciId::FIRST_VIRTIO),
            _ => None,
        }
    }

    pub(super) fn is_bridge(self) -> bool {
        self.read8(HEADER_TYPE) & !MULTIFUNCTION != 0
    }

    /// Whether it is a bridge on the way to `other`.
    pub(super) fn leads_to(self, other: Self) -> bool {
        let [_, secondary, subordinate, _] = self.read32(BRIDGE_BUSES).to_le_bytes();
        let [bus, ..] = other.0.parts();
        self.is_bridge() && secondary != 0 && (secondary..=subordinate).contains(&bus)
    }

    pub(super) fn command(self) -> u16 {
        self.read16(COMMAND)
    }

    /// Clears some bits of the command register, and then sets some.
    pub(super) fn change_command(self, clear: u16, set: u16) {
        self.write16(COMMAND, self.command() & !clear | set);
    }

    pub(super) fn has_pin(self) -> bool {
        self.read8(INTERRUPT_PIN) != 0
    }

    /// The interrupt to which the firmware says that its pin leads.
    pub(super) fn firmware_pin(self) -> Option<u8> {
        Some(self.read8(INTERRUPT_LINE)).filter(|line| self.has_pin() && !matches!(line, 0 | 0xff))
    }

    /// Whether it would assert its pin, were that not disabled.
    pub(super) fn is_interrupting(self) -> bool {
        self.read16(STATUS) & IS_INTERRUPTING != 0
    }

    /// The id and the offset of each capability.
    pub(super) fn capabilities(self) -> impl Iterator<Item = (u8, u8)> {
        pci::capabilities(move |offset| self.read32(offset))
    }

    /// The offset of the first capability with this id, if `len` bytes of it lie within the space.
    pub(super) fn capability(self, id: u8, len: u8) -> Option<u8> {
        let (_, offset) = self.capabilities().find(|&(found, _)| found == id)?;
        offset.checked_add(len - 1).map(|_| offset)
    }

    pub(super) fn bars(self) -> [u32; BARS] {
        core::array::from_fn(|index| self.read32(FIRST_BAR + 4 * index as u8))
    }

    pub(super) fn set_bars(self, words: [u32; BARS]) {
        for (index, word) in (0..).zip(words) {
            self.write32(FIRST_BAR + 4 * index, word);
        }
    }

    /// What each base address register reads after all ones are written, which shows its size.
    pub(super) fn bar_masks(self) -> [u32; BARS] {
        // It must not answer at the addresses that it has while it is measured.
        let (command, bars) = (self.command(), self.bars());
        self.change_command(IO_SPACE | MEMORY_SPACE, 0);
        self.set_bars([u32::MAX; BARS]);
        let masks = self.bars();
        self.set_bars(bars);
        self.write16(COMMAND, command);
        masks
    }
}
