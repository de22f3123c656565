//! The boot record, from anywhere in the program.

use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use uicom_plan::boot::{Activity, BootRecord};
#[cfg(not(uicom_microkit))]
use uintr_caps::Waitpkg;

static RECORD: AtomicPtr<BootRecord> = AtomicPtr::new(ptr::null_mut());

/// Each thread calls this before anything else.
pub(crate) fn init(record: *const BootRecord) {
    RECORD.store(record.cast_mut(), Relaxed);
}

/// Where it starts. On Microkit more follows it.
#[cfg(uicom_microkit)]
#[inline(always)]
pub(crate) fn address() -> *const BootRecord {
    RECORD.load(Relaxed)
}

#[inline(always)]
pub(crate) fn record() -> &'static BootRecord {
    let record = RECORD.load(Relaxed);
    #[cfg(not(any(uicom_sel4, uicom_microkit)))]
    assert!(
        !record.is_null(),
        "this needs seL4, and the platform is Linux"
    );
    // SAFETY: on seL4 no code runs before `init`, which was given one that lasts for ever.
    unsafe { &*record }
}

/// The instructions that pause the core, if it has them.
#[cfg(not(uicom_microkit))]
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
