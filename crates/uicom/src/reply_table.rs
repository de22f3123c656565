//! An end's private table of replies and events that are out of turn.
//!
//! A ring is taken in order, but a client may want its replies in any order, and a server may give
//! them at any time, from any thread. A client puts here what has arrived and is not yet wanted; a
//! server's deferred replies and events wait here until the server copies them to the ring. There
//! are `depth` entries for calls and `depth` for events. A subscription's reply is empty, so the
//! room in its call's entry serves as one more entry for an event, which is the subscription's own.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::Geometry;
use crate::geometry::{CALL_SUFFIX_WORDS as SUFFIX, ENTRY_PREFIX_WORDS as PREFIX};
use crate::ring::{Arrival, Body, Header, Violation};
use crate::sync::AtomicU64;

pub(crate) struct ReplyTable {
    first: NonNull<AtomicU64>,
    /// The words of one entry.
    stride: u32,
    /// One less than the depth.
    index_mask: u32,
    geometry: Geometry,
}

/// The word at which an entry starts. It is only for the table that gave it, which relies on that.
#[derive(Clone, Copy)]
pub(crate) struct Offset(usize);

/// Room for one message.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    prefix: &'a [AtomicU64; PREFIX],
    body: Body<'a>,
}

/// Who may touch an entry, and for which call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Free,
    /// Held for a call that has no reply yet.
    Held(u32),
    /// The same, but the client has lost interest.
    Unwanted(u32),
    /// The holder of the call's reply is writing it.
    Busy(u32),
    /// It holds a message for the call.
    Filled(u32),
}

impl State {
    /// The two that every started call writes take one store each.
    #[inline]
    fn word(self) -> u64 {
        let (state, call) = match self {
            Self::Free => return u64::MAX,
            Self::Held(call) => (0, call),
            Self::Unwanted(call) => (1, call),
            Self::Busy(call) => (2, call),
            Self::Filled(call) => (3, call),
        };
        state << 32 | u64::from(call)
    }
}

impl ReplyTable {
    /// # Safety
    ///
    /// `words` must outlive the result, and be touched through it alone.
    pub(crate) unsafe fn new(words: &mut [u64], geometry: Geometry) -> Self {
        const { assert!(size_of::<AtomicU64>() == 8) };
        let len = geometry.reply_table_words();
        let first = NonNull::from(&mut words[..len]).cast::<AtomicU64>();
        // Any bits are a valid atomic, so only the states need a value; loom's must all be made.
        let stride = PREFIX + geometry.message_words();
        let step = if cfg!(loom) { 1 } else { stride };
        let suffixes = 2 * geometry.depth() * stride;
        for index in (0..suffixes).step_by(step).chain(suffixes..len) {
            // SAFETY: within `words`, which the caller has aligned for atomics.
            unsafe { first.add(index).write(AtomicU64::new(0)) };
        }
        let table = Self {
            first,
            stride: stride as u32,
            index_mask: geometry.depth() as u32 - 1,
            geometry,
        };
        (table.calls().chain(table.all_events())).for_each(|entry| entry.set(State::Free));
        table
    }

    /// The entry of one call, for `index` below the depth.
    #[inline(always)]
    pub(crate) fn call(&self, index: usize) -> Entry<'_> {
        self.at(self.offset(index))
    }

    /// The index wraps at the depth.
    #[inline(always)]
    fn offset(&self, index: usize) -> Offset {
        Offset((index as u32 & self.index_mask).wrapping_mul(self.stride) as usize)
    }

    /// The index of the call whose entry is there.
    pub(crate) fn index_at(&self, offset: Offset) -> usize {
        offset.0 / self.stride as usize
    }

    #[inline(always)]
    pub(crate) fn at(&self, offset: Offset) -> Entry<'_> {
        // SAFETY: an entry starts there, which is a prefix and room for a message, and by the
        // contract of `new` it outlives `self`.
        unsafe {
            let entry = self.first.add(offset.0);
            Entry {
                prefix: entry.cast().as_ref(),
                body: Body::new(entry.add(PREFIX), self.geometry.max_message()),
            }
        }
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = Entry<'_>> {
        (0..self.geometry.depth()).map(|index| self.call(index))
    }

    /// The same, starting where [`ReplyTable::find_free`] would most likely have put `call`.
    pub(crate) fn calls_from(&self, call: u32) -> impl Iterator<Item = Entry<'_>> {
        self.indices_from(call).map(|index| self.call(index))
    }

    /// Calls that end in order find their first choice free.
    #[inline]
    fn indices_from(&self, call: u32) -> impl Iterator<Item = usize> {
        let depth = self.geometry.depth();
        (0..depth).map(move |offset| (call as usize).wrapping_add(offset) & (depth - 1))
    }

    /// The index of the entry that is taken for `call`.
    pub(crate) fn index_of(&self, call: u32) -> Option<usize> {
        (self.indices_from(call)).find(|&index| self.call(index).call() == Some(call))
    }

    /// A free entry for `call`, and where it is. One thread at a time may take one.
    #[inline(always)]
    pub(crate) fn find_free(&self, call: u32) -> Option<(Offset, Entry<'_>)> {
        #[cold]
        fn search(table: &ReplyTable, call: u32) -> Option<Offset> {
            let index = (table.indices_from(call)).find(|&index| table.call(index).is(State::Free));
            index.map(|index| table.offset(index))
        }
        let mut offset = self.offset(call as usize);
        if !self.at(offset).is(State::Free) {
            offset = search(self, call)?;
        }
        Some((offset, self.at(offset)))
    }

    /// Holds a free entry for `call`, among those whose index `accept` says true of.
    #[inline]
    pub(crate) fn hold_if(&self, call: u32, accept: impl Fn(usize) -> bool) -> Option<usize> {
        let index = self
            .indices_from(call)
            .find(|&index| self.call(index).is(State::Free) && accept(index))?;
        self.call(index).set(State::Held(call));
        Some(index)
    }

    /// The shared entry for events with this number, which wraps.
    pub(crate) fn event(&self, number: u32) -> Entry<'_> {
        let first = (self.index_mask + 1) * self.stride;
        self.at(Offset(first as usize + self.offset(number as usize).0))
    }

    pub(crate) fn events(&self) -> impl Iterator<Item = Entry<'_>> {
        (0..self.geometry.depth() as u32).map(|number| self.event(number))
    }

    fn suffix(&self, index: usize) -> &[AtomicU64; SUFFIX] {
        let depth = self.geometry.depth();
        assert!(index < depth);
        // SAFETY: there are that many after the entries, and they outlive `self`.
        unsafe {
            self.first
                .add(2 * depth * self.stride as usize + index * SUFFIX)
                .cast()
                .as_ref()
        }
    }

    /// The own place of the subscription whose call has this index.
    pub(crate) fn own_event(&self, index: usize) -> Entry<'_> {
        let [prefix @ .., _] = self.suffix(index);
        let body = self.call(index).body;
        Entry { prefix, body }
    }

    pub(crate) fn own_events(&self) -> impl Iterator<Item = Entry<'_>> {
        (0..self.geometry.depth()).map(|index| self.own_event(index))
    }

    /// A word in which a server keeps track of the subscription whose call has this index.
    pub(crate) fn flow(&self, index: usize) -> &AtomicU64 {
        &self.suffix(index)[PREFIX]
    }

    /// Below the depth a shared entry for events, and from there to twice that a subscription's
    /// own.
    pub(crate) fn any_event(&self, position: usize) -> Entry<'_> {
        match position.checked_sub(self.geometry.depth()) {
            None => self.event(position as u32),
            Some(index) => self.own_event(index),
        }
    }

    pub(crate) fn all_events(&self) -> impl Iterator<Item = Entry<'_>> {
        self.events().chain(self.own_events())
    }
}

impl<'a> Entry<'a> {
    pub(crate) fn state(self) -> State {
        let word = self.prefix[0].load(Acquire);
        match word >> 32 {
            0 => State::Held(word as u32),
            1 => State::Unwanted(word as u32),
            2 => State::Busy(word as u32),
            3 => State::Filled(word as u32),
            _ => State::Free,
        }
    }

    #[inline]
    pub(crate) fn is(self, state: State) -> bool {
        self.prefix[0].load(Acquire) == state.word()
    }

    /// The call that it is taken for, if any.
    pub(crate) fn call(self) -> Option<u32> {
        let word = self.prefix[0].load(Acquire);
        (word != State::Free.word()).then_some(word as u32)
    }

    #[inline]
    pub(crate) fn set(self, state: State) {
        self.prefix[0].store(state.word(), Release);
    }

    /// Changes the state unless another thread has, and says whether it did.
    pub(crate) fn change(self, from: State, to: State) -> bool {
        self.prefix[0]
            .compare_exchange(from.word(), to.word(), AcqRel, Acquire)
            .is_ok()
    }

    pub(crate) fn body(self) -> Body<'a> {
        self.body
    }

    /// Describes what has been written to the body. The caller then changes the state.
    pub(crate) fn label(self, header: Header, tag: u64) {
        self.prefix[1].store(header.0, Relaxed);
        self.prefix[2].store(tag, Relaxed);
    }

    /// Copies a message in. The caller then changes the state.
    pub(crate) fn store(self, arrival: Arrival<'_>) -> Result<(), Violation> {
        copy(arrival, self.body)?;
        self.label(arrival.header, arrival.tag);
        Ok(())
    }

    /// What a filled entry holds.
    pub(crate) fn contents(self) -> Arrival<'a> {
        Arrival {
            header: Header(self.prefix[1].load(Relaxed)),
            tag: self.prefix[2].load(Relaxed),
            body: self.body,
        }
    }
}

/// Copies a message's body, if it is as short as it must be.
pub(crate) fn copy(from: Arrival<'_>, to: Body<'_>) -> Result<(), Violation> {
    let len = from.header.claimed_len();
    if len > to.capacity() {
        return Err(Violation);
    }
    let pairs = from.body.words().iter().zip(to.words());
    for (from, to) in pairs.take(len.div_ceil(8)) {
        to.store(from.load(Relaxed), Relaxed);
    }
    Ok(())
}
