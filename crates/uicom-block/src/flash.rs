//! A partition that behaves as NOR flash, for the crates that are written for that.

use core::fmt;
use core::ops::Range;

use embedded_storage::nor_flash::{self as blocking, ErrorType, NorFlashError, NorFlashErrorKind};
use embedded_storage_async::nor_flash as not_blocking;

use crate::disk::Disk;
use crate::error::Error;
use crate::protocol::{Failure, SECTOR_SIZE};
use crate::storage;

/// How much is read at a time, and kept. Users of flash make many small reads that lie close together.
const LINE: usize = 4096;

/// A [`Disk`] with the `NorFlash` traits of `embedded-storage`, blocking and async, as the crate
/// `sequential-storage` needs. Its pages have `ERASE_SIZE` bytes, a multiple of 4,096.
///
/// Each write and erase is flushed before it returns. Every byte is stored inverted, so a new disk,
/// which holds zeros, is erased flash.
///
/// ```no_run
/// use embedded_storage::nor_flash::NorFlash;
/// use uicom_block::{Disk, Flash};
///
/// # fn run(pd: uicom_pd::Pd) -> Result<(), uicom_block::Error> {
/// let mut flash = Flash::<4096>::new(Disk::connect(pd, "block", "buffers")?);
/// flash.erase(0, 4096)?;
/// flash.write(0, b"record")
/// # }
/// ```
pub struct Flash<const ERASE_SIZE: usize> {
    disk: Disk,
    /// As on the disk.
    line: [u8; LINE],
    /// Where that is from, if it is sure to match the disk.
    line_start: Option<usize>,
}

impl<const ERASE_SIZE: usize> Flash<ERASE_SIZE> {
    /// Uses the whole pages in the first 4 GiB of `disk`.
    pub fn new(disk: Disk) -> Self {
        const { assert!(ERASE_SIZE > 0 && ERASE_SIZE.is_multiple_of(LINE)) };
        Self {
            disk,
            line: [0; LINE],
            line_start: None,
        }
    }

    fn size(&self) -> usize {
        storage::capacity(&self.disk) / ERASE_SIZE * ERASE_SIZE
    }

    /// For each line that `len` bytes at `offset` touch: its start, and the part of it.
    fn lines(
        &self,
        offset: u32,
        len: usize,
    ) -> Result<impl Iterator<Item = (usize, Range<usize>)> + use<ERASE_SIZE>, Failure> {
        let (start, end) = (offset as usize, len.saturating_add(offset as usize));
        if end > self.size() {
            return Err(Failure::OutOfRange);
        }
        let part = move |line: usize| (line, start.max(line) - line..LINE.min(end - line));
        Ok((start / LINE * LINE..end).step_by(LINE).map(part))
    }

    async fn load(&mut self, start: usize) -> Result<(), Error> {
        if self.line_start.take() != Some(start) {
            self.disk.read_async(start as u64, &mut self.line).await?;
        }
        self.line_start = Some(start);
        Ok(())
    }

    async fn read_bytes(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Error> {
        let lines = self.lines(offset, bytes.len())?;
        let mut bytes = bytes.iter_mut();
        for (start, part) in lines {
            self.load(start).await?;
            for (stored, byte) in self.line[part].iter().zip(&mut bytes) {
                *byte = !stored;
            }
        }
        Ok(())
    }

    async fn write_bytes(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Error> {
        let lines = self.lines(offset, bytes.len())?;
        let mut bytes = bytes.iter();
        for (start, part) in lines {
            self.load(start).await?;
            self.line_start = None;
            let first = part.start / SECTOR_SIZE * SECTOR_SIZE;
            let sectors = first..part.end.next_multiple_of(SECTOR_SIZE);
            // As in flash, a write can only clear bits.
            for (stored, byte) in self.line[part].iter_mut().zip(&mut bytes) {
                *stored |= !byte;
            }
            (self
                .disk
                .write_async((start + first) as u64, &self.line[sectors]))
            .await?;
            self.line_start = Some(start);
        }
        self.disk.flush_async().await
    }

    async fn erase_pages(&mut self, from: u32, to: u32) -> Result<(), Error> {
        let (from, to) = (from as usize, to as usize);
        if from > to || to > self.size() {
            return Err(Failure::OutOfRange.into());
        }
        if !from.is_multiple_of(ERASE_SIZE) || !to.is_multiple_of(ERASE_SIZE) {
            return Err(Failure::Misaligned.into());
        }
        (self.line_start, self.line) = (None, [0; LINE]);
        for page in (from..to).step_by(ERASE_SIZE) {
            // Stores tell a page's state from its two ends. In this order, an erase that is cut short
            // shows as one, whichever writes the disk's cache has kept.
            let (body, last) = (page + SECTOR_SIZE, page + ERASE_SIZE - SECTOR_SIZE);
            for part in [page..body, body..last, last..page + ERASE_SIZE] {
                for at in part.clone().step_by(LINE) {
                    let zeros = &self.line[..LINE.min(part.end - at)];
                    self.disk.write_async(at as u64, zeros).await?;
                }
                self.disk.flush_async().await?;
            }
        }
        Ok(())
    }
}

impl<const ERASE_SIZE: usize> fmt::Debug for Flash<ERASE_SIZE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Flash").field(&self.disk).finish()
    }
}

impl NorFlashError for Error {
    fn kind(&self) -> NorFlashErrorKind {
        match self {
            Self::Request(Failure::OutOfRange) => NorFlashErrorKind::OutOfBounds,
            Self::Request(Failure::Misaligned) => NorFlashErrorKind::NotAligned,
            _ => NorFlashErrorKind::Other,
        }
    }
}

impl<const ERASE_SIZE: usize> ErrorType for Flash<ERASE_SIZE> {
    type Error = Error;
}

impl<const ERASE_SIZE: usize> not_blocking::ReadNorFlash for Flash<ERASE_SIZE> {
    const READ_SIZE: usize = 1;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> impl Future<Output = Result<(), Error>> {
        self.read_bytes(offset, bytes)
    }

    fn capacity(&self) -> usize {
        self.size()
    }
}

impl<const ERASE_SIZE: usize> not_blocking::NorFlash for Flash<ERASE_SIZE> {
    const WRITE_SIZE: usize = 1;
    const ERASE_SIZE: usize = ERASE_SIZE;

    fn erase(&mut self, from: u32, to: u32) -> impl Future<Output = Result<(), Error>> {
        self.erase_pages(from, to)
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) -> impl Future<Output = Result<(), Error>> {
        self.write_bytes(offset, bytes)
    }
}

impl<const ERASE_SIZE: usize> not_blocking::MultiwriteNorFlash for Flash<ERASE_SIZE> {}

impl<const ERASE_SIZE: usize> blocking::ReadNorFlash for Flash<ERASE_SIZE> {
    const READ_SIZE: usize = 1;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Error> {
        self.disk.pd.block_on(self.read_bytes(offset, bytes))?
    }

    fn capacity(&self) -> usize {
        self.size()
    }
}

impl<const ERASE_SIZE: usize> blocking::NorFlash for Flash<ERASE_SIZE> {
    const WRITE_SIZE: usize = 1;
    const ERASE_SIZE: usize = ERASE_SIZE;

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Error> {
        self.disk.pd.block_on(self.erase_pages(from, to))?
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Error> {
        self.disk.pd.block_on(self.write_bytes(offset, bytes))?
    }
}

impl<const ERASE_SIZE: usize> blocking::MultiwriteNorFlash for Flash<ERASE_SIZE> {}
