//! One direction of a connection: a ring of slots with one producer and one consumer.
//!
//! A slot is a header, a tag and a message. The header holds the message's sequence number, so a
//! consumer polls the very line that brings a small message. Each side keeps its position to
//! itself; all that it learns from the other is a number to check.

use core::cell::Cell;
use core::hint::select_unpredictable;
use core::marker::PhantomData;
use core::ptr::NonNull;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

use crate::Geometry;
use crate::copy::Start;
use crate::geometry::{LAYOUT_VERSION, SLOT_HEADER_WORDS};
use crate::sync::AtomicU64;

/// Above the count of messages taken: the consumer is acting on the next where it lies.
const NEXT_IN_USE: u64 = 1 << 32;

/// The peer has written what no honest one would.
#[derive(Debug)]
pub(crate) struct Violation;

/// A word of shared memory, without the lifetime that its owner cannot name.
///
/// It offers no read-modify-write. On a CPU that makes one of a linked load and a conditional
/// store, such as an Arm without LSE, that is a loop, which a peer could keep failing by writing
/// nearby.
pub(crate) struct Word(NonNull<AtomicU64>);

impl Word {
    /// # Safety
    ///
    /// `word` must outlive the result.
    pub(crate) unsafe fn new(word: &AtomicU64) -> Self {
        Self(word.into())
    }

    #[inline(always)]
    pub(crate) fn load(&self, order: Ordering) -> u64 {
        self.watched().load(order)
    }

    #[inline(always)]
    pub(crate) fn store(&self, value: u64, order: Ordering) {
        self.watched().store(value, order);
    }

    /// For a platform that can wait until it is written.
    #[inline(always)]
    pub(crate) fn watched(&self) -> &AtomicU64 {
        // SAFETY: by the contract of `new`.
        unsafe { self.0.as_ref() }
    }
}

/// What a slot holds. It carries the layout's version, so that another release's slots match none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Kind(u8);

impl Kind {
    /// A message of a raw channel. The tag is its type's hash.
    pub(crate) const MESSAGE: Self = Self::new(1);
    /// The same, to be answered.
    pub(crate) const QUESTION: Self = Self::new(2);
    /// The same, answering the oldest unanswered question.
    pub(crate) const ANSWER: Self = Self::new(3);
    /// A call of a method. The tag is the method's key, and the sequence number names the call.
    pub(crate) const CALL: Self = Self::new(4);
    /// A call that gets no reply.
    pub(crate) const ONE_WAY: Self = Self::new(5);
    /// A method's result. The tag names the call.
    pub(crate) const REPLY: Self = Self::new(6);
    /// In place of a result. The tag names the call, with the reason in its upper half.
    pub(crate) const REFUSAL: Self = Self::new(7);
    /// An event. The tag names the call that subscribed.
    pub(crate) const EVENT: Self = Self::new(8);
    /// The end of interest in events. The tag names the call that subscribed.
    pub(crate) const CANCEL: Self = Self::new(9);
    /// Messages of a raw channel, each starting on a word. The length counts their padding.
    pub(crate) const BATCH: Self = Self::new(10);
    /// A subscriber's greeting, whose tag is its type's hash; or from a publisher, a value.
    pub(crate) const TOPIC: Self = Self::new(11);

    /// Whether an honest peer of this release could have written it.
    pub(crate) fn is_known(self) -> bool {
        (Self::MESSAGE.0..=Self::TOPIC.0).contains(&self.0)
    }

    const fn new(number: u8) -> Self {
        Self(LAYOUT_VERSION << 4 | number)
    }
}

/// A slot's first word: 32 bits of sequence number, 8 of kind, 24 of length.
///
/// One that was read from shared memory is the peer's claim, and proves nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Header(pub(crate) u64);

impl Header {
    #[inline]
    pub(crate) fn new(sequence: u32, kind: Kind, len: usize) -> Self {
        Self(u64::from(sequence) | u64::from(kind.0) << 32 | (len as u64) << 40)
    }

    #[inline]
    pub(crate) fn sequence(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    pub(crate) fn kind(self) -> Kind {
        Kind((self.0 >> 32) as u8)
    }

    #[inline]
    pub(crate) fn claimed_len(self) -> usize {
        (self.0 >> 40) as usize
    }

    /// Whether it claims this kind and this length, in one comparison.
    #[inline(always)]
    pub(crate) fn claims(self, kind: Kind, len: usize) -> bool {
        self.0 >> 32 == u64::from(kind.0) | (len as u64) << 8
    }
}

/// Room for one message: words enough for `capacity` bytes. It is small, to stay in registers.
#[derive(Clone, Copy)]
pub(crate) struct Body<'a> {
    start: Start,
    capacity: usize,
    words: PhantomData<&'a [AtomicU64]>,
}

impl<'a> Body<'a> {
    /// # Safety
    ///
    /// Words enough for `capacity` bytes must start at `first`, and last for `'a`.
    #[inline]
    pub(crate) unsafe fn new(first: NonNull<AtomicU64>, capacity: usize) -> Self {
        Self {
            start: Start::new(first.as_ptr()),
            capacity,
            words: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn words(self) -> &'a [AtomicU64] {
        // SAFETY: by the contract of `new`.
        unsafe { core::slice::from_raw_parts(self.start.first(), self.capacity.div_ceil(8)) }
    }

    #[inline(always)]
    pub(crate) fn start(self) -> Start {
        self.start
    }

    /// Where `size` bytes from offset `at` end, if they lie within it. An offset has 32 bits, so
    /// that the compiler sees that the sum cannot overflow.
    #[inline(always)]
    pub(crate) fn end_of(self, at: u32, size: usize) -> Option<u32> {
        let end = (at as usize).checked_add(size)?;
        (end <= self.capacity).then_some(end as u32)
    }

    #[inline]
    pub(crate) fn capacity(self) -> usize {
        self.capacity
    }

    #[inline(always)]
    pub(crate) fn at_most(self, capacity: usize) -> Self {
        let capacity = capacity.min(self.capacity);
        Self { capacity, ..self }
    }

    /// The `capacity` bytes that start at this word, if there are so many.
    #[inline(always)]
    pub(crate) fn part(self, word: usize, capacity: usize) -> Option<Self> {
        let last = self.capacity.checked_sub(capacity)? / 8;
        (word <= last).then(|| Self {
            start: Start::new(self.start.first().wrapping_add(word)),
            capacity,
            ..self
        })
    }
}

/// A message that has arrived. The peer can still rewrite its body, so read each word once.
#[derive(Clone, Copy)]
pub(crate) struct Arrival<'a> {
    pub(crate) header: Header,
    pub(crate) tag: u64,
    pub(crate) body: Body<'a>,
}

impl Arrival<'_> {
    /// Whether it answers `call` with a result, going by its tag, which nothing else from an honest
    /// server has. Its kind is left for [`Header::claims`].
    #[inline(always)]
    pub(crate) fn is_result_of(self, call: u32) -> bool {
        self.tag == u64::from(call)
    }

    /// Whether it claims this kind and tag, in one branch.
    #[inline(always)]
    pub(crate) fn is(self, kind: Kind, tag: u64) -> bool {
        (self.tag ^ tag) | u64::from(self.header.kind().0 ^ kind.0) == 0
    }
}

/// Where a ring's next message will show, and the number that it will have.
#[derive(Clone, Copy)]
pub(crate) struct Probe {
    header: NonNull<AtomicU64>,
    expected: u32,
}

impl Probe {
    /// A hint: the caller must [peek](Consumer::peek) before it reads the message.
    ///
    /// # Safety
    ///
    /// The ring must still be there.
    #[inline(always)]
    pub(crate) unsafe fn has_message(&self) -> bool {
        // SAFETY: the caller says so.
        Header(unsafe { self.header.as_ref() }.load(Relaxed)).sequence() == self.expected
    }
}

/// The slot and the kind of each message in a ring, from the sequence number `first` until one is
/// missing. `header` reads the header of a slot, whose index is below `depth`.
pub(crate) fn published(
    first: u32,
    depth: u32,
    header: impl Fn(usize) -> u64,
) -> impl Iterator<Item = (usize, Kind)> {
    (0..depth).map_while(move |ahead| {
        let sequence = first.wrapping_add(ahead);
        let slot = (sequence.wrapping_sub(1) % depth) as usize;
        let header = Header(header(slot));
        (header.sequence() == sequence).then(|| (slot, header.kind()))
    })
}

/// A position that goes round the slots.
struct Slots {
    current: Cell<NonNull<AtomicU64>>,
    first: NonNull<AtomicU64>,
    /// Just past the last slot.
    end: NonNull<AtomicU64>,
    stride_bytes: usize,
    capacity: usize,
}

impl Slots {
    /// # Safety
    ///
    /// `ring` must outlive the result.
    unsafe fn new(ring: &[AtomicU64], geometry: Geometry) -> Self {
        let ring = &ring[..geometry.ring_words()];
        let first = NonNull::from(ring).cast::<AtomicU64>();
        Self {
            current: Cell::new(first),
            first,
            // SAFETY: that is the end of the slice.
            end: unsafe { first.add(ring.len()) },
            stride_bytes: geometry.slot_words() * 8,
            capacity: geometry.max_message(),
        }
    }

    #[inline]
    fn current(&self) -> (&[AtomicU64; SLOT_HEADER_WORDS], Body<'_>) {
        let (slot, capacity) = (self.current.get(), self.capacity);
        // SAFETY: `current` is the start of a slot, which has room for its header and `capacity`
        // bytes, and lives as long as `self`.
        unsafe {
            let body = Body::new(slot.add(SLOT_HEADER_WORDS), capacity);
            (slot.cast().as_ref(), body)
        }
    }

    /// Goes on from the slot that starts at `slot`, which is one of these.
    #[inline(always)]
    fn advance_from(&self, slot: NonNull<AtomicU64>) {
        // SAFETY: that is the end of the slot.
        let next = unsafe { slot.byte_add(self.stride_bytes) };
        self.current
            .set(select_unpredictable(next == self.end, self.first, next));
    }
}

/// The slot that a producer fills next. A caller that keeps it spares the loads that find it.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    producer: &'a Producer,
    start: NonNull<AtomicU64>,
    pub(crate) body: Body<'a>,
    /// The sequence number of the message before it.
    pub(crate) sent: u32,
}

impl Slot<'_> {
    /// Whether the consumer is known to have finished with it.
    #[inline(always)]
    pub(crate) fn is_known_free(self) -> bool {
        self.sent != self.producer.limit.get()
    }

    /// Hands the consumer the `len` bytes in its body, and gives their sequence number. It must be
    /// free, and nothing may have been published since it was taken.
    #[inline(always)]
    pub(crate) fn publish(self, kind: Kind, tag: u64, len: usize) -> u32 {
        debug_assert!(self.is_known_free() && self.sent == self.producer.sent());
        let sequence = self.sent.wrapping_add(1);
        // SAFETY: a slot starts with these words, and lives as long as its producer.
        let [header_word, tag_word]: &[AtomicU64; SLOT_HEADER_WORDS] =
            unsafe { self.start.cast().as_ref() };
        tag_word.store(tag, Relaxed);
        header_word.store(Header::new(sequence, kind, len).0, Release);
        self.producer.sent.store(sequence, Relaxed);
        self.producer.slots.advance_from(self.start);
        sequence
    }
}

/// The side that fills slots.
pub(crate) struct Producer {
    slots: Slots,
    /// Atomic only so that a [`Meter`](crate::platform::Meter) can read it.
    sent: AtomicU32,
    /// `depth` beyond what the consumer was last known to have taken.
    limit: Cell<u32>,
    depth: u32,
    taken: Word,
}

impl Producer {
    /// # Safety
    ///
    /// `ring` must outlive the result.
    pub(crate) unsafe fn new(ring: &[AtomicU64], taken: Word, geometry: Geometry) -> Self {
        let depth = geometry.depth() as u32;
        Self {
            // SAFETY: passed on to the caller.
            slots: unsafe { Slots::new(ring, geometry) },
            sent: AtomicU32::new(0),
            limit: Cell::new(depth),
            depth,
            taken,
        }
    }

    /// The sequence number of the last message sent.
    #[inline]
    pub(crate) fn sent(&self) -> u32 {
        self.sent.load(Relaxed)
    }

    /// Whether a slot is free. It reads shared memory only once it has used all that it knew of.
    #[inline]
    pub(crate) fn has_room(&self) -> Result<bool, Violation> {
        Ok(self.knows_of_room() || self.untaken()? < self.depth)
    }

    #[inline]
    pub(crate) fn knows_of_room(&self) -> bool {
        self.sent() != self.limit.get()
    }

    /// How many messages the consumer has yet to take.
    #[inline]
    pub(crate) fn untaken(&self) -> Result<u32, Violation> {
        // Acquire: its reads of a slot come before our next write to it.
        let taken = self.taken.load(Acquire) as u32;
        let untaken = self.sent().wrapping_sub(taken);
        let known_free = self.limit.get().wrapping_sub(self.sent());
        if untaken > self.depth - known_free {
            return Err(Violation);
        }
        self.limit.set(taken.wrapping_add(self.depth));
        Ok(untaken)
    }

    /// Whether the consumer has [begun to act on](Consumer::mark_in_use) the oldest of those.
    pub(crate) fn is_oldest_in_use(&self) -> bool {
        self.taken.load(Acquire) & NEXT_IN_USE != 0
    }

    /// The word that changes when the consumer takes a message.
    pub(crate) fn watched_word(&self) -> &AtomicU64 {
        self.taken.watched()
    }

    /// Where the next message goes, once [`Producer::has_room`].
    #[inline]
    pub(crate) fn body(&self) -> Body<'_> {
        self.slots.current().1
    }

    #[inline(always)]
    pub(crate) fn slot(&self) -> Slot<'_> {
        Slot {
            producer: self,
            start: self.slots.current.get(),
            body: self.body(),
            sent: self.sent(),
        }
    }

    /// Like [`Slot::publish`], for what has been written to [`Producer::body`].
    #[inline]
    pub(crate) fn publish(&self, kind: Kind, tag: u64, len: usize) -> u32 {
        self.slot().publish(kind, tag, len)
    }
}

/// The side that empties slots.
pub(crate) struct Consumer {
    slots: Slots,
    /// Atomic only so that a [`Meter`](crate::platform::Meter) can read it.
    expected: AtomicU32,
    depth: u32,
    taken: Word,
}

impl Consumer {
    /// # Safety
    ///
    /// `ring` must outlive the result.
    pub(crate) unsafe fn new(ring: &[AtomicU64], taken: Word, geometry: Geometry) -> Self {
        Self {
            // SAFETY: passed on to the caller.
            slots: unsafe { Slots::new(ring, geometry) },
            expected: AtomicU32::new(1),
            depth: geometry.depth() as u32,
            taken,
        }
    }

    /// The sequence number of the next message.
    #[inline]
    pub(crate) fn expected(&self) -> u32 {
        self.expected.load(Relaxed)
    }

    /// The next message, if it has been published.
    #[inline(always)]
    pub(crate) fn peek(&self) -> Option<Arrival<'_>> {
        self.spin(|| false)
    }

    /// Looks for the next message, and again for as long as `patient` says.
    #[inline(always)]
    pub(crate) fn spin(&self, mut patient: impl FnMut() -> bool) -> Option<Arrival<'_>> {
        let (([header, tag], body), expected) = (self.slots.current(), self.expected());
        loop {
            let header = Header(header.load(Acquire));
            if header.sequence() == expected {
                let tag = tag.load(Relaxed);
                return Some(Arrival { header, tag, body });
            }
            if !patient() {
                return None;
            }
            core::hint::spin_loop();
        }
    }

    /// It is good until the next message is taken.
    #[inline]
    pub(crate) fn probe(&self) -> Probe {
        Probe {
            header: self.slots.current.get(),
            expected: self.expected(),
        }
    }

    /// Gives the producer back the slot that [`Consumer::peek`] showed, with this sequence number.
    #[inline]
    pub(crate) fn hand_back(&self, sequence: u32) {
        self.taken.store(sequence.into(), Release);
    }

    /// Tells the producer that the message with this number is being acted on, though its slot has
    /// not been handed back.
    #[inline]
    pub(crate) fn mark_in_use(&self, sequence: u32) {
        let taken = u64::from(sequence.wrapping_sub(1));
        self.taken.store(NEXT_IN_USE | taken, Release);
    }

    /// Goes on from the slot that was handed back.
    #[inline]
    pub(crate) fn step_past(&self, sequence: u32) {
        self.expected.store(sequence.wrapping_add(1), Relaxed);
        self.slots.advance_from(self.slots.current.get());
    }

    /// The kind and the tag of each message that has not been taken.
    pub(crate) fn untaken(&self) -> impl Iterator<Item = (Kind, u64)> {
        let words = |slot: usize| -> &[AtomicU64; SLOT_HEADER_WORDS] {
            // SAFETY: that is the start of one of the ring's `depth` slots.
            unsafe {
                self.slots
                    .first
                    .byte_add(slot * self.slots.stride_bytes)
                    .cast()
                    .as_ref()
            }
        };
        published(self.expected(), self.depth, move |slot| {
            words(slot)[0].load(Acquire)
        })
        .map(move |(slot, kind)| (kind, words(slot)[1].load(Relaxed)))
    }

    /// Tells a slot that is empty from one that was scribbled on, which would look empty for ever.
    pub(crate) fn audit(&self) -> Result<(), Violation> {
        let sequence = Header(self.watched_word().load(Relaxed)).sequence();
        let expected = self.expected();
        if [0, expected, expected.wrapping_sub(self.depth)].contains(&sequence) {
            Ok(())
        } else {
            Err(Violation)
        }
    }

    /// The word that changes when the next message arrives.
    #[inline]
    pub(crate) fn watched_word(&self) -> &AtomicU64 {
        &self.slots.current().0[0]
    }
}

/// Moves a new ring's numbers on, by whole laps, as if `count` messages had passed.
#[cfg(test)]
pub(crate) fn skip(tx: &Producer, rx: &Consumer, count: u32) {
    tx.sent.store(count, Relaxed);
    tx.limit.set(count.wrapping_add(tx.depth));
    rx.expected.store(count.wrapping_add(1), Relaxed);
    rx.taken.store(count.into(), Relaxed);
}
