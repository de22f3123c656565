//! What a pending call and a subscription have in common.

use core::mem::ManuallyDrop;

use super::inbox::{Inbox, read_reply};
use super::{Client, Method};
use crate::end::{End, Goal};
use crate::handle::Weak;
use crate::message::in_place::ReadTo;
use crate::platform::Waiting;
use crate::pool::{self, Parcel};
use crate::shelf::{Place, State};
use crate::wake::Changes;
use crate::{Arm, CallError, Error, Source};

/// The right to a call's place on its client's shelf.
pub(super) struct Ticket {
    end: Weak,
    pub(super) method: &'static Method,
    index: usize,
    pub(super) call: u32,
}

impl Ticket {
    #[inline]
    pub(super) fn new(end: &End, method: &'static Method, index: usize, call: u32) -> Self {
        Self {
            end: Weak::new(end),
            method,
            index,
            call,
        }
    }

    #[inline]
    pub(super) fn place<'e>(&self, end: &'e End) -> Place<'e> {
        assert!(
            self.end.is_of(end),
            "{} was called through another client",
            self.method.path()
        );
        end.common.shelf.call(self.index)
    }

    #[inline]
    pub(super) fn has_reply(&self, end: &End) -> bool {
        self.place(end).is(State::Filled(self.call))
    }

    /// Frees the call's place, once its reply has been read.
    #[inline]
    pub(super) fn finish(self, end: &End, inbox: &Inbox, place: Place<'_>) {
        inbox.free(end, place);
        let this = ManuallyDrop::new(self);
        // SAFETY: `this` is not dropped, so the field moves.
        drop(unsafe { core::ptr::read(&this.end) });
    }

    /// The call's oldest event on the shelf, and whether it is in the subscription's own place.
    pub(super) fn event<'e>(&self, end: &'e End) -> Option<(Place<'e>, bool)> {
        let shelf = &end.common.shelf;
        let ours = |(place, _): &(Place<'_>, bool)| place.is(State::Filled(self.call));
        let age = |(place, _): &(Place<'_>, bool)| {
            end.expected()
                .wrapping_sub(place.contents().header.sequence())
        };
        let (shared, own) = (
            shelf.events().map(|place| (place, false)),
            shelf.own_event(self.index),
        );
        shared.chain([(own, true)]).filter(ours).max_by_key(age)
    }

    /// Decodes a reply or an event from the shelf.
    pub(super) fn read<T>(
        &self,
        client: &Client,
        place: Place<'_>,
        read: impl for<'a> ReadTo<'a, T>,
    ) -> Result<T, CallError> {
        client.lend_scratch(|scratch| {
            read_reply(client.end(), self.method, place.contents(), scratch, read)
        })
    }

    pub(super) fn failed(&self, end: &End, error: Error) -> CallError {
        self.method.failed(error, end.may_arrive(self.call, error))
    }

    pub(super) fn watch<'a>(&'a self, client: &'a Client, wanted: Wanted) -> Watch<'a> {
        Watch {
            ticket: self,
            client,
            wanted,
            ending: None,
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.end.with(|common| {
            let (place, call) = (common.shelf.call(self.index), self.call);
            // The client may be on another thread, so the rest is left for it to tidy.
            if place.change(State::Held(call), State::Unwanted(call))
                || place.change(State::Filled(call), State::Free)
            {
                pool::discard(common, Parcel::reply(&common.peer, call));
                common.outbox.mark();
                common.poke();
            }
        });
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Reply,
    EventOrReply,
}

/// A ticket as a source: ready once what is wanted is on the shelf, or the connection is over.
pub(super) struct Watch<'a> {
    ticket: &'a Ticket,
    client: &'a Client,
    wanted: Wanted,
    /// Kept, since a hostile server could take its farewell back before a second look.
    pub(super) ending: Option<Error>,
}

impl Source for Watch<'_> {
    fn is_ready(&mut self) -> bool {
        let (ticket, end, inbox) = (self.ticket, self.client.end(), &self.client.inbox);
        // In this order, so that what the server sent before it went is found.
        let health = end.check_health();
        self.ending = inbox.sort_all(end).and(health).err();
        inbox.tidy(end);
        ticket.has_reply(end)
            || (self.wanted == Wanted::EventOrReply && ticket.event(end).is_some())
            || self.ending.is_some()
    }

    /// The client has one wake word, and another future may be waiting for room.
    fn arm(&mut self, arm: Arm) {
        self.client.end().arm(Changes::ANY, arm);
    }

    fn waiting(&self) -> Waiting<'_> {
        self.client.end().watch(Goal::Message).how()
    }
}
