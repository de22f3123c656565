//! What a case needs from a platform, and the settings in which it runs.

use core::fmt;
use core::pin::{Pin, pin};
use core::sync::atomic::AtomicU64;
use core::time::Duration;

use uicom::platform::{Platform, Role};
use uicom::{Channel, Connection, Error, Geometry, Handler, Instant, Listener, OwnedMessage, Wait};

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

/// One party's view of its platform.
pub trait Stage {
    fn role(&self) -> Role;
    fn setting(&self) -> Setting;
    fn platform(&self) -> &'static dyn Platform;
    fn is_sel4(&self) -> bool;
    fn has_uintr(&self) -> bool;
    /// Whether both parties run on one core of seL4's.
    fn is_one_core(&self) -> bool {
        false
    }
    /// Whether to spend more effort.
    fn is_long(&self) -> bool;
    /// The name that the other party's connections should give.
    fn other_name(&self) -> &str;
    fn counts(&self) -> Counts;

    /// Returns once both parties have called it.
    fn meet(&self);
    fn sleep(&self, duration: Duration);
    /// Ends this party, and drops nothing.
    fn crash(&self);

    /// For the client.
    fn connect(&self) -> Result<Connection, Error>;
    /// For the client: connects, hands the connection to `misuse`, and closes it.
    fn connect_raw(&self, misuse: &mut Misuse<'_>);
    /// For the server.
    fn listen(&self) -> Listener;

    fn drive(&self, future: Pin<&mut dyn Future<Output = ()>>);
    /// Runs `body` while `handler` is installed.
    fn preempt(
        &self,
        handler: &mut (dyn Handler + Send),
        body: &mut dyn FnMut(),
    ) -> Result<(), Error>;
}

impl dyn Stage + '_ {
    pub fn is_client(&self) -> bool {
        self.role() == Role::Client
    }

    /// The doorbells that this party rings and receives.
    pub fn doorbells(&self) -> (Doorbell, Doorbell) {
        let setting = self.setting();
        match self.role() {
            Role::Client => (setting.to_server, setting.to_client),
            Role::Server => (setting.to_client, setting.to_server),
        }
    }

    pub fn now(&self) -> Instant {
        self.platform().now().unwrap()
    }

    pub fn nap(&self) {
        self.sleep(NAP);
    }

    /// This party's end of a new connection, with the setting's wait.
    pub fn connection(&self) -> Connection {
        let connection = match self.role() {
            Role::Client => self.connect(),
            Role::Server => self.listen().accept(),
        };
        let connection = connection.unwrap();
        connection.set_wait(self.setting().wait).unwrap();
        connection
    }

    pub fn channel<S: OwnedMessage, R: OwnedMessage>(&self) -> Channel<S, R> {
        Channel::new(self.connection())
    }

    /// Runs one closure as the client and the other as the server, on the ends of a new channel.
    /// Neither end is dropped before both have finished, so closing hides no lost wake-up.
    pub fn play(&self, client: impl FnOnce(&mut Numbers), server: impl FnOnce(&mut Numbers)) {
        let mut channel = self.channel();
        match self.role() {
            Role::Client => client(&mut channel),
            Role::Server => server(&mut channel),
        }
        self.meet();
    }

    pub fn block_on(&self, future: impl Future<Output = ()>) {
        self.drive(pin!(future));
    }

    pub async fn timeout<F: Future>(&self, after: Duration, future: F) -> Result<F::Output, Error> {
        uicom::platform::timeout(self.platform(), after, future).await
    }

    /// Repeats an operation that does not wait, until it finds something.
    pub fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
        loop {
            match attempt() {
                Err(Error::Empty) => self.nap(),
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
