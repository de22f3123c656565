//! What a driver implements.

use uicom::{Buffer, Source};

use crate::error::Error;
use crate::protocol::{Failure, SECTOR_SIZE};

/// A whole disk, as [`serve`](crate::serve) uses it. [`open`](crate::open) gives the usual ones.
///
/// To drive another, hand each request to the device in [`Drive::start`], keep it until the device
/// has finished with its buffer, and give it back from [`Drive::take_finished`]. Requests may run and
/// finish in any order, since the server holds back any that depends on another.
pub trait Drive {
    /// How many sectors it has.
    fn sectors(&self) -> u64;

    /// Reads the sector that holds the partition table. It is called before any request, and may wait.
    fn first_sector(&mut self) -> Result<[u8; SECTOR_SIZE], Error>;

    /// Whether it can start another request.
    fn has_room(&self) -> bool;

    /// Starts a request, which lies within the disk. It is called only when there is room.
    fn start(&mut self, request: Request);

    /// Gives back a request that is over, with its outcome.
    fn take_finished(&mut self) -> Option<(Request, Result<(), Failure>)>;

    /// What is ready when a request is over, or `None` if each is over as soon as it has started.
    fn source(&mut self) -> Option<&mut dyn Source>;
}

/// What a [`Request`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Fill the buffer from the disk.
    Read,
    /// Put the buffer on the disk, or in its cache.
    Write,
    /// Make every write that has finished survive a loss of power.
    Flush,
}

/// One request to a [`Drive`].
#[derive(Debug)]
pub struct Request {
    /// What to do.
    pub operation: Operation,
    /// The first sector, counted from the start of the disk.
    pub sector: u64,
    /// A whole number of sectors, or void for a flush.
    pub buffer: Buffer,
    /// The client's place among the partitions, and the request's number among its own.
    pub(crate) tag: (usize, u32),
}
