//! Where a device's registers lie. PCI and MMIO have much the same ones, in different places.

use uicom_pd::{Device, Error, Region, RegionValue, pci};

/// A register that both buses have.
#[derive(Clone, Copy)]
pub(crate) struct Register {
    /// In PCI's common configuration.
    pci: usize,
    /// Its width there, in bytes. Those of MMIO all have 4.
    width: usize,
    mmio: usize,
}

const fn register(pci: usize, width: usize, mmio: usize) -> Register {
    Register { pci, width, mmio }
}

pub(crate) const DEVICE_FEATURES_SELECT: Register = register(0x00, 4, 0x14);
pub(crate) const DEVICE_FEATURES: Register = register(0x04, 4, 0x10);
pub(crate) const DRIVER_FEATURES_SELECT: Register = register(0x08, 4, 0x24);
pub(crate) const DRIVER_FEATURES: Register = register(0x0c, 4, 0x20);
pub(crate) const STATUS: Register = register(0x14, 1, 0x70);
pub(crate) const CONFIG_GENERATION: Register = register(0x15, 1, 0xfc);
pub(crate) const QUEUE_SELECT: Register = register(0x16, 2, 0x30);
pub(crate) const QUEUE_MAX_SIZE: Register = register(0x18, 2, 0x34);
pub(crate) const QUEUE_SIZE: Register = register(0x18, 2, 0x38);
pub(crate) const QUEUE_ENABLE: Register = register(0x1c, 2, 0x44);
/// The addresses of a queue's descriptors, available ring and used ring, each in two halves.
pub(crate) const QUEUE_AREAS: [[Register; 2]; 3] = [
    [register(0x20, 4, 0x80), register(0x24, 4, 0x84)],
    [register(0x28, 4, 0x90), register(0x2c, 4, 0x94)],
    [register(0x30, 4, 0xa0), register(0x34, 4, 0xa4)],
];

const PCI_QUEUE_VECTOR: usize = 0x1a;
const PCI_QUEUE_NOTIFY_OFFSET: usize = 0x1e;
const PCI_COMMON_SIZE: usize = 0x38;
/// The id of the capabilities that say where the parts are, and the type of each part.
const VENDOR_CAPABILITY: u8 = 9;
const COMMON: u8 = 1;
const NOTIFY: u8 = 2;
const ISR: u8 = 3;
const CONFIG: u8 = 4;

const MMIO_MAGIC: usize = 0x00;
const MMIO_VERSION: usize = 0x04;
const MMIO_NOTIFY: usize = 0x50;
const MMIO_INTERRUPT_STATUS: usize = 0x60;
const MMIO_INTERRUPT_ACK: usize = 0x64;
const MMIO_CONFIG: usize = 0x100;

pub(crate) const LEGACY: &str = "the device has only virtio's legacy interface";
const IN_RANGE: &str = "the registers' size and alignment have been checked";

#[derive(Debug)]
pub(crate) struct Registers {
    common: Region,
    /// What is particular to the type of device.
    pub(crate) config: Region,
    pci: Option<PciParts>,
}

#[derive(Debug)]
struct PciParts {
    notify: Region,
    notify_stride: usize,
    isr: Region,
}

/// The register by which a driver says that one queue has new requests.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Notifier {
    register: Region,
    queue: u16,
}

impl Notifier {
    #[inline]
    pub(crate) fn notify(&self) {
        let written = match self.register.size() {
            2 => self.register.write(0, self.queue),
            _ => self.register.write(0, u32::from(self.queue)),
        };
        written.expect(IN_RANGE);
    }
}

impl Registers {
    pub(crate) fn of(device: Device) -> Result<Self, Error> {
        match device.pci() {
            Some(function) => Self::on_pci(device, function),
            None => Self::on_mmio(device.registers(0)?),
        }
    }

    fn on_mmio(window: Region) -> Result<Self, Error> {
        let common = window.slice(0, MMIO_CONFIG)?;
        if common.read::<u32>(MMIO_MAGIC)? != u32::from_le_bytes(*b"virt") {
            return Err("the device's registers are not virtio's".into());
        }
        if common.read::<u32>(MMIO_VERSION)? < 2 {
            return Err(LEGACY.into());
        }
        Ok(Self {
            common,
            config: window.slice(MMIO_CONFIG, window.size() - MMIO_CONFIG)?,
            pci: None,
        })
    }

    fn on_pci(device: Device, function: pci::Device) -> Result<Self, Error> {
        // A part may be offered in several ways, and the first that is in memory is the best.
        let part = |kind: u8| {
            function.capabilities().find_map(|(id, at)| {
                let word = |offset: u8| Some(function.read(at.checked_add(offset)?) as usize);
                if id != VENDOR_CAPABILITY || (word(0)? >> 24) as u8 != kind {
                    return None;
                }
                let bar = device.registers(word(4)? as u8).ok()?;
                let region = bar.slice(word(8)?, word(12)?).ok()?;
                Some((region, if kind == NOTIFY { word(16)? } else { 0 }))
            })
        };
        let (common, _) = part(COMMON).ok_or(LEGACY)?;
        let (notify, notify_stride) = part(NOTIFY).ok_or(LEGACY)?;
        let (isr, _) = part(ISR).ok_or(LEGACY)?;
        common.read::<u32>(PCI_COMMON_SIZE - 4)?;
        Ok(Self {
            common,
            config: part(CONFIG).map_or(common.slice(0, 0)?, |(config, _)| config),
            pci: Some(PciParts {
                notify,
                notify_stride,
                isr: isr.slice(0, 1)?,
            }),
        })
    }

    pub(crate) fn read(&self, register: Register) -> u32 {
        match (&self.pci, register.width) {
            (None, _) => self.get(register.mmio),
            (_, 1) => self.get::<u8>(register.pci).into(),
            (_, 2) => self.get::<u16>(register.pci).into(),
            _ => self.get(register.pci),
        }
    }

    pub(crate) fn write(&self, register: Register, value: u32) {
        match (&self.pci, register.width) {
            (None, _) => self.set(register.mmio, value),
            (_, 1) => self.set(register.pci, value as u8),
            (_, 2) => self.set(register.pci, value as u16),
            _ => self.set(register.pci, value),
        }
    }

    /// Has the selected queue use the first MSI-X vector, which is the one that the root task routes.
    pub(crate) fn use_first_vector(&self) -> Result<(), Error> {
        self.set(PCI_QUEUE_VECTOR, 0_u16);
        match self.get::<u16>(PCI_QUEUE_VECTOR) {
            0 => Ok(()),
            _ => Err("the virtio device refuses its MSI-X vector".into()),
        }
    }

    /// Selects `queue`, and finds its notifier.
    pub(crate) fn notifier(&self, queue: u16) -> Result<Notifier, Error> {
        self.write(QUEUE_SELECT, queue.into());
        let register = match &self.pci {
            None => self.common.slice(MMIO_NOTIFY, 4)?,
            Some(pci) => {
                let place = usize::from(self.get::<u16>(PCI_QUEUE_NOTIFY_OFFSET));
                pci.notify.slice(place * pci.notify_stride, 2)?
            }
        };
        Ok(Notifier { register, queue })
    }

    /// Clears the causes of an interrupt, and gives them.
    pub(crate) fn take_causes(&self) -> u32 {
        match &self.pci {
            Some(pci) => pci.isr.read::<u8>(0).expect(IN_RANGE).into(),
            None => {
                let causes = self.get(MMIO_INTERRUPT_STATUS);
                self.set(MMIO_INTERRUPT_ACK, causes);
                causes
            }
        }
    }

    fn get<T: RegionValue>(&self, offset: usize) -> T {
        self.common.read(offset).expect(IN_RANGE)
    }

    fn set<T: RegionValue>(&self, offset: usize, value: T) {
        self.common.write(offset, value).expect(IN_RANGE);
    }
}
