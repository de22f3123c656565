//! Topics: one [`Publisher`], and any number of [`Subscriber`]s that cannot hold it up.
//!
//! A topic is granted as a service is. The publisher listens, and each subscriber connects:
//!
//! ```
//! use uicom::topic::{Publisher, Subscriber};
//! use uicom::{Connection, Error, Listener};
//!
//! fn publish(listener: Listener) -> Result<(), Error> {
//!     let mut speeds = Publisher::<u32>::new(listener)?;
//!     Ok(speeds.publish(88)?)
//! }
//!
//! fn subscribe(connection: Connection) -> Result<u32, Error> {
//!     let sample = Subscriber::<u32>::new(connection).recv()?;
//!     log::info!("{}, after {} that were lost", sample.value, sample.lost);
//!     Ok(sample.value)
//! }
//! ```
//!
//! Each subscriber has a ring of its own, so what one reads or writes is nothing to another.

mod cursor;
mod publisher;
mod ring;
mod subscriber;
mod subscribers;
#[cfg(all(test, not(loom)))]
mod tests;

pub use publisher::Publisher;
pub use subscriber::{Sample, Subscriber};
