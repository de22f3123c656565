//! Where both threads begin.

use uicom_plan::boot::BootRecord;

use super::delivery::relay;
use super::{boot, clock};

#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    // The call aligns the stack as a function expects it.
    core::arch::naked_asm!("call {}", "ud2", sym start)
}

extern "C" fn start(record: &'static BootRecord, thread: usize) -> ! {
    // SAFETY: `#[main]` defines it with this signature.
    unsafe extern "Rust" {
        fn __uicom_main() -> !;
    }

    boot::init(record);
    if thread != 0 {
        relay::run();
    }
    uicom_plan::profiler::name_space(record.id.into());
    clock::init();
    relay::update();
    // SAFETY: only the main thread comes here, once.
    unsafe { __uicom_main() }
}
