//! Memory regions that the system file maps into the domain.

use uicom_plan::protocol;

use crate::access::AccessError;
use crate::arch::copy_volatile;

/// Shared memory, or a device's registers.
///
/// Others may write it at any time, so values are copied in and out and never borrowed. Every access
/// is made exactly once, in program order.
///
/// ```
/// fn version(pd: uicom_pd::Pd) -> Result<u32, uicom_pd::Error> {
///     Ok(pd.region("board")?.read(0x10)?)
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Region {
    start: usize,
    len: usize,
    phys_addr: Option<u64>,
    writable: bool,
}

/// What one access to a [`Region`] can move: an unsigned integer of 8 to 64 bits.
pub trait RegionValue: sealed::Plain {}

mod sealed {
    /// Any bits are a value.
    pub trait Plain: Copy {}
}

macro_rules! region_values {
    ($($ty:ty),*) => {$(
        impl sealed::Plain for $ty {}
        impl RegionValue for $ty {}
    )*};
}
region_values!(u8, u16, u32, u64);

impl Region {
    pub(crate) fn new(region: protocol::Region) -> Self {
        Self {
            start: region.span.start as usize,
            len: region.span.len as usize,
            phys_addr: region.phys_addr,
            writable: region.write,
        }
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.len
    }

    /// Its physical address, for a device. There is one if the system file gives the region a
    /// `phys_addr`, or makes it `contiguous`.
    pub fn phys_addr(&self) -> Option<u64> {
        self.phys_addr
    }

    /// Whether it is mapped with `w`.
    pub fn is_writable(&self) -> bool {
        self.writable
    }

    /// Its address, for code that takes the sharing on itself.
    pub fn as_ptr(&self) -> *mut [u8] {
        core::ptr::slice_from_raw_parts_mut(self.start as *mut u8, self.len)
    }

    /// The `len` bytes from `offset`.
    pub fn slice(&self, offset: usize, len: usize) -> Result<Self, AccessError> {
        Ok(Self {
            start: self.address(offset, len)?,
            len,
            phys_addr: self.phys_addr.map(|start| start + offset as u64),
            writable: self.writable,
        })
    }

    /// Reads a value in one access. Its address must be a multiple of its size.
    #[inline]
    pub fn read<T: RegionValue>(&self, offset: usize) -> Result<T, AccessError> {
        let place = self.place::<T>(offset)?;
        // SAFETY: it is mapped and aligned, lies outside all that Rust has allocated, and holds a
        // value whatever its bits.
        Ok(unsafe { place.read_volatile() })
    }

    /// Writes a value in one access. Its address must be a multiple of its size.
    #[inline]
    pub fn write<T: RegionValue>(&self, offset: usize, value: T) -> Result<(), AccessError> {
        self.check_writable()?;
        let place = self.place::<T>(offset)?;
        // SAFETY: as for `read`, and it is writable.
        unsafe { place.write_volatile(value) };
        Ok(())
    }

    /// Fills `bytes` from `offset`, in accesses of any size.
    pub fn read_bytes(&self, offset: usize, bytes: &mut [u8]) -> Result<(), AccessError> {
        let source = self.address(offset, bytes.len())?;
        // SAFETY: the region and the slice both have that many bytes.
        unsafe { copy_volatile(source as *const u8, bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    /// Copies `bytes` to `offset`, in accesses of any size.
    pub fn write_bytes(&self, offset: usize, bytes: &[u8]) -> Result<(), AccessError> {
        self.check_writable()?;
        let destination = self.address(offset, bytes.len())?;
        // SAFETY: as for `read_bytes`, and the region is writable.
        unsafe { copy_volatile(bytes.as_ptr(), destination as *mut u8, bytes.len()) };
        Ok(())
    }

    #[inline]
    fn address(&self, at: usize, len: usize) -> Result<usize, AccessError> {
        match at.checked_add(len) {
            Some(end) if end <= self.len => Ok(self.start + at),
            _ => Err(AccessError::OutOfRange { at, len }),
        }
    }

    #[inline]
    fn place<T>(&self, at: usize) -> Result<*mut T, AccessError> {
        let len = size_of::<T>();
        let place = self.address(at, len)? as *mut T;
        match place.is_aligned() {
            true => Ok(place),
            false => Err(AccessError::Misaligned { at, len }),
        }
    }

    #[inline]
    fn check_writable(&self) -> Result<(), AccessError> {
        self.writable.then_some(()).ok_or(AccessError::ReadOnly)
    }
}
