//! A client's partition, addressed in bytes.

use core::cell::RefCell;
use core::time::Duration;
use core::{array, iter};

use embassy_futures::join::join_array;
use uicom::{Buffer, Pool};
use uicom_pd::Pd;

use crate::error::Error;
use crate::protocol::{BlockClient, Failure, SECTOR_SIZE};

/// The most requests that one transfer has in flight.
const LANES: usize = 8;
/// How many of the server's deaths one operation outlasts.
const MAX_RECONNECTIONS: u32 = 8;
/// How long to wait for something that rings no doorbell.
const MOMENT: Duration = Duration::from_millis(1);

/// This protection domain's partition of a disk.
///
/// Any range of bytes can be read or written. A long one goes as up to eight requests at once, a
/// buffer each. If the server is restarted, it connects again and repeats what was unfinished.
///
/// A write survives a loss of power once a later [`flush`](Disk::flush) has returned. Until then, each
/// of its sectors may be old or new. The `Storage` traits of `embedded-storage`, which it has, know
/// no flush, so their `write` includes one.
///
/// ```no_run
/// # fn count_boots(pd: uicom_pd::Pd) -> Result<(), uicom_block::Error> {
/// let mut disk = uicom_block::Disk::connect(pd, "block", "buffers")?;
/// let mut count = [0; 8];
/// disk.read(0, &mut count)?;
/// disk.write(0, &(u64::from_le_bytes(count) + 1).to_le_bytes())?;
/// disk.flush()
/// # }
/// ```
#[derive(Debug)]
pub struct Disk {
    pub(crate) pd: Pd,
    service: &'static str,
    client: BlockClient,
    /// Whether the server has answered on this connection. It has then reset its device, which until
    /// then might still write to the buffers that a dead server held.
    is_answered: bool,
    pool: Pool,
    size: u64,
}

impl Disk {
    /// Connects to the block service `service`, and waits for its server.
    ///
    /// Data travels in the pool named `pool`. That must be contiguous, give this domain credits, and
    /// have the server as its only other member.
    pub fn connect(pd: Pd, service: &'static str, pool: &str) -> Result<Self, Error> {
        let pool = pd.pool(pool)?;
        if pool.credits() == 0 || pool.buffer_size() < SECTOR_SIZE {
            return Err("a disk's client needs credits for buffers of at least 512 bytes".into());
        }
        let mut disk = Self {
            pd,
            service,
            client: BlockClient::new(pd.connect(service)?),
            is_answered: false,
            pool,
            size: 0,
        };
        pd.block_on(disk.retrying(async |_| Ok(())))??;
        Ok(disk)
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Fills `bytes` from `offset`.
    pub fn read(&mut self, offset: u64, bytes: &mut [u8]) -> Result<(), Error> {
        self.pd.block_on(self.read_async(offset, bytes))?
    }

    /// Writes `bytes` at `offset`. A sector that they cover only in part is read first.
    pub fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        self.pd.block_on(self.write_async(offset, bytes))?
    }

    /// Waits until every earlier write would survive a loss of power.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.pd.block_on(self.flush_async())?
    }

    /// Like [`Disk::read`], as a future.
    pub async fn read_async(&mut self, offset: u64, bytes: &mut [u8]) -> Result<(), Error> {
        let (first_len, piece_len) = self.plan(offset, bytes.len())?;
        self.retrying(async |disk| {
            let (first, rest) = bytes.split_at_mut(first_len);
            let pieces = iter::once(first).chain(rest.chunks_mut(piece_len));
            disk.for_each(offset, pieces, async |sector, skip, piece, buffer| {
                let buffer = disk.client.read_async(sector, buffer).await??;
                Ok(buffer.read_bytes(skip, piece)?)
            })
            .await
        })
        .await
    }

    /// Like [`Disk::write`], as a future. If it is dropped, any part of it may still be written, but
    /// never over a later write.
    pub async fn write_async(&mut self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        let (first_len, piece_len) = self.plan(offset, bytes.len())?;
        self.retrying(async |disk| {
            let (first, rest) = bytes.split_at(first_len);
            let pieces = iter::once(first).chain(rest.chunks(piece_len));
            disk.for_each(offset, pieces, async |sector, skip, piece, mut buffer| {
                if piece.len() != buffer.len() {
                    buffer = disk.client.read_async(sector, buffer).await??;
                }
                buffer.write_bytes(skip, piece)?;
                disk.client.write_async(sector, buffer).await??;
                Ok(())
            })
            .await
        })
        .await
    }

    /// Like [`Disk::flush`], as a future.
    pub async fn flush_async(&mut self) -> Result<(), Error> {
        (self.retrying(async |disk| Ok(disk.client.flush_async().await??))).await
    }

    /// The length of a transfer's first piece, which ends with a sector, and of the others.
    fn plan(&self, offset: u64, len: usize) -> Result<(usize, usize), Failure> {
        // Refused here, it changes nothing; the server would refuse only the pieces past the end.
        if offset.saturating_add(len as u64) > self.size {
            return Err(Failure::OutOfRange);
        }
        let piece_len = self.pool.buffer_size() / SECTOR_SIZE * SECTOR_SIZE;
        let skip = (offset % SECTOR_SIZE as u64) as usize;
        Ok((len.min(piece_len - skip), piece_len))
    }

    /// Runs `transfer` on several pieces at once. It gets a piece's first sector, where in that
    /// sector it starts, the piece, and a buffer as long as the sectors that it touches.
    async fn for_each<P: AsRef<[u8]>>(
        &self,
        offset: u64,
        pieces: impl Iterator<Item = P>,
        transfer: impl AsyncFn(u64, usize, P, Buffer) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let placed = pieces.scan(offset, |next, piece| {
            let (offset, len) = (*next, piece.as_ref().len());
            *next += len as u64;
            (len > 0).then_some((offset, len, piece))
        });
        let placed = RefCell::new(placed);
        // A lane with no credit of its own would only wait for another's.
        let next = |lane| (lane < self.pool.credits()).then(|| placed.borrow_mut().next())?;
        let run = async |lane| {
            while let Some((offset, len, piece)) = next(lane) {
                let skip = (offset % SECTOR_SIZE as u64) as usize;
                let mut buffer = self.allocate().await?;
                buffer.narrow(..(skip + len).next_multiple_of(SECTOR_SIZE))?;
                transfer(offset / SECTOR_SIZE as u64, skip, piece, buffer).await?;
            }
            Ok(())
        };
        let lanes: [_; LANES] = array::from_fn(|lane| run(lane));
        join_array(lanes).await.into_iter().collect()
    }

    async fn allocate(&self) -> Result<Buffer, uicom::Error> {
        loop {
            match self.pool.try_alloc() {
                // The server still has the buffers of a dropped future, or of an earlier instance.
                Err(uicom::Error::OutOfResources) => self.pd.sleep_async(MOMENT).await,
                outcome => return outcome,
            }
        }
    }

    /// Runs `operation`, which must be safe to repeat, until a server has seen it through.
    async fn retrying(
        &mut self,
        mut operation: impl AsyncFnMut(&Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        use uicom::Error::{Closed, OutOfResources, PeerCrashed};
        let mut reconnections = 0;
        loop {
            let outcome = match self.greet().await {
                Ok(()) => operation(self).await,
                failed => failed,
            };
            let cause = match &outcome {
                Err(Error::System(error)) => error.error(),
                Err(Error::Request(Failure::Busy)) => Some(OutOfResources),
                _ => None,
            };
            match cause {
                // The server is still at the requests of dropped futures.
                Some(OutOfResources) => self.pd.sleep_async(MOMENT).await,
                Some(Closed | PeerCrashed) if reconnections < MAX_RECONNECTIONS => {
                    self.pd.sleep_async(MOMENT * (1 << reconnections)).await;
                    reconnections += 1;
                    self.client = BlockClient::new(self.pd.connect(self.service)?);
                    self.is_answered = false;
                }
                _ => return outcome,
            }
        }
    }

    async fn greet(&mut self) -> Result<(), Error> {
        if !self.is_answered {
            let sectors = self.client.sectors_async().await??;
            (self.size, self.is_answered) = (sectors.saturating_mul(SECTOR_SIZE as u64), true);
        }
        Ok(())
    }
}
