//! What uicom's kernel adds to an end of a connection: user interrupts, and a watch for floods.

use uicom::platform::Parts;
use uicom_plan::boot::Uintr;
use uicom_plan::protocol::{Doorbell, End, Refusal};

use super::address::Address;
pub(crate) use super::delivery::flood::{forget, peer_has_left, watch};
use super::delivery::{self, interrupt};
use super::{boot, state};

/// A task that spins holds up the others, so it does so for about as long as two switches and the
/// interrupt between them would take.
const SPINS_OF_A_TASK: u32 = 32;

/// Gets the domain ready for the doorbells of `end`, and completes its parts.
pub(crate) fn prepare(end: &End, parts: &mut Parts) -> Result<(), Refusal> {
    let record = boot::record();
    let by_interrupt = match end.incoming {
        Doorbell::Auto => record.uintr != Uintr::Absent && end.peer.cpu != record.cpu,
        Doorbell::Uintr | Doorbell::OsseUintr => true,
        Doorbell::Frame | Doorbell::Notification | Doorbell::Endpoint => false,
    };
    if by_interrupt || end.uipi_index.is_some() {
        interrupt::install()?;
    }
    if !by_interrupt && end.incoming != Doorbell::Frame {
        delivery::expect_notifications();
    }
    parts.link = Address::of(end).into();
    if state::scheduler().is_some() {
        parts.spins = parts.spins.min(SPINS_OF_A_TASK);
    }
    Ok(())
}
