//! Runs string instructions, which a timer of the emulator's can cut short, and then tells the time.

#![cfg_attr(uicom_sel4, no_std, no_main)]

use core::arch::asm;
use core::arch::x86_64::_rdtsc;

use uicom_plan::report::Record;

const FILLS: u32 = 50_000;

tool_tests::root_task!(|| {
    let mut bytes = [0u8; 0x4000];
    for _ in 0..FILLS {
        let (start, len) = (bytes.as_mut_ptr(), bytes.len());
        // SAFETY: it writes only `bytes`.
        unsafe { asm!("rep stosb", inout("rdi") start => _, inout("rcx") len => _, in("al") 1u8) };
    }
    tool_tests::say(Record::Metric {
        case: "clock",
        name: "end",
        // SAFETY: it only reads the counter.
        value: unsafe { _rdtsc() },
    });
});
