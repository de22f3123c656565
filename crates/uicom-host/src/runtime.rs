//! One domain, and the platform of its channels. `Domain` and `uicom_pd::Pd` are both made of it.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;

use uicom::internal::Connector;
use uicom::internal::Expiry;
use uicom::platform::{
    Account, Bells, Delivery, Link, Memory, Park, Parts, Platform, PoolMember, PoolParts, Ring,
    Role, Subject,
};
use uicom::{
    Budget, Connection, Error, Feature, Geometry, Handler, Instant, Listener, Peer, Pool, Wait,
};
use uicom_plan::boot::Doing;
use uicom_plan::protocol::{Doorbell, Ending, Refusal as Root, Region};

use crate::client::{Attached, Client};
use crate::end::End;
use crate::handlers::{self, HandlerId, Handlers, may_wait};
use crate::mailbox::{Mailbox, now};
use crate::memory::{Rings, Scope, Segment};
use crate::protocol::{self, Refusal, Request, Start};
use crate::sync::{lock, this_thread};
use crate::wakers::Wakers;

/// Tells apart the ends and listeners of all domains, as the second half of a [`Link`]. The first
/// half is the broker's id.
static SERIALS: AtomicU64 = AtomicU64::new(1);

/// The domain that this process is, if a supervisor started it.
pub(crate) static OF_PROCESS: OnceLock<&'static Runtime> = OnceLock::new();

thread_local! {
    static CURRENT: Cell<Option<&'static Runtime>> = const { Cell::new(None) };
}

/// A pool, and the domain's own ledger there.
type MappedPool = (Pool, &'static [AtomicU64]);

/// One domain. Programs can reach it as a [`Platform`], so it looks every [`Link`] up.
pub struct Runtime {
    /// What it was told of itself.
    pub start: Start,
    pub(crate) client: Arc<Client>,
    pub(crate) mailbox: Mailbox,
    pub(crate) sent: AtomicU64,
    pub(crate) sleeps: AtomicU64,
    /// How many notifications it has taken.
    pub(crate) notifications: AtomicU64,
    /// The thread whose waits it tells a supervisor of, or zero.
    pub(crate) main_thread: AtomicUsize,
    /// Whether Microkit's event loop is running.
    pub is_in_event_loop: AtomicBool,
    /// Each of its maps that is in place, by index.
    pub(crate) maps: Mutex<HashMap<usize, Region>>,
    /// Its handlers.
    pub handlers: Handlers,
    wakers: Wakers,
    expiry: Expiry,
    pub(crate) has_ended: AtomicBool,
    /// By serial.
    ends: Mutex<BTreeMap<u64, Arc<End>>>,
    /// By listener and client, so that one outlasts the client's connections and restarts.
    accounts: Mutex<HashMap<(u32, u32, Budget), &'static Account>>,
    /// Each pool that it has used, by number.
    pools: Box<[OnceLock<MappedPool>]>,
    /// `self`, for the methods of `Platform`, which get only a short borrow.
    this: OnceLock<&'static Self>,
}

impl Runtime {
    /// Channels refer to their platform for ever, so it is never freed.
    pub(crate) fn start(client: Client) -> Result<&'static Self, Refusal> {
        let (start, mut memory) = client.ask_for_memory(Request::Start)?;
        let mailbox = Mailbox(memory.next(true)?);
        let runtime: &Self = Box::leak(Box::new(Self {
            start,
            client: client.into(),
            sent: 0.into(),
            sleeps: 0.into(),
            notifications: 0.into(),
            main_thread: 0.into(),
            is_in_event_loop: false.into(),
            maps: Mutex::default(),
            handlers: Handlers::new(mailbox.clone()),
            wakers: Wakers::new(mailbox.clone()),
            mailbox,
            expiry: Expiry::new(),
            has_ended: false.into(),
            ends: Mutex::default(),
            accounts: Mutex::default(),
            pools: (0..PoolParts::MAX_POOLS).map(|_| OnceLock::new()).collect(),
            this: OnceLock::new(),
        }));
        Ok(runtime.this.get_or_init(|| runtime))
    }

    /// The domain that this thread last entered, or else the one that this process is.
    pub fn current() -> Option<&'static Self> {
        CURRENT.get().or(OF_PROCESS.get().copied())
    }

    /// Makes it the [current](Runtime::current) one.
    pub fn enter(&'static self) {
        CURRENT.set(Some(self));
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.start.identity.name
    }

    /// Connects to a service, whether or not its server listens yet.
    pub fn connect(&'static self, service: &str) -> Result<Connection, Refusal> {
        let ask = || self.client.ask_for_memory(Request::Connect(service));
        let (end, memory) = match ask() {
            Err(Refusal::Root(Root::Quota)) if self.hang_up_where_left() => ask(),
            result => result,
        }?;
        self.open(&self.client, Role::Client, None, end, memory)
    }

    /// A peer says that it has closed before it tells the broker, and may not have run since. Says
    /// whether any has.
    #[cold]
    fn hang_up_where_left(&self) -> bool {
        // The lock keeps each end open, and so its id from being another's.
        let ends = lock(&self.ends);
        // SAFETY: `close` takes an end out of the list before its memory goes.
        let has_left =
            |end: &&Arc<End>| unsafe { end.meter.get().is_some_and(|it| it.peer_has_left()) };
        let hang_up = |end: &&Arc<End>| end.client.ask::<()>(Request::HangUp(end.id)).is_ok();
        ends.values().filter(has_left).filter(hang_up).count() > 0
    }

    /// Listens for a service's clients.
    pub fn listen(&'static self, service: &str) -> Result<Listener, Refusal> {
        let listener: protocol::Listener = self.client.ask(Request::Listen(service))?;
        let geometry = Geometry::new(listener.max_message, listener.depth);
        Ok(Listener::new(
            self,
            Link(listener.number.into(), 0),
            geometry,
        ))
    }

    /// Makes a connection of an end that a broker has just granted, or gives the end back.
    pub(crate) fn open(
        &'static self,
        client: &Arc<Client>,
        role: Role,
        listener: Option<u32>,
        grant: protocol::End,
        mut memory: Attached,
    ) -> Result<Connection, Refusal> {
        let geometry = Geometry::new(grant.max_message, grant.depth);
        let mut map = || {
            let private = Segment::new(geometry.private_size(), Scope::Threads)?;
            Ok::<_, Refusal>((Rings(memory.next(true)?), private))
        };
        let (rings, private) =
            map().inspect_err(|_| _ = client.ask::<()>(Request::Close(grant.id)))?;
        let budget = (grant.budget).map(|budget| Budget::new(budget.time, budget.period));
        let account = budget.filter(|_| role == Role::Server).map(|budget| {
            let new = || &*Box::leak(Box::new(Account::new(budget)));
            // An end that came from no listener has an account to itself.
            listener.map_or_else(new, |listener| {
                let key = (listener, grant.peer.member, budget);
                *lock(&self.accounts).entry(key).or_insert_with(new)
            })
        });
        let end = Arc::new(End {
            client: client.clone(),
            id: grant.id,
            role,
            rings,
            private,
            account,
            meter: OnceLock::new(),
            doorbell: OnceLock::new(),
        });
        let link = Link(grant.id.into(), SERIALS.fetch_add(1, Relaxed));
        lock(&self.ends).insert(link.1, end.clone());
        if self.has_ended.load(Acquire) {
            let _ = client.ask::<()>(Request::End(Ending::Panicked));
        }

        let words = end.rings.words();
        let shared = NonNull::slice_from_raw_parts(NonNull::from(words).cast(), size_of_val(words));
        // SAFETY: `ends` keeps both until `close` is given this memory back. Nothing else has the
        // private pages, and the shared ones are only ever atomics.
        let memory = unsafe { Memory::from_raw(shared, end.private.bytes()) };
        let mut parts = Parts::new(self, role, geometry, memory);
        // SAFETY: it lasts as long, and is not read afterwards.
        parts.status = Some(unsafe { NonNull::from(end.rings.status(role)).as_ref() });
        parts.peer =
            Peer::new(grant.peer.id, &grant.peer.name, grant.generation).with_budget(budget);
        parts.member_id = Some(grant.peer.member);
        (parts.link, parts.line) = (link, grant.line);
        (parts.incoming, parts.outgoing) =
            (delivery_of(grant.incoming), delivery_of(grant.outgoing));
        if grant.shares_core {
            parts.spins = 0;
        }
        let connection = Connection::new(parts);
        end.meter.get_or_init(|| connection.meter());
        Ok(connection)
    }

    pub(crate) fn end(&self, link: Link) -> Option<Arc<End>> {
        lock(&self.ends).get(&link.1).cloned()
    }

    /// A pool that lists this domain as a member.
    pub fn pool_named(&'static self, name: &str) -> Result<Pool, Refusal> {
        self.pool_and_ledger(name).map(|(pool, _)| pool)
    }

    pub(crate) fn pool_and_ledger(&'static self, name: &str) -> Result<MappedPool, Refusal> {
        self.map_pool(self.client.ask(Request::FindPool(name))?)
    }

    fn map_pool(&'static self, number: u8) -> Result<MappedPool, Refusal> {
        let place = (self.pools.get(usize::from(number))).ok_or(protocol::INVALID)?;
        if let Some(&known) = place.get() {
            return Ok(known);
        }
        let (pool, mut memory): (protocol::Pool, _) =
            self.client.ask_for_memory(Request::Pool(number))?;
        let data = memory.next(true)?;
        let ledgers = (0..pool.members.len()).map(|member| memory.next(member == pool.own));
        let ledgers: Vec<_> = ledgers.collect::<Result<_, _>>()?;
        Ok(*place.get_or_init(|| {
            let ledgers = Vec::from_iter(ledgers.into_iter().map(Segment::leak));
            let members = (pool.members.iter().zip(&ledgers))
                .map(|(it, ledger)| PoolMember::new(it.id, it.credits, it.max_borrowed, ledger));
            let (size, members) = (pool.buffer_size, Vec::from_iter(members).leak());
            let parts = PoolParts::new(self, number, size, data.leak(), members, pool.own);
            (Pool::new(Box::leak(parts.into())), ledgers[pool.own])
        }))
    }

    /// Starts to run a handler that is armed. If it panics, the domain crashes.
    ///
    /// # Safety
    ///
    /// Until it is removed, `handler` must stay valid, and others may use it only in
    /// [`Handlers::exclusive`], and not from within a handler.
    pub unsafe fn add_handler<H: Handler + Send>(
        &'static self,
        handler: NonNull<H>,
    ) -> Result<HandlerId, Error> {
        let crash = || self.end_as(Ending::Panicked);
        // SAFETY: the caller says so.
        unsafe { self.handlers.add(handler, || self.enter(), crash) }
    }

    /// Gives up all that it holds. Its threads run on.
    pub(crate) fn end_as(&self, ending: Ending) {
        if self.has_ended.swap(true, AcqRel) {
            return;
        }
        let ends = Vec::from_iter(lock(&self.ends).values().map(|end| end.client.clone()));
        for client in [self.client.clone()].into_iter().chain(ends) {
            // A refusal means that this broker knows already.
            let _ = client.ask::<()>(Request::End(ending));
        }
    }

    /// A count that changes with each doorbell, and after handlers have run.
    pub fn events(&self) -> u32 {
        (self.mailbox.bells.count()).wrapping_add(self.handlers.rounds())
    }

    /// Sleeps until `look` finds something, looking again whenever [`Runtime::events`] changes.
    pub fn wait<T>(
        &self,
        deadline: Option<Instant>,
        doing: Doing,
        mut look: impl FnMut() -> Option<T>,
    ) -> Result<T, Error> {
        may_wait()?;
        deadline.map_or(Ok(()), |end| self.expiry.check(end.into(), self))?;
        loop {
            let seen = self.events();
            if let Some(found) = look() {
                return Ok(found);
            }
            if deadline.is_some_and(|end| now() >= end) {
                return Err(Error::TimedOut);
            }
            self.sleep(doing, deadline, || self.events() != seen);
        }
    }

    /// Runs a future to its end, sleeping whenever it waits. It fails only in a handler.
    pub fn block_on<F: IntoFuture>(&self, future: F) -> Result<F::Output, Error> {
        may_wait()?;
        let sleep = |deadline, awake: &dyn Fn() -> bool| self.sleep(Doing::Any, deadline, awake);
        Ok((self.wakers).block_on(future.into_future(), || self.events(), sleep))
    }

    /// Sleeps until the deadline or `awake`.
    pub fn sleep(&self, doing: Doing, deadline: Option<Instant>, awake: impl Fn() -> bool) {
        if awake() {
            return;
        }
        self.sleeps.fetch_add(1, Relaxed);
        if self.main_thread.load(Relaxed) != this_thread() {
            return self.mailbox.sleep_until(deadline, awake);
        }
        let (activity, is_timed) = (&self.mailbox.activity, deadline.is_some());
        activity.set(doing, is_timed);
        self.mailbox.sleep_until(deadline, || {
            // Before the look, since a handler that has just gone idle may have ended the wait.
            let probe = self.probe_to_answer();
            let is_awake = awake();
            if let (Some(probe), false) = (probe, is_awake) {
                self.answer(probe, doing, is_timed);
            }
            is_awake
        });
        activity.set(Doing::Running, false);
    }

    /// The supervisor's probe, if there is a new one. Handlers run beside the main thread here, so
    /// it is in no deadlock while one has work.
    fn probe_to_answer(&self) -> Option<u32> {
        let probe = self.mailbox.probe.load(Acquire);
        (!self.mailbox.activity.has_answered(probe) && self.handlers.are_idle()).then_some(probe)
    }

    /// Says that the main thread has looked for work, found none, and goes on waiting.
    #[cold]
    fn answer(&self, probe: u32, doing: Doing, is_timed: bool) {
        let ends = lock(&self.ends);
        let meters = ends.values().filter_map(|end| end.meter.get());
        // SAFETY: `close` takes an end out of the list before its memory goes.
        let traffic: u64 = meters.map(|meter| u64::from(unsafe { meter.read() })).sum();
        let progress = traffic.wrapping_add(self.notifications.load(Relaxed));
        self.mailbox
            .activity
            .answer(probe, doing, is_timed, progress);
    }

    fn this(&self) -> &'static Self {
        self.this.wait()
    }
}

fn delivery_of(doorbell: Doorbell) -> Delivery {
    match doorbell {
        Doorbell::Auto => Delivery::Auto,
        Doorbell::Frame => Delivery::Never,
        _ => Delivery::Always,
    }
}

fn doing(subject: Subject) -> Doing {
    match subject {
        Subject::Connection(Link(id, _)) => Doing::Connection(id as u16),
        Subject::Listener(Link(number, _)) => Doing::Listener(number as u8),
        Subject::Other(Link(id, _)) => Doing::Channel(id as u8),
        _ => Doing::Any,
    }
}

impl Connector for Runtime {
    fn connect(&self, service: &str) -> Result<Connection, Error> {
        Self::connect(self.this(), service).map_err(|refusal| match refusal {
            Refusal::Root(Root::ServerClosed) | Refusal::Ended => Error::Closed,
            Refusal::Root(Root::ServerCrashed) => Error::PeerCrashed,
            Refusal::Root(Root::NotGranted | Root::Invalid) => Error::NotPermitted,
            _ => Error::OutOfResources,
        })
    }
}

impl Platform for Runtime {
    fn ring(&self, link: Link, _: Ring) {
        if let Some(end) = self.end(link) {
            self.sent.fetch_add(1, Relaxed);
            end.ring_peer();
        }
    }

    fn bells(&self) -> Option<&Bells> {
        Some(&self.mailbox.bells)
    }

    fn spin(&self, subject: Subject, deadline: Option<Instant>) {
        // Anything else may become ready by itself.
        if let (Subject::Connection(_), Some(probe)) = (subject, self.probe_to_answer())
            && self.main_thread.load(Relaxed) == this_thread()
        {
            self.answer(probe, doing(subject), deadline.is_some());
        }
    }

    fn poke(&self, line: u8) {
        self.mailbox.ring(line % 64);
    }

    fn supports(&self, wait: Wait) -> Result<(), Error> {
        match wait {
            Wait::Tpause | Wait::Umwait => Err(Error::Unsupported(Feature::Waitpkg)),
            _ => Ok(()),
        }
    }

    fn park(&self, park: &Park<'_>) {
        if park.polled || !matches!(park.wait, Wait::Adaptive | Wait::Block) {
            self.spin(park.subject, park.deadline);
            return std::thread::yield_now();
        }
        let rung = || self.mailbox.bells.count() != park.seen;
        self.sleep(doing(park.subject), park.deadline, rung);
    }

    fn wake_later(&self, waker: &Waker, seen: u32, deadline: Option<Instant>) {
        self.this().wakers.wake_later(waker, seen, deadline);
    }

    fn block_on(&self, future: Pin<&mut dyn Future<Output = ()>>) {
        self.block_on(future).expect("a handler never asks");
    }

    fn exclusive(&self, f: &mut dyn FnMut()) {
        self.handlers.exclusive(f);
    }

    fn now(&self) -> Option<Instant> {
        Some(now())
    }

    fn poke_by(&self, time: Instant) {
        self.this().wakers.ring_by(time);
    }

    fn account(&self, connection: &Connection) -> Result<Option<&'static Account>, Error> {
        Ok(self.end(connection.link()).and_then(|end| end.account))
    }

    fn in_handler(&self) -> bool {
        handlers::is_inside()
    }

    fn is_crashing(&self) -> bool {
        std::thread::panicking() || self.has_ended.load(Acquire)
    }

    fn accept(&self, Link(number, _): Link) -> Result<Option<Connection>, Error> {
        if self.has_ended.load(Acquire) {
            return Err(Error::Closed);
        }
        if self.mailbox.waiting.load(Acquire) >> (number % 64) & 1 == 0 {
            return Ok(None);
        }
        let (number, client) = (number as u32, &self.client);
        let Ok((grant, memory)) = client.ask_for_memory::<Option<_>>(Request::Accept(number))
        else {
            return Err(Error::Closed);
        };
        let open = |grant| {
            self.this()
                .open(client, Role::Server, Some(number), grant, memory)
        };
        // If something runs out, the client bears it: an error here could end a server's loop.
        let refuse = |cause: &_| log::error!("{} cannot accept a connection: {cause}", self.name());
        Ok(grant.and_then(|grant| open(grant).inspect_err(refuse).ok()))
    }

    fn pools(&self) -> u64 {
        self.mailbox.pools.load(Acquire)
    }

    fn pool(&self, number: u8) -> Option<Pool> {
        let is_member = self.pools() >> (number % 64) & 1 == 1 && !self.has_ended.load(Relaxed);
        is_member.then(|| Some(self.this().map_pool(number).ok()?.0))?
    }

    fn close_listener(&self, Link(number, _): Link) {
        // A refusal means that the domain has ended, and holds nothing.
        let _ = self.client.ask::<()>(Request::Unlisten(number as u32));
    }

    fn cut_off(&self, link: Link) {
        if let Some(end) = self.end(link) {
            let _ = end.client.ask::<()>(Request::CutOff(end.id));
        }
    }

    fn close(&self, link: Link, memory: Memory) {
        // Any program can name a link, but only the end's last handle has its memory.
        let is_its_own = |end: &Arc<End>| end.private.bytes().cast() == memory.private();
        if let Some(end) = self.end(link).filter(is_its_own) {
            lock(&self.ends).remove(&link.1);
            // The broker may give its id to another, which a late doorbell must not then find.
            end.rings.end(end.role, uicom::platform::Status::Closed);
            let _ = end.client.ask::<()>(Request::Close(end.id));
        }
    }
}

impl std::fmt::Debug for Runtime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name().fmt(f)
    }
}
