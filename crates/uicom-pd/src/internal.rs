//! For uicom's own macros and crates. Nothing here is stable.

pub use uicom_plan::boot::{Doing, Span};
use uicom_plan::report::Record;

use crate::pd::Pd;
pub use crate::runtime::run;
#[cfg(not(uicom_microkit))]
pub use crate::sys::root::internal::*;
use crate::sys::{Backend, Domain};

/// This domain.
#[inline(always)]
pub fn pd() -> Pd {
    Pd(Domain::current())
}

/// Passes a record to the tool. One that is too long is cut short.
pub fn report(record: Record) {
    Domain::current().report(record);
}

/// Names the program's `main` for the entry point.
#[cfg(any(uicom_sel4, uicom_microkit))]
#[doc(hidden)]
#[macro_export]
macro_rules! __entry {
    ($run:expr) => {
        #[unsafe(no_mangle)]
        fn __uicom_main() -> ! {
            $run
        }
    };
}

/// Gives the host a `main` that says how to run the program.
#[cfg(not(any(uicom_sel4, uicom_microkit)))]
#[doc(hidden)]
#[macro_export]
macro_rules! __entry {
    ($run:expr) => {
        const _: fn() -> ! = || $run;

        #[cfg(not(test))]
        #[unsafe(export_name = "main")]
        extern "C" fn __uicom_main() -> i32 {
            $crate::internal::refuse_host()
        }
    };
}

/// Says how to run a protection domain, and gives the exit status.
#[cfg(not(any(uicom_sel4, uicom_microkit)))]
pub fn refuse_host() -> i32 {
    std::eprintln!("error: this program is a protection domain, and runs only on seL4");
    std::eprintln!("  = help: name it in a system file, then use `cargo uicom run FILE.system`");
    2
}
