//! x86-64.

use core::arch::asm;
use core::sync::atomic::AtomicU64;

use uicom_plan::protocol::Frame;

/// Reads the counter that all cores share.
#[inline(always)]
pub(crate) fn ticks() -> u64 {
    // SAFETY: every kernel that we run on leaves RDTSC open to user mode.
    unsafe { core::arch::x86_64::_rdtsc() }
}

/// Whether the counter advances by exactly one for each instruction, a slow one included.
pub(crate) fn ticks_are_steps() -> bool {
    const PAUSES: u32 = 8;
    let probe = || {
        let (before, after): (u32, u32);
        // SAFETY: it touches only the registers that it names.
        unsafe {
            asm!(
                "rdtsc", "mov {before:e}, eax", ".rept {pauses}", "pause", ".endr", "rdtsc",
                before = out(reg) before, pauses = const PAUSES, out("eax") after, out("edx") _,
                options(nomem, nostack),
            );
        }
        after.wrapping_sub(before) == PAUSES + 2
    };
    // An interrupt can spoil a probe, and chance could pass one.
    (0..4).filter(|_| probe()).count() >= 3
}

/// Adds one to a count that only this core touches, from any context.
#[inline(always)]
pub(crate) fn increment(count: &AtomicU64) {
    // SAFETY: one instruction cannot be split by an interrupt or by another thread of this core, so
    // it is a relaxed `fetch_add` without the cost of a lock prefix.
    unsafe { asm!("inc qword ptr [{}]", in(reg) count.as_ptr(), options(nostack)) };
}

/// Raises an exception.
pub(crate) fn trap() -> ! {
    // SAFETY: it touches nothing, and never returns.
    unsafe { asm!("ud2", options(noreturn, nomem, nostack)) }
}

#[inline(always)]
pub(crate) fn stack_pointer() -> u64 {
    let sp;
    // SAFETY: only reads a register.
    unsafe { asm!("mov {}, rsp", out(reg) sp, options(nomem, nostack, preserves_flags)) };
    sp
}

/// Where a backtrace of the caller begins.
#[inline(always)]
pub(crate) fn this_frame() -> Frame {
    let (ip, bp);
    // SAFETY: only reads registers.
    unsafe {
        asm!(
            "lea {}, [rip]", "mov {}, rbp",
            out(reg) ip, out(reg) bp,
            options(nomem, nostack, preserves_flags),
        );
    }
    Frame { ip, bp }
}

/// A copy that the compiler cannot repeat, drop or move, as it could a `memcpy`.
///
/// # Safety
///
/// `len` bytes must be readable at `source` and writable at `destination`.
pub(crate) unsafe fn copy_volatile(source: *const u8, destination: *mut u8, len: usize) {
    // SAFETY: the caller says so, and the direction flag is clear in Rust code.
    unsafe {
        asm!(
            "rep movsb",
            inout("rsi") source => _, inout("rdi") destination => _, inout("rcx") len => _,
            options(nostack, preserves_flags),
        );
    }
}
