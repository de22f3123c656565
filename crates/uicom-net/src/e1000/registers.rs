//! The card's registers, under the names of Intel's manual for the 8254x family.

use uicom_pd::{AccessError, Region};

/// An offset from BAR 0.
#[derive(Clone, Copy)]
pub(super) struct Register(usize);

impl Register {
    pub(super) const fn offset(self) -> u32 {
        self.0 as u32
    }

    /// A word of the table that starts here.
    pub(super) const fn word(self, index: usize) -> Self {
        Self(self.0 + 4 * index)
    }
}

pub(super) const CTRL: Register = Register(0x0000);
pub(super) const CTRL_ASDE: u32 = 1 << 5;
pub(super) const CTRL_SLU: u32 = 1 << 6;
pub(super) const CTRL_RST: u32 = 1 << 26;

pub(super) const STATUS: Register = Register(0x0008);
pub(super) const STATUS_LU: u32 = 1 << 1;

/// The way to the PHY's registers.
pub(super) const MDIC: Register = Register(0x0020);
pub(super) const MDIC_PHY: u32 = 1 << 21;
pub(super) const MDIC_WRITE: u32 = 1 << 26;
pub(super) const MDIC_READ: u32 = 1 << 27;
pub(super) const MDIC_READY: u32 = 1 << 28;
pub(super) const MDIC_ERROR: u32 = 1 << 30;

/// Reading the causes of an interrupt clears them.
pub(super) const ICR: Register = Register(0x00c0);
pub(super) const ICS: Register = Register(0x00c8);
pub(super) const IMS: Register = Register(0x00d0);
pub(super) const IMC: Register = Register(0x00d8);
pub(super) const INT_TXDW: u32 = 1 << 0;
pub(super) const INT_RXO: u32 = 1 << 6;
pub(super) const INT_RXT0: u32 = 1 << 7;

pub(super) const RCTL: Register = Register(0x0100);
pub(super) const RCTL_EN: u32 = 1 << 1;
pub(super) const RCTL_UPE: u32 = 1 << 3;
pub(super) const RCTL_MPE: u32 = 1 << 4;
pub(super) const RCTL_BAM: u32 = 1 << 15;
pub(super) const RCTL_SECRC: u32 = 1 << 26;

pub(super) const TCTL: Register = Register(0x0400);
pub(super) const TCTL_EN: u32 = 1 << 1;
pub(super) const TCTL_PSP: u32 = 1 << 3;
/// The collision threshold and distance for full duplex.
pub(super) const TCTL_COLLISIONS: u32 = 0x0f << 4 | 0x40 << 12;

pub(super) const TIPG: Register = Register(0x0410);
/// The gaps between frames on copper.
pub(super) const TIPG_COPPER: u32 = 10 | 8 << 10 | 6 << 20;

/// Counts of frames that had a bad checksum, found no room, or had a bad length.
pub(super) const CRCERRS: Register = Register(0x4000);
pub(super) const MPC: Register = Register(0x4010);
pub(super) const RLEC: Register = Register(0x4040);

/// The tables of multicast groups, addresses and VLANs to receive.
pub(super) const MTA: Register = Register(0x5200);
pub(super) const RA: Register = Register(0x5400);
pub(super) const VFTA: Register = Register(0x5600);

/// The last register that the driver uses.
pub(super) const MANC: Register = Register(0x5820);
pub(super) const MANC_ARP_EN: u32 = 1 << 13;

/// The registers of one ring of descriptors.
#[derive(Clone, Copy)]
pub(super) struct RingRegisters {
    pub(super) base_low: Register,
    pub(super) base_high: Register,
    pub(super) len: Register,
    pub(super) head: Register,
    pub(super) tail: Register,
}

pub(super) const RECEIVE: RingRegisters = ring_at(0x2800);
pub(super) const TRANSMIT: RingRegisters = ring_at(0x3800);

const fn ring_at(start: usize) -> RingRegisters {
    RingRegisters {
        base_low: Register(start),
        base_high: Register(start + 0x04),
        len: Register(start + 0x08),
        head: Register(start + 0x10),
        tail: Register(start + 0x18),
    }
}

/// A region that is known to hold them all, and to be writable.
#[derive(Clone, Copy)]
pub(super) struct Registers(Region);

impl Registers {
    pub(super) fn new(region: Region) -> Result<Self, AccessError> {
        region.read::<u32>(MANC.0)?;
        let writable = region.is_writable().then_some(Self(region));
        writable.ok_or(AccessError::ReadOnly)
    }

    #[inline]
    pub(super) fn read(&self, register: Register) -> u32 {
        self.0.read(register.0).expect("the region was checked")
    }

    #[inline]
    pub(super) fn write(&self, register: Register, value: u32) {
        (self.0.write(register.0, value)).expect("the region was checked");
    }
}
