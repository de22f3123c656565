//! Calls whose results are yet to be collected.

use core::fmt;
use core::marker::PhantomData;

use super::Client;
use super::inbox::{Inbox, read_reply};
use super::queue::ready_in_turn;
use super::ticket::{Ticket, Wanted};
use crate::end::End;
use crate::message::in_place::{ReadTo, reader};
use crate::message::{Message, OwnedMessage};
use crate::reply_table::State;
use crate::wake::Changes;
use crate::{CallError, Deadline, Error, Source};

/// A call that has been started. Results can be collected in any order.
///
/// Dropping it drops the result; the method may still run. Its methods take the client that started
/// it, and panic if given another.
#[must_use = "dropping it drops the call's result"]
pub struct Pending<T> {
    ticket: Ticket,
    result: PhantomData<fn() -> T>,
}

impl<T> Pending<T> {
    #[inline]
    pub(super) fn new(ticket: Ticket) -> Self {
        Self {
            ticket,
            result: PhantomData,
        }
    }

    /// Whether [`Pending::wait`] would return at once. It can then be called in a handler too.
    pub fn is_ready(&self, client: &Client) -> bool {
        self.source(client).is_ready()
    }

    /// A source that is ready when the call is, for a [`Select`](crate::Select).
    pub fn source<'a>(&'a self, client: &'a Client) -> impl Source + use<'a, T> {
        self.ticket.watch(client, Wanted::Reply)
    }

    /// Waits for the result.
    #[inline]
    pub fn wait<'a>(self, client: &'a mut Client) -> Result<T, CallError>
    where
        T: Message<'a>,
    {
        self.wait_until(client, Deadline::Never)
    }

    /// Like [`Pending::wait`], but gives the call up at the deadline.
    #[inline]
    pub fn wait_until<'a>(
        self,
        client: &'a mut Client,
        deadline: impl Into<Deadline>,
    ) -> Result<T, CallError>
    where
        T: Message<'a>,
    {
        if let Err(error) = client.end().may_wait() {
            self.require_reply(client, error)?;
        }
        let (inbox, (end, scratch)) = (&client.inbox, client.connection.end_and_scratch());
        let deadline = deadline.into();
        let (ticket, entry) = (&self.ticket, self.ticket.entry(end));
        if let Err(error) = end.check_deadline(deadline) {
            return Err(self.give_up(end, inbox, error));
        }
        let result = if entry.is(State::Filled(ticket.call)) {
            read_reply(end, ticket.method, entry.contents(), scratch, reader())
        } else {
            match inbox.wait_for_reply(end, ticket.call, &mut end.waiter(deadline)) {
                Ok(arrival) => {
                    let result = read_reply(end, ticket.method, arrival, scratch, reader());
                    end.release();
                    end.announce(Changes::ROOM);
                    result
                }
                Err(error) => return Err(self.give_up(end, inbox, error)),
            }
        };
        self.ticket.finish(end, inbox, entry);
        result
    }

    /// Like [`Pending::wait`], as a future. Many can share a client.
    pub async fn wait_async(self, client: &Client) -> Result<T, CallError>
    where
        T: OwnedMessage,
    {
        self.collect(client, |input, room| T::decode_to(input, room))
            .await
    }

    pub(super) async fn collect(
        self,
        client: &Client,
        read: impl for<'a> ReadTo<'a, T>,
    ) -> Result<T, CallError> {
        let ticket = self.stored(client).await?.ticket;
        let entry = ticket.entry(client.end());
        let result = ticket.read(client, entry, read);
        ticket.finish(client.end(), &client.inbox, entry);
        result
    }

    /// Like [`Pending::wait_async`], for a result that borrows from the client.
    pub async fn wait_borrowed_async<'a>(self, client: &'a mut Client) -> Result<T, CallError>
    where
        T: Message<'a>,
    {
        self.stored(client).await?.wait(client)
    }

    /// Completes once the reply is in the reply table.
    async fn stored(self, client: &Client) -> Result<Self, CallError> {
        // Declared first, so that a future that is dropped drops its ticket first.
        let _tidy = TidyOnDrop(client);
        let this = self;
        let mut watch = this.ticket.watch(client, Wanted::Reply);
        ready_in_turn(&mut watch).await;
        match watch.ending {
            Some(error) if !this.ticket.has_reply(client.end()) => {
                Err(this.ticket.failed(client.end(), error))
            }
            _ => Ok(this),
        }
    }

    /// Fails unless the reply has come: with the connection's ending, or else with `otherwise`.
    #[cold]
    fn require_reply(&self, client: &Client, otherwise: Error) -> Result<(), CallError> {
        let mut watch = self.ticket.watch(client, Wanted::Reply);
        if watch.is_ready() && self.ticket.has_reply(client.end()) {
            return Ok(());
        }
        let error = watch.ending.unwrap_or(otherwise);
        Err(self.ticket.failed(client.end(), error))
    }

    #[cold]
    fn give_up(self, end: &End, inbox: &Inbox, error: Error) -> CallError {
        let failed = self.ticket.failed(end, error);
        drop(self);
        inbox.tidy(end);
        failed
    }
}

/// Tells the server at once of a future that is dropped half-way.
struct TidyOnDrop<'a>(&'a Client);

impl Drop for TidyOnDrop<'_> {
    fn drop(&mut self) {
        self.0.inbox.tidy(self.0.end());
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pending")
            .field(&self.ticket.method.path())
            .finish()
    }
}
