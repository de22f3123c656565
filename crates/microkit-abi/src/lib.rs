//! The system calls of the MCS kernel that Microkit uses, and the symbols that its tool sets.
//!
//! This crate is internal to uicom. Unlike rust-sel4 it needs neither the SDK's headers nor an
//! unstable compiler, so one build serves every board and configuration of an architecture. The
//! numbers that vary reach a program at run time, as [`Labels`].
//!
//! # Safety
//!
//! As in `sel4-abi`, it is naming a capability that is `unsafe`. The crate builds on the host so that
//! it can be linted; there, whatever would enter the kernel panics.

#![no_std]

mod arch;
mod ipc;
pub mod symbols;

#[cfg(all(uicom_microkit, target_arch = "x86_64"))]
use sel4_abi as _;
#[cfg(doc)]
use uicom_plan::microkit::Labels;

pub use self::arch::{REGISTERS, register, ticks};
pub use self::ipc::{Cap, MAX_WORDS, Message, debug_put_char, set_ipc_buffer, r#yield};

/// Defines the entry point, which calls an `extern "C"` function that never returns. The function
/// gets the first two argument registers as the thread was started with them.
#[macro_export]
macro_rules! entry {
    ($main:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn _start() -> ! {
            // On x86 the call aligns the stack as a function expects it. Elsewhere a jump leaves the
            // return address zero, which ends a backtrace.
            #[cfg(target_arch = "x86_64")]
            ::core::arch::naked_asm!("call {}", "ud2", sym $main);
            #[cfg(target_arch = "aarch64")]
            ::core::arch::naked_asm!("b {}", sym $main);
            #[cfg(target_arch = "riscv64")]
            ::core::arch::naked_asm!("tail {}", sym $main);
        }
    };
}
