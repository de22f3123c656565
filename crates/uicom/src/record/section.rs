//! Having the assembler and the linker put a record in the ELF file.

use core::marker::PhantomData;

use super::format::Record;

pub(super) trait Recorded {
    const RECORD: &'static Record;
}

/// `asm!` of directives alone, for the targets that the tool builds for.
macro_rules! directives {
    ($($all:tt)*) => {
        #[cfg(all(
            not(miri),
            target_endian = "little",
            any(target_os = "linux", target_os = "none"),
            any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64"),
        ))]
        // SAFETY: they assemble to no instruction, and leave the assembler in the section it was in.
        unsafe {
            core::arch::asm!($($all)* options(nomem, nostack, preserves_flags));
        }
    };
}

/// Has the linker keep the record of `R` if it keeps the caller.
#[inline(always)]
pub(super) fn keep<R: Recorded>() {
    directives!(".reloc ., BFD_RELOC_NONE, {}", sym chunk::<R, First>,);
}

/// A number as a type, since a constant parameter cannot yet be computed from another.
trait Index {
    const VALUE: usize;
}

struct First;
struct After<I>(PhantomData<I>);

impl Index for First {
    const VALUE: usize = 0;
}

impl<I: Index> Index for After<I> {
    const VALUE: usize = I::VALUE + 1;
}

/// Owns one chunk of a record, and keeps the owner of the next.
#[cold]
#[inline(never)]
fn chunk<R: Recorded, I: Index>() {
    macro_rules! emit {
        ($($position:literal)*) => {
            directives!(
                // With the flag "o", the linker keeps this piece of the section only with its owner.
                ".pushsection .uicom.interfaces, \"o\", %progbits, {owner}",
                $(concat!(".octa {", $position, "}"),)*
                ".popsection",
                $(const R::RECORD.sixteen(I::VALUE, $position),)*
                owner = sym chunk::<R, I>,
            );
        };
    }
    emit!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    // Chosen in a constant, or the compiler would instantiate chunks without end.
    let next: fn() = const {
        match R::RECORD.has_chunk(I::VALUE + 1) {
            true => chunk::<R, After<I>>,
            false => || (),
        }
    };
    next();
}
