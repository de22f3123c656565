//! uicom's root task. It builds the system that the tool appended to it, brokers connections,
//! keeps time and supervises the protection domains.
//!
//! This crate is internal: the tool links it into a program of one line, `use uicom_root as _;`.
//! It builds on the host only so that it can be linted and documented.
//!
//! The task runs on core 0, above every protection domain in priority. Its main thread waits in one
//! place, for a request, a fault or an interrupt, and never for a protection domain. A second thread
//! keeps time. Start reading at `root.rs`; `docs/supervision.md` says what it promises.

#![no_std]
#![cfg_attr(not(uicom_sel4), allow(dead_code, reason = "only seL4 enters it"))]

extern crate alloc;

mod broker;
mod domain;
mod entry;
mod error;
mod init_thread;
mod local;
mod lookup;
mod machine;
mod memory;
mod pci;
mod pool;
mod postmortem;
mod region;
mod requests;
mod root;
mod run;
mod share;
mod supervisor;
mod timer;
