//! The parts of a network system, each meant for a protection domain of its own.
//!
//! ```text
//!          ┌─> rx_mux ─┬───────────> Stack ─┐
//!  e1000 ──┘           └─> copier ─> Stack ─┤
//!    ^                                      │
//!    └──────────────── tx_mux <─────────────┘
//! ```
//!
//! Each arrow is a connection whose messages are pool buffers, with one Ethernet frame in each. So
//! any part can be replaced by a program that uses a [`FrameSender`] or a [`FrameReceiver`].
//!
//! A part runs until the one nearer the card has gone: it returns `Ok` if that closed, and the cause
//! otherwise. It outlives its clients, and takes each back after a restart. It waits as
//! [`set_wait`](uicom::Connection::set_wait) has chosen for the first connection that it is given.
//!
//! Sockets are those of [`smoltcp`], whose version is therefore part of this crate's API. The driver
//! and the Redis gateway are the default features `e1000` and `redis`.

#![no_std]
#![deny(unsafe_code)]

extern crate alloc;

mod backlog;
mod clients;
pub mod copier;
#[cfg(feature = "e1000")]
pub mod e1000;
mod echo;
mod frames;
mod idle;
mod link;
mod policy;
#[cfg(feature = "redis")]
pub mod redis;
pub mod rx_mux;
mod stack;
mod tcp;
pub mod tx_mux;

pub use clients::MAX_CLIENTS;
pub use echo::Echo;
pub use frames::{FrameReceiver, FrameSender, MAX_FRAME};
pub use link::Link;
pub use smoltcp;
pub use stack::Stack;
pub use tcp::TcpServer;
