//! x86-64.

use core::arch::asm;

use super::Registers;

/// How many registers a thread has, as `seL4_UserContext` lists them.
pub const REGISTERS: usize = 20;

/// Places among a thread's registers. The program counter is the first.
pub mod register {
    /// The stack pointer.
    pub const STACK: usize = 1;
    /// The frame pointer.
    pub const FRAME: usize = 9;
    /// A function's first two arguments.
    pub const ARGUMENTS: [usize; 2] = [8, 7];
    /// The capability of a system call.
    pub const CAP: usize = 8;
    /// Its number.
    pub const SYSCALL: usize = 6;
}

/// Reads the counter that all cores share.
#[inline(always)]
pub fn ticks() -> u64 {
    // SAFETY: the kernel leaves RDTSC open to user mode.
    unsafe { core::arch::x86_64::_rdtsc() }
}

/// # Safety
///
/// What the call does through its capabilities must be sound.
#[inline(always)]
pub(crate) unsafe fn syscall(number: i64, mut with: Registers, reply: u64) -> Registers {
    // SAFETY: the caller says so, and the kernel keeps every register that is not named.
    unsafe {
        asm!(
            // The kernel does not keep RSP.
            "mov r14, rsp", "syscall", "mov rsp, r14",
            in("rdx") number, in("r12") reply,
            inout("rdi") with.cap, inout("rsi") with.info,
            inout("r10") with.words[0], inout("r8") with.words[1],
            inout("r9") with.words[2], inout("r15") with.words[3],
            out("rcx") _, out("r11") _, out("r14") _,
            options(nostack),
        );
    }
    with
}

/// A system call with an empty message. It gives the badge.
///
/// # Safety
///
/// As for [`syscall`].
#[inline(always)]
pub(crate) unsafe fn short_syscall(number: i64, mut cap: u64, reply: u64) -> u64 {
    // SAFETY: as in `syscall`.
    unsafe {
        asm!(
            // The kernel does not keep RSP.
            "mov rax, rsp", "syscall", "mov rsp, rax",
            in("rdx") number, in("r12") reply,
            inout("rdi") cap, inout("rsi") 0_u64 => _,
            out("r10") _, out("r8") _, out("r9") _, out("r15") _,
            out("rcx") _, out("r11") _, out("rax") _,
            options(nostack),
        );
    }
    cap
}

/// Sends an empty message with the call `number`, which must receive nothing.
///
/// # Safety
///
/// As for [`syscall`].
#[inline(always)]
pub(crate) unsafe fn send_syscall(number: i64, cap: u64) {
    // SAFETY: as in `syscall`. With nothing to receive, the kernel writes no message register.
    unsafe {
        asm!(
            // The kernel does not keep RSP.
            "mov rax, rsp", "syscall", "mov rsp, rax",
            in("rdx") number, in("rdi") cap, in("rsi") 0_u64,
            out("rcx") _, out("r11") _, out("rax") _,
            options(nostack),
        );
    }
}

/// Waits on a Notification with the call `number`, and gives its badge.
///
/// # Safety
///
/// `cap` must be a Notification.
#[inline(always)]
pub(crate) unsafe fn wait_syscall(number: i64, mut cap: u64) -> u64 {
    // SAFETY: a Notification has no message, so the kernel writes only the badge.
    unsafe {
        asm!(
            // The kernel does not keep RSP.
            "mov rax, rsp", "syscall", "mov rsp, rax",
            in("rdx") number, inout("rdi") cap,
            out("rcx") _, out("r11") _, out("rax") _,
            options(nostack),
        );
    }
    cap
}
