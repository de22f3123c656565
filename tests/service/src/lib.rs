//! What services promise, written once and run against every kind of server on every platform.

#![no_std]
#![allow(missing_docs, reason = "the names say what each test and part is for")]

extern crate alloc;

pub mod lab;
pub mod peers;
pub mod promises;
pub mod raw;
pub mod stack;
pub mod types;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/services.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/channels.md")]
struct Channels;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/topics.md")]
struct Topics;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/linux.md")]
struct Linux;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/messages.md")]
struct Messages;
