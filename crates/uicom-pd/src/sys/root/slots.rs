//! The capabilities that every protection domain has.

use sel4_abi::cap::{Endpoint, IrqHandler, Notification};
use sel4_abi::{CPtr, Cap};
use uicom_plan::boot::slot;

pub(crate) const WAKE: Notification = named(slot::WAKE);
pub(crate) const PARK: Notification = named(slot::PARK);
pub(crate) const STANDBY: Notification = named(slot::STANDBY);
pub(crate) const REST: Notification = named(slot::REST);
pub(crate) const LOG: Notification = named(slot::LOG);
pub(crate) const DOORBELL: Endpoint = named(slot::DOORBELL);
pub(crate) const CALLS: Endpoint = named(slot::CALLS);
pub(crate) const UINTR_IRQ: IrqHandler = named(slot::UINTR_IRQ);

/// The capability in a slot that the root task has filled.
#[inline(always)]
pub(crate) const fn named<T>(slot: CPtr) -> Cap<T> {
    // SAFETY: no capability leaves this crate. A domain has none to its threads or its address
    // space, and the requests that change those are made in `root`.
    unsafe { Cap::from_bits(slot) }
}
