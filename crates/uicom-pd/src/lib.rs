//! The runtime of a uicom protection domain, on seL4 or Linux.
//!
//! ```no_run
//! use uicom_pd::{Error, Pd};
//!
//! fn run(pd: Pd) -> Result<(), Error> {
//!     log::info!("{} runs on core {}", pd.name(), pd.cpu());
//!     Ok(())
//! }
//! ```
//!
//! Mark such a function [`main`], in a program that begins with `#![no_std]` and
//! `#![cfg_attr(not(test), no_main)]`, and run it with `cargo uicom run`. With `--machine host` the
//! same program is a Linux process, and in plain `cargo test` a [`Pd`] comes from a
//! `uicom_host::Domain`.
//!
//! The runtime provides the panic handler, the logger behind the `log` macros, the implementation
//! of `critical-section` and, with the default feature `heap`, the global allocator.

#![no_std]

#[cfg(not(any(uicom_sel4, uicom_microkit)))]
extern crate std;

mod access;
mod arch;
mod bits;
mod counters;
mod denied;
mod device;
mod ecosystem;
mod error;
mod installed;
#[doc(hidden)]
pub mod internal;
mod io_ports;
pub mod microkit;
pub mod pci;
mod pd;
mod region;
mod runtime;
mod serial_input;
mod shared;
mod sys;
mod text;

pub use access::AccessError;
pub use counters::{Counters, Doorbells};
pub use denied::Denied;
pub use device::{Device, InterruptKind};
pub use error::Error;
pub use installed::Installed;
pub use io_ports::{IoPorts, PortValue};
pub use pd::Pd;
pub use region::{Region, RegionValue};
pub use runtime::Termination;
pub use serial_input::SerialInput;
pub use shared::Shared;
pub use uicom_macros::main;
