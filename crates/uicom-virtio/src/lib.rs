//! Virtio 1 for drivers, with the same source on PCI and on MMIO.
//!
//! A [`Transport`] sets up the device that a `<device>` element grants, and a [`Queue`] lends it
//! memory by physical address, so pool buffers reach it without a copy.
//!
//! ```no_run
//! use uicom_pd::{Error, Pd};
//! use uicom_virtio::{DeviceType, Queue, Segment, Transport};
//!
//! fn random_number(pd: Pd) -> Result<u64, Error> {
//!     let mut transport = Transport::new(pd.device("entropy")?, DeviceType::Entropy)?;
//!     transport.negotiate(0)?;
//!     let mut queue = Queue::<_, 1>::new(&mut transport, 0, pd.region("queue")?)?;
//!     transport.start();
//!
//!     let buffer = pd.pool("random")?.try_alloc()?;
//!     let address = buffer.phys_addr().ok_or("the pool must be contiguous")?;
//!     let pushed = queue.push(&[Segment::writable(address, 8)], buffer);
//!     pushed.map_err(|_| "the queue is full")?;
//!     queue.notify(&mut transport);
//!     loop {
//!         if let Some(used) = queue.pop() {
//!             let mut bytes = [0; 8];
//!             used.value.read_bytes(0, &mut bytes)?;
//!             return Ok(u64::from_le_bytes(bytes));
//!         }
//!         uicom::Select::new().ready(&mut [&mut transport.interrupt()])?;
//!         transport.acknowledge();
//!     }
//! }
//! ```
//!
//! With the feature `virtio-drivers`, the drivers of that crate run on a [`Transport`] too, through
//! `Hal`. They take slices, which a pool cannot give, so their data is copied.

#![no_std]
#![deny(unsafe_code)]

#[cfg(feature = "virtio-drivers")]
mod ecosystem;
mod queue;
mod registers;
mod transport;

#[cfg(feature = "virtio-drivers")]
pub use ecosystem::Hal;
pub use queue::{Queue, Segment, Used};
pub use transport::{ConfigValue, DeviceType, Transport};
