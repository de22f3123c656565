//! What Microkit adds to an end of a connection.

use core::cell::Cell;

use uicom::platform::{Link, Meter, Parts};
use uicom_plan::boot::MAX_CONNECTIONS;
use uicom_plan::microkit::slot;
use uicom_plan::protocol::{End, Refusal};

use super::boot;

/// The meter of each open end, by id.
static METERS: Meters = Meters([const { Cell::new(None) }; _]);
static OPENED: super::state::Count = super::state::Count::new();

struct Meters([Cell<Option<Meter>>; MAX_CONNECTIONS as usize]);

// SAFETY: the domain has one thread.
unsafe impl Sync for Meters {}

/// Completes the parts of `end`. Its link holds the id of the channel to its peer, and its own id.
pub(crate) fn prepare(end: &End, parts: &mut Parts) -> Result<(), Refusal> {
    // SAFETY: it is mapped for this end alone. The supervisor does not map it, so it holds what an
    // earlier connection left.
    unsafe { (end.private.start as *mut u8).write_bytes(0, parts.geometry.private_size()) };
    let channel = end.notification.wrapping_sub(slot::notification(0)) % 64;
    parts.link = Link(channel, end.id.into());
    // An end that never spins signals and sleeps in one system call. That pays only if the peer
    // needs the core. Any other would start later, since the kernel wakes it last, and one that
    // outranks us has answered before we would sleep.
    if super::state::record().waiting_peers >> channel & 1 == 0 {
        parts.spins = parts.spins.max(1);
    }
    Ok(())
}

/// # Safety
///
/// [`forget`] must be called before the connection is closed.
pub(crate) unsafe fn watch(id: u16, _line: u8, meter: Meter) {
    METERS.0[usize::from(id)].set(Some(meter));
    OPENED.bump();
}

pub(crate) fn forget(id: u16) {
    METERS.0[usize::from(id)].set(None);
}

/// Whether the peer of the connection with this id says that it has left.
pub(crate) fn peer_has_left(id: u16) -> bool {
    // SAFETY: a connection is forgotten before it is closed.
    (METERS.0[usize::from(id)].get()).is_some_and(|meter| unsafe { meter.peer_has_left() })
}

/// A number that changes whenever a connection is made or carries anything.
pub(super) fn traffic() -> u64 {
    let meters = METERS.0[..boot::record().connection_ids.into()].iter();
    // SAFETY: as in `peer_has_left`.
    let readings = meters
        .filter_map(Cell::get)
        .map(|meter| unsafe { meter.read() });
    readings.fold(OPENED.get() << 32, |sum, it| sum.wrapping_add(it.into()))
}
