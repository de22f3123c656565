//! The back ends, of which `cfg` chooses one. [`Backend`] is the contract that each meets.
//!
//! | `cfg` | Back end |
//! |---|---|
//! | `uicom_sel4` | [`root`]: uicom's kernel and root task |
//! | `uicom_microkit` | `microkit`: Microkit, under the supervisor that the tool adds |
//!
//! The host compiles `root` too, so that programs which use its own features can be checked and
//! unit-tested there.

mod backend;
mod executor;
#[cfg(uicom_microkit)]
mod microkit;
#[cfg(not(uicom_microkit))]
pub(crate) mod root;
mod sel4;
mod ticks;

pub(crate) use self::backend::{Backend, Cause};
#[cfg(uicom_microkit)]
pub(crate) use self::microkit::domain::Domain;
#[cfg(not(uicom_microkit))]
pub(crate) use self::root::domain::Domain;
