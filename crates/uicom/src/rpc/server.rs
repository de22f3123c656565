//! Serving many clients fairly.

use core::fmt;
use core::future::poll_fn;
use core::task::Poll;

use super::members::Members;
use super::{Method, Request, Service, outbox};
use crate::end::{End, Goal};
use crate::future::poll_ready;
use crate::platform::{Account, Bells, Cursor, Platform, Subject, Waiting};
use crate::ring::{Arrival, Kind};
use crate::source::BUDGET;
use crate::wait::{self, Waiter};
use crate::wake::Changes;
use crate::{
    Arm, Caller, Connection, Deadline, Error, Handler, Instant, Listener, Progress, Source, Wait,
};

/// How many empty looks a connection gets after a request, before it needs a doorbell to be looked
/// at.
const PATIENCE: u32 = 128;
/// How many requests a busy server takes between collections of doorbells.
const COLLECT_EVERY: u32 = 16;
/// How many requests a future takes before it lets others run.
const ASYNC_BUDGET: u32 = 16;

/// A service and its clients, as a [`Handler`].
///
/// Clients take turns, one request each. A request is taken only when there is room for its reply,
/// so a client that does not read holds up only itself. A client that has used up its
/// [`Budget`](crate::Budget) misses its turns until some of that comes back.
#[must_use = "a server does nothing until it is run or polled"]
pub struct Server<S> {
    service: S,
    members: Members,
    listener: Option<Listener>,
    /// A connection may be waiting on the listener.
    accepting: bool,
    platform: &'static dyn Platform,
    bells: Option<&'static Bells>,
    cursor: Cursor,
    /// Every client is asked to notify us of every request.
    standing: bool,
    wait: Wait,
    /// How many clients have no doorbell.
    polled: usize,
    served: u32,
}

impl Listener {
    /// Serves every client that connects, for ever. It returns only if it cannot start.
    pub fn serve(self, service: impl Service) -> Result<(), Error> {
        Server::new(self, service)?.run()
    }
}

impl<S: Service> Server<S> {
    /// A server for the clients of `listener`.
    ///
    /// It fails with [`Error::TooLarge`], and logs the method, if one may not fit a message.
    pub fn new(listener: Listener, service: S) -> Result<Self, Error> {
        Method::check_all(S::METHODS, listener.geometry())?;
        let mut server = Self::without_listener(listener.waiting().platform, service);
        (server.listener, server.accepting) = (Some(listener), true);
        Ok(server)
    }

    /// A server for one client, and any that are [added](Server::add). It is done when all are gone.
    pub fn with_connection(connection: Connection, service: S) -> Result<Self, Error> {
        let mut server = Self::without_listener(connection.end().common.platform, service);
        server.add(connection).map(|()| server)
    }

    fn without_listener(platform: &'static dyn Platform, service: S) -> Self {
        let bells = platform.bells();
        Self {
            service,
            members: Members::new(),
            listener: None,
            accepting: false,
            platform,
            bells,
            cursor: bells.map(Bells::cursor).unwrap_or_default(),
            standing: false,
            wait: Wait::Adaptive,
            polled: 0,
            served: 0,
        }
    }

    /// Takes on a client that came some other way, on the same platform. Poll the server afterwards.
    pub fn add(&mut self, connection: Connection) -> Result<(), Error> {
        Method::check_all(S::METHODS, connection.geometry())?;
        // A client that has merely gone may have left calls to run.
        if connection.end().has_failed_with(Error::RegionReused) {
            return Err(Error::RegionReused);
        }
        let account = match connection.peer().budget() {
            Some(_) => self.platform.account(&connection)?,
            None => None,
        };
        let start = account.map(|account| (account, self.now()));
        self.service.on_joined(connection.peer());
        if let Some((account, start)) = start {
            account.charge(start, self.now());
            connection.end().member.account.set(Some(account));
            connection.end().common.outbox.flag_as_budgeted();
        }
        self.polled += usize::from(connection.end().is_polled());
        self.members.insert(connection);
        Ok(())
    }

    /// Takes no new clients, so that the server is done once those that it has are gone.
    pub fn stop_listening(&mut self) -> Option<Listener> {
        self.accepting = false;
        self.listener.take()
    }

    /// Chooses how [`Handler::run`] waits, and gives the previous choice.
    pub fn set_wait(&mut self, wait: Wait) -> Result<Wait, Error> {
        self.platform.supports(wait)?;
        Ok(core::mem::replace(&mut self.wait, wait))
    }

    /// Like [`Handler::run`], as a future.
    pub async fn run_async(&mut self) {
        poll_fn(|context| {
            let progress = self.poll(ASYNC_BUDGET);
            if progress == Progress::Done {
                return Poll::Ready(());
            }
            if progress == Progress::More || poll_ready(self, context).is_ready() {
                context.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await;
    }

    /// The clients that it has.
    pub fn clients(&self) -> impl Iterator<Item = &Caller> {
        self.members.all().map(|end| &end.common.peer)
    }

    /// The service.
    pub fn service(&self) -> &S {
        &self.service
    }

    /// The service, to change between polls.
    pub fn service_mut(&mut self) -> &mut S {
        &mut self.service
    }

    /// Closes every connection, and gives the service back.
    pub fn into_service(self) -> S {
        self.service
    }

    #[inline]
    fn heed_bells(&mut self) {
        if let Some(bells) = self.bells
            && bells.rang_since(self.cursor)
        {
            let lines = bells.lines_since(&mut self.cursor);
            if lines & 1 << Bells::CONTROL != 0 {
                self.accepting = true;
                self.members.heat_ended();
            }
            self.members.heat_lines(lines);
        }
    }

    /// Accepts a connection, and says whether there was one.
    #[cold]
    fn accept(&mut self) -> bool {
        let accepted = self
            .listener
            .as_mut()
            .map_or(Err(Error::Empty), Listener::try_accept);
        match accepted.map(|connection| self.add(connection)) {
            Ok(Ok(())) => return true,
            // A client can bring this about, and no doorbell will tell of those behind it again.
            Ok(Err(error)) => {
                log::warn!("cannot accept a connection: {error}");
                return true;
            }
            Err(Error::Empty) => {}
            Err(Error::Closed) => self.listener = None,
            // The client goes on waiting, and the next change makes us try again.
            Err(error) => log::warn!("cannot accept a connection: {error}"),
        }
        self.accepting = self.bells.is_none() && self.listener.is_some();
        false
    }

    /// Serves until the budget is spent, or a whole round has found nothing.
    #[inline(never)]
    fn sweep(&mut self, budget: u32) -> Progress {
        let (mut left, mut quiet) = (budget, 0);
        self.heed_bells();
        while left > 0 {
            if self.accepting && self.accept() {
                (left, quiet) = (left - 1, 0);
                // None is hot if it was refused, and others may still wait behind it.
                if left == 0 || self.members.hot_len() == 0 {
                    continue;
                }
            }
            if quiet >= self.members.hot_len() {
                return self.outcome(left != budget);
            }
            match self.visit::<false>() {
                Visit::Worked => {
                    (left, quiet) = (left - 1, 0);
                    self.look_around();
                }
                Visit::Nothing => quiet += 1,
                Visit::Cooled => {}
            }
        }
        // A preemptive handler is given one request at a time, and would only be polled again.
        if self.standing && budget > 0 && self.cool_the_last() {
            return self.outcome(true);
        }
        Progress::More
    }

    /// Leaves the only hot connection to its doorbell, unless it has work. Says whether it did.
    fn cool_the_last(&mut self) -> bool {
        let is_plain = |(end, _): (&End, _)| end.member.account.get().is_none() && end.is_open();
        !self.accepting
            && self.members.only_hot().is_some_and(is_plain)
            && matches!(self.check_on_current(), Visit::Cooled)
    }

    /// Keeps one busy client from hiding the others.
    #[inline]
    fn look_around(&mut self) {
        self.served = self.served.wrapping_add(1);
        if self.served.is_multiple_of(COLLECT_EVERY) {
            self.platform.collect();
        }
        self.heed_bells();
    }

    /// While one client alone is hot, spins for its next request as a channel would, and serves it.
    #[inline(always)]
    fn attend(&mut self, waiter: &mut Waiter) -> bool {
        let (bells, cursor) = (self.bells, self.cursor);
        let Some((end, scratch)) = self.members.only_hot() else {
            return false;
        };
        if self.accepting || end.common.outbox.is_flagged() || end.has_slot() != Ok(true) {
            return false;
        }
        let rang = || bells.is_some_and(|bells| bells.rang_since(cursor));
        let Some(arrival) = end.spin(waiter.burst(), rang) else {
            if !rang() {
                end.end_burst(waiter);
            }
            return false;
        };
        serve(&mut self.service, end, arrival, scratch);
        end.member.patience.set(PATIENCE);
        self.look_around();
        true
    }

    fn run_to(&mut self, mut deadline: Deadline) -> Result<(), Error> {
        wait::unexpired(&mut deadline, self.platform)?;
        let mut waiter = wait::begin(&self.waiting(), deadline)?;
        loop {
            if !self.attend(&mut waiter) {
                match self.sweep(BUDGET) {
                    Progress::Idle if waiter.spin() => continue,
                    Progress::Idle => {
                        waiter.rest(self)?;
                        continue;
                    }
                    Progress::Worked | Progress::More => {}
                    Progress::Done => return Ok(()),
                }
            }
            wait::unexpired(&mut deadline, self.platform)?;
            let spins = self.members.hot().next().map_or(0, End::spins);
            waiter.restart(self.wait.first_burst(spins));
        }
    }

    #[inline]
    fn outcome(&self, worked: bool) -> Progress {
        match worked {
            _ if self.is_done() => Progress::Done,
            _ if self.standing && self.polled > 0 => Progress::More,
            true => Progress::Worked,
            false => Progress::Idle,
        }
    }

    /// Gives the current hot connection its turn, and moves on.
    #[inline]
    fn visit<const IS_CHARGED: bool>(&mut self) -> Visit {
        let Some((end, scratch)) = self.members.current() else {
            return Visit::Nothing;
        };
        let flagged = match IS_CHARGED {
            true => end.common.outbox.has_changed(),
            false => end.common.outbox.is_flagged(),
        };
        if flagged
            && !IS_CHARGED
            && let Some(account) = end.member.account.get()
        {
            return self.visit_on_budget(account);
        }
        if flagged && flush_in_turn(end) {
            // That was its turn.
        } else if let Some(arrival) = request(end) {
            serve(&mut self.service, end, arrival, scratch);
        } else {
            let Some(patience) = end.member.patience.get().checked_sub(1) else {
                return self.check_on_current();
            };
            end.member.patience.set(patience);
            self.members.advance();
            return Visit::Nothing;
        }
        end.member
            .patience
            .set(if self.standing { 0 } else { PATIENCE });
        self.members.advance();
        Visit::Worked
    }

    /// The same, for a client with a budget. One that is held stays hot, so that whatever wakes the
    /// server also gives it another look. Its leaving waits too, which limits how fast it reconnects.
    #[inline(never)]
    fn visit_on_budget(&mut self, account: &Account) -> Visit {
        let start = self.now();
        if is_held(self.platform, account, start) {
            self.members.advance();
            return Visit::Nothing;
        }
        let visit = self.visit::<true>();
        if let Visit::Worked = visit {
            account.charge(start, self.now());
        }
        visit
    }

    fn now(&self) -> Instant {
        now(self.platform)
    }

    /// Drops an idle connection if it is over, and otherwise leaves it to its doorbell.
    #[inline(never)]
    fn check_on_current(&mut self) -> Visit {
        let alone = self.members.hot_len() == 1;
        let Some((end, _)) = self.members.current() else {
            return Visit::Nothing;
        };
        // The last one stays hot, so that a server that spins is never notified.
        let cool = self.bells.is_some() && !end.is_polled() && (self.standing || !alone);
        match end.check_health() {
            // It may have sent its last since we looked.
            Err(reason) if request(end).is_none() => {
                self.dismiss_current(reason);
                return Visit::Worked;
            }
            Err(_) => {}
            Ok(()) if self.standing && end.standing() != Some(wanted(end)) => {
                end.arm(wanted(end), Arm::Always);
            }
            Ok(()) if cool && !self.standing => end.arm(wanted(end), Arm::Once),
            Ok(()) => {}
        }
        // Even if we asked for nothing new: room may have come since we looked, unannounced.
        if has_work(end) {
            // It costs a turn, since a hostile client could make work come and go for ever.
            self.members.advance();
            return Visit::Worked;
        }
        if cool {
            self.members.cool_current();
            return Visit::Cooled;
        }
        let patient = self.bells.is_some() && !self.standing;
        end.member.patience.set(if patient { PATIENCE } else { 0 });
        self.members.advance();
        Visit::Nothing
    }

    #[cold]
    fn dismiss_current(&mut self, reason: Error) {
        if let Some(connection) = self.members.remove_current() {
            self.polled -= usize::from(connection.end().is_polled());
            connection.end().fail(reason);
            self.service.on_left(connection.peer(), reason);
            // One that could not be accepted may fit now.
            self.accepting = true;
        }
    }

    fn is_done(&self) -> bool {
        self.members.len() == 0 && self.listener.is_none()
    }
}

enum Visit {
    Worked,
    Nothing,
    /// Nothing, and the connection is no longer hot.
    Cooled,
}

fn now(platform: &dyn Platform) -> Instant {
    platform
        .now()
        .expect("a platform that keeps accounts has a clock")
}

/// Whether a client has used up its budget. If so, the server is poked when that may have changed.
#[inline(never)]
fn is_held(platform: &dyn Platform, account: &Account, now: Instant) -> bool {
    let until = account.held_until(now);
    until.inspect(|&until| platform.poke_by(until)).is_some()
}

/// Flushes, and says whether that got anywhere. Requests need the same room, so they alternate.
#[inline(never)]
fn flush_in_turn(end: &End) -> bool {
    let yields = end.member.flushed.get() && request(end).is_some();
    let flushed = !yields && outbox::flush(end);
    end.member.flushed.set(flushed);
    flushed
}

#[inline(always)]
fn serve<S: Service>(service: &mut S, end: &End, arrival: Arrival<'_>, scratch: &mut [u8]) {
    service.dispatch(Request::new(end, arrival, scratch, S::METHODS));
}

/// The next request, if it can be served now.
#[inline]
pub(super) fn request(end: &End) -> Option<Arrival<'_>> {
    end.peek()
        .filter(|arrival| end.has_slot() == Ok(true) || arrival.header.kind() == Kind::ONE_WAY)
}

#[inline]
fn has_work(end: &End) -> bool {
    request(end).is_some()
        || (end.common.outbox.has_changed() && outbox::can_flush(end))
        || end.check_open().is_err()
}

/// What a client must notify us of. Room matters only while it is lacking.
#[inline]
pub(super) fn wanted(end: &End) -> Changes {
    if end.has_slot() == Ok(true) && !end.common.outbox.has_changed() {
        Changes::ARRIVAL
    } else {
        Changes::ANY
    }
}

impl<S: Service> Handler for Server<S> {
    #[inline]
    fn poll(&mut self, budget: u32) -> Progress {
        // A loop that never waits hears of no doorbell unless it asks.
        if !self.standing {
            self.platform.collect();
        }
        self.sweep(budget)
    }

    #[inline(always)]
    fn poll_line(&mut self, line: u8) -> bool {
        if !self.members.allow_shortcut() {
            return false;
        }
        let mut served = false;
        self.members.all_on_line(
            line,
            #[inline(always)]
            |end, scratch| {
                if let Some(arrival) = request(end) {
                    serve(&mut self.service, end, arrival, scratch);
                    served = true;
                }
                // One request at most, so that the runtime can limit how long handlers run.
                !served
            },
        );
        // What cooling them would check, once the replies have left. An end is armed for room only
        // while it lacks it. A doorbell that brought no request calls for a closer look.
        served
            && line != Bells::CONTROL
            && self.members.all_on_line(line, |end, _| {
                end.standing() == Some(wanted(end))
                    && !end.common.outbox.has_changed()
                    && end.is_quiet(false)
            })
    }

    fn run(&mut self) -> Result<(), Error> {
        self.run_to(Deadline::Never)
    }

    fn run_until(&mut self, deadline: impl Into<Deadline>) -> Result<(), Error> {
        self.run_to(deadline.into())
    }
}

impl<S: Service> Source for Server<S> {
    #[inline]
    fn is_ready(&mut self) -> bool {
        self.heed_bells();
        let connecting = self.accepting && self.listener.as_mut().is_some_and(Listener::is_ready);
        self.accepting = connecting || (self.accepting && self.bells.is_none());
        let urgent = |end: &End| {
            let platform = end.common.platform;
            let may_run = |account| !is_held(platform, account, now(platform));
            let found = (has_work(end) || end.check_health().is_err())
                && end.member.account.get().is_none_or(may_run);
            if found {
                end.member.patience.set(0);
            }
            found
        };
        connecting || self.members.hot().any(urgent) || self.is_done()
    }

    #[inline]
    fn arm(&mut self, arm: Arm) {
        if arm == Arm::Once {
            // The others were asked as they cooled.
            for end in self.members.hot() {
                end.member.patience.set(0);
                end.arm(wanted(end), arm);
            }
            return;
        }
        self.standing = arm == Arm::Always;
        self.members.heat_lines(u64::MAX);
        for end in self.members.all() {
            end.arm(wanted(end), arm);
        }
    }

    #[inline]
    fn waiting(&self) -> Waiting<'_> {
        let latest = self.members.hot().next();
        let mut waiting = match latest {
            Some(end) => end.watch(Goal::Message).how(),
            None => Waiting::new(self.platform, Subject::Any),
        };
        if self.wait == Wait::Umwait
            && (self.members.hot_len() > 1
                || latest.is_some_and(|end| wanted(end) != Changes::ARRIVAL))
        {
            waiting.monitor = None;
        }
        (waiting.wait, waiting.polled, waiting.subject) =
            (self.wait, self.polled > 0, Subject::Any);
        waiting
    }
}

impl<S> fmt::Debug for Server<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("clients", &self.members.len())
            .finish_non_exhaustive()
    }
}
