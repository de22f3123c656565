//! What needs no instructions of its own, on any processor but x86-64.

/// Reads the counter that all cores share.
#[cfg(uicom_microkit)]
pub(crate) use uicom_microkit_abi::ticks;

/// Only Bochs counts steps, and it emulates only x86.
pub(crate) fn ticks_are_steps() -> bool {
    false
}

/// A copy that the compiler cannot repeat, drop or move, as it could a `memcpy`. Every access is
/// aligned, as a device's memory requires.
///
/// # Safety
///
/// `len` bytes must be readable at `source` and writable at `destination`.
pub(crate) unsafe fn copy_volatile(source: *const u8, destination: *mut u8, len: usize) {
    let mut done = 0;
    while done < len {
        // SAFETY: the caller says so, and a word is moved only where both places are aligned for it.
        unsafe {
            let (from, to) = (source.add(done), destination.add(done));
            if (from.addr() | to.addr()) % 8 == 0 && len - done >= 8 {
                (to.cast::<u64>()).write_volatile(from.cast::<u64>().read_volatile());
                done += 8;
            } else {
                to.write_volatile(from.read_volatile());
                done += 1;
            }
        }
    }
}
