//! The addresses at which the CPU delivers user interrupts.
//!
//! `uicom_enter` saves what a call may change, as an [`EntryPoint`](uintr_caps::EntryPoint) does, but calls the line's route
//! itself, which spares a function on the way to a handler. The IPC buffer is saved by whatever
//! uses it.
//!
//! While no handler is installed, most interrupts find the main thread waiting. It waits inside a
//! function call, which may change any register that an interrupt would have to save, so the entry
//! point for that case saves none, and needs no FXSAVE.

use uintr_caps::Depth;

use super::routes;
use crate::sys::root::{boot, state};

/// The entry point that the domain now needs.
pub(super) fn address() -> u64 {
    match (state::scheduler(), state::has_handlers()) {
        (Some(scheduler), _) => scheduler.entry as *const () as u64,
        (None, true) => uicom_enter as *const () as u64,
        (None, false) => uicom_enter_while_waiting as *const () as u64,
    }
}

unsafe extern "C" {
    fn uicom_enter();
    fn uicom_enter_while_waiting();

    /// Lets interrupts in. The thread must be masked, and in no handler or critical section.
    #[link_name = "uicom_unmask"]
    pub(crate) fn unmask();

    /// The same, and then pauses until the tick `end` or an interrupt. It needs WAITPKG.
    ///
    /// An interrupt just before TPAUSE would not shorten it. A caller that looks for work while
    /// masked leaves one place for such an interrupt to land, and from there the pause is skipped.
    #[link_name = "uicom_unmask_and_pause"]
    pub(crate) fn unmask_and_pause(end: u64);
}

core::arch::global_asm!(
    r#"
    .pushsection .text.uicom_entry, "ax", @progbits
    .irp name, uicom_unmask, uicom_unmask_and_pause, uicom_enter, uicom_enter_while_waiting
    .global \name
    .type \name, @function
    .endr

    // The host, where this never runs, cannot link an absolute address.
    .macro call_route
    .if {on_sel4}
        call [{routes} + 8 * rdi]
    .endif
    .endm

    uicom_unmask:
        stui
    .Lunmasked:
        ret
    .size uicom_unmask, . - uicom_unmask

    uicom_unmask_and_pause:
        mov eax, edi
        mov rdx, rdi
        shr rdx, 32
        mov ecx, {depth}
        stui
    .Lbefore_pause:
        tpause ecx
    .Lafter_pause:
        ret
    .size uicom_unmask_and_pause, . - uicom_unmask_and_pause

        // The CPU has pushed RSP, RFLAGS, RIP and the vector, which leaves the stack aligned.
    uicom_enter_while_waiting:
        push rdi
        lea rdi, [rip + .Lunmasked]
        cmp rdi, [rsp + 16]
        jne 3f
    2:  pop rdi
        mov edi, [rsp]
        call_route
        add rsp, 8
        uiret
    3:  lea rdi, [rip + .Lafter_pause]
        cmp rdi, [rsp + 16]
        je 2b
        lea rdi, [rip + .Lbefore_pause]
        cmp rdi, [rsp + 16]
        pop rdi
        jne uicom_enter
        lea rdi, [rip + .Lafter_pause]
        mov [rsp + 8], rdi
        push rdi
        jmp 2b
    .size uicom_enter_while_waiting, . - uicom_enter_while_waiting

        // Interrupts do not nest, so what would need the stack realigned has a place of its own.
    uicom_enter:
        .irp register, rax,rcx,rdx,rsi,rdi,r8,r9,r10
        push \register
        .endr
        mov [rip + .Lsaved_r11], r11
        mov edi, [rsp + 8 * 8]
        fxsave64 [rip + .Lsaved_fpu]
        ldmxcsr [rip + .Ldefault_mxcsr]
        cld
        call_route
        fxrstor64 [rip + .Lsaved_fpu]
        mov r11, [rip + .Lsaved_r11]
        .irp register, r10,r9,r8,rdi,rsi,rdx,rcx,rax
        pop \register
        .endr
        add rsp, 8
        uiret
    .size uicom_enter, . - uicom_enter

    .Ldefault_mxcsr:
        .long 0x1f80
    .purgem call_route
    .popsection

    .pushsection .bss.uicom_entry, "aw", @nobits
    .balign 16
    .Lsaved_fpu:
        .zero 512
    .Lsaved_r11:
        .zero 8
    .popsection
    "#,
    depth = const Depth::Light as u32,
    routes = sym routes::ROUTES,
    on_sel4 = const cfg!(uicom_sel4) as u8,
);

/// Where the CPU puts the vector, in words from the top of the handler's stack.
const VECTOR_WORD: usize = 3;
/// What the CPU pushes, then the first registers that an entry point saves, if it saves any.
const FRAME_WORDS: usize = 12;

#[inline(always)]
fn frame_word(index: usize) -> u64 {
    let word = boot::record().handler_stack.end() - 8 * (index as u64 + 1);
    let value;
    // SAFETY: it is on the handler's stack, which is mapped.
    unsafe {
        core::arch::asm!(
            "mov {}, [{}]", lateout(reg) value, in(reg) word,
            options(nostack, preserves_flags, readonly),
        );
    }
    value
}

/// In the interrupt, its line.
#[inline(always)]
pub(super) fn line() -> usize {
    frame_word(VECTOR_WORD) as usize % 64
}

/// In the interrupt, and while a handler is installed, a digest of the interrupted registers.
pub(super) fn digest() -> u64 {
    if let Some(scheduler) = state::scheduler() {
        return (scheduler.digest)();
    }
    let words = (0..FRAME_WORDS).filter(|&word| word != VECTOR_WORD);
    words.fold(0, |digest, word| digest.rotate_left(7) ^ frame_word(word))
}
