//! A server's loop: it accepts clients, and gives each its turn.

use super::members::Members;
use super::{Method, Request, Service, outbox};
use crate::end::{End, Goal, ReplyRing};
use crate::platform::{Account, Bells, Cursor, Link, Platform, Ring, Subject, Waiting};
use crate::ring::{Arrival, Kind};
use crate::source::BUDGET;
use crate::wait::{self, Waiter};
use crate::wake::Changes;
use crate::{Arm, Caller, Connection, Deadline, Error, Instant, Listener, Progress, Source, Wait};

/// How many empty looks a connection gets after a request, before it needs a doorbell to be looked
/// at.
const PATIENCE: u32 = 128;
/// How many requests a busy server takes between collections of doorbells.
const COLLECT_EVERY: u32 = 16;

/// What the loop hands its work to: a service, or whatever runs a service's async methods.
pub(super) trait Dispatch {
    const METHODS: &'static [Method];

    /// Takes the request at the head of `end`, which there is room to reply to.
    fn serve(&mut self, end: &End, arrival: Arrival<'_>, scratch: &mut [u8]);

    fn joined(&mut self, caller: &Caller);

    fn left(&mut self, caller: &Caller, reason: Error);
}

impl<S: Service> Dispatch for S {
    const METHODS: &'static [Method] = S::METHODS;

    #[inline(always)]
    fn serve(&mut self, end: &End, arrival: Arrival<'_>, scratch: &mut [u8]) {
        self.dispatch(Request::new(end, arrival, scratch, S::METHODS));
    }

    fn joined(&mut self, caller: &Caller) {
        self.on_joined(caller);
    }

    fn left(&mut self, caller: &Caller, reason: Error) {
        self.on_left(caller, reason);
    }
}

/// All of a [`Server`](super::Server) but its service, which requests that are running may borrow.
pub(super) struct Clients {
    pub(super) members: Members,
    listener: Option<Listener>,
    /// A connection may be waiting on the listener.
    accepting: bool,
    pub(super) platform: &'static dyn Platform,
    bells: Option<&'static Bells>,
    cursor: Cursor,
    /// Every client is asked to notify us of every request.
    standing: bool,
    pub(super) wait: Wait,
    /// How many clients have no doorbell.
    polled: usize,
    served: u32,
    /// A client that has its reply, and whose doorbell [`Clients::run_to`] is about to ring.
    unrung: Option<Link>,
}

impl Clients {
    pub(super) fn new(platform: &'static dyn Platform) -> Self {
        let bells = platform.bells();
        Self {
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
            unrung: None,
        }
    }

    pub(super) fn add<D: Dispatch>(
        &mut self,
        service: &mut D,
        connection: Connection,
    ) -> Result<(), Error> {
        Method::check_all(D::METHODS, connection.geometry())?;
        // A client that has merely gone may have left calls to run.
        if connection.end().has_failed_with(Error::RegionReused) {
            return Err(Error::RegionReused);
        }
        let account = match connection.peer().budget() {
            Some(_) => self.platform.account(&connection)?,
            None => None,
        };
        let start = account.map(|account| (account, self.now()));
        service.joined(connection.peer());
        if let Some((account, start)) = start {
            account.charge(start, self.now());
            connection.end().member.account.set(Some(account));
            connection.end().common.outbox.flag_as_budgeted();
        }
        if connection.end().spins() == 0 {
            connection.end().member.reply_ring.set(ReplyRing::ByServer);
        }
        self.polled += usize::from(connection.end().is_polled());
        self.members.insert(connection);
        Ok(())
    }

    pub(super) fn listen(&mut self, listener: Listener) {
        (self.listener, self.accepting) = (Some(listener), true);
    }

    pub(super) fn stop_listening(&mut self) -> Option<Listener> {
        self.accepting = false;
        self.listener.take()
    }

    /// Like [`Handler::poll`](crate::Handler::poll).
    #[inline]
    pub(super) fn poll(&mut self, service: &mut impl Dispatch, budget: u32) -> Progress {
        // A loop that never waits hears of no doorbell unless it asks.
        if !self.standing {
            self.platform.collect();
        }
        self.sweep(service, budget)
    }

    /// Like [`Handler::poll_line`](crate::Handler::poll_line).
    #[inline(always)]
    pub(super) fn poll_line(&mut self, service: &mut impl Dispatch, line: u8) -> bool {
        if !self.members.allow_shortcut() {
            return false;
        }
        let mut served = false;
        self.members.all_on_line(
            line,
            #[inline(always)]
            |end, scratch| {
                if let Some(arrival) = request(end) {
                    service.serve(end, arrival, scratch);
                    if let Some(link) = take_unrung(end) {
                        self.platform.ring(link, Ring::default());
                    }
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
    fn accept(&mut self, service: &mut impl Dispatch) -> bool {
        let accepted = self
            .listener
            .as_mut()
            .map_or(Err(Error::Empty), Listener::try_accept);
        match accepted.map(|connection| self.add(service, connection)) {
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
    #[inline(always)]
    pub(super) fn sweep(&mut self, service: &mut impl Dispatch, budget: u32) -> Progress {
        self.take_turns(service, budget, false)
    }

    /// The same. If the caller `may_rest`, it also stops at a reply that leaves its client
    /// [unrung](Clients::unrung).
    #[inline(never)]
    fn take_turns(&mut self, service: &mut impl Dispatch, budget: u32, may_rest: bool) -> Progress {
        let (mut left, mut quiet) = (budget, 0);
        self.heed_bells();
        while left > 0 {
            if self.accepting && self.accept(service) {
                (left, quiet) = (left - 1, 0);
                // None is hot if it was refused, and others may still wait behind it.
                if left == 0 || self.members.hot_len() == 0 {
                    continue;
                }
            }
            if quiet >= self.members.hot_len() {
                return self.outcome(left != budget);
            }
            match self.visit::<false>(service) {
                Visit::Worked => {
                    (left, quiet) = (left - 1, 0);
                    self.look_around();
                }
                Visit::Unrung(link) if may_rest => {
                    self.unrung = Some(link);
                    return Progress::Worked;
                }
                Visit::Unrung(link) => {
                    self.platform.ring(link, Ring::default());
                    (left, quiet) = (left - 1, 0);
                    self.look_around();
                }
                Visit::Nothing => quiet += 1,
                Visit::Cooled => {}
            }
        }
        // A preemptive handler is given one request at a time, and would only be polled again.
        if self.standing && budget > 0 && self.cool_the_last(service) {
            return self.outcome(true);
        }
        Progress::More
    }

    /// Leaves the only hot connection to its doorbell, unless it has work. Says whether it did.
    fn cool_the_last(&mut self, service: &mut impl Dispatch) -> bool {
        let is_plain = |(end, _): (&End, _)| end.member.account.get().is_none() && end.is_open();
        !self.accepting
            && self.members.only_hot().is_some_and(is_plain)
            && matches!(self.check_on_current(service), Visit::Cooled)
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
    fn attend(&mut self, service: &mut impl Dispatch, waiter: &mut Waiter) -> bool {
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
        service.serve(end, arrival, scratch);
        end.member.patience.set(PATIENCE);
        match take_unrung(end) {
            Some(link) => self.ring_and_rest(link, waiter),
            None => self.look_around(),
        }
        true
    }

    /// Notifies a client of its reply, and sleeps in the same step unless there is more work.
    #[inline(never)]
    fn ring_and_rest(&mut self, link: Link, waiter: &mut Waiter) {
        // A sleep collects the doorbells by itself.
        if !waiter.ring_and_rest(self, link, Ring::default()) {
            self.look_around();
        }
    }

    pub(super) fn run_to(
        &mut self,
        service: &mut impl Dispatch,
        mut deadline: Deadline,
    ) -> Result<(), Error> {
        wait::unexpired(&mut deadline, self.platform)?;
        let mut waiter = wait::begin(&self.waiting(), deadline)?;
        loop {
            if !self.attend(service, &mut waiter) {
                match self.take_turns(service, BUDGET, true) {
                    Progress::Idle if waiter.spin() => continue,
                    Progress::Idle => {
                        waiter.rest(self)?;
                        continue;
                    }
                    Progress::Worked | Progress::More => {}
                    Progress::Done => return Ok(()),
                }
                if let Some(link) = self.unrung.take() {
                    self.ring_and_rest(link, &mut waiter);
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
    fn visit<const IS_CHARGED: bool>(&mut self, service: &mut impl Dispatch) -> Visit {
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
            return self.visit_on_budget(service, account);
        }
        if flagged && flush_in_turn(end) {
            // That was its turn.
        } else if let Some(arrival) = request(end) {
            service.serve(end, arrival, scratch);
        } else {
            let Some(patience) = end.member.patience.get().checked_sub(1) else {
                return self.check_on_current(service);
            };
            end.member.patience.set(patience);
            self.members.advance();
            return Visit::Nothing;
        }
        end.member
            .patience
            .set(if self.standing { 0 } else { PATIENCE });
        let visit = take_unrung(end).map_or(Visit::Worked, Visit::Unrung);
        self.members.advance();
        visit
    }

    /// The same, for a client with a budget. One that is held stays hot, so that whatever wakes the
    /// server also gives it another look. Its leaving waits too, which limits how fast it reconnects.
    #[inline(never)]
    fn visit_on_budget(&mut self, service: &mut impl Dispatch, account: &Account) -> Visit {
        let start = self.now();
        if is_held(self.platform, account, start) {
            self.members.advance();
            return Visit::Nothing;
        }
        let visit = self.visit::<true>(service);
        if let Visit::Worked | Visit::Unrung(_) = visit {
            account.charge(start, self.now());
        }
        visit
    }

    fn now(&self) -> Instant {
        now(self.platform)
    }

    /// Drops an idle connection if it is over, and otherwise leaves it to its doorbell.
    #[inline(never)]
    fn check_on_current(&mut self, service: &mut impl Dispatch) -> Visit {
        let alone = self.members.hot_len() == 1;
        let Some((end, _)) = self.members.current() else {
            return Visit::Nothing;
        };
        // The last one stays hot, so that a server that spins is never notified.
        let cool = self.bells.is_some() && !end.is_polled() && (self.standing || !alone);
        match end.check_health() {
            // It may have sent its last since we looked.
            Err(reason) if request(end).is_none() => {
                self.dismiss_current(service, reason);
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
    fn dismiss_current(&mut self, service: &mut impl Dispatch, reason: Error) {
        if let Some(connection) = self.members.remove_current() {
            self.polled -= usize::from(connection.end().is_polled());
            connection.end().fail(reason);
            service.left(connection.peer(), reason);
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
    /// It worked, and the client has yet to be notified of its reply.
    Unrung(Link),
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

/// The client to notify, if [`Dispatch::serve`] has left that to its caller. Every caller must ask.
#[inline(always)]
fn take_unrung(end: &End) -> Option<Link> {
    if end.member.reply_ring.get() != ReplyRing::Owed {
        return None;
    }
    end.member.reply_ring.set(ReplyRing::ByServer);
    Some(end.common.link)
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

impl Source for Clients {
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
            // The others were asked as they cooled. One that has notified us since then has used
            // that request up, even if it brought no work.
            self.heed_bells();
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
