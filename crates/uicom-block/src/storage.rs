//! The `Storage` traits of `embedded-storage`, for a [`Disk`].

use crate::disk::Disk;
use crate::error::Error;

/// How much of `disk` the traits' 32-bit offsets reach.
pub(crate) fn capacity(disk: &Disk) -> usize {
    disk.size().min(u32::MAX.into()) as usize
}

impl embedded_storage::ReadStorage for Disk {
    type Error = Error;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Error> {
        Disk::read(self, offset.into(), bytes)
    }

    fn capacity(&self) -> usize {
        capacity(self)
    }
}

impl embedded_storage::Storage for Disk {
    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Error> {
        Disk::write(self, offset.into(), bytes)?;
        self.flush()
    }
}

impl embedded_storage_async::ReadStorage for Disk {
    type Error = Error;

    async fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Error> {
        self.read_async(offset.into(), bytes).await
    }

    fn capacity(&self) -> usize {
        capacity(self)
    }
}

impl embedded_storage_async::Storage for Disk {
    async fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Error> {
        self.write_async(offset.into(), bytes).await?;
        self.flush_async().await
    }
}
