//! Saving one task's registers and loading another's.
//!
//! Tasks change only in a critical section, and loading the next one ends it: with user interrupts
//! in one step, by UIRET. [`divert`](super::divert) has the way without them.

use core::arch::naked_asm;
use core::cell::UnsafeCell;
use core::mem::offset_of;
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use super::{Scheduler, TICK_LINE, core_timer, divert};
use crate::sys::root::delivery::routes;
use crate::sys::root::{critical, state};

/// Where the running task will be saved.
pub(super) static CURRENT: AtomicPtr<Saved> = AtomicPtr::new(ptr::null_mut());
/// The control word that compiled code assumes: round to nearest, no exceptions.
pub(super) static DEFAULT_MXCSR: u32 = 0x1f80;

/// The registers of a task that is not running.
#[repr(transparent)]
pub struct Registers(pub(super) UnsafeCell<Saved>);

// SAFETY: they are touched only in critical sections, or by the one task that they belong to.
unsafe impl Sync for Registers {}

/// From `rip` on, it is the frame that UIRET pops.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub(super) struct Saved {
    /// As FXSAVE lays it out, which covers all the state that the kernel enables.
    fpu: [u32; 128],
    /// In the order of [`general!`].
    general: [u64; 15],
    pub(super) rip: u64,
    pub(super) rflags: u64,
    pub(super) rsp: u64,
}

pub(super) const GENERAL: usize = offset_of!(Saved, general);
pub(super) const RIP: usize = offset_of!(Saved, rip);

/// Assembly that pushes or pops every general register but RSP. Those that a call keeps come last.
macro_rules! general {
    (push) => {
        ".irp r, r15,r14,r13,r12,rbp,rbx,r11,r10,r9,r8,rdx,rcx,rax,rsi,rdi\n push \\r\n .endr"
    };
    (pop) => {
        ".irp r, rdi,rsi,rax,rcx,rdx,r8,r9,r10,r11,rbx,rbp,r12,r13,r14,r15\n pop \\r\n .endr"
    };
}
pub(super) use general;

impl Registers {
    /// Room for those of a task that is running.
    pub const fn empty() -> Self {
        Self(UnsafeCell::new(Saved {
            fpu: [0; _],
            general: [0; _],
            rip: 0,
            rflags: 0,
            rsp: 0,
        }))
    }

    /// Makes them those of a task that will call `entry(argument)` on the stack below `stack_top`.
    ///
    /// # Safety
    ///
    /// No task may have them, and that stack must be mapped and unused.
    pub unsafe fn start_at(
        &self,
        entry: unsafe extern "C" fn(usize) -> !,
        argument: usize,
        stack_top: usize,
    ) {
        const X87_CONTROL: u32 = 0x37f;
        const MXCSR: usize = 6;
        const RBP: usize = 10;
        /// IF, and the bit that is always set: some CPUs' UIRET unmasks only if it is.
        const FLAGS: u64 = 0x202;

        let return_address = ((stack_top & !15) - 8) as *mut u64;
        // SAFETY: the caller says that both are ours.
        let saved = unsafe {
            return_address.write(0);
            &mut *self.0.get()
        };
        saved.fpu[..8].fill(0);
        (saved.fpu[0], saved.fpu[MXCSR]) = (X87_CONTROL, DEFAULT_MXCSR);
        // A backtrace ends at a frame pointer of zero.
        (saved.general[0], saved.general[RBP]) = (argument as u64, 0);
        (saved.rip, saved.rflags) = (entry as usize as u64, FLAGS);
        saved.rsp = return_address as u64;
    }

    /// The next instruction of a task that is not running.
    ///
    /// # Safety
    ///
    /// The caller must be in a critical section.
    pub unsafe fn ip(&self) -> u64 {
        // SAFETY: they are written only in critical sections.
        unsafe { (*self.0.get()).rip }
    }
}

pub(super) fn begin(own: &'static Registers) {
    CURRENT.store(own.0.get(), Relaxed);
}

/// Calls `choose` in a critical section. If it names another task, runs that one, and returns once
/// the caller has been chosen again.
///
/// # Safety
///
/// A scheduler must be installed, and the caller must be a task, outside any critical section. What
/// `choose` gives must be fresh from [`Registers::start_at`], or saved and not resumed since.
#[inline]
pub unsafe fn switch(choose: impl FnOnce() -> Option<&'static Registers>) {
    critical::enter();
    let Some(next) = choose() else {
        // SAFETY: it matches the `enter` above.
        return unsafe { critical::release(false) };
    };
    let (this, next) = (CURRENT.load(Relaxed), next.0.get());
    CURRENT.store(next, Relaxed);
    let finish = if state::uintr().is_some() {
        // The thread is still masked, so for handlers the section goes on.
        critical::unlock();
        resume
    } else {
        divert::unlock_and_resume
    };
    // SAFETY: `this` belongs to the caller, who vouches for `next`.
    unsafe { save_then(next, this, finish) }
}

/// Saves what a call must keep in `this`, as if it had returned, and jumps to `finish(next)`.
#[unsafe(naked)]
unsafe extern "C" fn save_then(
    next: *const Saved,
    this: *mut Saved,
    finish: unsafe extern "C" fn(*const Saved) -> !,
) {
    naked_asm!(
        "fxsave64 [rsi]",
        "pop rax",
        "mov rcx, rsp",
        "lea rsp, [rsi + {end}]",
        "push rcx",
        "pushfq",
        "push rax",
        ".irp r, r15,r14,r13,r12,rbp,rbx",
        r"push \r",
        ".endr",
        "jmp rdx",
        end = const size_of::<Saved>(),
    )
}

/// Loads a task and unmasks.
#[unsafe(naked)]
unsafe extern "C" fn resume(next: *const Saved) -> ! {
    naked_asm!(
        "fxrstor64 [rdi]",
        "lea rsp, [rdi + {general}]",
        general!(pop),
        "uiret",
        general = const GENERAL,
    )
}

/// Where user interrupts arrive. It saves the task straight to its own place, so that a switch
/// copies nothing.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn enter<S: Scheduler>() {
    /// The CPU's frame: the vector, RIP, RFLAGS and RSP.
    static FRAME: AtomicPtr<u64> = AtomicPtr::new(ptr::null_mut());
    naked_asm!(
        "mov [rip + {frame}], rsp",
        "mov rsp, [rip + {current}]",
        "fxsave64 [rsp]",
        "add rsp, {rip}",
        general!(push),
        "mov rbx, [rip + {frame}]",
        "movups xmm0, [rbx + 8]",
        "movups [rsp + {rip} - {general}], xmm0",
        "mov rax, [rbx + 24]",
        "mov [rsp + {rip} - {general} + 16], rax",
        "mov rsp, rbx",
        "mov edi, [rsp]",
        "ldmxcsr [rip + {mxcsr}]",
        "cld",
        "call {dispatch}",
        "mov rdi, [rip + {current}]",
        "jmp {resume}",
        frame = sym FRAME,
        current = sym CURRENT,
        general = const GENERAL,
        rip = const RIP,
        mxcsr = sym DEFAULT_MXCSR,
        dispatch = sym dispatch::<S>,
        resume = sym resume,
    )
}

unsafe extern "C" fn dispatch<S: Scheduler>(line: usize) {
    // SAFETY: this is the interrupt, which is a critical section, and which resumes `CURRENT`.
    unsafe {
        if line == TICK_LINE.into() {
            core_timer::post_next_tick();
        } else {
            S::aside(|| routes::follow(line));
        }
        preempt::<S>();
    }
}

/// # Safety
///
/// The caller must be in a critical section, have saved the running task, and resume [`CURRENT`].
#[inline(always)]
pub(super) unsafe fn preempt<S: Scheduler>() {
    // SAFETY: the caller says so.
    if let Some(next) = unsafe { S::preempt() } {
        CURRENT.store(next.0.get(), Relaxed);
    }
}

pub(super) fn digest() -> u64 {
    // SAFETY: the interrupt has saved them, and nothing writes them until it ends.
    let saved = unsafe { &*CURRENT.load(Relaxed) };
    let mix = |digest: u64, word: &u64| digest.rotate_left(7) ^ word;
    saved.general.iter().fold(saved.rip, mix)
}
