//! What a case has to work with, and the settings in which it runs.

use core::cell::RefCell;
use core::fmt;
use core::sync::atomic::AtomicU64;
use core::time::Duration;

use uicom::platform::{Ring, Role};
use uicom::{Channel, Connection, Error, Geometry, Handler, Instant, Listener, OwnedMessage, Wait};
use uicom_pd::{Doorbells, Pd};

use crate::orders::{Order, Report};

/// The geometry of every connection under test. The system files say the same.
pub const GEOMETRY: Geometry = Geometry::new(64, DEPTH as usize);
pub const DEPTH: u64 = 4;
/// The numbers that a batch packs into a slot, and into a whole ring.
pub const SLOTFUL: u64 = 8;
pub const RINGFUL: u64 = DEPTH * SLOTFUL;

/// Long enough for the other party to have fallen asleep, as a rule. No result depends on that.
pub const NAP: Duration = Duration::from_micros(300);
/// For a deadline that is meant to pass.
pub const BRIEFLY: Duration = Duration::from_micros(200);
/// For one that is not.
pub const AGES: Duration = Duration::from_secs(3600);

pub const WAITS: [(Wait, &str); 6] = [
    (Wait::Adaptive, "adaptive"),
    (Wait::Poll, "poll"),
    (Wait::Tpause, "tpause"),
    (Wait::Umwait, "umwait"),
    (Wait::Yield, "yield"),
    (Wait::Block, "block"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doorbell {
    Auto,
    Uintr,
    OsseUintr,
    Frame,
    Notification,
    Endpoint,
}

impl Doorbell {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Uintr => "uintr",
            Self::OsseUintr => "osse",
            Self::Frame => "frame",
            Self::Notification => "notification",
            Self::Endpoint => "endpoint",
        }
    }

    pub fn needs_uintr(self) -> bool {
        matches!(self, Self::Uintr | Self::OsseUintr)
    }
}

/// A doorbell for each direction, and the wait of both ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    pub to_server: Doorbell,
    pub to_client: Doorbell,
    pub wait: Wait,
}

impl Setting {
    /// Each doorbell with each wait, then some that differ by direction.
    pub fn all() -> impl Iterator<Item = Self> {
        use Doorbell::{Auto, Endpoint, Frame, Notification, OsseUintr, Uintr};
        let new = |(to_server, to_client), wait| Self {
            to_server,
            to_client,
            wait,
        };
        let alike = [Auto, Uintr, OsseUintr, Frame, Notification, Endpoint]
            .into_iter()
            .flat_map(move |bell| WAITS.map(|(wait, _)| new((bell, bell), wait)));
        let mixed = [
            (Uintr, Notification),
            (Notification, Frame),
            (Frame, Auto),
            (Endpoint, Auto),
        ];
        alike.chain(mixed.map(|bells| new(bells, Wait::Adaptive)))
    }

    pub fn uses(self, doorbell: Doorbell) -> bool {
        self.to_server == doorbell || self.to_client == doorbell
    }

    /// Nothing could wake a thread that blocks on a connection with no doorbell.
    pub fn is_valid(self) -> bool {
        !(self.wait == Wait::Block && self.uses(Doorbell::Frame))
    }

    pub fn needs_uintr(self) -> bool {
        self.to_server.needs_uintr() || self.to_client.needs_uintr()
    }

    pub fn needs_waitpkg(self) -> bool {
        matches!(self.wait, Wait::Tpause | Wait::Umwait)
    }

    /// The service that has these doorbells.
    pub fn service(self) -> heapless::String<32> {
        let (there, back) = (self.to_server.name(), self.to_client.name());
        match there == back {
            true => heapless::format!("{there}").unwrap(),
            false => heapless::format!("{there}_{back}").unwrap(),
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, wait) = WAITS.iter().find(|(wait, _)| *wait == self.wait).unwrap();
        write!(f, "{}::{wait}", self.service())
    }
}

/// Doorbells by kind: user interrupts, Notifications, Endpoint messages. The host's one kind counts
/// as a Notification.
pub type Rings = [u64; 3];

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub sent: Rings,
    pub received: Rings,
    pub sleeps: u64,
    pub pauses: u64,
    pub floods: u64,
}

/// A connection's shared memory, and a way to ring its server at will.
pub type Misuse<'a> = dyn FnMut(&[AtomicU64], &dyn Fn()) + 'a;

/// One party's part in a case.
pub struct Stage<'a> {
    pub pd: Pd,
    pub role: Role,
    pub setting: Setting,
    /// Whether to spend more effort.
    pub is_long: bool,
    /// The name that the other party's connections should give.
    pub other_name: &'a str,
    pub conductor: RefCell<&'a mut Channel<Report, Order>>,
}

impl Stage<'_> {
    pub fn counts(&self) -> Counts {
        let counters = self.pd.counters();
        let rings = |of: Doorbells| [of.user_interrupts, of.notifications, of.endpoint_messages];
        Counts {
            sent: rings(counters.sent),
            received: rings(counters.received),
            sleeps: counters.sleeps,
            pauses: counters.pauses,
            floods: counters.floods,
        }
    }

    /// Returns once both parties have called it.
    pub fn meet(&self) {
        let order = self.conductor.borrow_mut().call(Report::Meeting);
        assert_eq!(order, Ok(Order::GoOn));
    }

    /// For the client.
    pub fn connect(&self) -> Result<Connection, Error> {
        Ok(self.pd.connect(&self.setting.service())?)
    }

    /// For the client: connects, hands the connection to `misuse`, and closes it.
    pub fn connect_raw(&self, misuse: &mut Misuse<'_>) {
        // A server that gets little time falls behind with those that we have abandoned.
        let connection = self.retry(Error::OutOfResources, || self.connect());
        let connection = connection.unwrap();
        let ring = || self.pd.platform().ring(connection.link(), Ring::default());
        misuse(connection.shared_words(), &ring);
    }

    /// For the server.
    pub fn listen(&self) -> Listener {
        self.pd.listen(&self.setting.service()).unwrap()
    }

    /// Runs `body` while `handler` is installed.
    pub fn preempt(
        &self,
        mut handler: &mut (dyn Handler + Send),
        body: &mut dyn FnMut(),
    ) -> Result<(), Error> {
        Ok(self.pd.with_handler(&mut handler, |_| body())?)
    }

    pub fn is_client(&self) -> bool {
        self.role == Role::Client
    }

    /// The doorbells that this party rings and receives.
    pub fn doorbells(&self) -> (Doorbell, Doorbell) {
        let setting = self.setting;
        match self.role {
            Role::Client => (setting.to_server, setting.to_client),
            Role::Server => (setting.to_client, setting.to_server),
        }
    }

    pub fn now(&self) -> Instant {
        self.pd.now()
    }

    pub fn nap(&self) {
        self.pd.sleep(NAP).unwrap();
    }

    /// This party's end of a new connection, with the setting's wait.
    pub fn connection(&self) -> Connection {
        let connection = match self.role {
            Role::Client => self.connect(),
            Role::Server => self.listen().accept(),
        };
        let connection = connection.unwrap();
        connection.set_wait(self.setting.wait).unwrap();
        connection
    }

    pub fn channel<S: OwnedMessage, R: OwnedMessage>(&self) -> Channel<S, R> {
        Channel::new(self.connection())
    }

    /// Runs one closure as the client and the other as the server, on the ends of a new channel.
    /// Neither end is dropped before both have finished, so closing hides no lost wake-up.
    pub fn play(&self, client: impl FnOnce(&mut Numbers), server: impl FnOnce(&mut Numbers)) {
        let mut channel = self.channel();
        match self.role {
            Role::Client => client(&mut channel),
            Role::Server => server(&mut channel),
        }
        self.meet();
    }

    pub fn block_on(&self, future: impl Future<Output = ()>) {
        self.pd.block_on(future).unwrap();
    }

    pub async fn timeout<F: Future>(&self, after: Duration, future: F) -> Result<F::Output, Error> {
        self.pd.timeout(after, future).await
    }

    /// Repeats an operation that does not wait, for as long as it fails with `not_yet`.
    pub fn retry<T>(
        &self,
        not_yet: Error,
        mut attempt: impl FnMut() -> Result<T, Error>,
    ) -> Result<T, Error> {
        loop {
            match attempt() {
                Err(error) if error == not_yet => self.nap(),
                result => return result,
            }
        }
    }

    /// Checks that `operation` times out, and not before the deadline that it is given.
    #[track_caller]
    pub fn assert_times_out<T: fmt::Debug, E: Into<Error>>(
        &self,
        operation: impl FnOnce(Duration) -> Result<T, E>,
    ) {
        let start = self.now();
        assert_eq!(operation(BRIEFLY).unwrap_err().into(), Error::TimedOut);
        assert!(self.now() - start >= BRIEFLY, "it timed out early");
    }
}

pub type Numbers = Channel<u64>;
