//! What differs between processors. x86-64 has a few more functions, for uicom's own kernel.

#![allow(dead_code, reason = "no back end needs them all")]

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(not(target_arch = "x86_64"))]
mod portable;
#[cfg(target_arch = "riscv64")]
mod riscv64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub(crate) use self::aarch64::*;
#[cfg(not(target_arch = "x86_64"))]
pub(crate) use self::portable::*;
#[cfg(target_arch = "riscv64")]
pub(crate) use self::riscv64::*;
#[cfg(target_arch = "x86_64")]
pub(crate) use self::x86_64::*;
