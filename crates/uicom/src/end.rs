//! One end of a connection: its two rings, its doorbell, and what it knows of its peer.
//!
//! An end lives in the private memory that the platform provides, so nothing is allocated and a
//! server can chain any number of them. It is only ever borrowed shared.

mod deadlines;
mod member;
mod signals;
mod waiting;

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32};

use self::member::Member;
pub(crate) use self::member::ReplyRing;
use self::signals::Signals;
pub(crate) use self::waiting::Goal;
use crate::finally::Finally;
use crate::geometry::STATE_BYTES;
use crate::handle::Common;
use crate::platform::{Bells, Cursor, Delivery, Parts, Ring, Status};
use crate::reply_table::ReplyTable;
use crate::ring::{Arrival, Consumer, Kind, Probe, Producer, Slot, Violation, Word};
use crate::sync::fence;
use crate::wait::Expiry;
use crate::wake::{Changes, Wake};
use crate::{Arm, Error, Geometry, Wait};

/// The words of a wake line, after the wake word.
const CLOSE_REASON: usize = 1;
const FINGERPRINT: usize = 2;
/// The words of a count line, after the count of messages taken.
const SIGNALS: usize = 1;
const EVENTS_TAKEN: usize = 2;
const SIGNALS_SEEN: usize = 3;

/// The reasons that a close word can give; it holds an index, plus one.
const CLOSE_REASONS: [Error; 6] = [
    Error::Closed,
    Error::TypeMismatch,
    Error::LayoutMismatch,
    Error::PeerMisbehaved,
    Error::PeerCrashed,
    Error::RegionReused,
];

static NEVER: AtomicBool = AtomicBool::new(false);
static OPEN: AtomicU32 = AtomicU32::new(Status::Open as u32);
static BROKEN: AtomicU32 = AtomicU32::new(Status::Misbehaved as u32);

/// Whether what is in the incoming ring may be taken.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Gate {
    Open,
    /// Every message comes with a doorbell, and the next one's has not arrived.
    AwaitingDoorbell,
    /// It has, so the gate is open until there is nothing left.
    Notified,
    /// The server cannot start the next call yet. The end of the connection opens the gate.
    HeldBack,
    /// The connection is broken.
    Shut,
}

/// One end's two control lines.
struct Lines {
    close_reason: Word,
    fingerprint: Word,
    signals: Word,
    events_taken: Word,
    signals_seen: Word,
}

/// The order is fixed so that `common` comes first, and a pointer to it takes no arithmetic.
#[repr(C)]
pub(crate) struct End {
    pub(crate) common: Common,
    pub(crate) tx: Producer,
    rx: Consumer,
    wake: Wake,
    /// What this end has asked to be notified for every time.
    standing: Cell<Option<Changes>>,
    own: Lines,
    peer: Lines,
    status: Cell<&'static AtomicU32>,
    broken: Cell<Option<Error>>,
    gate: Cell<Gate>,
    cursor: Cell<Cursor>,
    bells: Option<&'static Bells>,
    /// [`Bells::handling`], without the test of whether there are any.
    handling: &'static AtomicBool,
    incoming: Delivery,
    wait: Cell<Wait>,
    spins: u32,
    first_burst: Cell<u32>,
    expiry: Expiry,
    signals: Signals,
    pub(crate) scratch: NonNull<[u8]>,
    /// For the server that owns this end, if one does.
    pub(crate) member: Member<Self>,
}

impl End {
    /// Builds an end at the start of its private memory.
    pub(crate) fn place(parts: Parts) -> NonNull<Self> {
        const { assert!(size_of::<Self>() <= STATE_BYTES) };
        // Private memory comes as `u64`s, and holds atomics. On 32-bit x86 these are aligned further.
        const { assert!(align_of::<Self>() <= align_of::<u64>()) };
        let (geometry, own, peer) = (parts.geometry, parts.role, parts.role.other());
        assert!(parts.line < 64, "a line must be below 64");
        assert!(
            parts.memory.shared.len() * 8 >= geometry.shared_size()
                && parts.memory.private.len() * 8 >= geometry.private_size(),
            "a connection's memory is smaller than its geometry needs"
        );
        // SAFETY: by the contract of `Memory`, both last until the end is closed, and the private
        // memory is ours alone.
        let (shared, private) = unsafe {
            (
                parts.memory.shared.as_ref(),
                &mut *parts.memory.private.as_ptr(),
            )
        };
        let (state, rest) = private.split_at_mut(STATE_BYTES / 8);
        let (scratch, replies) = rest.split_at_mut(geometry.message_words());
        let scratch = NonNull::from(scratch).cast();

        // SAFETY: the memory outlives the end, which holds all of these.
        let (word, tx, rx, replies) = unsafe {
            let word = |index: usize| Word::new(&shared[index]);
            let ring = |writer| &shared[geometry.ring(writer)..];
            let tx = Producer::new(ring(own), word(Geometry::count_line(peer)), geometry);
            let rx = Consumer::new(ring(peer), word(Geometry::count_line(own)), geometry);
            (word, tx, rx, ReplyTable::new(replies, geometry))
        };
        let lines = |writer| Lines {
            close_reason: word(Geometry::wake_line(writer) + CLOSE_REASON),
            fingerprint: word(Geometry::wake_line(writer) + FINGERPRINT),
            signals: word(Geometry::count_line(writer) + SIGNALS),
            events_taken: word(Geometry::count_line(writer) + EVENTS_TAKEN),
            signals_seen: word(Geometry::count_line(writer) + SIGNALS_SEEN),
        };
        let wake_word = |writer| word(Geometry::wake_line(writer));
        let bells = parts.platform.bells();
        let gated = parts.incoming == Delivery::Always && bells.is_some();
        let end = Self {
            tx,
            rx,
            wake: Wake::new(wake_word(own), wake_word(peer), parts.outgoing),
            standing: Cell::new(None),
            own: lines(own),
            peer: lines(peer),
            status: Cell::new(parts.status.unwrap_or(&OPEN)),
            broken: Cell::new(None),
            // What was sent before this end existed may have been announced before the cursor
            // existed.
            gate: Cell::new(if gated { Gate::Notified } else { Gate::Open }),
            cursor: Cell::new(bells.map(Bells::cursor).unwrap_or_default()),
            bells,
            handling: bells.map_or(&NEVER, Bells::handling_flag),
            incoming: parts.incoming,
            wait: Cell::new(Wait::Adaptive),
            spins: parts.spins,
            first_burst: Cell::new(Wait::Adaptive.first_burst(parts.spins)),
            expiry: Expiry::new(),
            signals: Signals::new(parts.outgoing),
            scratch: NonNull::slice_from_raw_parts(scratch, geometry.message_words() * 8),
            member: Member::new(),
            common: Common::new(parts, replies),
        };
        // A new end starts at the first slot, so it would take again what an earlier one had taken.
        if end.own.fingerprint.load(Relaxed) != 0 {
            end.fail(Error::RegionReused);
        }
        end.own.fingerprint.store(geometry.fingerprint(), Relaxed);
        end.open_signals();
        // Pairs with itself: of two ends that start together, at least one sees the other's.
        fence(core::sync::atomic::Ordering::SeqCst);
        if end.layouts_differ() {
            end.fail(Error::LayoutMismatch);
        }
        let place = NonNull::from(state).cast::<Self>();
        // SAFETY: `state` is large enough and aligned, as asserted above.
        unsafe { place.write(end) };
        place
    }

    #[cfg(test)]
    pub(crate) fn skip(&self, count: u32) {
        crate::ring::skip(&self.tx, &self.rx, count);
    }

    pub(crate) fn traffic(&self) -> u32 {
        let counts = [self.tx.sent(), self.rx.expected()];
        counts
            .into_iter()
            .fold(self.signals.traffic(), u32::wrapping_add)
    }

    pub(crate) fn peer_has_closed(&self) -> bool {
        self.peer.close_reason.load(Acquire) != 0
    }

    /// Notifies the peer, if it wants to know of `changes`.
    #[inline]
    pub(crate) fn announce(&self, changes: Changes) {
        if let Some(ring) = self.wake.after(changes) {
            self.notify(ring);
        }
    }

    #[inline]
    fn notify(&self, ring: Ring) {
        self.common.platform.ring(self.common.link, ring);
    }

    /// Whether a message can be sent now.
    #[inline]
    pub(crate) fn has_room(&self) -> Result<bool, Error> {
        self.check_open()?;
        self.has_slot()
    }

    /// The same, whether or not the peer is still there.
    #[inline]
    pub(crate) fn has_slot(&self) -> Result<bool, Error> {
        self.tx.has_room().map_err(|found| self.violated(found))
    }

    #[inline]
    pub(crate) fn require_room(&self) -> Result<(), Error> {
        self.has_room()?.then_some(()).ok_or(Error::Full)
    }

    /// Whether a handler could reply now. If not, it is notified when it can.
    #[inline]
    pub(crate) fn has_room_to_reply(&self) -> bool {
        self.tx.knows_of_room() || self.seek_room()
    }

    /// An end that is notified of every arrival asks to hear of room too, while it lacks it.
    #[inline(never)]
    fn seek_room(&self) -> bool {
        let found = || self.has_slot() == Ok(true);
        if found() {
            if self.standing.get() == Some(Changes::ANY) {
                self.arm(Changes::ARRIVAL, Arm::Always);
            }
            return true;
        }
        if self.standing.get() == Some(Changes::ARRIVAL) {
            self.arm(Changes::ANY, Arm::Always);
            return found();
        }
        false
    }

    /// Returns `Some` once the peer has received every message that we sent.
    #[inline]
    pub(crate) fn drained(&self) -> Option<Result<(), Error>> {
        match self.tx.untaken() {
            Ok(untaken) => (untaken == 0).then_some(Ok(())),
            Err(found) => Some(Err(self.violated(found))),
        }
    }

    /// Tries `attempt` without waiting, and says why it found nothing.
    #[inline]
    pub(crate) fn look<T>(&self, mut attempt: impl FnMut() -> Option<T>) -> Result<T, Error> {
        let mut ending = None;
        loop {
            match (attempt(), ending) {
                (Some(found), _) => return Ok(found),
                (None, Some(error)) => return Err(error),
                (None, None) => ending = Some(self.check_health().err().ok_or(Error::Empty)?),
            }
        }
    }

    /// Ends the connection over a message of a kind that has no place here.
    #[cold]
    pub(crate) fn unexpected(&self, kind: Kind) -> Error {
        self.fail(match self.layouts_differ() {
            true => Error::LayoutMismatch,
            false if kind.is_known() => Error::TypeMismatch,
            false => Error::PeerMisbehaved,
        })
    }

    /// The next message. It stays in the ring until [`End::release`].
    #[inline(always)]
    pub(crate) fn peek(&self) -> Option<Arrival<'_>> {
        if self.gate.get() != Gate::Open && !self.pass_gate() {
            return None;
        }
        self.rx.peek()
    }

    /// Looks for a message, then up to `looks` times more unless `interrupted`, in the tightest
    /// loop. It may find nothing even so, and leaves waiting properly to the caller.
    #[inline(always)]
    pub(crate) fn spin(
        &self,
        mut looks: u32,
        interrupted: impl Fn() -> bool,
    ) -> Option<Arrival<'_>> {
        if self.gate.get() != Gate::Open {
            return None;
        }
        self.rx.spin(|| {
            let left = looks.checked_sub(1).inspect(|&left| looks = left);
            left.is_some() && !interrupted()
        })
    }

    /// Whether a message is in the ring, even one that may not be taken yet.
    #[inline]
    pub(crate) fn has_message(&self) -> bool {
        self.rx.peek().is_some()
    }

    /// Whether a message may be taken as soon as it is in the ring.
    #[inline]
    pub(crate) fn is_ungated(&self) -> bool {
        self.gate.get() == Gate::Open
    }

    #[inline]
    pub(crate) fn probe(&self) -> Probe {
        self.rx.probe()
    }

    /// Whether a call can go in `slot` with nothing to be done first, as far as is known without
    /// asking. One that `will_wait` also needs to know that no handler is running.
    #[inline(always)]
    pub(crate) fn is_clear_to_call(&self, slot: Slot<'_>, will_wait: bool) -> bool {
        if will_wait && self.handling.load(Relaxed) {
            return false;
        }
        // One branch for all three.
        let local = self.status.get().load(Acquire) | self.common.outbox.flags();
        u64::from(local) | self.peer.close_reason.load(Acquire) == 0
            && (slot.is_known_free() || self.has_slot() == Ok(true))
    }

    /// The sequence number that the next message will have.
    #[inline]
    pub(crate) fn expected(&self) -> u32 {
        self.rx.expected()
    }

    /// Frees the slot that [`End::peek`] showed. The caller then announces [`Changes::ROOM`].
    #[inline]
    pub(crate) fn release(&self) {
        drop(self.release_early(self.expected()));
    }

    /// The same, for a caller that sees to [`End::settle_gate`] itself.
    #[inline(always)]
    pub(crate) fn release_ungated(&self, sequence: u32) {
        self.rx.hand_back(sequence);
        self.rx.step_past(sequence);
    }

    /// Like [`End::release`], but only the part that the peer sees; the rest waits until the result
    /// is dropped. Nothing may be received meanwhile.
    #[inline(always)]
    pub(crate) fn release_early(&self, sequence: u32) -> impl Drop {
        self.rx.hand_back(sequence);
        Finally(move || {
            self.rx.step_past(sequence);
            self.settle_gate();
        })
    }

    /// Like [`End::release`], when the result is dropped. The peer learns now that the message has
    /// been acted on.
    #[inline(always)]
    pub(crate) fn release_later(&self) -> impl Drop {
        self.rx.mark_in_use(self.expected());
        Finally(|| self.release())
    }

    /// Whether a one-way call waits in a connection that has not been given up.
    pub(crate) fn has_one_way_call(&self) -> bool {
        self.broken.get().is_none() && self.rx.untaken().any(|(kind, _)| kind == Kind::ONE_WAY)
    }

    /// The tags of the cancellations that are in the ring.
    pub(crate) fn cancellations(&self) -> impl Iterator<Item = u64> {
        (self.rx.untaken()).filter_map(|(kind, tag)| (kind == Kind::CANCEL).then_some(tag))
    }

    /// Hides the message that [`End::peek`] has just shown, until [`End::resume`].
    pub(crate) fn hold_back(&self) {
        if self.gate.get() != Gate::Shut {
            self.gate.set(Gate::HeldBack);
        }
    }

    pub(crate) fn is_held_back(&self) -> bool {
        self.gate.get() == Gate::HeldBack
    }

    pub(crate) fn resume(&self) {
        if self.is_held_back() {
            let gated = self.incoming == Delivery::Always && self.bells.is_some();
            self.gate
                .set(if gated { Gate::Notified } else { Gate::Open });
        }
    }

    /// Whether the peer is there, and has sent no further signal, or else no further message.
    #[inline]
    pub(crate) fn is_quiet(&self, signal: bool) -> bool {
        let arrived = match signal {
            true => self.signal_is_written(),
            false => self.has_message(),
        };
        !arrived && self.is_open()
    }

    /// Says how many events have been taken in all. The caller then announces [`Changes::ROOM`].
    pub(crate) fn set_events_taken(&self, count: u32) {
        self.own.events_taken.store(count.into(), Release);
    }

    /// How many events the peer claims to have taken.
    pub(crate) fn events_taken_by_peer(&self) -> u32 {
        self.peer.events_taken.load(Acquire) as u32
    }

    #[inline(never)]
    fn pass_gate(&self) -> bool {
        if let (Gate::AwaitingDoorbell, Some(bells)) = (self.gate.get(), self.bells) {
            if !bells.rang_since(self.cursor.get()) {
                self.common.platform.collect();
            }
            let mut cursor = self.cursor.get();
            let lines = bells.lines_since(&mut cursor);
            self.cursor.set(cursor);
            if lines >> self.common.line & 1 != 0 {
                self.gate.set(Gate::Notified);
            }
        }
        self.settle_gate();
        self.gate.get() == Gate::Notified
    }

    /// Makes the next message wait for its own doorbell, unless it is already here.
    #[inline]
    pub(crate) fn settle_gate(&self) {
        if self.gate.get() == Gate::Notified
            && self.rx.peek().is_none()
            && !self.signal_is_written()
        {
            self.gate.set(Gate::AwaitingDoorbell);
        }
    }

    /// A quick test that the peer is still there.
    #[inline]
    pub(crate) fn check_open(&self) -> Result<(), Error> {
        match self.is_open() {
            true => Ok(()),
            false => Err(self.ending()),
        }
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        u64::from(self.status.get().load(Acquire)) | self.peer.close_reason.load(Acquire) == 0
    }

    /// A thorough test, for when nothing has come. After an error, look for messages once more:
    /// the peer may have sent its last between the look and the test.
    pub(crate) fn check_health(&self) -> Result<(), Error> {
        self.check_open()?;
        if self.layouts_differ() {
            return Err(self.fail(Error::LayoutMismatch));
        }
        self.rx.audit().map_err(|found| self.violated(found))
    }

    fn layouts_differ(&self) -> bool {
        ![0, self.common.geometry.fingerprint()].contains(&self.peer.fingerprint.load(Relaxed))
    }

    #[cold]
    fn ending(&self) -> Error {
        if let Some(error) = self.broken.get() {
            return error;
        }
        // No further doorbell will come for what the peer left in the ring.
        self.gate.set(Gate::Open);
        let status = self.status.get().load(Acquire);
        let close_reason = self.peer.close_reason.load(Acquire);
        match usize::try_from(close_reason) {
            _ if status == Status::Misbehaved as u32 => Error::PeerMisbehaved,
            _ if status == Status::Deadlocked as u32 => Error::Deadlock,
            Ok(0) if status == Status::Closed as u32 => Error::Closed,
            Ok(0) if status == Status::Crashed as u32 => Error::PeerCrashed,
            // A peer that drops its end as it fails has still crashed.
            Ok(1) if status == Status::Crashed as u32 => Error::PeerCrashed,
            Ok(reason @ 1..) if reason <= CLOSE_REASONS.len() => CLOSE_REASONS[reason - 1],
            _ => self.violated(Violation),
        }
    }

    #[cold]
    pub(crate) fn violated(&self, _: Violation) -> Error {
        self.fail(Error::PeerMisbehaved)
    }

    /// Ends the connection at both ends. Every later operation here gives the first such `error`.
    #[cold]
    pub(crate) fn fail(&self, error: Error) -> Error {
        if let Some(first) = self.broken.get() {
            return first;
        }
        self.broken.set(Some(error));
        self.status.set(&BROKEN);
        self.gate.set(Gate::Shut);
        self.common.set_over();
        let reason = CLOSE_REASONS.iter().position(|&known| known == error);
        self.own
            .close_reason
            .store(reason.unwrap_or(0) as u64 + 1, Release);
        if self.wake.after(Changes::ANY).is_some() {
            self.notify(Ring { room: true });
        }
        if error == Error::PeerMisbehaved {
            self.common.platform.cut_off(self.common.link);
        }
        error
    }

    /// Whether this end itself has ended the connection, for this reason.
    pub(crate) fn has_failed_with(&self, error: Error) -> bool {
        self.broken.get() == Some(error)
    }

    /// Whether the peer can still take, or has taken, the message with this sequence number.
    pub(crate) fn may_arrive(&self, sequence: u32, error: Error) -> bool {
        // A peer that we gave up on can still take what we left in the ring.
        let gone = match error {
            Error::LayoutMismatch => return false,
            Error::Closed | Error::PeerCrashed | Error::TypeMismatch => self.broken.get().is_none(),
            _ => false,
        };
        let later = self.tx.sent().wrapping_sub(sequence);
        let in_use = u32::from(self.tx.is_oldest_in_use());
        let is_untouched = |untaken: u32| untaken.saturating_sub(in_use) > later;
        !(gone && self.tx.untaken().is_ok_and(is_untouched))
    }
}
