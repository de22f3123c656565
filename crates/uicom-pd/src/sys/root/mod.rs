//! The back end for uicom's own kernel, on which a domain is two threads and a client of the root task.

#![cfg_attr(not(uicom_sel4), allow(dead_code, reason = "the host only checks it"))]

mod accounts;
mod activity;
mod address;
mod boot;
mod channels;
mod client;
mod clock;
mod connect;
mod context;
mod counters;
mod critical;
mod delivery;
pub(crate) mod domain;
pub(crate) mod internal;
mod park;
mod platform;
mod pool;
mod scheduler;
mod sleep;
mod slots;
#[cfg(uicom_sel4)]
mod start;
mod state;
