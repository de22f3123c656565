//! The functions that a program lists in its ELF file, to run before and after `main`.

use core::ffi::{c_char, c_int};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::{ptr, slice};

/// It gets C's `argc`, `argv` and `envp`, as on Linux. The calling convention lets it ignore them.
type Function = unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char);
/// Where inputs are aligned further than a pointer is, the linker leaves zeros between them.
type Entry = Option<Function>;

// The linker defines these around each table, having sorted it by priority.
unsafe extern "C" {
    static __preinit_array_start: [Entry; 0];
    static __preinit_array_end: [Entry; 0];
    static __init_array_start: [Entry; 0];
    static __init_array_end: [Entry; 0];
    static __fini_array_start: [Entry; 0];
    static __fini_array_end: [Entry; 0];
}

/// Runs `.preinit_array` and then `.init_array`, the first time that it is called.
pub(super) fn construct() {
    static BEGUN: AtomicBool = AtomicBool::new(false);

    if BEGUN.swap(true, Relaxed) {
        return;
    }
    // SAFETY: each pair is a table's, and whoever listed a function there meant it to run now.
    unsafe {
        let early = table(
            &raw const __preinit_array_start,
            &raw const __preinit_array_end,
        );
        let usual = table(&raw const __init_array_start, &raw const __init_array_end);
        call(early.iter().chain(usual));
    }
}

/// Runs `.fini_array` from its end, the first time that it is called. The domain must then end.
pub(super) fn destruct() {
    static BEGUN: AtomicBool = AtomicBool::new(false);

    if BEGUN.swap(true, Relaxed) {
        return;
    }
    // SAFETY: as in `construct`.
    unsafe {
        call(
            table(&raw const __fini_array_start, &raw const __fini_array_end)
                .iter()
                .rev(),
        )
    }
}

/// # Safety
///
/// The two are the bounds of one table.
unsafe fn table(start: *const [Entry; 0], end: *const [Entry; 0]) -> &'static [Entry] {
    // To the compiler the two are separate, empty objects, so only their addresses are used.
    match (end.addr() - start.addr()) / size_of::<Entry>() {
        // The bounds of a table that does not exist may be null or unaligned.
        0 => &[],
        // SAFETY: the table is part of the program, and nothing writes to it.
        len => unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(start.addr()), len) },
    }
}

/// # Safety
///
/// It is time for each of the functions to run.
unsafe fn call(entries: impl Iterator<Item = &'static Entry>) {
    /// An empty list, which a function may keep.
    static NONE: Option<&c_char> = None;
    let none = ptr::from_ref(&NONE).cast();
    for function in entries.flatten() {
        // SAFETY: the caller's promise.
        unsafe { function(0, none, none) };
    }
}
