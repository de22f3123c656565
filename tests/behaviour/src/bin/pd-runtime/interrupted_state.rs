//! A handler leaves no trace on the code that it interrupts.

use core::arch::asm;
use core::hint::{black_box, spin_loop};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use behaviour::role;
use sel4_abi::cap::Notification;
use sel4_abi::ipc_buffer;
use uicom::{Arm, Source};
use uicom_pd::{Pd, internal};
use uicom_plan::boot::slot;

use crate::{Outcome, peer};

behaviour::tests! {
    registers_flags_and_the_red_zone_survive_a_storm,
    they_survive_with_no_handler_too,
    every_use_of_the_fpu_survives_a_storm,
    the_ipc_buffer_survives_a_storm,
    an_interrupt_after_a_system_call_gets_its_own_aligned_stack,
}

/// How many more times the handler must run.
static LEFT: AtomicU64 = AtomicU64::new(0);
/// How many more times [`hold`] looks at that.
static LOOKS: AtomicU64 = AtomicU64::new(0);

fn under_storm<R>(
    pd: Pd,
    runs: u64,
    mut handler: impl FnMut() + Send,
    body: impl FnOnce() -> R,
) -> Result<R, uicom_pd::Error> {
    LEFT.store(0, Relaxed);
    let mut handler = peer(pd, "far", role::STORM)?.on_signal(|_| {
        if LEFT.load(Relaxed) > 0 {
            handler();
            LEFT.fetch_sub(1, Relaxed);
        }
    });
    Ok(pd.with_handler(&mut handler, |_| {
        LEFT.store(runs, Relaxed);
        body()
    })?)
}

#[derive(Clone, Debug, PartialEq)]
#[repr(C)]
struct State {
    /// All but RSP and RCX.
    general: [u64; 14],
    sse: [u64; 32],
    red_zone: [u64; 16],
    flags: u64,
    mxcsr: u64,
    x87: u64,
}

/// CF, PF, AF, ZF, SF, DF and OF.
const FLAGS: u64 = 0xcd5;
const DIRECTION_FLAG: u64 = 0x400;
const DEFAULT_MXCSR: u32 = 0x1f80;

fn patterned(flags: u64) -> State {
    let pattern = |index: usize| 0x9e37_79b9_7f4a_7c15_u64.wrapping_mul(index as u64 + 1);
    State {
        general: core::array::from_fn(pattern),
        sse: core::array::from_fn(|index| pattern(100 + index)),
        red_zone: core::array::from_fn(|index| pattern(200 + index)),
        flags,
        // Rounds towards zero.
        mxcsr: 0x7f80,
        x87: 1.5_f64.to_bits(),
    }
}

fn registers_flags_and_the_red_zone_survive_a_storm(pd: Pd) -> Outcome {
    for flags in [FLAGS, 0] {
        let mut found = patterned(flags);
        under_storm(pd, 300, clobber, || hold(&mut found, u64::MAX))?;
        found.flags &= FLAGS;
        assert_eq!(found, patterned(flags));
    }
    Ok(())
}

/// A user interrupt then has an entry point of its own. One in 256 takes the long way from there.
fn they_survive_with_no_handler_too(pd: Pd) -> Outcome {
    let mut storm = peer(pd, "far", role::STORM)?;
    storm.arm(Arm::Always);
    let before = pd.counters();
    LEFT.store(1, Relaxed);
    while pd.has_uintr() && (pd.counters() - before).received.user_interrupts < 600 {
        let mut found = patterned(FLAGS);
        // Signals that are not taken stop ringing.
        storm.poll()?;
        hold(&mut found, 2_000);
        found.flags &= FLAGS;
        assert_eq!(found, patterned(FLAGS));
    }
    Ok(())
}

/// Loads `state` into the CPU, waits for the storm to pass, and stores back what is there.
fn hold(state: &mut State, looks: u64) {
    static STATE: AtomicU64 = AtomicU64::new(0);
    LOOKS.store(looks, Relaxed);
    STATE.store(&raw mut *state as u64, Relaxed);
    // SAFETY: it saves the registers that it cannot name as clobbered, and restores MXCSR, the x87
    // stack and the direction flag. The offsets are those of `State`.
    unsafe {
        asm!(
            "push rbx",
            "push rbp",
            "mov rcx, [rip + {state}]",
            "push qword ptr [rcx + 496]",
            "popfq",
            "ldmxcsr [rcx + 504]",
            "fld qword ptr [rcx + 512]",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
            r"movups xmm\n, [rcx + 112 + 16 * \n]",
            r"mov rax, [rcx + 368 + 8 * \n]",
            r"mov [rsp - 128 + 8 * \n], rax",
            ".endr",
            ".irp register, rax,rbx,rdx,rsi,rdi,rbp,r8,r9,r10,r11,r12,r13,r14,r15",
            r"mov \register, [rcx]",
            "lea rcx, [rcx + 8]",
            ".endr",

            // None of these changes a flag.
            "2:",
            "pause",
            "mov rcx, [rip + {left}]",
            "jrcxz 3f",
            "mov rcx, [rip + {looks}]",
            "jrcxz 3f",
            "lea rcx, [rcx - 1]",
            "mov [rip + {looks}], rcx",
            "jmp 2b",
            "3:",

            "mov rcx, [rip + {state}]",
            ".irp register, rax,rbx,rdx,rsi,rdi,rbp,r8,r9,r10,r11,r12,r13,r14,r15",
            r"mov [rcx], \register",
            "lea rcx, [rcx + 8]",
            ".endr",
            "mov rcx, [rip + {state}]",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
            r"movups [rcx + 112 + 16 * \n], xmm\n",
            r"mov rax, [rsp - 128 + 8 * \n]",
            r"mov [rcx + 368 + 8 * \n], rax",
            ".endr",
            "pushfq",
            "pop qword ptr [rcx + 496]",
            "stmxcsr [rcx + 504]",
            "fstp qword ptr [rcx + 512]",
            "cld",
            "push {default_mxcsr}",
            "ldmxcsr [rsp]",
            "pop rax",
            "pop rbp",
            "pop rbx",

            state = sym STATE,
            looks = sym LOOKS,
            left = sym LEFT,
            default_mxcsr = const DEFAULT_MXCSR,
            out("r12") _, out("r13") _, out("r14") _, out("r15") _,
            clobber_abi("C"),
        );
    }
}

/// As FXSAVE lays it out.
#[derive(Clone, Debug, PartialEq)]
#[repr(C, align(16))]
struct Fpu([u64; 64]);

impl Fpu {
    /// Leaves out the last instruction's addresses, and what empty x87 registers hold.
    fn live(mut self) -> Self {
        self.0[0] &= 0xff_ffff_ffff;
        self.0[1..3].fill(0);
        if self.0[0] >> 32 == 0 {
            self.0[4..20].fill(0);
        }
        self
    }
}

/// The entry saves the x87 registers only if their status word shows that they are in use.
fn every_use_of_the_fpu_survives_a_storm(pd: Pd) -> Outcome {
    macro_rules! check {
        ($($instruction:literal),*) => {
            let (mut before, mut after) = (Fpu([0; _]), Fpu([0; _]));
            // SAFETY: it writes only the two images, and leaves the FPU as compiled code expects.
            under_storm(pd, 50, clobber, || unsafe {
                asm!(
                    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
                    r"lea rax, [rdi + \n]",
                    r"movq xmm\n, rax",
                    r"punpcklqdq xmm\n, xmm\n",
                    ".endr",
                    $($instruction,)*
                    "fxsave64 [rdi]",
                    "2: pause",
                    "cmp qword ptr [rip + {left}], 0",
                    "jne 2b",
                    "fxsave64 [rsi]",
                    "fninit",
                    "push {default_mxcsr}",
                    "ldmxcsr [rsp]",
                    "pop rax",
                    left = sym LEFT,
                    default_mxcsr = const DEFAULT_MXCSR,
                    in("rdi") &raw mut before,
                    in("rsi") &raw mut after,
                    clobber_abi("C"),
                );
            })?;
            assert_eq!(after.live(), before.live(), stringify!($($instruction)*));
        };
    }
    check!();
    check!("push 0x7fa0", "ldmxcsr [rsp]", "pop rax");
    check!("push 0xf7f", "fldcw [rsp]", "pop rax");
    check!(".rept 8", "fldpi", ".endr");
    check!("fld1", "fldz", "fcompp");
    check!("movq mm3, rdi");
    Ok(())
}

/// Checks that it starts as compiled code expects, then changes all that a function may.
fn clobber() {
    let (flags, mut mxcsr): (u64, u32);
    mxcsr = 0;
    // SAFETY: it declares what it changes, and leaves the x87 stack empty.
    unsafe {
        asm!(
            "pushfq",
            "pop r12",
            "stmxcsr [rdi]",
            "fninit",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
            r"pcmpeqd xmm\n, xmm\n",
            ".endr",
            ".irp register, rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11,r13,r14,r15",
            r"or \register, -1",
            ".endr",
            in("rdi") &raw mut mxcsr,
            out("r12") flags, out("r13") _, out("r14") _, out("r15") _,
            clobber_abi("C"),
        );
    }
    assert_eq!((flags & DIRECTION_FLAG, mxcsr), (0, DEFAULT_MXCSR));
}

fn the_ipc_buffer_survives_a_storm(pd: Pd) -> Outcome {
    static LOADED: AtomicU64 = AtomicU64::new(0);
    let pattern = |index: usize| !(index as u64);
    let use_the_buffer = || {
        if LOADED.load(Relaxed) == 1 {
            log::info!("a line that is too long to travel in registers alone");
            LOADED.store(2, Relaxed);
        }
    };
    under_storm(pd, u64::MAX, use_the_buffer, || {
        let words = || 0..ipc_buffer::WORDS;
        ipc_buffer::preserving(|| {
            // SAFETY: no invocation is under way.
            words().for_each(|index| unsafe { ipc_buffer::write(index, pattern(index)) });
            LOADED.store(1, Relaxed);
            while LOADED.load(Relaxed) != 2 {
                spin_loop();
            }
            words().for_each(|index| assert_eq!(ipc_buffer::read(index), pattern(index)));
        });
    })
}

fn an_interrupt_after_a_system_call_gets_its_own_aligned_stack(pd: Pd) -> Outcome {
    #[repr(align(16))]
    struct Aligned(#[expect(dead_code, reason = "it gives the type a size")] u8);

    let record = internal::boot_record();
    let stack = match pd.has_uintr() {
        true => record.handler_stack,
        false => record.stacks[1],
    };
    let mut without_stack = 0;
    let check = || {
        let local = Aligned(0);
        let address = black_box(&raw const local) as u64;
        assert!((stack.start..stack.end()).contains(&address));
        assert_eq!(address % 16, 0);
        // SAFETY: it is the top word of this stack, where the CPU puts the interrupted RSP.
        let interrupted = unsafe { ((stack.end() - 8) as *const u64).read_volatile() };
        without_stack += u32::from(interrupted == 0);
    };
    under_storm(pd, 300, check, || {
        while LEFT.load(Relaxed) > 0 {
            sel4_abi::r#yield();
            spin_loop();
            if pd.has_uintr() {
                // Unlike the runtime, we sleep unmasked, so the interrupt that wakes us meets the return.
                // SAFETY: waiting on the domain's own Notification changes no memory or thread.
                unsafe { Notification::from_bits(slot::PARK) }.wait();
            }
        }
    })?;
    // The kernel returns with RSP zero. Unless an interrupt came just then, nothing was tested.
    assert!(without_stack > 0 || !pd.has_uintr());
    Ok(())
}
