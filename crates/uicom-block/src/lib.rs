//! Storage: one protection domain drives a disk, and serves each client a partition of it.
//!
//! ```no_run
//! use uicom_block::{Disk, Error, Partition};
//! use uicom_pd::Pd;
//!
//! fn driver(pd: Pd) -> Result<(), Error> {
//!     let partitions = [Partition::range("notes", 0..1 << 20)];
//!     uicom_block::serve(pd.listen("block")?, uicom_block::open(pd, "disk")?, partitions)
//! }
//!
//! fn notes(pd: Pd) -> Result<(), Error> {
//!     let mut disk = Disk::connect(pd, "block", "notes-buffers")?;
//!     disk.write(0, b"remember this")?;
//!     disk.flush()
//! }
//! ```
//!
//! ```xml
//! <memory_region name="disk-queue" size="0x2000" contiguous="true" />
//! <protection_domain name="driver" on_fault="restart">
//!     <program_image path="driver.elf" />
//!     <device name="disk" virtio="block" optional="true" />
//!     <map mr="disk-queue" vaddr="0x4000_0000" />
//! </protection_domain>
//! <service name="block" server="driver" depth="8">
//!     <client pd="notes" />
//! </service>
//! <pool name="notes-buffers" buffer_size="4096" contiguous="true">
//!     <member pd="notes" credits="8" />
//!     <member pd="driver" />
//! </pool>
//! ```

#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "embedded-sdmmc")]
mod card;
mod disk;
mod drive;
mod error;
mod flash;
mod partition;
mod protocol;
mod server;
mod storage;

#[cfg(feature = "embedded-sdmmc")]
pub use card::Card;
pub use disk::Disk;
pub use drive::{Drive, Operation, Request, open};
pub use error::Error;
pub use flash::Flash;
pub use partition::{Partition, PartitionError};
pub use protocol::{Block, BlockClient, BlockServer, Failure, SECTOR_SIZE, SharedBlockClient};
pub use server::serve;
