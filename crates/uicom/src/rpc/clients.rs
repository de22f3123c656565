//! A server's loop: it accepts clients, and gives each its turn.

use super::members::Members;
use super::turn::{flush_in_turn, has_work, request, take_unrung, wanted};
use super::{Method, Request, Service, charging};
use crate::end::{End, Goal, ReplyRing};
use crate::platform::{Account, Bells, Cursor, Link, Platform, Ring, Subject, Waiting};
use crate::ring::Arrival;
use crate::source::BUDGET;
use crate::wait::{self, Waiter};
use crate::wake::Changes;
use crate::{Arm, Caller, Connection, Deadline, Error, Listener, Progress, Source, Wait};

/// How many empty looks a connection that cannot be warm gets after a request, before it needs a
/// doorbell to be looked at.
const PATIENCE: u32 = 128;
/// How many requests a busy server takes between collections of doorbells, and between looks
/// for warm connections that have gone quiet.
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
    /// How many more requests a busy server takes before it looks at the warm connections.
    round_left: usize,
    /// The index of the warm connection to look at first, so that they take turns.
    next_warm: usize,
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
            round_left: 0,
            next_warm: 0,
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
        charging::admit(self.platform, &connection, || {
            service.joined(connection.peer())
        })?;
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

    #[inline(always)]
    fn heed_bells(&mut self) {
        if let Some(bells) = self.bells
            && bells.rang_since(self.cursor)
        {
            self.heat_notified(bells);
        }
    }

    #[inline(never)]
    fn heat_notified(&mut self, bells: &Bells) {
        let lines = bells.lines_since(&mut self.cursor);
        if lines & 1 << Bells::CONTROL != 0 {
            self.accepting = true;
            self.members.heat_ended();
        }
        self.members.heat_lines(lines);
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
        let (mut left, mut quiet, mut searched_at) = (budget, 0, None);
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
                // Once for each request at most: a hostile client could make a header come and go.
                if self.members.warm().len() != 0
                    && searched_at.replace(left) != Some(left)
                    && self.search_warm()
                {
                    quiet = 0;
                    continue;
                }
                return self.outcome(left != budget);
            }
            match self.visit::<false>(service) {
                Visit::Worked => {
                    (left, quiet) = (left - 1, 0);
                    self.end_turn();
                }
                Visit::Unrung(link) if may_rest => {
                    self.unrung = Some(link);
                    return Progress::Worked;
                }
                Visit::Unrung(link) => {
                    self.platform.ring(link, Ring::default());
                    (left, quiet) = (left - 1, 0);
                    self.end_turn();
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

    /// Heats the warm connections that have a message, and says whether there were any. If not, it
    /// checks on one of them, since a peer that fails may tell nobody.
    #[inline(never)]
    fn search_warm(&mut self) -> bool {
        if self.members.heat_arrivals() {
            return true;
        }
        let index = self.next_warm % self.members.warm().len();
        self.next_warm = index + 1;
        let failed = (self.members.lend_warm(index)).filter(|(end, _)| end.check_health().is_err());
        let has_failed = failed.is_some();
        if has_failed {
            self.members.heat_warm(index);
        }
        has_failed
    }

    /// Keeps one busy client from hiding the others.
    #[inline]
    fn look_around(&mut self) {
        self.served = self.served.wrapping_add(1);
        if self.served.is_multiple_of(COLLECT_EVERY) {
            self.look_further();
        }
        self.heed_bells();
    }

    /// A warm connection costs only the clients that are served, so it is they who age it. It cools
    /// once it has missed two rounds.
    #[inline(never)]
    fn look_further(&mut self) {
        self.platform.collect();
        let (served, limit) = (self.served, 2 * self.members.warm().len() as u32 + 8);
        self.members.heat_warm_if(|end| {
            let is_stale = served.wrapping_sub(end.member.served_at.get()) > limit;
            if is_stale {
                end.member.patience.set(0);
            }
            is_stale
        });
    }

    /// Ends a turn of a hot connection. The warm ones are looked at once in each round.
    #[inline]
    fn end_turn(&mut self) {
        self.look_around();
        if self.members.warm().len() != 0 {
            self.round_left = self.round_left.checked_sub(1).unwrap_or_else(|| {
                self.members.heat_arrivals();
                self.members.hot_len()
            });
        }
    }

    /// While none is hot, spins until a warm connection has a message, and gives its index.
    #[inline(always)]
    fn spin_on_warm(&mut self, waiter: &mut Waiter, rang: impl Fn() -> bool) -> Option<usize> {
        if self.members.hot_len() != 0 || self.members.warm().len() < 2 {
            // One alone is quicker to serve when it is hot.
            if self.members.hot_len() == 0 {
                self.members.heat_warm(0);
            }
            return None;
        }
        let mut from = self.next_warm;
        loop {
            if let Some(index) = self.members.warm().find(from, &rang) {
                self.next_warm = index + 1;
                return Some(index);
            }
            if rang() || !waiter.spin() {
                return None;
            }
            from = 0;
        }
    }

    /// While one client alone is hot, or none is, spins for the next request as a channel would,
    /// and serves it.
    #[inline(always)]
    fn attend(&mut self, service: &mut impl Dispatch, waiter: &mut Waiter) -> bool {
        let (bells, cursor) = (self.bells, self.cursor);
        let rang = || bells.is_some_and(|bells| bells.rang_since(cursor));
        if self.accepting {
            return false;
        }
        let (end, arrival, scratch) = if self.members.warm().len() == 0 {
            let Some((end, scratch)) = self.members.only_hot() else {
                return false;
            };
            if end.common.outbox.is_flagged() || end.has_slot() != Ok(true) {
                return false;
            }
            let Some(arrival) = end.spin(waiter.burst(), rang) else {
                if !rang() {
                    end.end_burst(waiter);
                }
                return false;
            };
            (end, arrival, scratch)
        } else {
            let index = self.spin_on_warm(waiter, rang);
            let Some((end, scratch)) = index.and_then(|index| self.members.lend_warm(index)) else {
                return false;
            };
            // The sweep that follows finds one that lacks room, and heats it.
            let Some(arrival) = request(end) else {
                return false;
            };
            (end, arrival, scratch)
        };
        service.serve(end, arrival, scratch);
        end.member.patience.set(PATIENCE);
        end.member.served_at.set(self.served);
        let unrung = take_unrung(end);
        if let Some(index) = end.member.warm_at.get() {
            match end.is_open() {
                true => self.members.keep_warm(index.into()),
                false => self.members.heat_warm(index.into()),
            }
        }
        match unrung {
            Some(link) => self.ring_and_rest(link, waiter),
            None => self.look_around(),
        }
        true
    }

    /// Notifies a client of its reply, and sleeps in the same step unless there is more work.
    ///
    /// Between two domains on one core this is a large part of each call. So it first tries the
    /// usual case, in which that client alone is hot and nothing but its doorbell has rung.
    #[inline(never)]
    fn ring_and_rest(&mut self, link: Link, waiter: &mut Waiter) {
        if let (Some(bells), Some(end)) = (self.bells, self.members.alone_on_its_line()) {
            bells.skip(&mut self.cursor, end.common.line);
            let has_news = || bells.rang_since(self.cursor) || end.common.outbox.is_flagged();
            if !self.accepting && !has_news() && end.has_slot() == Ok(true) {
                end.member.patience.set(0);
                let waiting = Waiting {
                    wait: self.wait,
                    subject: Subject::Any,
                    ..end.waiting(None)
                };
                let look = || end.arm_and_look_for_message() || has_news();
                if !waiter.ring_and_rest(waiting, (link, Ring::default()), look) {
                    self.look_around();
                }
                return;
            }
        }
        self.ring_and_rest_in_general(link, waiter);
    }

    #[inline(never)]
    fn ring_and_rest_in_general(&mut self, link: Link, waiter: &mut Waiter) {
        let waiting = Waiting {
            bells: self.bells,
            wait: self.wait,
            polled: self.polled > 0,
            ..Waiting::new(self.platform, Subject::Any)
        };
        let look = || {
            self.arm(Arm::Once);
            self.is_ready()
        };
        // A sleep collects the doorbells by itself.
        if !waiter.ring_and_rest(waiting, (link, Ring::default()), look) {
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
        let mut first_burst = waiter.burst();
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
                first_burst = self
                    .wait
                    .first_burst(self.members.latest().map_or(0, End::spins));
            }
            wait::unexpired(&mut deadline, self.platform)?;
            waiter.restart(first_burst);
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
            return self.pass_over_current(service);
        }
        end.member
            .patience
            .set(if self.standing { 0 } else { PATIENCE });
        end.member.served_at.set(self.served);
        let visit = take_unrung(end).map_or(Visit::Worked, Visit::Unrung);
        self.members.advance();
        visit
    }

    /// The same, for a client with a budget. One that is held stays hot, so that whatever wakes the
    /// server also gives it another look. Its leaving waits too, which limits how fast it reconnects.
    #[inline(never)]
    fn visit_on_budget(&mut self, service: &mut impl Dispatch, account: &Account) -> Visit {
        let Some(start) = charging::begin_turn(self.platform, account) else {
            self.members.advance();
            return Visit::Nothing;
        };
        let visit = self.visit::<true>(service);
        if let Visit::Worked | Visit::Unrung(_) = visit {
            charging::end_turn(self.platform, account, start);
        }
        visit
    }

    /// Moves on from a connection that was lately busy and is idle now. It becomes warm if a header
    /// is all that it can bring unannounced.
    #[inline(never)]
    fn pass_over_current(&mut self, service: &mut impl Dispatch) -> Visit {
        let may_warm = self.bells.is_some() && !self.standing && !self.members.is_alone();
        let is_plain = |(end, _): (&End, _)| {
            self.wait.first_burst(end.spins()) != 0
                && end.is_ungated()
                && !end.is_polled()
                && !end.common.outbox.is_flagged()
                && end.has_slot() == Ok(true)
                && end.is_open()
        };
        if !(may_warm && self.members.current().is_some_and(is_plain)) {
            self.members.advance();
            return Visit::Nothing;
        }
        if self.members.warm().is_full() {
            return self.check_on_current(service);
        }
        self.members.warm_current();
        Visit::Cooled
    }

    /// Drops an idle connection if it is over, and otherwise leaves it to its doorbell.
    #[inline(never)]
    fn check_on_current(&mut self, service: &mut impl Dispatch) -> Visit {
        let alone = self.members.is_alone();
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

impl Source for Clients {
    #[inline]
    fn is_ready(&mut self) -> bool {
        self.heed_bells();
        let connecting = self.accepting && self.listener.as_mut().is_some_and(Listener::is_ready);
        self.accepting = connecting || (self.accepting && self.bells.is_none());
        let urgent = |end: &End| {
            let platform = end.common.platform;
            let may_run = |account| charging::begin_turn(platform, account).is_some();
            let found = (has_work(end) || end.check_health().is_err())
                && end.member.account.get().is_none_or(may_run);
            if found {
                end.member.patience.set(0);
            }
            found
        };
        if self.members.warm().len() != 0 {
            self.members.heat_warm_if(urgent);
        }
        connecting || self.members.hot().any(urgent) || self.is_done()
    }

    #[inline]
    fn arm(&mut self, arm: Arm) {
        if arm == Arm::Once {
            // The others were asked as they cooled. One that has notified us since then has used
            // that request up, even if it brought no work.
            self.heed_bells();
            if self.members.warm().len() != 0 {
                self.members.cool_warm(|end| {
                    end.arm(wanted(end), Arm::Once);
                    !has_work(end) && end.check_health().is_ok()
                });
            }
            for end in self.members.hot() {
                end.member.patience.set(0);
                end.arm(wanted(end), arm);
            }
            return;
        }
        self.standing = arm == Arm::Always;
        self.members.heat_all();
        for end in self.members.all() {
            end.arm(wanted(end), arm);
        }
    }

    #[inline]
    fn waiting(&self) -> Waiting<'_> {
        let latest = self.members.latest();
        let mut waiting = match latest {
            Some(end) => end.watch(Goal::Message).how(),
            None => Waiting::new(self.platform, Subject::Any),
        };
        if self.wait == Wait::Umwait
            && (!self.members.is_alone()
                || latest.is_some_and(|end| wanted(end) != Changes::ARRIVAL))
        {
            waiting.monitor = None;
        }
        (waiting.wait, waiting.polled, waiting.subject) =
            (self.wait, self.polled > 0, Subject::Any);
        waiting
    }
}
