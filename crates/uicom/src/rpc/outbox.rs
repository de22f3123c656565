//! Moving deferred replies and events from a server's shelf to its ring.

use super::events;
use super::method::{OWN_PLACE, Refusal};
use crate::end::End;
use crate::ring::Kind;
use crate::shelf::{self, Place, State};
use crate::wake::Changes;

/// Copies what it can from the shelf to the ring, and says whether it got anywhere.
///
/// What must wait for the client leaves the outbox marked.
#[inline(never)]
pub(super) fn flush(end: &End) -> bool {
    if !has_slot(end) {
        return false;
    }
    let (outbox, shelf) = (&end.common.outbox, &end.common.shelf);
    outbox.take_mark();
    let (first, mut moved) = (end.tx.sent(), false);
    // Replies go first: there is an end to them, and there may be none to events.
    for place in shelf.calls().filter(|&place| is_sendable_reply(end, place)) {
        send(end, place, 0);
        place.set(State::Free);
        moved = true;
    }
    moved |= outbox.events.any_waiting() && events::flush(end);
    let filled = |place: Place<'_>| matches!(place.state(), State::Filled(_));
    if outbox.events.any_waiting() || shelf.calls().any(filled) {
        outbox.mark();
    }
    if end.tx.sent() != first {
        end.announce(Changes::ARRIVAL);
    }
    moved
}

/// Whether [`flush`] would get anywhere.
#[inline(never)]
pub(super) fn can_flush(end: &End) -> bool {
    let mut places = end.common.shelf.calls();
    has_slot(end) && (events::can_flush(end) || places.any(|place| is_sendable_reply(end, place)))
}

pub(super) fn has_slot(end: &End) -> bool {
    end.has_slot() == Ok(true)
}

/// The end of a subscription must not overtake its events.
fn is_sendable_reply(end: &End, place: Place<'_>) -> bool {
    matches!(place.state(), State::Filled(call) if has_slot(end) && !events::any_of(end, call))
}

/// Copies a message to the ring, with `flags` added to its tag.
pub(super) fn send(end: &End, place: Place<'_>, flags: u64) {
    let message = place.contents();
    let (kind, len) = (message.header.kind(), message.header.claimed_len());
    // The place is private, and as large as a slot.
    if shelf::copy(message, end.tx.body()).is_ok() {
        end.tx.publish(kind, message.tag | flags, len);
    }
}

/// Takes a client's notice that it has dropped a call, or freed a subscription's own place. There is
/// room for a reply.
#[cold]
pub(super) fn cancel(end: &End, tag: u64) {
    end.release();
    let (common, call) = (&end.common, tag as u32);
    match (tag - u64::from(call), common.shelf.index_of(call)) {
        (0, Some(index)) => {
            events::cancel(common, index, call);
            // An answer that is ready goes too, since the client's next call may need its place.
            let place = common.shelf.call(index);
            if place.change(State::Held(call), State::Free)
                || place.change(State::Filled(call), State::Free)
            {
                let tag = Refusal::Abandoned.tag(call);
                end.tx.publish(Kind::REFUSAL, tag, 0);
            }
        }
        (OWN_PLACE, Some(index)) => events::own_place_freed(common, index),
        _ => {}
    }
    end.announce(Changes::ANY);
}
