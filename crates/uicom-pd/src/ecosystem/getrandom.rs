//! Serves `getrandom` 0.2, which `ring` and `rand_core` 0.6 use, from the current version.
//!
//! The tool points the current version at the processor's generator. The old one cannot be pointed
//! anywhere on a target that says it is Linux, and calls the C library's `syscall`.

#[cfg(not(target_os = "linux"))]
getrandom_02::register_custom_getrandom!(fill);

#[cfg(not(target_os = "linux"))]
fn fill(bytes: &mut [u8]) -> Result<(), getrandom_02::Error> {
    getrandom::fill(bytes).or(Err(getrandom_02::Error::UNSUPPORTED))
}

#[cfg(target_os = "linux")]
mod c_library {
    use core::ffi::{c_int, c_long};
    use core::mem::MaybeUninit;
    use core::sync::atomic::AtomicI32;
    use core::sync::atomic::Ordering::Relaxed;

    const SYS_GETRANDOM: c_long = 318;
    const ENOSYS: c_int = 38;

    /// One serves all threads and handlers, since we only ever store one value there.
    static ERRNO: AtomicI32 = AtomicI32::new(0);

    #[unsafe(no_mangle)]
    extern "C" fn __errno_location() -> *mut c_int {
        ERRNO.as_ptr()
    }

    /// Fails, so that an error is displayed as its number.
    #[unsafe(no_mangle)]
    extern "C" fn __xpg_strerror_r(_: c_int, _: *mut u8, _: usize) -> c_int {
        ENOSYS
    }

    /// Fails for any call but `getrandom`. On x86-64, a variadic function gets its first arguments
    /// in the usual registers.
    ///
    /// # Safety
    ///
    /// For that call, `len` bytes at `start` must be writable.
    #[unsafe(no_mangle)]
    unsafe extern "C" fn syscall(
        number: c_long,
        start: *mut MaybeUninit<u8>,
        len: usize,
    ) -> c_long {
        if number == SYS_GETRANDOM {
            let bytes = match len {
                0 => &mut [],
                // SAFETY: by this function's contract.
                _ => unsafe { core::slice::from_raw_parts_mut(start, len) },
            };
            match getrandom::fill_uninit(bytes) {
                Ok(_) => return len as c_long,
                Err(error) => log::error!("getrandom: {error}"),
            }
        }
        ERRNO.store(ENOSYS, Relaxed);
        -1
    }
}
