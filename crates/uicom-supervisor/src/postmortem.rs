//! Says why a protection domain faulted, and where.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::iter;

use uicom_microkit_abi::register;
use uicom_plan::microkit::STACK_GUARD;
use uicom_plan::protocol::{Ending, Frame};
use uicom_plan::supervision::return_addresses;

use crate::domain::Domain;
use crate::machine::Machine;

const CAP_FAULT: u64 = 1;
const UNKNOWN_SYSCALL: u64 = 2;
const USER_EXCEPTION: u64 = 3;
const VM_FAULT: u64 = 6;
const VCPU_FAULT: u64 = 8;
/// How far a frame pointer is above the previous one and the return address.
const FRAME_BIAS: u64 = if cfg!(target_arch = "riscv64") { 16 } else { 0 };

/// What a fault message says, in words that follow `faulted:`.
pub(crate) fn describe(domain: &Domain, label: u64, words: &[u64]) -> (Ending, String) {
    let what = match (label, words) {
        (CAP_FAULT, [_, slot, ..]) => format!("bad use of capability {slot:#x}"),
        (UNKNOWN_SYSCALL, [.., number]) => format!("unknown system call {}", *number as i64),
        (USER_EXCEPTION, &[.., number, _]) => exception(number),
        (VM_FAULT, &[ip, address, fetch, status]) => {
            if let Some(stack) = domain.shared.map(|shared| shared.runtime.stack)
                && (stack.start - STACK_GUARD..stack.start).contains(&address)
            {
                let what = format!("stack overflow: its stack has {} KiB", stack.len >> 10);
                return (Ending::StackOverflow, what);
            }
            let what = format!("{} address {address:#x}", access(fetch != 0, status));
            return (Ending::MemoryFault { ip, address }, what);
        }
        // A kernel that is a hypervisor reports every other exception as its guest's.
        (VCPU_FAULT, &[syndrome]) if cfg!(target_arch = "aarch64") => exception(syndrome),
        _ => format!("it sent the supervisor something that is not a request (label {label})"),
    };
    (Ending::Faulted, what)
}

/// What a failed access was, from the processor's status: ESR, `scause`, or a page fault's code.
fn access(is_fetch: bool, status: u64) -> String {
    let (is_write, is_mapped) = if cfg!(target_arch = "aarch64") {
        const ALIGNMENT: u64 = 0x21;
        const PERMISSION: u64 = 0b0011;
        if status & 0x3f == ALIGNMENT {
            return "misaligned access to".into();
        }
        (status >> 6 & 1 == 1, Some(status >> 2 & 0xf == PERMISSION))
    } else if cfg!(target_arch = "riscv64") {
        // The processor does not say whether the page is there.
        (matches!(status, 7 | 15), None)
    } else {
        (status & 2 != 0, Some(status & 1 != 0))
    };
    let (access, forbidden) = match (is_fetch, is_write) {
        (true, _) => ("jump to", "non-executable"),
        (false, true) => ("write to", "read-only"),
        (false, false) => ("read of", "forbidden"),
    };
    match is_mapped {
        Some(true) => format!("{access} {forbidden}"),
        Some(false) => format!("{access} unmapped"),
        None => format!("{access} unmapped or {forbidden}"),
    }
}

fn exception(number: u64) -> String {
    let is_invalid = if cfg!(target_arch = "aarch64") {
        number >> 26 == 0
    } else if cfg!(target_arch = "riscv64") {
        number == 2
    } else {
        number == 6
    };
    match is_invalid {
        true => "invalid instruction".into(),
        false => format!("CPU exception {number:#x}"),
    }
}

pub(crate) fn backtrace_of_thread(machine: &impl Machine, domain: &Domain) -> Vec<u64> {
    let Some(registers) = domain.child.map(|child| machine.registers(child)) else {
        return Vec::new();
    };
    let (ip, bp) = (registers[0], registers[register::FRAME]);
    backtrace(domain, Frame { ip, bp })
}

/// The supervisor cannot read a prebuilt program's stack, so that has only its first frame.
pub(crate) fn backtrace(domain: &Domain, frame: Frame) -> Vec<u64> {
    let read = |address: u64| domain.shared?.stack_word(address.checked_sub(FRAME_BIAS)?);
    (iter::once(frame.ip).chain(return_addresses(frame.bp, read))).collect()
}
