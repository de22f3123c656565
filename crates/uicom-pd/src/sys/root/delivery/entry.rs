//! The addresses at which the CPU delivers user interrupts.
//!
//! `uicom_enter` saves what a call may change, as an [`EntryPoint`](uintr_caps::EntryPoint) does,
//! but calls the line's route itself, which spares a function on the way to a handler. The IPC buffer
//! is saved by whatever uses it.
//!
//! FXSAVE and FXRSTOR take a real core several times as long as moving the XMM registers does. So it
//! uses them only if the interrupted code has used the x87 or MMX registers, as C or assembly may.
//! The status word tells; see [`X87_UNUSED`].
//!
//! While no handler is installed, an interrupt is usually only recorded and counted. The entry point
//! for that case does so in assembly, which needs three registers where Rust might use any.

use uicom::platform::Bells;
use uintr_caps::Depth;

use super::{review, routes};
use crate::sys::root::{boot, counters, state};

/// An x87 status word that the ABI allows beside an empty stack, and that no computation leaves.
///
/// It has all four condition codes set, TOP at 7, and the stack-fault flag without an exception.
/// Every push clears C1, so even a full stack shows. Rounding sets C1 only with a sticky flag, and
/// clearing those clears the stack fault too. MMX sets TOP to 0.
const X87_UNUSED: u16 = 0x7f40;
/// The status word's flags of exceptions, which C code can ask for.
const X87_EXCEPTIONS: u16 = 0x3f;

/// Marks the x87 registers as unused, which between two calls they are.
pub(super) fn mark_x87_unused() {
    let mut environment = [0_u32; 7];
    let pointer = environment.as_mut_ptr();
    // SAFETY: it is as large as the environment. FNSTENV masks exceptions, which FLDENV undoes, and
    // only the status word changes, in bits that no caller may rely on.
    unsafe {
        core::arch::asm!("fnstenv [{}]", in(reg) pointer, options(nostack, preserves_flags));
        let status = pointer.add(1);
        if *status & u32::from(X87_EXCEPTIONS) == 0 {
            *status = X87_UNUSED.into();
        }
        core::arch::asm!("fldenv [{}]", in(reg) pointer, options(nostack));
    }
}

/// The entry point that the domain now needs.
pub(super) fn address() -> u64 {
    match (state::scheduler(), state::has_handlers()) {
        (Some(scheduler), _) => scheduler.entry as *const () as u64,
        (None, true) => uicom_enter as *const () as u64,
        (None, false) => uicom_enter_without_handlers as *const () as u64,
    }
}

unsafe extern "C" {
    fn uicom_enter();
    fn uicom_enter_without_handlers();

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
    .irp name, uicom_unmask, uicom_unmask_and_pause, uicom_enter, uicom_enter_without_handlers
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
    uicom_enter_without_handlers:
        push rax
        push rcx
        push rdi
        lea rax, [rip + .Lbefore_pause]
        cmp rax, [rsp + 32]
        jne 2f
        lea rax, [rip + .Lafter_pause]
        mov [rsp + 32], rax
    2:  mov edi, [rsp + 24]
    .if {on_sel4}
        // What `routes::record` does, if that is the route and no review is due.
        cmp qword ptr [{routes} + 8 * rdi], offset {record}
        jne 3f
        mov rax, [{interrupts} + 8 * rdi]
        inc rax
        test [rip + {review_mask}], al
        jz 3f
        mov [{interrupts} + 8 * rdi], rax
        mov eax, 1
        lock xadd [rip + {bells} + {count}], eax
        inc eax
        mov ecx, eax
        and ecx, {log_len} - 1
        shl eax, {line_bits}
        or eax, edi
        mov [{bells} + {log} + 4 * rcx], eax
    .endif
        pop rdi
        pop rcx
        pop rax
        add rsp, 8
        uiret
    3:  pop rdi
        pop rcx
        pop rax
        jmp uicom_enter
    .size uicom_enter_without_handlers, . - uicom_enter_without_handlers

        // Interrupts do not nest, so what would need the stack realigned has a place of its own.
    uicom_enter:
        .irp register, rax,rcx,rdx,rsi,rdi,r8,r9,r10
        push \register
        .endr
        mov [rip + .Lsaved_r11], r11
        mov edi, [rsp + 8 * 8]
        cld
        fnstsw ax
        cmp ax, {x87_unused}
        jne .Lsave_x87_too
        fnstcw [rip + .Lunused_x87]
        stmxcsr [rip + .Lsaved_mxcsr]
        ldmxcsr [rip + .Ldefault_mxcsr]
        .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
        movaps [rip + .Lsaved_fpu + 16 * \n], xmm\n
        .endr
        call_route
        .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
        movaps xmm\n, [rip + .Lsaved_fpu + 16 * \n]
        .endr
        ldmxcsr [rip + .Lsaved_mxcsr]
        fnstsw ax
        cmp ax, {x87_unused}
        jne .Lhandler_used_x87
    .Lleave:
        mov r11, [rip + .Lsaved_r11]
        .irp register, r10,r9,r8,rdi,rsi,rdx,rcx,rax
        pop \register
        .endr
        add rsp, 8
        uiret
    .Lhandler_used_x87:
        fninit
        fldenv [rip + .Lunused_x87]
        jmp .Lleave
    .Lsave_x87_too:
        fxsave64 [rip + .Lsaved_fpu]
        fninit
        ldmxcsr [rip + .Ldefault_mxcsr]
        call_route
        fxrstor64 [rip + .Lsaved_fpu]
        jmp .Lleave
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
    .Lsaved_mxcsr:
        .zero 4
    .popsection

    // As FLDENV takes it: the interrupted control word, the status word, and every register empty.
    .pushsection .data.uicom_entry, "aw", @progbits
    .balign 4
    .Lunused_x87:
        .long 0, {x87_unused}, 0xffff, 0, 0, 0, 0
    .popsection
    "#,
    depth = const Depth::Light as u32,
    x87_unused = const X87_UNUSED,
    routes = sym routes::ROUTES,
    record = sym routes::record,
    interrupts = sym counters::INTERRUPTS,
    review_mask = sym review::REVIEW_MASK,
    bells = sym state::BELLS,
    count = const Bells::LAYOUT.count,
    log = const Bells::LAYOUT.log,
    log_len = const Bells::LAYOUT.log_len,
    line_bits = const Bells::LAYOUT.line_bits,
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
