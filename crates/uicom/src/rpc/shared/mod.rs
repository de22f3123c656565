//! A client that threads, tasks and futures can share, and that replaces its connection.

mod connections;

use core::fmt;
use core::future::poll_fn;
use core::pin::pin;
use core::task::{Context, Poll, Waker};

use self::connections::{Connections, Generation, Lock, Watch};
use super::queue::{Need, Queue, ready_in_turn};
use super::ticket::{Ticket, Wanted};
use super::{Client, Method};
use crate::finally::Finally;
use crate::future::{self, poll_ready};
use crate::message::Encoder;
use crate::message::in_place::ReadTo;
use crate::reconnect::{Reconnecting, Reconnector};
use crate::wait::{self, Expiry};
use crate::{CallError, Deadline, Error, Instant, Source};

/// How many times one call may find its connection over, or be refused a new one.
const MAX_TRIES: u32 = 10;
/// How many servers may die in one idempotent call, which may well be what kills them.
const MAX_RUNS: u32 = 3;

/// What a generated shared client is made of.
pub struct SharedClient {
    lock: Lock,
    reconnector: Reconnector,
    expiry: Expiry,
}

/// One call, over however many connections it takes.
///
/// It is written once, as futures. For a blocking call, each wait blocks instead of yielding.
struct Call<'a> {
    client: &'a SharedClient,
    method: &'static Method,
    /// `None` for a call that is a future.
    blocks_until: Option<Deadline>,
    /// What the server is told.
    due: Option<Instant>,
    tries: u32,
    runs: u32,
}

impl SharedClient {
    /// Makes calls over `connection`, and over those that replace it.
    pub fn new(connection: Reconnecting) -> Self {
        let (connection, reconnector) = connection.into_parts();
        Self {
            lock: Lock::new(connection),
            reconnector,
            expiry: Expiry::new(),
        }
    }

    /// Calls `method`, and waits for its result.
    pub fn call<T>(
        &self,
        method: &'static Method,
        deadline: Deadline,
        arguments: impl Fn(&mut Encoder<'_>) -> Result<(), Error>,
        read: impl for<'a> ReadTo<'a, T>,
    ) -> Result<T, CallError> {
        let (call, platform) = (self.blocking(method, deadline)?, self.lock.platform);
        wait::may_wait(platform, platform.bells()).map_err(|error| call.failed(error))?;
        finish_now(call.for_result(arguments, read))
    }

    /// Like [`SharedClient::call`], as a future.
    pub async fn call_async<T>(
        &self,
        method: &'static Method,
        arguments: impl Fn(&mut Encoder<'_>) -> Result<(), Error>,
        read: impl for<'a> ReadTo<'a, T>,
    ) -> Result<T, CallError> {
        let due = future::deadline().await;
        Call::new(self, method, None, due)
            .for_result(arguments, read)
            .await
    }

    /// Like [`Client::notify`].
    pub fn notify(
        &self,
        method: &'static Method,
        deadline: Deadline,
        arguments: impl Fn(&mut Encoder<'_>) -> Result<(), Error>,
    ) -> Result<(), CallError> {
        finish_now(self.blocking(method, deadline)?.one_way(arguments))
    }

    /// Like [`SharedClient::notify`], as a future.
    pub async fn notify_async(
        &self,
        method: &'static Method,
        arguments: impl Fn(&mut Encoder<'_>) -> Result<(), Error>,
    ) -> Result<(), CallError> {
        Call::new(self, method, None, None).one_way(arguments).await
    }

    fn blocking(&self, method: &'static Method, deadline: Deadline) -> Result<Call<'_>, CallError> {
        let platform = self.lock.platform;
        (self.expiry.check(deadline, platform)).map_err(|error| method.failed(error, false))?;
        let due = wait::due(deadline, platform);
        Ok(Call::new(
            self,
            method,
            Some(due.map_or(deadline, Deadline::At)),
            due,
        ))
    }
}

/// Runs the future of a blocking call.
fn finish_now<F: Future>(future: F) -> F::Output {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("a blocking call never yields"),
    }
}

impl<'a> Call<'a> {
    fn new(
        client: &'a SharedClient,
        method: &'static Method,
        blocks_until: Option<Deadline>,
        due: Option<Instant>,
    ) -> Self {
        Self {
            client,
            method,
            blocks_until,
            due,
            tries: 0,
            runs: 0,
        }
    }

    async fn for_result<T>(
        mut self,
        arguments: impl Fn(&mut Encoder<'_>) -> Result<(), Error>,
        read: impl for<'r> ReadTo<'r, T>,
    ) -> Result<T, CallError> {
        let (lock, method, due) = (&self.client.lock, self.method, self.due);
        // Declared first, so that a call that is given up drops its ticket first.
        let _tidy = Finally(|| _ = lock.with(Connections::tidy));
        loop {
            let send = |client: &Client| client.send_held(Ok(()), method, due, &arguments);
            let (generation, ticket) = self.send(Need::SlotAndEntry, send).await?;
            let Err(failed) = self.await_reply(generation, &ticket).await else {
                return self.read_reply(generation, ticket, read);
            };
            drop(ticket);
            self.runs += u32::from(failed.may_have_run());
            let is_repeated = self.retire(generation, failed.error())
                && matches!(failed.error(), Error::Closed | Error::PeerCrashed)
                && method.may_repeat(failed.may_have_run())
                && self.runs < MAX_RUNS;
            if !is_repeated {
                return Err(self.failed(failed.error()));
            }
        }
    }

    async fn one_way(
        mut self,
        arguments: impl Fn(&mut Encoder<'_>) -> Result<(), Error>,
    ) -> Result<(), CallError> {
        let method = self.method;
        let send = |client: &Client| {
            // This finds refusals. An error ends the connection, which the next call finds.
            let _ = client.inbox.sort_all(client.end());
            client.send_one_way(Ok(()), method, &arguments)
        };
        match self.send(Need::Slot, send).await {
            Err(failed) if failed.error() == Error::WaitInHandler => Err(self.failed(Error::Full)),
            sent => sent.map(drop),
        }
    }

    /// Waits for a connection that has room, and has `send` use it.
    async fn send<R>(
        &mut self,
        need: Need,
        send: impl Fn(&Client) -> Result<R, CallError>,
    ) -> Result<(Generation, R), CallError> {
        loop {
            let generation = self.connect().await.map_err(|error| self.failed(error))?;
            match self.send_on(generation, need, &send).await {
                Ok(sent) => return Ok((generation, sent)),
                Err(error) if self.retire(generation, error) => {}
                Err(error) => return Err(self.failed(error)),
            }
        }
    }

    async fn send_on<R>(
        &self,
        generation: Generation,
        need: Need,
        send: impl Fn(&Client) -> Result<R, CallError>,
    ) -> Result<R, Error> {
        let lock = &self.client.lock;
        let join = |all: &mut Connections| Ok(all.get(generation).ok_or(all.ending)?.queue.join());
        let number = lock.with(join).flatten()?;
        let _left = Finally(|| {
            let _ = lock.with(|all| {
                all.get(generation)
                    .map(|client| Queue::leave(client, number))
            });
        });
        let try_send = |all: &mut Connections| {
            let client = all.get(generation).ok_or(all.ending)?;
            self.method.check(client.geometry())?;
            if !Queue::is_turn_of(client, number, need)? {
                return Ok(None);
            }
            let sent = send(client)?;
            if need == Need::Slot {
                all.last_one_way = Some(client.end().tx.sent());
            }
            Ok(Some(sent))
        };
        let look = || lock.with(try_send).flatten().transpose();
        self.until(Some(generation), need == Need::Slot, look).await
    }

    /// Waits until the reply is in the reply table.
    async fn await_reply(&self, generation: Generation, ticket: &Ticket) -> Result<(), CallError> {
        let lock = &self.client.lock;
        let has_reply = |all: &mut Connections| {
            let client = all.get(generation).ok_or(all.ending)?;
            let mut watch = ticket.watch(client, Wanted::Reply);
            watch.is_ready();
            match ticket.has_reply(client.end()) {
                true => Ok(Some(())),
                false => watch.ending.map_or(Ok(None), Err),
            }
        };
        let look = || lock.with(has_reply).flatten().transpose();
        self.until(Some(generation), true, look)
            .await
            .map_err(|error| {
                let known = lock.with(|all| Some(ticket.failed(all.get(generation)?.end(), error)));
                known
                    .ok()
                    .flatten()
                    .unwrap_or(self.method.failed(error, true))
            })
    }

    fn read_reply<T>(
        &self,
        generation: Generation,
        ticket: Ticket,
        read: impl for<'r> ReadTo<'r, T>,
    ) -> Result<T, CallError> {
        self.client.reconnector.reset();
        let read = self.client.lock.with(|all| {
            let client = all.get(generation).ok_or(all.ending)?;
            let entry = ticket.entry(client.end());
            let result = ticket.read(client, entry, read);
            ticket.finish(client.end(), &client.inbox, entry);
            Ok(result)
        });
        match read.flatten() {
            Ok(Err(refused)) if !refused.may_have_run() => Err(self.failed(refused.error())),
            Ok(result) => result,
            Err(error) => Err(self.method.failed(error, true)),
        }
    }

    /// Gives the current connection, after making one if there is none.
    async fn connect(&mut self) -> Result<Generation, Error> {
        let SharedClient {
            lock, reconnector, ..
        } = self.client;
        let try_connect = || match lock.with(|all| all.current())? {
            Some(generation) => Ok(Some(generation)),
            None => match reconnector.try_connect() {
                Ok(connection) => lock.with(|all| Some(all.adopt(connection))),
                Err(Error::Empty) => Ok(None),
                Err(error) => Err(error),
            },
        };
        loop {
            match self.until(None, false, || try_connect().transpose()).await {
                Err(Error::OutOfResources) if self.tries + 1 < MAX_TRIES => self.tries += 1,
                outcome => return outcome,
            }
            // The old connection may be what is in the way, and its calls have had their chance.
            if self.tries >= MAX_TRIES / 2 {
                lock.with(Connections::close_previous)?;
            }
        }
    }

    /// Gives up a connection if `error` has ended it, and says whether to try another.
    fn retire(&mut self, generation: Generation, error: Error) -> bool {
        let SharedClient {
            lock, reconnector, ..
        } = self.client;
        self.tries += 1;
        error.is_disconnected()
            && reconnector.is_able()
            && lock.with(|all| all.retire(generation, error)).is_ok()
            && self.tries < MAX_TRIES
    }

    /// Waits until `look` finds something. A future that `gives_way` lets others run even if it
    /// need not wait, as each call must once.
    async fn until<R>(
        &self,
        generation: Option<Generation>,
        gives_way: bool,
        look: impl FnMut() -> Option<Result<R, Error>>,
    ) -> Result<R, Error> {
        let mut watch = Watch {
            lock: &self.client.lock,
            generation,
            look,
            found: None,
        };
        match self.blocks_until {
            Some(_) if watch.is_ready() => {}
            Some(deadline) => wait::until_ready(&mut watch, deadline)?,
            None if gives_way => ready_in_turn(&mut watch).await,
            None => poll_fn(|context| poll_ready(&mut watch, context)).await,
        }
        watch
            .found
            .expect("a watch is ready only once it has found something")
    }

    /// For a failure of the call as a whole, which may have run on an earlier connection.
    fn failed(&self, error: Error) -> CallError {
        self.method.failed(error, self.runs > 0)
    }
}

impl fmt::Debug for SharedClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SharedClient")
            .field(&self.reconnector)
            .finish()
    }
}
