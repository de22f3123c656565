//! Sorting what a server sends, and telling it of calls that were given up.
//!
//! A call is named by its sequence number. A server answers each call exactly once, even one that
//! is cancelled, so a client knows how many replies it may be sent.

use core::cell::{Cell, RefCell};
use core::mem::MaybeUninit;

use super::method::{NO_CALL, OF_ONE_WAY, OWN_ENTRY, Refusal};
use super::{Method, one_way};
use crate::end::{End, Goal};
use crate::message::in_place::ReadTo;
use crate::message::{Decoder, Leasing};
use crate::pool::{self, MessageId};
use crate::reply_table::{Entry, State};
use crate::ring::{Arrival, Kind, Violation};
use crate::wait::Waiter;
use crate::wake::Changes;
use crate::{Arm, CallError, Error};

/// How many refused one-way methods a client remembers.
const MAX_REFUSED: usize = 8;
/// The farthest that the horizon is set, which keeps comparisons with it unambiguous.
const FARTHEST: u32 = 1 << 30;

/// What a client has asked of its connection, beyond blocking calls. It decides what must follow
/// the taking of a result.
#[derive(Clone, Copy)]
pub(super) enum Traffic {
    /// Each message has a doorbell of its own, which the next must wait for.
    Gated = 1,
    /// Calls have been started. There are at most `depth`, each with one reply, so the server can
    /// lack room only while a blocking call is made too.
    Started = 2,
    /// There may be events, or replies that nobody has an entry for, so it can at any time.
    Unbounded = 4,
}

/// What a client knows of the replies and events that it has not asked for yet.
#[derive(Default)]
pub(super) struct Inbox {
    /// Calls that were cancelled, whose replies are yet to be dropped.
    cancelled: Cell<u32>,
    /// A blocking call that was given up, and is yet to be cancelled.
    given_up: Cell<Option<u32>>,
    /// No message up to this sequence number can share it with a call that is still open.
    horizon: Cell<u32>,
    events_taken: Cell<u32>,
    /// The ids of one-way methods that the server has refused.
    refused: RefCell<heapless::Vec<(u32, Refusal), MAX_REFUSED>>,
    /// The [bits](Method::bit) of one-way methods that have been named to the server, and are not
    /// known to be refused.
    introduced: Cell<u64>,
    /// The [`Traffic`] that the connection has had.
    traffic: Cell<u8>,
    /// A future waits for an entry in the reply table.
    pub(super) starved: Cell<bool>,
    /// A call's arguments are being written to the next slot, so nothing else may be sent.
    pub(super) writing: Cell<bool>,
}

#[inline(always)]
pub(super) fn read_reply<'a, T>(
    end: &'a End,
    method: &'static Method,
    arrival: Arrival<'a>,
    scratch: &'a mut [u8],
    read: impl ReadTo<'a, T>,
) -> Result<T, CallError> {
    if arrival.header.kind() == Kind::REFUSAL {
        return Err(refusal(end, method, arrival.tag));
    }
    decode_reply(end, method, arrival.header.kind(), arrival, scratch, read)
}

#[inline(always)]
pub(super) fn decode_reply<'a, T>(
    end: &'a End,
    method: &'static Method,
    kind: Kind,
    arrival: Arrival<'a>,
    scratch: &'a mut [u8],
    read: impl ReadTo<'a, T>,
) -> Result<T, CallError> {
    let room = &mut MaybeUninit::uninit();
    match Decoder::run_as(
        kind,
        &mut Leasing::Refused,
        &end.common,
        arrival,
        scratch,
        #[inline(always)]
        move |input| read(input, room),
    ) {
        Ok(result) => Ok(result.take()),
        Err(error) => Err(unreadable(
            end,
            method,
            arrival.header.kind(),
            arrival.tag,
            error,
        )),
    }
}

/// The error for a result or an event that could not be decoded.
#[cold]
fn unreadable(end: &End, method: &'static Method, kind: Kind, tag: u64, error: Error) -> CallError {
    if !error.is_blameless() {
        return method.failed_after_sending(end.violated(Violation), true);
    }
    // An event's buffers are dropped with its subscription.
    if kind == Kind::REPLY {
        pool::discard(&end.common, MessageId::reply(&end.common.peer, tag as u32));
    }
    method.failed_after_sending(error, true)
}

#[cold]
pub(super) fn refusal(end: &End, method: &'static Method, tag: u64) -> CallError {
    let cause = Refusal::of_tag(tag).map(Refusal::cause);
    let (error, may_have_run) = cause.unwrap_or_else(|| (end.violated(Violation), true));
    method.failed_after_sending(error, may_have_run)
}

/// Whether `arrival` ends the call with this number.
#[inline]
fn answers(arrival: Arrival<'_>, call: u32) -> bool {
    match arrival.header.kind() {
        Kind::REPLY => arrival.tag == call.into(),
        Kind::REFUSAL => arrival.tag as u32 == call && arrival.tag & OF_ONE_WAY == 0,
        _ => false,
    }
}

/// Receiving.
impl Inbox {
    #[inline(always)]
    pub(super) fn note(&self, traffic: Traffic) {
        self.traffic.update(|all| all | traffic as u8);
    }

    /// Frees the slot of a result that has been read. It spares the fence that announces room
    /// wherever the server cannot be waiting for any.
    #[inline(always)]
    pub(super) fn release(&self, end: &End, sequence: u32, is_blocking: bool) {
        end.release_ungated(sequence);
        let crowds = Traffic::Unbounded as u8 | (Traffic::Started as u8 * u8::from(is_blocking));
        if self.traffic.get() & (crowds | Traffic::Gated as u8) != 0 {
            end.settle_gate();
            if self.traffic.get() & crowds != 0 {
                end.announce(Changes::ROOM);
            }
        }
    }

    /// Waits until the reply to `call` is at the head of the ring.
    #[inline(always)]
    pub(super) fn wait_for_reply<'e>(
        &self,
        end: &'e End,
        call: u32,
        waiter: &mut Waiter,
    ) -> Result<Arrival<'e>, Error> {
        loop {
            let arrival = end.wait_for_message(waiter)?;
            if answers(arrival, call) {
                return Ok(arrival);
            }
            self.sort(end, arrival)?;
            waiter.check_deadline(end.common.platform)?;
        }
    }

    /// Sorts what is in the ring, up to its depth.
    #[inline]
    pub(super) fn sort_all(&self, end: &End) -> Result<(), Error> {
        (0..end.common.geometry.depth())
            .map_while(|_| end.peek())
            .try_for_each(|arrival| self.sort(end, arrival))
    }

    /// Stores or drops the message at the head of the ring.
    #[inline(never)]
    fn sort(&self, end: &End, arrival: Arrival<'_>) -> Result<(), Error> {
        let call = arrival.tag as u32;
        let sorted = match arrival.header.kind() {
            Kind::REFUSAL if arrival.tag & OF_ONE_WAY != 0 => self.note_refused(arrival.tag),
            Kind::REPLY | Kind::REFUSAL => self.store_reply(end, call, arrival),
            Kind::EVENT if arrival.tag & OWN_ENTRY != 0 => store_own_event(end, call, arrival),
            Kind::EVENT => self.store_event(end, call, arrival),
            _ => return Err(end.unexpected(arrival.header.kind())),
        };
        sorted.map_err(|found| end.violated(found))?;
        end.release();
        end.announce(Changes::ROOM);
        Ok(())
    }

    fn store_reply(&self, end: &End, call: u32, arrival: Arrival<'_>) -> Result<(), Violation> {
        let waits =
            |entry: &Entry<'_>| [State::Held(call), State::Unwanted(call)].contains(&entry.state());
        if let Some(entry) = end.common.replies.calls_from(call).find(waits) {
            entry.store(arrival)?;
            if entry.change(State::Held(call), State::Filled(call)) {
                return Ok(());
            }
            self.free(end, entry);
        } else if self.given_up.get() == Some(call) {
            self.given_up.set(None);
        } else {
            let left = self.cancelled.get().checked_sub(1);
            self.cancelled.set(left.ok_or(Violation)?);
        }
        pool::discard(&end.common, MessageId::reply(&end.common.peer, call));
        Ok(())
    }

    fn store_event(&self, end: &End, call: u32, arrival: Arrival<'_>) -> Result<(), Violation> {
        // An honest server sends no more events than there are entries.
        let mut entries = end.common.replies.events();
        let entry = entries
            .find(|entry| entry.state() == State::Free)
            .ok_or(Violation)?;
        entry.store(arrival)?;
        entry.set(State::Filled(call));
        if !is_open(end, call) {
            self.free_event(end, entry);
            pool::discard(&end.common, MessageId::reply(&end.common.peer, call));
        }
        Ok(())
    }

    fn note_refused(&self, tag: u64) -> Result<(), Violation> {
        let entry = (tag as u32, Refusal::of_tag(tag).ok_or(Violation)?);
        let mut refused = self.refused.borrow_mut();
        // Bad arguments are one call's fault, and say nothing of the next.
        if entry.1 != Refusal::Malformed && !refused.contains(&entry) {
            // If it does not fit, the method's next call is refused again.
            let _ = refused.push(entry);
            self.introduced.set(0);
        }
        Ok(())
    }

    /// Fails if the server is known to refuse this one-way method. If there is `room`, the call is
    /// about to be sent.
    #[inline]
    pub(super) fn check_refused(
        &self,
        end: &End,
        method: &'static Method,
        room: bool,
    ) -> Result<(), CallError> {
        match self.introduced.get() & method.bit() {
            0 => self.introduce(end, method, room),
            _ => Ok(()),
        }
    }

    #[cold]
    fn introduce(&self, end: &End, method: &'static Method, room: bool) -> Result<(), CallError> {
        let mut refused = self.refused.borrow_mut();
        let Some(index) = refused.iter().position(|&(id, _)| id == method.id()) else {
            if room && !self.writing.get() {
                one_way::write_name(end.tx.body(), method.name());
                self.introduced.update(|bits| bits | method.bit());
            }
            return Ok(());
        };
        let (_, refusal) = match refused.is_full() {
            true => refused.swap_remove(index),
            false => refused[index],
        };
        let (error, may_have_run) = refusal.cause();
        Err(method.failed(error, may_have_run))
    }

    #[inline]
    pub(super) fn free(&self, end: &End, entry: Entry<'_>) {
        entry.set(State::Free);
        if self.starved.get() {
            core::hint::cold_path();
            self.starved.set(false);
            end.common.poke();
        }
    }

    /// The caller then announces [`Changes::ROOM`].
    pub(super) fn free_event(&self, end: &End, entry: Entry<'_>) {
        entry.set(State::Free);
        self.events_taken.update(|count| count.wrapping_add(1));
        end.set_events_taken(self.events_taken.get());
    }

    /// A subscription's own entry is `Unwanted` until the server has been told that it is free.
    pub(super) fn free_own_event(&self, end: &End, entry: Entry<'_>, call: u32) {
        entry.set(State::Unwanted(call));
        end.common.outbox.mark();
        self.tidy(end);
    }
}

/// What must be sent before the next call.
impl Inbox {
    /// Whether a call can be sent now. Nothing else may be sent before it.
    #[inline]
    pub(super) fn prepare(&self, end: &End) -> Result<bool, Error> {
        if !self.is_tidy(end) {
            return self.prepare_slowly(end);
        }
        end.has_room()
    }

    /// The same, for a full ring: the server takes no request while it lacks room for the reply.
    pub(super) fn seek_room(&self, end: &End) -> Result<bool, Error> {
        self.sort_all(end)?;
        if end.standing() == Some(Changes::ARRIVAL) {
            end.arm(Changes::ANY, Arm::Always);
        }
        self.prepare(end)
    }

    /// Waits until `method` can be sent.
    #[inline]
    pub(super) fn make_room(
        &self,
        end: &End,
        method: &Method,
        waiter: &mut Waiter,
    ) -> Result<(), Error> {
        method.check(end.common.geometry)?;
        match self.prepare(end)? {
            true => Ok(()),
            false => self.wait_for_room(end, waiter),
        }
    }

    #[cold]
    fn wait_for_room(&self, end: &End, waiter: &mut Waiter) -> Result<(), Error> {
        while !self.seek_room(end)? {
            end.may_wait().or(Err(Error::Full))?;
            end.pause(Goal::MessageOrRoom, waiter)?;
        }
        Ok(())
    }

    /// Whether nothing has to be sent before the next call.
    #[inline(always)]
    pub(super) fn is_tidy(&self, end: &End) -> bool {
        !end.common.outbox.has_changed() && !self.is_at_horizon(end.tx.sent())
    }

    #[cold]
    fn prepare_slowly(&self, end: &End) -> Result<bool, Error> {
        end.check_open()?;
        if self.writing.get() {
            return Err(Error::Reentered);
        }
        Ok(self.tidy(end) && self.skip_open_numbers(end) && end.has_room()?)
    }

    #[inline]
    pub(super) fn is_at_horizon(&self, sent: u32) -> bool {
        sent.wrapping_sub(self.horizon.get()) as i32 >= 0
    }

    /// Sequence numbers wrap, and a subscription can outlive 2^32 calls. This sends empty messages
    /// until the next number names no open call, and says whether there was room to.
    fn skip_open_numbers(&self, end: &End) -> bool {
        while self.is_at_horizon(end.tx.sent()) {
            end.erase_old_deadlines();
            let sent = end.tx.sent();
            let open = end.common.replies.calls().filter_map(Entry::call);
            let free = open.map(|call| call.wrapping_sub(sent).wrapping_sub(1));
            match free.fold(FARTHEST, u32::min) {
                0 if send_cancel(end, NO_CALL) => {}
                0 => return false,
                free => self.horizon.set(sent.wrapping_add(free)),
            }
        }
        true
    }

    /// Gives up a blocking call, so that the server does not keep an entry for it.
    #[cold]
    pub(super) fn give_up(&self, end: &End, call: u32) {
        self.given_up.set(Some(call));
        self.note(Traffic::Unbounded);
        end.common.outbox.mark();
        self.tidy(end);
    }

    /// Frees what dropped calls and subscriptions held, and tells the server of them. It says
    /// whether there was room to tell all.
    #[inline]
    pub(super) fn tidy(&self, end: &End) -> bool {
        !end.common.outbox.has_changed() || self.tidy_now(end)
    }

    #[cold]
    fn tidy_now(&self, end: &End) -> bool {
        if self.writing.get() {
            return false;
        }
        let (outbox, replies) = (&end.common.outbox, &end.common.replies);
        outbox.take_mark();
        // A call that is cancelled gives its entry up before its reply has come.
        self.note(Traffic::Unbounded);
        for entry in replies.events() {
            if matches!(entry.state(), State::Filled(call) if !is_open(end, call)) {
                self.free_event(end, entry);
                end.announce(Changes::ROOM);
            }
        }
        let mut finished = true;
        for entry in replies.own_events() {
            match entry.state() {
                State::Filled(call) | State::Unwanted(call) if !is_open(end, call) => {}
                State::Unwanted(call) if send_cancel(end, OWN_ENTRY | u64::from(call)) => {}
                state => {
                    finished &= !matches!(state, State::Unwanted(_));
                    continue;
                }
            }
            entry.set(State::Free);
        }
        let mut cancel = |call: u32| {
            finished = finished && send_cancel(end, call.into());
            self.cancelled
                .update(|count| count.saturating_add(finished.into()));
            finished
        };
        self.given_up
            .update(|given_up| given_up.filter(|&call| !cancel(call)));
        for entry in replies.calls() {
            if matches!(entry.state(), State::Unwanted(call) if cancel(call)) {
                self.free(end, entry);
            }
        }
        if !finished {
            outbox.mark();
        }
        finished
    }
}

fn store_own_event(end: &End, call: u32, arrival: Arrival<'_>) -> Result<(), Violation> {
    let replies = &end.common.replies;
    let is_held = |&index: &usize| replies.call(index).is(State::Held(call));
    let Some(index) = replies.index_of(call).filter(is_held) else {
        pool::discard(&end.common, MessageId::reply(&end.common.peer, call));
        return Ok(());
    };
    // An honest server sends no other until it hears that the last has been taken.
    let entry = replies.own_event(index);
    if entry.call() == Some(call) {
        return Err(Violation);
    }
    entry.store(arrival)?;
    entry.set(State::Filled(call));
    Ok(())
}

/// Says whether there was room.
fn send_cancel(end: &End, tag: u64) -> bool {
    let room = end.has_room() == Ok(true);
    if room {
        end.tx.publish(Kind::CANCEL, tag, 0);
        end.announce(Changes::ARRIVAL);
    }
    room
}

/// Whether a `Pending` or a `Subscription` still stands for this call.
fn is_open(end: &End, call: u32) -> bool {
    let mut entries = end.common.replies.calls_from(call);
    entries.any(|entry| [State::Held(call), State::Filled(call)].contains(&entry.state()))
}

#[cfg(all(test, not(loom)))]
mod tests {
    extern crate std;

    use super::*;
    use crate::platform::{Link, Memory, Parts, Platform, Ring, Role};
    use crate::{Connection, Geometry};

    struct Silent;

    impl Platform for Silent {
        fn ring(&self, _: Link, _: Ring) {}
    }

    #[test]
    fn no_call_gets_the_number_of_an_open_one_or_the_deadline_of_an_old_one() {
        let geometry = Geometry::new(8, 8);
        let shared = (0..geometry.shared_size() / 8).map(|_| 0.into());
        let private = std::vec![0; geometry.private_size() / 8];
        let memory = Memory::new(std::vec::Vec::from_iter(shared).leak(), private.leak());
        let connection = Connection::new(Parts::new(&Silent, Role::Client, geometry, memory));
        let (end, inbox) = (connection.end(), Inbox::default());
        // As if they had been made 2^32 messages ago.
        for old in [2, 3, 6] {
            end.common.replies.hold_if(old, |_| true);
        }
        end.set_next_deadline(crate::Instant::from_nanos(1));
        let numbers = [(); 4].map(|()| {
            assert_eq!(inbox.prepare(end), Ok(true));
            let call = end.tx.publish(Kind::CALL, 0, 0);
            assert_eq!(end.deadline_of(call), None);
            call
        });
        assert_eq!(numbers, [1, 4, 5, 7]);
    }
}
