//! Preemption without user interrupts.
//!
//! The second thread takes the tick, and has the root point the main thread at [`landing`]. The root
//! does it because a capability to one's own thread would also let a domain change its core.
//!
//! The main thread runs on while the second waits for the client, so the diversion can find it:
//!
//! | Where | Then |
//! |---|---|
//! | in a task | the task is saved, and the scheduler chooses |
//! | loading a task | that task's registers are still whole, and the scheduler chooses |
//! | waiting for the lock | it goes back there, and catches up at the end of its section |

use core::arch::naked_asm;
use core::hint::spin_loop;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64};

use uicom::Error;
use uicom_plan::protocol::Request;

use super::Scheduler;
use super::switch::{self, CURRENT, DEFAULT_MXCSR, GENERAL, RIP, Registers, Saved, general};
use crate::sys::root::{client, critical};

const STACK_SIZE: usize = 16 << 10;
/// The size of [`load`], which is padded to it.
const LOAD_SIZE: u64 = 128;

/// The top of a stack that belongs to no task.
static STACK: AtomicU64 = AtomicU64::new(0);
/// What the diversion found. The second thread supplies RIP, through [`FOUND_AT`].
static FOUND: Registers = Registers::empty();
static FOUND_AT: AtomicU64 = AtomicU64::new(0);
/// Whether the root has yet to say where it found the main thread.
static ASKING: AtomicBool = AtomicBool::new(false);
/// Whether [`FOUND`] is in use, or about to be.
static UNDER_WAY: AtomicBool = AtomicBool::new(false);
/// The main thread is between two tasks, and has not reached [`load`].
static BETWEEN: AtomicBool = AtomicBool::new(false);
/// The scheduler is owed an offer at the end of the main thread's section.
static OWED: AtomicBool = AtomicBool::new(false);

pub(super) fn prepare() -> Result<(), Error> {
    if STACK.load(Relaxed) == 0 {
        STACK.store(client::map_stack(STACK_SIZE)?.end(), Relaxed);
    }
    Ok(())
}

pub(super) fn at_end_of_section() {
    OWED.store(true, Relaxed);
    critical::divert_release();
}

pub(super) fn catch_up<S: Scheduler>() {
    if OWED.swap(false, Relaxed) {
        // SAFETY: `critical` calls this in a task whose section has ended.
        unsafe { switch::switch(|| S::preempt()) };
    }
}

/// # Safety
///
/// The caller must be the second thread, hold the lock, and not block again until it gives it up.
pub(super) unsafe fn if_wanted<S: Scheduler>() {
    // SAFETY: the lock is a critical section.
    if !unsafe { S::wants_to_preempt() } || UNDER_WAY.load(SeqCst) {
        return;
    }
    at_end_of_section();
    if critical::main_holds_lock() {
        return;
    }
    UNDER_WAY.store(true, SeqCst);
    ASKING.store(true, SeqCst);
    let request = Request::Divert(landing::<S> as *const () as u64);
    let found_at = client::ask(&request).expect("the root refused to divert the main thread");
    FOUND_AT.store(found_at, SeqCst);
    ASKING.store(false, SeqCst);
}

/// It can trust no register. RSP is stale in a system call.
#[unsafe(naked)]
unsafe extern "C" fn landing<S: Scheduler>() -> ! {
    naked_asm!(
        "fxsave64 [rip + {found}]",
        "mov [rip + {found} + {rip} + 16], rsp",
        "lea rsp, [rip + {found} + {rip} + 16]",
        "pushfq",
        "push 0",
        general!(push),
        "mov rsp, [rip + {stack}]",
        "xor ebp, ebp",
        "ldmxcsr [rip + {mxcsr}]",
        "cld",
        "call {landed}",
        found = sym FOUND,
        rip = const RIP,
        stack = sym STACK,
        mxcsr = sym DEFAULT_MXCSR,
        landed = sym landed::<S>,
    )
}

unsafe extern "C" fn landed<S: Scheduler>() -> ! {
    // Sleeping could take a signal that the diverted code is waiting for.
    while ASKING.load(SeqCst) {
        spin_loop();
    }
    let (found, found_at) = (FOUND.0.get(), FOUND_AT.load(SeqCst));
    // SAFETY: `FOUND` is ours until `UNDER_WAY` is cleared, and after that for as long as the main
    // thread holds the lock. `CURRENT` is the task that was diverted, or that was being loaded.
    unsafe {
        (*found).rip = found_at;
        if critical::main_holds_lock() {
            UNDER_WAY.store(false, SeqCst);
            load(found);
        }
        critical::enter();
        let in_load = found_at.wrapping_sub(load as *const () as u64) < LOAD_SIZE;
        if !in_load && !BETWEEN.load(SeqCst) {
            CURRENT.load(Relaxed).write(*found);
        }
        UNDER_WAY.store(false, SeqCst);
        switch::preempt::<S>();
        unlock_and_resume(CURRENT.load(Relaxed))
    }
}

/// Leaves the last task's stack, which a handler may reuse once the lock is free.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn unlock_and_resume(next: *const Saved) -> ! {
    unsafe extern "C" fn finish(next: *const Saved) -> ! {
        // The scheduler has just chosen.
        OWED.store(false, Relaxed);
        BETWEEN.store(true, SeqCst);
        critical::unlock();
        // SAFETY: the caller vouches for `next`.
        unsafe { load(next) }
    }

    naked_asm!(
        "mov rsp, [rip + {stack}]",
        "call {finish}",
        stack = sym STACK,
        finish = sym finish,
    )
}

/// Loads a task. It changes nothing in `next`, so it can be abandoned at any instruction.
#[unsafe(naked)]
unsafe extern "C" fn load(next: *const Saved) -> ! {
    /// RIP and RSP, for when no register is left to find them by.
    static LAST: [AtomicU64; 2] = [const { AtomicU64::new(0) }; _];
    naked_asm!(
        "2: mov byte ptr [rip + {between}], 0",
        "fxrstor64 [rdi]",
        "lea rsp, [rdi + {rip}]",
        "pop qword ptr [rip + {last}]",
        "popfq",
        "pop qword ptr [rip + {last} + 8]",
        "lea rsp, [rdi + {general}]",
        general!(pop),
        "mov rsp, [rip + {last} + 8]",
        "jmp [rip + {last}]",
        ".org 2b + {size}, 0xcc",
        between = sym BETWEEN,
        last = sym LAST,
        rip = const RIP,
        general = const GENERAL,
        size = const LOAD_SIZE,
    )
}
