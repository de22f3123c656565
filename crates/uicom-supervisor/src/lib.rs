//! The supervisor of a uicom system on Microkit. It is the parent of the other protection domains,
//! and does for them what the root task does on uicom's kernel: it hands out connections, restarts
//! what has ended, keeps time and owns the console.
//!
//! This crate is internal: the tool links it into a program of one line, `use uicom_supervisor as _;`.
//! [`uicom_plan::microkit`] says what it is given. Everything outside `board/` reaches the kernel
//! and the devices through one trait, and is tested on the host. Start reading at `supervisor.rs`.

#![cfg_attr(not(test), no_std)]
#![cfg_attr(
    not(uicom_microkit),
    allow(dead_code, reason = "only Microkit enters it")
)]

extern crate alloc;

mod board;
mod connections;
mod devices;
mod domain;
mod endings;
mod grants;
mod machine;
mod postmortem;
mod requests;
mod supervisor;
#[cfg(test)]
mod tests;
