//! The layout of PCI's configuration space, for the root task and for drivers.
//!
//! Offsets are in bytes, and each bit is given within its own register. The functions here reach
//! a device through a closure, since the two have different ways to it.

use core::ops::RangeInclusive;
use core::{fmt, iter};

use serde::{Deserialize, Serialize};

/// The I/O ports through which a PC reaches every function's configuration space.
pub const CONFIG_PORTS: RangeInclusive<u16> = ADDRESS_PORT..=DATA_PORT + 3;
/// Takes a [selector](PciAddress::selector).
pub const ADDRESS_PORT: u16 = 0xcf8;
/// The first of the four ports of the selected word.
pub const DATA_PORT: u16 = 0xcfc;

/// The vendor's id and then the device's, 16 bits each.
pub const IDS: u8 = 0x00;
/// The command register, of 16 bits.
pub const COMMAND: u8 = 0x04;
/// The status register, of 16 bits. Writing a one clears a bit.
pub const STATUS: u8 = 0x06;
/// The revision, the interface, the subclass and the class, a byte each.
pub const CLASS: u8 = 0x08;
/// A byte that is zero, but for [`MULTIFUNCTION`], unless the function is a bridge.
pub const HEADER_TYPE: u8 = 0x0e;
/// The first of the base address registers, of 32 bits each.
pub const FIRST_BAR: u8 = 0x10;
/// How many base address registers a function has.
pub const BARS: usize = 6;
/// A byte with the offset of the first capability.
const CAPABILITIES: u8 = 0x34;
/// Where the standard header ends, and the device's own registers and capabilities begin.
pub const HEADER_END: u8 = 0x40;

/// In [`COMMAND`]: the function answers at its ports.
pub const IO_SPACE: u16 = 1 << 0;
/// In [`COMMAND`]: it answers at its memory.
pub const MEMORY_SPACE: u16 = 1 << 1;
/// In [`COMMAND`]: it may use DMA.
pub const BUS_MASTER: u16 = 1 << 2;
/// In [`COMMAND`]: it leaves its interrupt pin alone.
pub const INTX_DISABLE: u16 = 1 << 10;
/// In [`STATUS`]: it would assert its pin, were that not disabled.
pub const IS_INTERRUPTING: u16 = 1 << 3;
const HAS_CAPABILITIES: u16 = 1 << 4;
/// In [`HEADER_TYPE`]: the device has functions besides its first.
pub const MULTIFUNCTION: u8 = 1 << 7;
const BAR_IS_PORTS: u32 = 1 << 0;
const BAR_IS_WIDE: u32 = 1 << 2;

/// The id of the MSI capability.
pub const MSI: u8 = 0x05;
/// The offset of the control register, of 16 bits, within that capability or MSI-X's.
pub const MSI_CONTROL: u8 = 2;
/// In [`MSI_CONTROL`]: the function interrupts by message.
pub const MSI_ENABLE: u16 = 1 << 0;
/// In [`MSI_CONTROL`]: the message's address has 64 bits.
pub const MSI_IS_WIDE: u16 = 1 << 7;
/// The address of a message to the local APIC whose id is 0.
pub const MSI_ADDRESS: u32 = 0xfee0_0000;

/// What a PCI function is. It prints as `8086:100e`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PciId {
    /// Who made it.
    pub vendor: u16,
    /// Which of the vendor's devices it is.
    pub device: u16,
}

impl PciId {
    /// The vendor of every virtio device.
    pub const VIRTIO_VENDOR: u16 = 0x1af4;
    /// A virtio device that is not transitional has this `device`, plus its type.
    pub const FIRST_VIRTIO: u16 = 0x1040;
}

impl fmt::Display for PciId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}:{:04x}", self.vendor, self.device)
    }
}

/// Where a PCI function is: the bus in 8 bits, the device in 5 and the function in 3. It prints as
/// `00:03.0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PciAddress(pub u16);

impl PciAddress {
    /// `device` is below 32, and `function` below 8.
    pub const fn new(bus: u8, device: u8, function: u8) -> Self {
        Self(u16::from_be_bytes([bus, device << 3 | function]))
    }

    /// The bus, the device and the function.
    pub const fn parts(self) -> [u8; 3] {
        let [bus, rest] = self.0.to_be_bytes();
        [bus, rest >> 3, rest & 7]
    }

    /// What to write to [`ADDRESS_PORT`] to reach the word that holds the byte at `offset`.
    pub const fn selector(self, offset: u8) -> u32 {
        1 << 31 | (self.0 as u32) << 8 | (offset & !3) as u32
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [bus, device, function] = self.parts();
        write!(f, "{bus:02x}:{device:02x}.{function}")
    }
}

/// One access to a PCI function's configuration space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConfigAccess {
    /// The function.
    pub address: PciAddress,
    /// The first byte.
    pub offset: u8,
    /// 1, 2 or 4 bytes, within one aligned word.
    pub len: u8,
    /// What to write. Without it, this is a read.
    pub value: Option<u32>,
}

/// What one base address register says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DecodedBar {
    /// Its position among the function's.
    pub index: usize,
    /// Whether it leads to ports, and not to memory.
    pub is_ports: bool,
    /// Whether the next register is its upper half.
    pub is_wide: bool,
    /// Where the ports or the memory start.
    pub address: u64,
}

/// The memory and ports that these values of the base address registers lead to.
pub fn decode_bars(words: &[u32; BARS]) -> impl Iterator<Item = DecodedBar> {
    let mut next = 0;
    iter::from_fn(move || {
        let (index, low) = (next, *words.get(next)?);
        let is_ports = low & BAR_IS_PORTS != 0;
        let is_wide = !is_ports && low & BAR_IS_WIDE != 0;
        next += 1 + usize::from(is_wide);
        let high = words.get(index + 1).filter(|_| is_wide).unwrap_or(&0);
        let flags = if is_ports { 0x3 } else { 0xf };
        Some(DecodedBar {
            index,
            is_ports,
            is_wide,
            address: u64::from(*high) << 32 | u64::from(low & !flags),
        })
    })
}

/// Every function of the machine, in order of address. `read` gives the word at an aligned offset.
///
/// It tries every bus, since following the bridges from bus 0 would miss a second host bridge.
pub fn functions(read: impl Fn(PciAddress, u8) -> u32 + Copy) -> impl Iterator<Item = PciAddress> {
    let is_present = move |&address: &PciAddress| read(address, IDS) as u16 != u16::MAX;
    let firsts = (0..=u16::MAX).step_by(8).map(PciAddress).filter(is_present);
    firsts.flat_map(move |first| {
        let header_type = byte(|offset| read(first, offset), HEADER_TYPE);
        let others = if header_type & MULTIFUNCTION == 0 {
            0
        } else {
            7
        };
        let all = first.0..=first.0 + others;
        all.map(PciAddress).filter(is_present)
    })
}

/// The id and the offset of each of a function's capabilities. `read` gives the word at an aligned
/// offset.
pub fn capabilities(read: impl Fn(u8) -> u32 + Copy) -> impl Iterator<Item = (u8, u8)> {
    /// As many as fit, since a broken device's list may loop.
    const MOST: usize = 48;
    let follow = move |at| Some(byte(read, at) & !3).filter(|&next| next >= HEADER_END);
    let first =
        follow(CAPABILITIES).filter(|_| u16::from(byte(read, STATUS)) & HAS_CAPABILITIES != 0);
    let offsets = iter::successors(first, move |&offset| follow(offset + 1));
    offsets.take(MOST).map(move |at| (byte(read, at), at))
}

fn byte(read: impl Fn(u8) -> u32, offset: u8) -> u8 {
    read(offset & !3).to_le_bytes()[usize::from(offset & 3)]
}
