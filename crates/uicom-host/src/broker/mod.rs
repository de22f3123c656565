//! What the root task is on seL4: it makes and owns each connection's memory, and keeps the pools.
//!
//! Domains in its own process call it, and those in others reach it through a socket.

mod connections;
mod pools;
mod requests;
mod state;

pub(crate) use state::{Broker, Caller};
