//! What is recorded in a build with the feature `trace`. Without it, all of this compiles to nothing.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use crate::platform::Bells;
use crate::{Error, Peer};

const ENABLED: bool = cfg!(feature = "trace");

/// On Linux, which loads a program anywhere, the address of a name is relative to this symbol.
pub const ANCHOR: &str = "uicom_trace_sink";
/// In [`Kind::Switched`], the task that called `uicom_task::run`.
pub const FIRST_TASK: u64 = 0;
/// In [`Kind::Switched`], the task that runs when no other can.
pub const IDLE_TASK: u64 = 1;

/// Writes a record of a [`Kind`] with two words, and gives what [`Ring::push`] does.
///
/// [`Ring::push`]: super::ring::Ring::push
pub type Sink = fn(u64, u64, u64) -> u64;

#[cfg_attr(feature = "trace", unsafe(export_name = "uicom_trace_sink"))]
static SINK: AtomicPtr<()> = AtomicPtr::new((|_, _, _| 0) as Sink as *mut ());
static FUTURE: AtomicU32 = AtomicU32::new(0);
/// For each line, the id of the peer of the newest connection on it, in the high half.
static PEERS: [AtomicU64; 64] = [const { AtomicU64::new(u64::MAX << 32) }; _];

/// What a record says, and what its two words hold.
///
/// A *call* is the peer's id in the top 8 bits, the connection in the next 24, and the sequence
/// number. A *name* is a length times 2^32, plus an address or a distance from [`ANCHOR`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The program has started: how many times it had before.
    Started,
    /// A client sends a call: the call, and the method's name.
    Sent,
    /// The client has the result, or needs none: the call.
    Finished,
    /// The client has let go of the call without its result: the call.
    Dropped,
    /// The client is given an error for a call that it has sent, whose end it records next: the
    /// names of the method and the error.
    Failed,
    /// The same, for a call that could not be sent.
    Unsent,
    /// A server starts a method that has a result: the call, and the method's name.
    Serving,
    /// The same, for a one-way method or a subscription.
    Accepting,
    /// A method returns, and gives no result: the call.
    Returned,
    /// The server gives the result, or refuses the call: the call.
    Answered,
    /// The thread blocks, until its next record.
    Sleeping,
    /// What ended that, as [`Wake::of`] reads it.
    Woke,
    /// The handlers start.
    Handling,
    /// The user's span starts: its name.
    Span,
    /// The end of handlers or of a span: the first word of the record that started it.
    Ended,
    /// The user's mark: its name, and its value.
    Mark,
    /// Another task runs: that task, and the last one.
    Switched,
}

impl Kind {
    /// Every kind, at the index that stands for it.
    pub const ALL: [Self; 17] = {
        use Kind::*;
        [
            Started, Sent, Finished, Dropped, Failed, Unsent, Serving, Accepting, Returned,
            Answered, Sleeping, Woke, Handling, Span, Ended, Mark, Switched,
        ]
    };
}

/// How a line was rung.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doorbell {
    /// By SENDUIPI.
    UserInterrupt,
    /// By a Notification.
    Notification,
    /// By a message on an Endpoint.
    Endpoint,
    /// On Linux.
    Futex,
}

/// What tells how a line is rung. Making a [`Doorbell`] of it is left to the trace's reader.
#[derive(Clone, Copy, Debug)]
pub struct Rings(u64);

impl Rings {
    /// For a line that has had this many of each. One that has had neither is an Endpoint's.
    /// No traced run, being emulated, lasts for 2^32 of either.
    #[inline(always)]
    pub fn counted(user_interrupts: u64, notifications: u64) -> Self {
        Self(user_interrupts << 32 | notifications)
    }

    fn doorbell(self) -> Doorbell {
        match self.0 {
            0 => Doorbell::Endpoint,
            1..0x1_0000_0000 => Doorbell::Notification,
            u64::MAX => Doorbell::Futex,
            _ => Doorbell::UserInterrupt,
        }
    }
}

impl From<Doorbell> for Rings {
    #[inline(always)]
    fn from(doorbell: Doorbell) -> Self {
        match doorbell {
            Doorbell::UserInterrupt => Self::counted(1, 0),
            Doorbell::Notification => Self::counted(0, 1),
            Doorbell::Endpoint => Self::counted(0, 0),
            Doorbell::Futex => Self(u64::MAX),
        }
    }
}

/// The doorbell that ended a sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wake {
    /// The line that rang.
    pub line: u8,
    /// The id of the peer on that line. If it has no connection, that is no domain's.
    pub peer: u32,
    /// How it was rung.
    pub doorbell: Doorbell,
}

impl Wake {
    /// Reads the words of a [`Kind::Woke`]. `None` if no doorbell is known to have rung.
    pub fn of([rung, rings]: [u64; 2]) -> Option<Self> {
        Some(Self {
            line: Bells::line_in(rung as u32)?,
            peer: (rung >> 32) as u32,
            doorbell: Rings(rings).doorbell(),
        })
    }
}

/// Has `sink` write every record from now on. The domain has been started `restarts` times before.
pub fn start(sink: Sink, restarts: u32) {
    SINK.store(sink as *mut (), Relaxed);
    record(Kind::Started, restarts.into(), 0);
}

/// The third byte of a record's tag: the index plus one of the `async` request that a server is
/// polling, or else zero.
#[inline(always)]
pub fn future() -> u64 {
    FUTURE.load(Relaxed).into()
}

#[inline(always)]
fn record(kind: Kind, a: u64, b: u64) -> u64 {
    if !ENABLED {
        return 0;
    }
    // SAFETY: it only ever holds a `Sink`.
    let sink = unsafe { core::mem::transmute::<*mut (), Sink>(SINK.load(Relaxed)) };
    sink(kind as u64, a, b)
}

#[inline(always)]
fn named(name: &'static str) -> u64 {
    let anchor = match cfg!(any(uicom_sel4, uicom_microkit)) {
        true => 0,
        false => SINK.as_ptr().addr(),
    };
    let place = name.as_ptr().addr().wrapping_sub(anchor) as u64;
    place.wrapping_add((name.len() as u64) << 32)
}

/// A word that takes no room unless it is recorded.
#[derive(Clone, Copy, Debug)]
struct Word([u64; ENABLED as usize]);

impl Word {
    #[inline(always)]
    fn new(word: u64) -> Self {
        Self([word; _])
    }

    #[inline(always)]
    fn get(self) -> u64 {
        self.0.first().copied().unwrap_or(0)
    }
}

/// Names a call. Its two ends differ only in the peer.
#[derive(Clone, Copy)]
pub(crate) struct Call(Word);

impl Call {
    /// The call with the number zero, on the connection to `peer`.
    #[inline(always)]
    pub(crate) fn first(peer: &Peer) -> Self {
        let connection = peer.id() << 24 | peer.connection().0 as u32 & 0xff_ffff;
        Self(Word::new(u64::from(connection) << 32))
    }

    #[inline(always)]
    pub(crate) fn after(self, calls: u32) -> Self {
        Self(Word::new(self.0.get() + u64::from(calls)))
    }

    #[inline(always)]
    pub(crate) fn sent(self, method: &'static str) {
        record(Kind::Sent, self.0.get(), named(method));
    }

    #[inline(always)]
    pub(crate) fn serving(self, method: &'static str, has_result: bool) {
        let kind = if has_result {
            Kind::Serving
        } else {
            Kind::Accepting
        };
        record(kind, self.0.get(), named(method));
    }

    /// For the kinds that hold nothing but the call.
    #[inline(always)]
    pub(crate) fn record(self, kind: Kind) {
        record(kind, self.0.get(), 0);
    }
}

#[inline(always)]
pub(crate) fn failed(kind: Kind, method: &'static str, error: Error) {
    macro_rules! name {
        ($($variant:ident)*) => {
            match error {
                $(Error::$variant { .. } => stringify!($variant),)*
            }
        };
    }
    let error = name!(
        Full Empty TimedOut Closed PeerCrashed PeerMisbehaved Deadlock LayoutMismatch RegionReused
        TypeMismatch UnknownMethod Malformed TooLarge Unread Abandoned OverBudget NotPermitted
        OutOfResources Unsupported OutOfRange VoidBuffer NotAMember NoCredits BorrowLimit Reentered
        WaitInHandler Unknown
    );
    record(kind, named(method), named(error));
}

#[inline(always)]
pub(crate) fn connected(line: u8, peer: &Peer) {
    if ENABLED {
        PEERS[usize::from(line % 64)].store(u64::from(peer.id()) << 32, Relaxed);
    }
}

/// Runs `poll`, whose records belong to the `async` request with this index.
#[inline(always)]
pub(crate) fn in_future<R>(index: usize, poll: impl FnOnce() -> R) -> R {
    if !ENABLED {
        return poll();
    }
    let outer = FUTURE.swap(((index % 255) as u32 + 1) << 16, Relaxed);
    let result = poll();
    FUTURE.store(outer, Relaxed);
    result
}

/// The thread is about to block.
#[inline(always)]
pub fn sleeping() {
    record(Kind::Sleeping, 0, 0);
}

/// A sleep that began when `bells` had counted `seen` is over. `doorbell` says how a line is rung.
#[inline(always)]
pub fn woke<R: Into<Rings>>(bells: &Bells, seen: u32, doorbell: impl FnOnce(usize) -> R) {
    if !ENABLED {
        return;
    }
    // Checking the entry is left to the reader, to keep this short.
    let entry = bells.entry_after(seen);
    let line = entry as usize % 64;
    let rung = PEERS[line].load(Relaxed) | u64::from(entry);
    record(Kind::Woke, rung, doorbell(line).into().0);
}

/// The handlers run until the result is dropped.
#[inline(always)]
pub fn handling() -> Open {
    Open(Word::new(record(Kind::Handling, 0, 0)))
}

/// The task `next` runs instead of `last`. Any number that no other task has can stand for one.
#[inline(always)]
pub fn switched(next: u64, last: u64) {
    record(Kind::Switched, next, last);
}

#[inline(always)]
pub(super) fn span(name: &'static str) -> Open {
    Open(Word::new(record(Kind::Span, named(name), 0)))
}

#[inline(always)]
pub(super) fn mark(name: &'static str, value: u64) {
    record(Kind::Mark, named(name), value);
}

/// Records the end of what has begun, when it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Open(Word);

impl Drop for Open {
    #[inline(always)]
    fn drop(&mut self) {
        record(Kind::Ended, self.0.get(), 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wake_up_reads_back_only_if_a_line_rang() {
        use Doorbell::*;
        let bells = Bells::new();
        for (line, doorbell) in
            (0..200).zip([UserInterrupt, Notification, Endpoint, Futex].repeat(50))
        {
            let (seen, line) = (bells.count(), line % 64);
            let read = || Wake::of([bells.entry_after(seen).into(), Rings::from(doorbell).0]);
            assert_eq!(read(), None);
            bells.ring(line);
            assert_eq!(
                read().map(|it| (it.line, it.doorbell)),
                Some((line, doorbell))
            );
        }
        assert_eq!(Rings::counted(7, 9).doorbell(), UserInterrupt);
        assert_eq!(Rings::counted(0, 9).doorbell(), Notification);
    }

    #[test]
    fn each_kind_is_listed_at_its_number() {
        let numbers = Kind::ALL.map(|kind| kind as usize);
        assert_eq!(numbers, core::array::from_fn(|index| index));
        assert_eq!(Kind::ALL.last(), Some(&Kind::Switched));
    }
}
