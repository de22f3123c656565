//! The back ends, of which `cfg` chooses one. [`Backend`] is the contract that each meets.
//!
//! | `cfg` | Back end |
//! |---|---|
//! | `uicom_sel4` alone | [`root`]: uicom's kernel and root task |
//! | `uicom_microkit` too | `microkit`: Microkit, under the supervisor that the tool adds |
//! | neither | [`linux`]: a process, or the threads of a test |
//!
//! The host compiles `root` too, so that programs which use its own features can be checked and
//! unit-tested there.

mod backend;
mod executor;
#[cfg(not(any(uicom_sel4, uicom_microkit)))]
pub(crate) mod linux;
#[cfg(uicom_microkit)]
mod microkit;
#[cfg(not(uicom_microkit))]
pub(crate) mod root;
mod sel4;
mod ticks;
#[cfg(feature = "trace")]
pub(crate) mod trace;

pub(crate) use self::backend::{Backend, Cause};
#[cfg(not(any(uicom_sel4, uicom_microkit)))]
pub(crate) use self::linux::Domain;
#[cfg(uicom_microkit)]
pub(crate) use self::microkit::domain::Domain;
#[cfg(all(uicom_sel4, not(uicom_microkit)))]
pub(crate) use self::root::domain::Domain;
