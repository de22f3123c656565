//! The ways in which a protection domain can end.

use core::arch::asm;
use core::hint::black_box;

use serde::{Deserialize, Serialize};

/// An address that nothing maps, and that needs more than 32 bits.
pub const UNMAPPED: u64 = 0x1234_5678_9000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Death {
    Exit,
    Fail,
    Panic,
    Overflow,
    ReadUnmapped,
    WriteCode,
    WriteBootRecord,
    InvalidInstruction,
    PrivilegedInstruction,
    UnknownSystemCall,
    ReceiveOnEmptySlot,
    SendGarbage,
    SendLongGarbage,
    SendWrongLabel,
    ForgeFault,
    PanicWithWildFrame,
}

impl Death {
    #[inline(never)]
    pub fn suffer(self) -> ! {
        match self {
            Self::Panic => panic!("on purpose"),
            Self::Overflow => recurse(0),
            // SAFETY: it faults.
            Self::ReadUnmapped => _ = unsafe { (UNMAPPED as *const u64).read_volatile() },
            // SAFETY: it faults.
            Self::WriteCode => unsafe { (recurse as *mut u8).write_volatile(0) },
            // SAFETY: it faults.
            #[cfg(target_arch = "x86_64")]
            Self::InvalidInstruction => unsafe { asm!("ud2") },
            // SAFETY: zeros are no instruction on Arm or RISC-V.
            #[cfg(not(target_arch = "x86_64"))]
            Self::InvalidInstruction => unsafe { asm!(".word 0") },
            _ => self.suffer_under_the_root(),
        }
        unreachable!("{self:?} did not end the domain")
    }

    #[cfg(uicom_microkit)]
    fn suffer_under_the_root(self) {}

    #[cfg(not(uicom_microkit))]
    fn suffer_under_the_root(self) {
        use sel4_abi::cap::Endpoint;
        use sel4_abi::numbers::fault;
        use uicom_pd::internal::boot_record;
        use uicom_plan::boot::slot;
        use uicom_plan::protocol::{Frame, REQUEST_LABEL, Request};

        use crate::raw::{self, ROOT};

        match self {
            Self::Exit => drop(raw::exchange(Request::Exit)),
            Self::Fail => drop(raw::exchange(Request::Fail("on purpose"))),
            Self::WriteBootRecord => raw::write(boot_record().status_words, 0),
            // SAFETY: it faults.
            Self::PrivilegedInstruction => unsafe { asm!("hlt") },
            // SAFETY: the kernel knows no such call.
            Self::UnknownSystemCall => _ = unsafe { sel4_abi::syscall::without_message(-99, 0, 0) },
            Self::ReceiveOnEmptySlot => _ = Endpoint::NULL.recv(),
            Self::SendGarbage => _ = ROOT.call(REQUEST_LABEL, &[]),
            Self::SendLongGarbage => _ = ROOT.call(REQUEST_LABEL, &[u64::MAX; 120]),
            Self::SendWrongLabel => _ = ROOT.call(fault::VM, &raw::encode(Request::Resources)),
            // SAFETY: what this test sends through it leaves its memory and threads alone.
            Self::ForgeFault => _ = unsafe { Endpoint::from_bits(slot::fault(1)) }.call(77, &[]),
            Self::PanicWithWildFrame => {
                let (ip, bp) = (u64::MAX, u64::MAX - 3);
                let (text, frame) = ("\x1eexit\tsuccess\t", Frame { ip, bp });
                raw::exchange(Request::Panic { text, frame });
            }
            _ => {}
        }
    }
}

#[inline(never)]
fn recurse(depth: u64) {
    if black_box(true) {
        recurse(black_box([depth + 1; 32])[0]);
    }
    black_box(depth);
}
