//! The shared memory as a peer sees it, written down apart from the code that implements it.

use core::ptr::NonNull;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, Release};

use uicom::platform::{Link, Memory, Parts, Platform, Ring, Role};
use uicom::{Channel, Connection, Geometry, OwnedMessage};

pub const MESSAGE: u8 = 0x21;
pub const QUESTION: u8 = 0x22;
pub const ANSWER: u8 = 0x23;
pub const CALL: u8 = 0x24;
pub const ONE_WAY: u8 = 0x25;
pub const REPLY: u8 = 0x26;
pub const REFUSAL: u8 = 0x27;
pub const EVENT: u8 = 0x28;
pub const CANCEL: u8 = 0x29;
pub const BATCH: u8 = 0x2a;

/// The words before the first slot.
pub const CONTROL_WORDS: usize = 48;

/// Where the words that one end writes lie.
#[derive(Clone, Copy, Debug)]
pub struct Half {
    pub wake: usize,
    pub close_reason: usize,
    pub fingerprint: usize,
    pub taken: usize,
    pub signals: usize,
    pub events_taken: usize,
    ring: usize,
    slot_words: usize,
    depth: usize,
}

impl Half {
    pub const fn of(writer: Role, geometry: Geometry) -> Self {
        let slot_words = (16 + geometry.max_message()).div_ceil(64) * 8;
        let (wake, taken, ring) = match writer {
            Role::Client => (0, 16, CONTROL_WORDS),
            Role::Server => (8, 32, CONTROL_WORDS + geometry.depth() * slot_words),
        };
        Self {
            wake,
            close_reason: wake + 1,
            fingerprint: wake + 2,
            taken,
            signals: taken + 1,
            events_taken: taken + 2,
            ring,
            slot_words,
            depth: geometry.depth(),
        }
    }

    /// The header of the message with this sequence number. Its tag and its body follow.
    pub const fn slot(self, sequence: u32) -> usize {
        self.ring + sequence.wrapping_sub(1) as usize % self.depth * self.slot_words
    }

    /// Writes a message as it is given, whether or not there is room.
    pub fn forge(self, words: &[AtomicU64], sequence: u32, message: &Forgery) {
        let slot = &words[self.slot(sequence)..][..self.slot_words];
        for (word, value) in slot[1..]
            .iter()
            .zip([&message.tag].into_iter().chain(message.body))
        {
            word.store(*value, Relaxed);
        }
        slot[0].store(header(sequence, message.kind, message.len), Release);
    }
}

pub struct Forgery<'a> {
    pub kind: u8,
    pub tag: u64,
    pub len: u32,
    pub body: &'a [u64],
}

pub const fn header(sequence: u32, kind: u8, len: u32) -> u64 {
    sequence as u64 | (kind as u64) << 32 | (len as u64) << 40
}

/// What an honest end writes for `value`.
pub struct Sample {
    pub tag: u64,
    pub len: u32,
    pub body: [u64; 32],
}

impl Sample {
    pub fn of<T: OwnedMessage>(value: T) -> Self {
        const GEOMETRY: Geometry = Geometry::new(256, 1);
        let shared = [const { AtomicU64::new(0) }; GEOMETRY.shared_size() / 8];
        let mut private = [0u64; GEOMETRY.private_size() / 8];
        // SAFETY: both outlive the channel, and nothing else touches `private`.
        let memory = unsafe { borrow(&shared, &mut private) };
        let connection = Connection::new(Parts::new(&Deaf, Role::Client, GEOMETRY, memory));
        Channel::<T>::new(connection).try_send(value).unwrap();
        let word = |index: usize| shared[CONTROL_WORDS + index].load(Relaxed);
        Self {
            tag: word(1),
            len: (word(0) >> 40) as u32,
            body: core::array::from_fn(|index| word(2 + index)),
        }
    }

    /// `count` of these, as a batch packs them.
    pub fn packed(&self, count: usize) -> Self {
        let words = (self.len as usize).div_ceil(8).max(1);
        Self {
            tag: self.tag,
            len: (8 * words * count) as u32,
            body: core::array::from_fn(|index| self.body[index % words]),
        }
    }

    pub fn as_kind(&self, kind: u8) -> Forgery<'_> {
        Forgery {
            kind,
            tag: self.tag,
            len: self.len,
            body: &self.body,
        }
    }
}

/// Memory for an end that does not last for ever.
///
/// # Safety
///
/// Both must outlive the end, and nothing else may touch `private`.
pub unsafe fn borrow(shared: &[AtomicU64], private: &mut [u64]) -> Memory {
    fn bytes<T>(words: NonNull<[T]>) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(words.cast(), 8 * words.len())
    }
    // SAFETY: the caller says so.
    unsafe { Memory::from_raw(bytes(shared.into()), bytes(private.into())) }
}

/// The least that a platform can be.
pub struct Deaf;

impl Platform for Deaf {
    fn ring(&self, _: Link, _: Ring) {}
}
