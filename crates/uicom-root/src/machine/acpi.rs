//! What a PC's ACPI tables say about resetting it and powering it off.

/// The size of the header that every table starts with.
const HEADER: u64 = 36;
/// Far more than any firmware's table. A longer one is damaged.
const MAX_TABLE: u64 = 16 << 20;

// Offsets in the FADT.
const DSDT: u64 = 40;
const SMI_CMD: u64 = 48;
const ACPI_ENABLE: u64 = 52;
const PM1_CNT_BLK: [u64; 2] = [64, 68];
const FLAGS: u64 = 112;
const RESET_REG: u64 = 116;
const RESET_VALUE: u64 = 128;
const X_DSDT: u64 = 140;
const X_PM1_CNT_BLK: [u64; 2] = [172, 184];
const RESET_REG_SUP: u64 = 1 << 10;
/// The space of a generic address that is an I/O port.
const SYSTEM_IO: u64 = 1;

// Opcodes of AML.
const NAME: u8 = 0x08;
const ROOT_PREFIX: u8 = b'\\';
const PACKAGE: u8 = 0x12;
const BYTE_PREFIX: u8 = 0x0a;

/// The registers, as far as they are I/O ports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Acpi {
    /// The reset register, and its value.
    pub(super) reset: Option<(u16, u8)>,
    /// The command that has the firmware hand power management over, and its value.
    pub(super) enable: Option<(u16, u8)>,
    /// The PM1a and PM1b control registers, each with its sleep type for "soft off".
    pub(super) off: [Option<(u16, u8)>; 2],
}

/// Fills a buffer from a physical address.
pub(super) type Read<'a> = &'a dyn Fn(u64, &mut [u8]) -> Option<()>;

#[derive(Clone, Copy)]
struct Table<'a> {
    read: Read<'a>,
    address: u64,
    signature: [u8; 4],
    len: u64,
}

impl Acpi {
    /// `root` is the address of the RSDT or the XSDT.
    pub(super) fn find(read: Read, root: u64) -> Option<Self> {
        let root = Table::at(read, root)?;
        let width = if &root.signature == b"XSDT" { 8 } else { 4 };
        let named = |signature: &'static [u8; 4]| {
            let offsets = (HEADER..root.len).step_by(width);
            let tables = offsets.filter_map(move |at| Table::at(read, root.field(at, width)?));
            tables.filter(move |table| &table.signature == signature)
        };
        let fadt = named(b"FACP").next()?;
        let dsdt =
            (fadt.field(X_DSDT, 8).or(fadt.field(DSDT, 4))).and_then(|at| Table::at(read, at));
        let types = (dsdt.into_iter().chain(named(b"SSDT"))).find_map(Table::soft_off);
        let byte = |offset| fadt.field(offset, 1).unwrap_or(0) as u8;
        let can_reset = fadt
            .field(FLAGS, 4)
            .is_some_and(|it| it & RESET_REG_SUP != 0);
        Some(Self {
            reset: (fadt.generic_port(RESET_REG).filter(|_| can_reset))
                .map(|port| (port, byte(RESET_VALUE))),
            enable: fadt.port(SMI_CMD).map(|port| (port, byte(ACPI_ENABLE))),
            off: [0, 1].map(|block| {
                let port = fadt.generic_port(X_PM1_CNT_BLK[block]);
                Some((port.or(fadt.port(PM1_CNT_BLK[block]))?, types?[block]))
            }),
        })
    }
}

impl<'a> Table<'a> {
    fn at(read: Read<'a>, address: u64) -> Option<Self> {
        let mut start = [[0; 4]; 2];
        read(address, start.as_flattened_mut())?;
        let (signature, len) = (start[0], u32::from_le_bytes(start[1]).into());
        (len <= MAX_TABLE).then_some(Self {
            read,
            address,
            signature,
            len,
        })
    }

    /// `None` if the table is too short for it, or it is zero, which both mean that it is absent.
    fn field(self, offset: u64, width: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        (offset + width as u64 <= self.len).then_some(())?;
        (self.read)(self.address + offset, &mut bytes[..width])?;
        Some(u64::from_le_bytes(bytes)).filter(|&value| value != 0)
    }

    fn port(self, offset: u64) -> Option<u16> {
        self.field(offset, 4)?.try_into().ok()
    }

    fn generic_port(self, offset: u64) -> Option<u16> {
        (self.field(offset, 1)? == SYSTEM_IO).then(|| self.port(offset + 4))?
    }

    /// The two sleep types of the package `_S5_`. Firmware writes that as constants, so finding it
    /// takes no interpreter.
    fn soft_off(self) -> Option<[u8; 2]> {
        const STRIDE: usize = 2048;
        const OVERLAP: usize = 32;
        (HEADER..self.len).step_by(STRIDE).find_map(|offset| {
            let mut buffer = [0; STRIDE + OVERLAP];
            let code = &mut buffer[..(STRIDE + OVERLAP).min((self.len - offset) as usize)];
            (self.read)(self.address + offset, code)?;
            (0..code.len()).find_map(|at| sleep_types(&code[at..]))
        })
    }
}

fn sleep_types(code: &[u8]) -> Option<[u8; 2]> {
    let name = code.strip_prefix(&[NAME])?;
    let name = name.strip_prefix(&[ROOT_PREFIX]).unwrap_or(name);
    let package = name.strip_prefix(b"_S5_")?.strip_prefix(&[PACKAGE])?;
    // The top bits of its length count that length's further bytes. A count of elements follows.
    let mut elements = package.get(usize::from(package.first()? >> 6) + 2..)?;
    let mut next = || match *elements {
        [BYTE_PREFIX, value, ..] => elements.split_off(..2).map(|_| value),
        [value @ (0 | 1), ..] => elements.split_off(..1).map(|_| value),
        _ => None,
    };
    Some([next()?, next()?])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An RSDT at 0x100, a FADT at 0x200, and a DSDT at 0x400 with `code` at `offset`.
    fn find(offset: usize, code: &[u8]) -> Option<Acpi> {
        let mut memory = [0; 0x2000];
        let mut put = |at: usize, bytes: &[u8]| memory[at..][..bytes.len()].copy_from_slice(bytes);
        put(0x100, b"RSDT\x28");
        put(0x124, &[0, 2]);
        put(0x200, b"FACP\x81");
        put(0x200 + 40, &[0, 4]);
        put(0x200 + 64, &[4, 6]);
        put(0x200 + 112, &[0, 4, 0, 0, 1, 8, 0, 0, 0xf9, 0x0c]);
        put(0x200 + 128, &[6]);
        put(0x400, b"DSDT\x00\x18");
        put(0x400 + offset, code);
        let read = |at: u64, to: &mut [u8]| {
            to.copy_from_slice(memory.get(at as usize..at as usize + to.len())?);
            Some(())
        };
        Acpi::find(&read, 0x100)
    }

    #[test]
    fn soft_off_is_found_wherever_it_lies() {
        for offset in [36].into_iter().chain(2060..2130) {
            let acpi = find(offset, b"\x08\\_S5_\x12\x47\x00\x04\x0a\x07\x00\x00\x00").unwrap();
            assert_eq!(acpi.off, [Some((0x604, 7)), None]);
            assert_eq!((acpi.reset, acpi.enable), (Some((0xcf9, 6)), None));
        }
    }

    #[test]
    fn a_mention_of_soft_off_is_not_its_definition() {
        let acpi = find(100, b"\x70_S5_\x12\x06\x04\x00\x00").unwrap();
        assert_eq!(acpi.off, [None; 2]);
    }
}
