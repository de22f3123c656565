//! What the tests of the root task share.
//!
//! A suite is one runner and some *puppets*: protection domains that do what the runner orders by
//! protected call. Most tests speak the root's protocol directly, so that they can ask for what
//! `uicom-pd` never would.

#![no_std]
#![allow(missing_docs, reason = "only the programs beside it use this")]

pub mod death;
// Microkit has no root task, and runs only the suites that check how a run ends.
#[cfg(not(uicom_microkit))]
mod puppets;
#[cfg(not(uicom_microkit))]
pub mod raw;
pub mod recovery;

#[cfg(not(uicom_microkit))]
pub use puppets::*;
