//! Copying by unaligned moves.
//!
//! Each access to shared memory is an instruction in `asm!`, which the compiler can neither repeat
//! nor drop. To Rust it is a relaxed atomic access to each of its bytes, so a peer's write is no
//! data race. The private side is ordinary Rust, so a small value can stay in registers.
//!
//! A length that is no power of two is covered by moves that overlap, in place of a loop.

use core::arch::x86_64::{__m128i, _mm_movemask_epi8, _mm_or_si128};
use core::arch::{asm, naked_asm};

use super::{BIAS, NOT_ASCII, Start};

/// Up to this many bytes are copied inline.
const SHORT: usize = 32;
/// From this many bytes, `rep movsb` has made up for being slow to start.
const STRING_FROM: usize = 1024;

/// The address of byte `at`, less [`BIAS`].
#[inline(always)]
fn biased(words: Start, at: usize) -> *mut u8 {
    words.0.cast_mut().wrapping_add(at)
}

/// Reads so many bytes at a [`biased`] address, plus a constant, plus perhaps an index.
macro_rules! get {
    (1, $($place:tt)*) => { get!(@ "movzx {0:e}, byte ptr", reg, u64, $($place)*) };
    (2, $($place:tt)*) => { get!(@ "movzx {0:e}, word ptr", reg, u64, $($place)*) };
    (4, $($place:tt)*) => { get!(@ "mov {0:e},", reg, u64, $($place)*) };
    (8, $($place:tt)*) => { get!(@ "mov {0},", reg, u64, $($place)*) };
    (16, $($place:tt)*) => { get!(@ "movups {0},", xmm_reg, __m128i, $($place)*) };
    (@ $move:literal, $class:ident, $type:ty, $base:expr, $offset:expr $(, $index:expr)?) => {{
        let value: $type;
        asm!(
            concat!($move, " [{1} + {2}", $(indexed!($index),)? "]"),
            lateout($class) value, in(reg) $base, const $offset, $(in(reg) $index,)?
            options(nostack, readonly, preserves_flags),
        );
        value
    }};
}

/// Writes a value, to a place that is given as for `get`.
macro_rules! put {
    (1, $($rest:tt)*) => { put!(@ "mov", "{0:l}", reg, $($rest)*) };
    (2, $($rest:tt)*) => { put!(@ "mov", "{0:x}", reg, $($rest)*) };
    (4, $($rest:tt)*) => { put!(@ "mov", "{0:e}", reg, $($rest)*) };
    (8, $($rest:tt)*) => { put!(@ "mov", "{0}", reg, $($rest)*) };
    (16, $($rest:tt)*) => { put!(@ "movups", "{0}", xmm_reg, $($rest)*) };
    (@ $move:literal, $source:literal, $class:ident, $value:expr, $base:expr, $offset:expr $(, $index:expr)?) => {
        asm!(
            concat!($move, " [{1} + {2}", $(indexed!($index),)? "], ", $source),
            in($class) $value, in(reg) $base, const $offset, $(in(reg) $index,)?
            options(nostack, preserves_flags),
        )
    };
}

macro_rules! indexed {
    ($index:expr) => {
        " + {3}"
    };
}

/// Expands `$step!(OFFSET)` for moves of 16 bytes that cover a `$type` of from 16 to 256.
macro_rules! cover {
    ($type:ty, $step:ident) => {
        cover!($type, $step, 0 16 32 48 64 80 96 112 128 144 160 176 192 208 224)
    };
    ($type:ty, $step:ident, $($offset:literal)*) => {{
        $(if const { $offset + 16 < size_of::<$type>() } {
            $step!($offset);
        })*
        $step!(size_of::<$type>().saturating_sub(16));
    }};
}

/// # Safety
///
/// See [the parent module](super).
#[inline(always)]
pub(crate) unsafe fn load(words: Start, at: usize, size: usize) -> u64 {
    let from = biased(words, at);
    // SAFETY: the caller says that the bytes are there, and a narrow move clears the upper bits.
    unsafe {
        let value = match size {
            1 => get!(1, from, BIAS),
            2 => get!(2, from, BIAS),
            4 => get!(4, from, BIAS),
            8 => get!(8, from, BIAS),
            _ => unreachable!(),
        };
        core::hint::assert_unchecked(value <= u64::MAX >> (64 - 8 * size));
        value
    }
}

/// # Safety
///
/// See [the parent module](super).
#[inline(always)]
pub(crate) unsafe fn store(words: Start, at: usize, size: usize, value: u64) {
    let to = biased(words, at);
    // SAFETY: the caller says that the bytes are there, and atomics may be written through `&`.
    unsafe {
        match size {
            1 => put!(1, value as u32, to, BIAS),
            2 => put!(2, value as u16, to, BIAS),
            4 => put!(4, value as u32, to, BIAS),
            8 => put!(8, value, to, BIAS),
            _ => unreachable!(),
        }
    }
}

/// Says true only if every byte is ASCII. A caller that ignores that does not pay for it.
///
/// # Safety
///
/// See [the parent module](super). `to` must have room for `len` bytes.
#[inline(always)]
pub(crate) unsafe fn read(words: Start, at: usize, to: *mut u8, len: usize) -> bool {
    let from = biased(words, at);
    macro_rules! both_ends {
        ($size:tt, $type:ty) => {{
            let (head, tail) = (get!($size, from, BIAS), get!($size, from, BIAS - $size, len));
            to.cast::<$type>().write_unaligned(head as $type);
            (to.add(len - $size).cast::<$type>()).write_unaligned(tail as $type);
            (head, tail)
        }};
    }
    // SAFETY: every move lies within the `len` bytes, on both sides. A byte that two of them read
    // may differ between them, and whichever is kept has been looked at.
    unsafe {
        let (head, tail) = if len > 16 {
            if len > SHORT {
                long(from.wrapping_add(BIAS), to, len);
                return false;
            }
            let (head, tail) = both_ends!(16, __m128i);
            return _mm_movemask_epi8(_mm_or_si128(head, tail)) == 0;
        } else if len >= 8 {
            both_ends!(8, u64)
        } else if len >= 4 {
            both_ends!(4, u32)
        } else if len >= 2 {
            both_ends!(2, u16)
        } else if len == 1 {
            let byte = get!(1, from, BIAS);
            to.write(byte as u8);
            (byte, 0)
        } else {
            (0, 0)
        };
        (head | tail) & NOT_ASCII == 0
    }
}

/// # Safety
///
/// See [the parent module](super). `from` must hold `len` bytes.
#[inline(always)]
pub(crate) unsafe fn write(words: Start, at: usize, from: *const u8, len: usize) {
    let to = biased(words, at);
    macro_rules! both_ends {
        ($size:tt, $type:ty) => {{
            let head = from.cast::<$type>().read_unaligned();
            let tail = from.add(len - $size).cast::<$type>().read_unaligned();
            put!($size, tail, to, BIAS - $size, len);
            put!($size, head, to, BIAS);
        }};
    }
    // SAFETY: every move lies within the `len` bytes, on both sides.
    unsafe {
        if len > 16 {
            match len > SHORT {
                true => long(from, to.wrapping_add(BIAS), len),
                false => both_ends!(16, __m128i),
            }
        } else if len >= 8 {
            both_ends!(8, u64);
        } else if len >= 4 {
            both_ends!(4, u32);
        } else if len >= 2 {
            both_ends!(2, u16);
        } else if len == 1 {
            store(words, at, 1, from.read().into());
        }
    }
}

/// Like [`read`], with no loop or call for a `T` of up to 256 bytes.
///
/// # Safety
///
/// As for that, with the size of `T`.
#[inline(always)]
pub(crate) unsafe fn read_value<T>(words: Start, at: usize, to: *mut T) {
    let from = biased(words, at);
    macro_rules! step {
        ($offset:expr) => {
            (to.byte_add($offset).cast::<__m128i>()).write_unaligned(get!(16, from, BIAS + $offset))
        };
    }
    // SAFETY: every move lies within the `T`, on both sides.
    unsafe {
        if const { matches!(size_of::<T>(), 16..=256) } {
            cover!(T, step);
        } else {
            read(words, at, to.cast(), size_of::<T>());
        }
    }
}

/// Like [`write()`], with no loop or call for a `T` of up to 256 bytes.
///
/// # Safety
///
/// As for that, with the size of `T`, which must have no padding.
#[inline(always)]
pub(crate) unsafe fn write_value<T>(words: Start, at: usize, from: *const T) {
    let to = biased(words, at);
    macro_rules! step {
        ($offset:expr) => {
            let value = from.byte_add($offset).cast::<__m128i>().read_unaligned();
            put!(16, value, to, BIAS + $offset)
        };
    }
    // SAFETY: every move lies within the `T`, on both sides.
    unsafe {
        if const { matches!(size_of::<T>(), 16..=256) } {
            cover!(T, step);
        } else {
            write(words, at, from.cast(), size_of::<T>());
        }
    }
}

/// Copies more than [`SHORT`] bytes, either way.
///
/// # Safety
///
/// Both must have `len` bytes, and they must not overlap.
#[inline(always)]
unsafe fn long(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: `long_body` touches those bytes and these registers alone. An ordinary call would
    // make the caller save its registers, on its short paths too.
    unsafe {
        asm!(
            "call {}", sym long_body,
            inout("rsi") from => _, inout("rdi") to => _, inout("rcx") len => _,
            out("xmm0") _, out("xmm1") _,
        );
    }
}

/// # Safety
///
/// Only [`long`] may call it.
#[unsafe(naked)]
unsafe extern "sysv64" fn long_body() {
    macro_rules! move_32 {
        ($offset:literal) => {
            concat!(
                concat!("movups xmm0, [rsi + ", $offset, "]\n"),
                concat!("movups xmm1, [rsi + ", $offset, " + 16]\n"),
                concat!("movups [rdi + ", $offset, "], xmm0\n"),
                concat!("movups [rdi + ", $offset, " + 16], xmm1"),
            )
        };
    }
    // It goes downwards, so that one register is both the index and the count.
    naked_asm!(
        "sub rcx, 64",
        "jbe 3f",
        "cmp rcx, {string_from} - 64",
        "jae 4f",
        "2:",
        move_32!("rcx + 32"),
        move_32!("rcx"),
        "sub rcx, 64",
        "ja 2b",
        move_32!("32"),
        move_32!("0"),
        "ret",
        "3:",
        move_32!("rcx + 32"),
        move_32!("0"),
        "ret",
        "4:",
        "add rcx, 64",
        "rep movsb",
        "ret",
        string_from = const STRING_FROM,
    );
}
