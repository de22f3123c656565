//! The variables that Microkit's tool writes into every program.
//!
//! They are read-only here, so that neither a stray write nor a restart can change them.

use core::ptr;

macro_rules! symbols {
    ($($symbol:ident: $type:ty = $zero:expr;)*) => {$(
        #[used]
        #[cfg_attr(uicom_microkit, unsafe(no_mangle))]
        #[cfg_attr(uicom_microkit, unsafe(link_section = ".rodata.microkit"))]
        #[allow(non_upper_case_globals, reason = "Microkit names it")]
        static $symbol: $type = $zero;
    )*};
}

symbols! {
    microkit_name: [u8; 64] = [0; 64];
    microkit_passive: u8 = 0;
    microkit_irqs: u64 = 0;
    microkit_notifications: u64 = 0;
    microkit_pps: u64 = 0;
    microkit_ioports: u64 = 0;
}

/// Hides the address from the compiler, which would otherwise assume the value zero.
#[inline(always)]
fn read<T: Copy>(symbol: &'static T) -> T {
    // SAFETY: it is a reference.
    unsafe { core::hint::black_box(ptr::from_ref(symbol)).read_volatile() }
}

/// Whether this protection domain has that name.
pub fn is_named(name: &str) -> bool {
    read(&microkit_name).split(|&byte| byte == 0).next() == Some(name.as_bytes())
}

/// The ids of its interrupts, as a mask.
#[inline]
pub fn irqs() -> u64 {
    read(&microkit_irqs)
}

/// The ids of the channels that it may notify.
#[inline]
pub fn notifications() -> u64 {
    read(&microkit_notifications)
}

/// The ids of the channels on which it may make protected calls.
#[inline]
pub fn protected_calls() -> u64 {
    read(&microkit_pps)
}
