//! The boot record, from anywhere in the program.

use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use uicom_plan::boot::{Activity, BootRecord};
use uintr_caps::Waitpkg;

static RECORD: AtomicPtr<BootRecord> = AtomicPtr::new(ptr::null_mut());

/// Each thread calls this before anything else.
#[cfg(uicom_sel4)]
pub(crate) fn init(record: &'static BootRecord) {
    RECORD.store(ptr::from_ref(record).cast_mut(), Relaxed);
}

#[inline(always)]
pub(crate) fn record() -> &'static BootRecord {
    let record = RECORD.load(Relaxed);
    #[cfg(not(uicom_sel4))]
    assert!(!record.is_null(), "this works only on seL4");
    // SAFETY: on seL4 no code runs before `init`, which stored a `'static` reference.
    unsafe { &*record }
}

/// The instructions that pause the core, if it has them.
#[inline]
pub(crate) fn waitpkg() -> Option<Waitpkg> {
    // SAFETY: the root has asked the CPU.
    record().waitpkg.then(|| unsafe { Waitpkg::assume() })
}

/// Where the domain tells the root what it waits for.
#[inline(always)]
pub(crate) fn activity() -> &'static Activity {
    // SAFETY: the root maps one there for the domain's whole life.
    unsafe { &*(record().activity as *const Activity) }
}
