//! What a protection domain can ask of the root task.
//!
//! A thread makes a seL4 Call on the Endpoint that [`Request::slot`] names, with label
//! [`REQUEST_LABEL`] and a [`Request`] [`encode`]d in the message registers. The reply holds a
//! `Result<T, Refusal>`, where `T` is what the request's documentation names, or else `()`.
//! A message that is not a request counts as a fault of the sender.
//!
//! The root never waits for a protection domain, so every request is answered at once, unless the
//! sender has used more than its share of the root's time. Times are values of the time-stamp
//! counter. Slots are capability addresses in the sender's CSpace.

use core::time::Duration;

use serde::{Deserialize, Serialize};

use crate::boot::{Span, slot};
use crate::device::ConfigAccess;
use crate::report::Power;

/// The label of a request. Lower ones belong to the kernel's fault messages.
pub const REQUEST_LABEL: u64 = 0x100;
/// The size of the message registers, in bytes.
pub const MAX_MESSAGE: usize = 960;
/// The most text that fits any request, in bytes.
pub const MAX_TEXT: usize = 768;
/// The shortest period of [`Request::Tick`]. A shorter one is lengthened.
pub const MIN_TICK: Duration = Duration::from_micros(500);
/// The most connections that one client can have closed on a service before they were accepted.
pub const MAX_ABANDONED: usize = 32;
/// The most address space that [`Request::MapStack`] gives one domain at a time, in bytes.
pub const MAX_STACK_BYTES: u64 = 16 << 20;

/// A request to the root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request<'a> {
    /// Prints the oldest of the lines that wait in the domains' logs, to make room in the sender's.
    /// Gives whether none of the sender's is left, a `bool`.
    FlushLog,
    /// Passes a record to the tool, such as a test's result: a line of [`crate::report`] without
    /// its marker and newline. Records that only the root may write are refused.
    Report(&'a str),
    /// `main` has returned `Ok`. Never answered.
    Exit,
    /// `main` has returned this error. Never answered.
    Fail(&'a str),
    /// The sender has panicked. Never answered.
    Panic {
        /// The place and the message.
        text: &'a str,
        /// Where the backtrace starts: a frame that is still live.
        frame: Frame,
    },

    /// Claims a service that the sender serves. Gives a [`Listener`], the same each time.
    Listen(&'a str),
    /// Collects the oldest connection that waits on a listener and that the sender has room for.
    /// Gives an `Option<End>`.
    Accept(u8),
    /// Makes a connection to a service, whether or not its server listens yet. Gives an [`End`].
    Connect(&'a str),
    /// Gives up an end. Its memory, slots and id are gone when this returns.
    Close(u16),
    /// Revokes the other end's doorbells, and marks both ends as misbehaved. The sender's end
    /// stays mapped until it is closed.
    CutOff(u16),
    /// The same, but marks both as closed. The sender can then connect again before it closes it.
    HangUp(u16),
    /// Makes a connection ring the sender on another of its connection lines, or on the timer's. A
    /// ring during the move may be lost, so look at the connection afterwards.
    Move {
        /// The connection.
        connection: u16,
        /// Its new line.
        line: u8,
    },

    /// Rings the timer line once, at or after this time. Replaces any earlier alarm.
    Alarm(Option<u64>),
    /// Rings the timer line with this period. Replaces any earlier tick.
    Tick(Option<u64>),

    /// Maps zeroed pages for a stack of this many bytes, between unmapped ones. Gives a [`Span`].
    MapStack(u64),
    /// Frees the stack that starts at this address.
    UnmapStack(u64),
    /// Makes the main thread a receiver of user interrupts, delivered at this address on
    /// [`BootRecord::handler_stack`](crate::boot::BootRecord::handler_stack), and lets both threads
    /// send. Until then the domain's threads cost the kernel nothing extra, and must not execute
    /// SENDUIPI. Fills [`slot::UINTR_IRQ`]. Gives the index, a `u64`,
    /// with which either thread can interrupt the main thread on the root's line. Asking again
    /// only changes the address.
    InstallHandler(u64),
    /// Has the kernel post each of the sender's device interrupts as a user interrupt on its line,
    /// or with `false` signal [`slot::WAKE`] again.
    Forward(bool),
    /// Lets a domain that has installed a handler tick from its core's timer, through
    /// [`slot::UINTR_IRQ`], on the timer's line. Gives an `Option<u64>`: the index with which it
    /// posts each next tick, if the system file grants that and the CPU delivers its interrupts.
    CoreTimer,
    /// For the second thread: makes the main thread go on at this address, with its other registers
    /// as they were. Gives the address, a `u64`, at which it would have gone on. If it was blocked,
    /// that is its system call.
    Divert(u64),

    /// Looks up a mapped region by name. Gives a [`Region`].
    Region(&'a str),
    /// Looks up a channel by id. Gives a [`Channel`].
    Channel(u8),
    /// Looks up an interrupt by id. Gives an [`Irq`].
    Irq(u8),
    /// Acknowledges an interrupt whose [`Irq::handler`] is the root.
    Acknowledge(u8),
    /// Looks up a range of I/O ports by id. Gives an [`IoPorts`].
    IoPorts(u8),
    /// Looks up a device by name, and makes it ready. Gives a [`Found`](crate::device::Found).
    Device(&'a str),
    /// Reads or writes the configuration space of one of the sender's devices, or of any function
    /// if it has the configuration ports. Gives a `u32`.
    Config(ConfigAccess),
    /// Looks up a pool by name. Gives its number, a `u8`.
    FindPool(&'a str),
    /// Says where the pool with this number is mapped. Gives a [`Pool`].
    Pool(u8),

    /// Asks how a child last ended, and clears its bit. Gives an `Option<Ending>`.
    ChildEnding(u8),
    /// Starts a child afresh, stopping it first if it runs.
    RestartChild(u8),
    /// Stops a child and reclaims what it held.
    StopChild(u8),

    /// Takes at most this many bytes of serial input. Gives an [`Input`].
    ReadInput(u8),
    /// Has the sender's end be the run's, after which the machine reboots or powers off.
    Power(Power),

    /// Asks how often the sender has run out of its budget since it started. Gives a `u64`.
    Overruns,
    /// Counts what the root has left. Gives [`Resources`].
    Resources,
    /// For tests: the sender's next request finds only this many slots free, and so runs out at
    /// any chosen step.
    Starve(u32),
}

impl Request<'_> {
    /// The slot of the Endpoint that takes it. Time has a thread of its own, which is never busy long.
    pub const fn slot(&self) -> u64 {
        match self {
            Self::Alarm(_) | Self::Tick(_) => slot::TIMER,
            _ => slot::ROOT,
        }
    }
}

/// How much a log line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the levels of the `log` crate")]
pub enum Level {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

/// The registers from which a backtrace starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    /// RIP.
    pub ip: u64,
    /// RBP.
    pub bp: u64,
}

/// Why the root did not do what was asked. Nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// The root has also logged who asked for what.
    #[error("the system file does not grant it")]
    NotGranted,
    /// A limit from the system file, or one stated here.
    #[error("a quota is used up")]
    Quota,
    /// Memory, slots or interrupt vectors.
    #[error("the system is out of resources")]
    Exhausted,
    /// The server has returned, and will not be restarted.
    #[error("the server has ended")]
    ServerClosed,
    /// The server has crashed, and will not be restarted.
    #[error("the server has crashed")]
    ServerCrashed,
    /// A doorbell or a handler needs user interrupts.
    #[error("this machine has no user interrupts")]
    NoUintr,
    /// The root has also logged what is missing.
    #[error("this machine has no device for it")]
    NoDevice,
    /// An id, address or line that names nothing, or a thing done twice.
    #[error("the request is not valid")]
    Invalid,
}

/// A service, as its server sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listener {
    /// Names it in later requests; below 64.
    pub number: u8,
    /// The largest message of each connection, in bytes.
    pub max_message: u32,
    /// How many messages each ring holds.
    pub depth: u32,
}

/// One end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End<'a> {
    /// Names the connection in later requests, and indexes the status words.
    pub id: u16,
    /// Differs for every connection that the system ever makes.
    pub generation: u64,
    /// The memory that both ends map, zeroed when the connection was made.
    pub shared: Span,
    /// Zeroed memory that only this end maps.
    pub private: Span,
    /// The largest message, in bytes.
    pub max_message: u32,
    /// How many messages each ring holds.
    pub depth: u32,
    /// The line on which the other end rings this one.
    pub line: u8,
    /// How the other end rings this one.
    pub incoming: Doorbell,
    /// How this end rings the other.
    pub outgoing: Doorbell,
    /// The slot of the other end's wake Notification, badged with its line. Once that end is
    /// gone the slot is empty, and a signal does nothing.
    pub notification: u64,
    /// The operand for SENDUIPI, if `outgoing` can use user interrupts and the machine has them.
    pub uipi_index: Option<u64>,
    /// The slot of the other end's doorbell Endpoint, if `outgoing` is [`Doorbell::Endpoint`].
    pub endpoint: Option<u64>,
    /// The client's budget.
    pub budget: Option<Budget>,
    /// Who holds the other end.
    #[serde(borrow)]
    pub peer: Peer<'a>,
}

/// At most `time` in each `period`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    /// Not zero, and no longer than the period.
    pub time: Duration,
    /// How long after its use time is given back.
    pub period: Duration,
}

/// How a sender tells a receiver of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Doorbell {
    /// The cheapest that will reach the receiver, chosen for each message.
    Auto,
    /// A user interrupt, delivered by hardware.
    Uintr,
    /// A user interrupt, delivered by the kernel.
    OsseUintr,
    /// None: the receiver polls shared memory.
    Frame,
    /// A seL4 Notification.
    Notification,
    /// A seL4 Endpoint, for trusted peers only.
    Endpoint,
}

/// The protection domain at the other end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer<'a> {
    /// Its position in the system file.
    pub id: u16,
    /// Its core.
    pub cpu: u8,
    /// Its name.
    pub name: &'a str,
}

/// A region as it is mapped. Of several mappings of one region, this is the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    /// Its addresses.
    pub span: Span,
    /// Its physical address, if its frames are consecutive.
    pub phys_addr: Option<u64>,
    /// Whether it can be written.
    pub write: bool,
}

/// A pool as one member maps it, for its whole life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pool {
    /// In bytes.
    pub buffer_size: u32,
    /// The buffers.
    pub data: Span,
    /// Their physical address, if their frames are consecutive.
    pub phys_addr: Option<u64>,
    /// The address of a page that only this member maps.
    pub private: u64,
    /// The size of each ledger, in bytes.
    pub ledger_len: u64,
    /// Which of the members asks.
    pub own: u8,
    /// How many of `members` there are.
    pub member_count: u8,
    /// In the order of the system file.
    pub members: [PoolMember; 32],
}

/// A member of a [`Pool`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolMember {
    /// Its position in the system file.
    pub id: u16,
    /// How many buffers it can have allocated at a time.
    pub credits: u32,
    /// How many of other members' buffers it can be given at a time.
    pub max_borrowed: Option<u32>,
    /// The address of its ledger, which only it can write.
    pub ledger: u64,
}

/// One end of a Microkit channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Channel {
    /// The slot to signal, if this end may notify the other.
    pub notification: Option<u64>,
    /// The slot to call, if this end may make protected calls.
    pub endpoint: Option<u64>,
}

/// A device interrupt. It rings the line of its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Irq {
    /// The slot of its IRQHandler, for acknowledging it. It is [`slot::ROOT`] for a pin that
    /// several devices share.
    pub handler: u64,
    /// The CPU's vector, which is the data of an MSI.
    pub cpu_vector: u8,
}

/// A range of I/O ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IoPorts {
    /// The slot of its capability.
    pub slot: u64,
    /// The lowest port.
    pub first: u16,
    /// The highest port.
    pub last: u16,
}

/// Some of what has arrived on the serial port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    /// How many of `bytes` there are.
    pub len: u8,
    /// The oldest first.
    pub bytes: [u8; 32],
    /// Whether the input has ended, and had all been read before.
    pub is_over: bool,
}

/// How a protection domain ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// `main` returned `Ok`.
    Exited,
    /// `main` returned an error.
    Failed,
    /// It panicked.
    Panicked,
    /// It touched the guard page below a stack.
    StackOverflow,
    /// It touched memory in a way that its mappings forbid.
    MemoryFault {
        /// The instruction.
        ip: u64,
        /// The memory.
        address: u64,
    },
    /// It raised another exception, or misused a capability or the root.
    Faulted,
    /// Its parent stopped it.
    Stopped,
    /// It ran out of a budget that faults.
    Overran,
    /// It did not feed its watchdog.
    Hung,
}

/// What the root has left to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    /// Free memory, in bytes.
    pub memory: u64,
    /// Free slots in the root's CSpace.
    pub slots: u64,
    /// Free interrupt vectors.
    pub vectors: u64,
    /// Connection ends that exist, accepted or not.
    pub ends: u64,
    /// Sender table entries in use.
    pub uipi_entries: u64,
    /// Bytes in use on the root's own heap.
    pub root_heap: u64,
}

/// Writes a request or a reply into message registers, and gives the number of words that it takes.
pub fn encode<T: Serialize>(value: &T, registers: &mut [u8]) -> Option<usize> {
    let bytes = postcard::to_slice(value, registers).ok()?;
    Some(bytes.len().div_ceil(8))
}

/// Reads what [`encode`] wrote.
pub fn decode<'a, T: Deserialize<'a>>(registers: &'a [u8]) -> Option<T> {
    postcard::from_bytes(registers).ok()
}
