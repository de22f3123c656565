//! AArch64.

use core::arch::asm;

use uicom_plan::protocol::Frame;

/// Raises an exception.
pub(crate) fn trap() -> ! {
    // SAFETY: it touches nothing, and never returns.
    unsafe { asm!("udf #0", options(noreturn, nomem, nostack)) }
}

/// Where a backtrace of the caller begins.
#[inline(always)]
pub(crate) fn this_frame() -> Frame {
    let (ip, bp);
    // SAFETY: only reads registers.
    unsafe {
        asm!(
            "adr {}, .", "mov {}, x29",
            out(reg) ip, out(reg) bp,
            options(nomem, nostack, preserves_flags),
        );
    }
    Frame { ip, bp }
}
