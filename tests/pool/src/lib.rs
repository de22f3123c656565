//! What pools promise, written once and run on every platform.

#![no_std]
#![allow(missing_docs, reason = "the names say what each test and part is for")]

extern crate alloc;

pub mod access;
pub mod hand;
pub mod layout;
pub mod promises;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/pools.md")]
struct Manual;
