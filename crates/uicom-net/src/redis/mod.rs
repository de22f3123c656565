//! A gateway that speaks the Redis protocol (RESP2 or RESP3) for a key-value store.
//!
//! Requests may be pipelined, as arrays or as inline lines. There is no authentication.
//!
//! | Request | Reply |
//! |---|---|
//! | `PING [text]`, `GET key`, `SET key value`, `DEL key...`, `INCR`, `INCRBY`, `DECR`, `DECRBY` | As Redis gives. One that is refused changes nothing |
//! | `MULTI`, `EXEC`, `DISCARD` | The same. If a command is refused as it is queued, none runs. As in Redis, one that fails during `EXEC` does not undo the others |
//! | `HELLO [2 or 3]`, `ECHO`, `QUIT`, `CONFIG GET` | The same, since Redis's tools send them |
//! | Any other command, options to `SET` or `HELLO`, or quotes in an inline request | An error; the connection goes on |
//! | One of over 17 KiB or 256 words | An error, as soon as its header says so. The rest is skipped, and the connection goes on |
//! | Bytes that are no request, an HTTP request, or a length over 512 MiB | `ERR Protocol error`, and that connection is closed |
//!
//! Connections take turns of 32 requests, and one that does not read its replies holds up only itself. A
//! transaction runs in one turn, and can queue 1 MiB and read 4 MiB. Long requests and replies share the
//! gateway's heap, and get an error when it is full.

mod command;
mod reply;
mod request;
#[cfg(test)]
mod tests;
mod transaction;

use core::fmt::{self, Display};

use smoltcp::socket::tcp::Socket;

use crate::{Stack, TcpServer};
use command::{Then, answer};
use reply::Reply;
use request::Parser;
pub use request::{MAX_REQUEST, MAX_WORDS};
use transaction::Transaction;

const WINDOW: usize = 8192;
/// How many requests of one connection are answered before the next has a turn.
const TURN: usize = 32;
/// A connection keeps buffers up to this size between requests, so that short ones allocate nothing.
const KEPT_CAPACITY: usize = 2048;

/// Where the keys and values are.
///
/// A method that fails must change nothing, and `get` must refuse any key that `delete` would.
pub trait Store {
    /// Its text goes to the client, as an error reply.
    type Error: Display;

    /// The value of `key`, if it has one.
    fn get(&mut self, key: &[u8]) -> Result<Option<impl AsRef<[u8]>>, Self::Error>;

    /// Gives `key` a value.
    fn set(&mut self, key: &[u8], value: &[u8]) -> Result<(), Self::Error>;

    /// Removes `key`, and says whether it was there.
    fn delete(&mut self, key: &[u8]) -> Result<bool, Self::Error>;
}

/// Serves a [`Store`] on a TCP port.
///
/// An unknown command or a request past the limits gets an error, and its connection goes on. Bytes
/// that are no request get an error, and end their connection. A client that does not read its
/// replies holds up only itself.
pub struct Gateway<S> {
    server: TcpServer<Session>,
    store: S,
}

#[derive(Default)]
struct Session {
    parser: Parser,
    transaction: Option<Transaction>,
    reply: Reply,
    then: Then,
}

impl<S: Store> Gateway<S> {
    /// Serves `port`. It takes 22 KiB of the heap for each of its `connections`, and more while one
    /// has a long request, reply or transaction. One for which the heap has no room gets an error.
    ///
    /// # Panics
    ///
    /// If `port` is 0.
    pub fn new(stack: &mut Stack, port: u16, connections: usize, store: S) -> Self {
        Self {
            server: TcpServer::new(stack, port, connections, WINDOW),
            store,
        }
    }

    /// Answers what has come, and says whether that was anything. Call it from [`Stack::run`].
    pub fn poll(&mut self, stack: &mut Stack) -> bool {
        self.server.poll_changed(stack, |socket, session| {
            let mut step = || session.serve(socket, &mut self.store);
            (0..TURN).take_while(|_| step()).count() > 0
        })
    }
}

impl Session {
    /// Sends more of a reply, or reads up to the end of one request and answers it. Says whether it
    /// did anything.
    fn serve(&mut self, socket: &mut Socket, store: &mut impl Store) -> bool {
        if !socket.may_send() {
            // We have closed. A reset could cost the client our last reply, so hear it out.
            return socket.can_recv() && socket.recv(|bytes| (bytes.len(), ())).is_ok();
        }
        if !self.reply.unsent().is_empty() {
            return self.send(socket);
        }
        if !socket.can_recv() {
            return false;
        }
        if let Ok(Some(event)) = socket.recv(|bytes| self.parser.feed(bytes)) {
            if self.reply.reserve(1).is_err() {
                // There is no memory even to say so. The command has not run.
                socket.close();
                return true;
            }
            self.then = answer(
                event,
                &self.parser,
                &mut self.transaction,
                store,
                &mut self.reply,
            );
            self.parser.shrink();
            self.send(socket);
        }
        true
    }

    fn send(&mut self, socket: &mut Socket) -> bool {
        let len = socket.send_slice(self.reply.unsent()).expect("it may send");
        self.reply.advance(len);
        if self.reply.unsent().is_empty() && self.then == Then::Close {
            socket.close();
        }
        len > 0
    }
}

impl<S> fmt::Debug for Gateway<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway").finish_non_exhaustive()
    }
}
