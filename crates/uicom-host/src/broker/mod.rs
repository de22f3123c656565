//! What the root task is on seL4: it makes and owns each connection's memory, and keeps the pools.
//!
//! Domains in its own process call it, and those in others reach it through a socket. There are two
//! kinds, which take the same requests: one follows a system file, and one lets anyone do anything.

mod file;
mod grant;
mod open;
mod pools;

pub(crate) use file::{FileBroker, Output};
pub(crate) use open::OpenBroker;
