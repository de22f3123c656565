//! One PCI function's configuration space, which only the root's main thread touches.

use alloc::vec::Vec;
use core::iter;

use uicom_plan::device::{BARS, ConfigAccess, PciAddress, PciId};

use crate::init_thread::IO_PORT;

const ADDRESS_PORT: u16 = 0xcf8;
pub(super) const DATA_PORT: u16 = 0xcfc;

const IDS: u8 = 0x00;
pub(super) const COMMAND: u8 = 0x04;
const STATUS: u8 = 0x06;
const HEADER_TYPE: u8 = 0x0e;
pub(super) const FIRST_BAR: u8 = 0x10;
const BRIDGE_BUSES: u8 = 0x18;
const SUBSYSTEM_ID: u8 = 0x2e;
const CAPABILITIES: u8 = 0x34;
const INTERRUPT_LINE: u8 = 0x3c;
const INTERRUPT_PIN: u8 = 0x3d;
/// Where the standard header ends, and the device's own registers and capabilities begin.
pub(super) const HEADER_END: u8 = 0x40;

// The bits of the command register.
pub(super) const IO_SPACE: u16 = 1 << 0;
pub(super) const MEMORY_SPACE: u16 = 1 << 1;
pub(super) const BUS_MASTER: u16 = 1 << 2;
pub(super) const INTX_DISABLE: u16 = 1 << 10;

// The bits of the status register.
const IS_INTERRUPTING: u16 = 1 << 3;
const HAS_CAPABILITIES: u16 = 1 << 4;

const MULTIFUNCTION: u8 = 1 << 7;
const BAR_IS_PORTS: u32 = 1 << 0;
const BAR_IS_WIDE: u32 = 1 << 2;

const VIRTIO_VENDOR: u16 = 0x1af4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Function(pub(super) PciAddress);

/// What the base address register with this index says.
#[derive(Clone, Copy)]
pub(super) struct Decoded {
    pub(super) index: usize,
    pub(super) is_ports: bool,
    pub(super) address: u64,
}

/// Every function of the machine, in order of address.
///
/// It tries every bus, since following the bridges from bus 0 would miss a second host bridge.
pub(super) fn scan() -> Vec<Function> {
    let at = |address| Function(PciAddress(address));
    let firsts = (0..=u16::MAX)
        .step_by(8)
        .filter(|&first| at(first).is_present());
    let all = firsts.flat_map(|first| match at(first).read8(HEADER_TYPE) & MULTIFUNCTION {
        0 => first..=first,
        _ => first..=first + 7,
    });
    all.map(at).filter(|it| it.is_present()).collect()
}

/// Makes an access whose length is 1, 2 or 4. A write gives 0.
pub(super) fn access(access: ConfigAccess) -> u32 {
    let ConfigAccess {
        address,
        offset,
        len,
        value,
    } = access;
    let selected = 1 << 31 | u32::from(address.0) << 8 | u32::from(offset & !3);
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
        .ioport_out32(ADDRESS_PORT, selected)
        .and_then(transfer))
    .expect("the root has every port")
}

/// The memory and ports that these values of the base address registers lead to.
pub(super) fn decode(words: &[u32; BARS]) -> impl Iterator<Item = Decoded> {
    let mut next = 0;
    iter::from_fn(move || {
        let (index, low) = (next, *words.get(next)?);
        let is_ports = low & BAR_IS_PORTS != 0;
        let is_wide = !is_ports && low & BAR_IS_WIDE != 0;
        next += 1 + usize::from(is_wide);
        let high = words.get(index + 1).filter(|_| is_wide).unwrap_or(&0);
        let flags = if is_ports { 0x3 } else { 0xf };
        let address = u64::from(*high) << 32 | u64::from(low & !flags);
        Some(Decoded {
            index,
            is_ports,
            address,
        })
    })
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

    fn is_present(self) -> bool {
        self.id().vendor != u16::MAX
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
                vendor: VIRTIO_VENDOR,
                device: 0x1000..0x1040,
            } => Some(self.read16(SUBSYSTEM_ID)),
            PciId {
                vendor: VIRTIO_VENDOR,
                device: id @ 0x1040..0x1080,
            } => Some(id - 0x1040),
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
        /// As many as fit, since a broken device's list may loop.
        const MOST: usize = 48;
        let follow = move |at| Some(self.read8(at) & !3).filter(|&next| next >= HEADER_END);
        let first = follow(CAPABILITIES).filter(|_| self.read16(STATUS) & HAS_CAPABILITIES != 0);
        let offsets = iter::successors(first, move |&offset| follow(offset + 1));
        offsets.take(MOST).map(move |at| (self.read8(at), at))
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
