//! What a server and the code that the macro writes need of each other.

use core::pin::pin;

use super::{Executor, Method, Reply, Subscriber};
use crate::future::block_on;
use crate::message::{Decoder, Encoder};
use crate::platform::Platform;
use crate::{Caller, Error};

/// What a [`Server`](super::Server) serves: for `trait Kv`, a `KvServer<impl Kv>`.
///
/// Only [`service`](crate::service) implements it. Its items are not API.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a service's server",
    note = "if it implements `#[uicom::service] trait Kv`, wrap it: `KvServer::new(value)`"
)]
pub trait Service {
    /// Every method.
    #[doc(hidden)]
    const METHODS: &'static [Method];

    /// Whether any of them is `async`.
    #[doc(hidden)]
    const IS_ASYNC: bool = false;

    /// Picks the method by [`Incoming::key`], and runs it.
    #[doc(hidden)]
    fn dispatch<'a>(&mut self, call: impl Incoming<'a>);

    /// A client has connected.
    #[doc(hidden)]
    fn on_joined(&mut self, caller: &Caller);

    /// A client's connection is over, and `reason` says why.
    #[doc(hidden)]
    fn on_left(&mut self, caller: &Caller, reason: Error);

    /// If any method is `async`, passes itself to [`Executor::run`]. Only the code that the macro
    /// writes can say how much room that needs.
    #[doc(hidden)]
    fn run_on(&mut self, executor: Executor<'_>) -> impl Future<Output = ()> {
        let _ = executor;
        core::future::ready(())
    }
}

// The macro passes these in place of types that are `Message`s. A bound here would repeat the
// compiler's error for a type that is none.

/// Reads a call's arguments.
pub trait Read<'a, A>: FnOnce(&mut Decoder<'a>) -> Result<A, Error> {}

impl<'a, A, F: FnOnce(&mut Decoder<'a>) -> Result<A, Error>> Read<'a, A> for F {}

/// Writes a call's result.
pub trait Write<T>: FnOnce(&T, &mut Encoder<'_>) -> Result<(), Error> {}

impl<T, F: FnOnce(&T, &mut Encoder<'_>) -> Result<(), Error>> Write<T> for F {}

/// A call, in its ring or copied out of it. Exactly one of the methods that take `self` must run.
pub trait Incoming<'a>: Sized {
    /// The client's claim of a [`Method::key`].
    fn key(&self) -> u64;

    /// Who calls. If the call adds anything to the connection's peer, the two are put in `room`.
    fn caller<'r>(&self, room: &'r mut Option<Caller>) -> &'r Caller
    where
        'a: 'r;

    /// The platform of the call's connection.
    fn platform(&self) -> &'static dyn Platform;

    /// Tells a trace that `method` starts, and whether it ends with a result.
    fn trace(&self, method: &Method, has_result: bool);

    /// Runs `method` on the arguments, and replies with its result.
    fn answer<A, T>(
        self,
        read: impl Read<'a, A>,
        method: impl FnOnce(A) -> T,
        write: impl Write<T>,
    );

    /// The same for an `async` method, where the request has a thread or a task to itself.
    fn answer_blocking<A, T, F: Future<Output = T>>(
        self,
        read: impl Read<'a, A>,
        method: impl FnOnce(A) -> F,
        write: impl Write<T>,
    ) {
        let platform = self.platform();
        let run = |arguments| block_on(platform, pin!(method(arguments)));
        let method = |arguments| run(arguments).expect("an async service is never a handler");
        self.answer(read, method, write);
    }

    /// Runs a one-way `method` on the arguments.
    fn accept<A>(self, read: impl Read<'a, A>, method: impl FnOnce(A));

    /// Runs `method` on the arguments, and leaves the reply to it.
    fn defer<A, T>(self, read: impl Read<'a, A>, method: impl FnOnce(A, Reply<T>));

    /// Runs `method` on the arguments, with a way to send the caller events.
    fn subscribe<A, T>(self, read: impl Read<'a, A>, method: impl FnOnce(A, Subscriber<T>)) {
        self.defer(read, |arguments, reply| {
            method(arguments, Subscriber::new(reply));
        });
    }

    /// Refuses a call whose key is none of `methods`'.
    fn refuse_unknown(self, methods: &[Method]);
}
