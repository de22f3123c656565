//! A partition as the card that `embedded-sdmmc` expects.

use core::cell::RefCell;

use embedded_sdmmc_types::blockdevice::{Block, BlockCount, BlockDevice, BlockIdx};

use crate::disk::Disk;
use crate::error::Error;
use crate::partition::table_of_one;
use crate::protocol::{Failure, SECTOR_SIZE};

/// A [`Disk`] that holds a FAT16 or FAT32 volume, as a `BlockDevice` for `embedded-sdmmc`.
///
/// That crate expects a whole card, so this shows it a partition table, which is not on the disk,
/// with the `Disk` as volume 0. It formats nothing: use `mkfs.fat`. Each write is flushed.
///
/// ```no_run
/// # fn run(pd: uicom_pd::Pd) -> Result<(), uicom_block::Error> {
/// let card = uicom_block::Card::new(uicom_block::Disk::connect(pd, "block", "buffers")?);
/// // Then `VolumeManager::new(card, clock).open_volume(VolumeIdx(0))`.
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Card(RefCell<Disk>);

impl Card {
    /// Uses the first 2 TiB of `disk`.
    pub fn new(disk: Disk) -> Self {
        Self(RefCell::new(disk))
    }

    fn volume_sectors(&self) -> u32 {
        (self.0.borrow().size() / SECTOR_SIZE as u64).min((u32::MAX - 1).into()) as u32
    }
}

/// Where each block from `start` is on the disk. The table is not.
fn offsets(start: BlockIdx) -> impl Iterator<Item = Option<u64>> {
    (u64::from(start.0)..).map(|block| Some(block.checked_sub(1)? * SECTOR_SIZE as u64))
}

impl BlockDevice for Card {
    type Error = Error;

    fn read(&self, blocks: &mut [Block], start: BlockIdx) -> Result<(), Error> {
        for (block, offset) in blocks.iter_mut().zip(offsets(start)) {
            match offset {
                Some(offset) => self.0.borrow_mut().read(offset, &mut block.contents)?,
                None => block.contents = table_of_one(self.volume_sectors()),
            }
        }
        Ok(())
    }

    fn write(&self, blocks: &[Block], start: BlockIdx) -> Result<(), Error> {
        let mut disk = self.0.borrow_mut();
        for (block, offset) in blocks.iter().zip(offsets(start)) {
            disk.write(offset.ok_or(Failure::OutOfRange)?, &block.contents)?;
        }
        disk.flush()
    }

    fn num_blocks(&self) -> Result<BlockCount, Error> {
        Ok(BlockCount(self.volume_sectors() + 1))
    }
}
