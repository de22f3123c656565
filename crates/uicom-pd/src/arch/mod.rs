//! What differs between processors. Each module has the same functions.

#![allow(dead_code, reason = "no back end needs them all")]

#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "x86_64")]
pub(crate) use self::x86_64::*;
