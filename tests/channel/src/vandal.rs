//! A client that knows the layout, and keeps to it only as far as it pleases.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use fastrand::Rng;
use uicom::platform::Role;

use crate::stage::{DEPTH, GEOMETRY};
use crate::target::{Parcel, TargetClient};
use crate::wire::{self, Half, Sample};

const OWN: Half = Half::of(Role::Client, GEOMETRY);
const VICTIM: Half = Half::of(Role::Server, GEOMETRY);

/// Valid messages, each with its kind.
pub type Script = heapless::Vec<(u8, Sample), 20>;

/// What a `Channel<Parcel>` accepts.
pub fn parcels() -> Script {
    let each = |parcel: Parcel| {
        let sample = || Sample::of(parcel.clone());
        [
            (wire::MESSAGE, sample()),
            (wire::QUESTION, sample()),
            (wire::BATCH, sample().packed(2)),
        ]
    };
    Parcel::samples().into_iter().flat_map(each).collect()
}

/// What a `TargetServer` accepts.
pub fn calls() -> Script {
    let call = |kind, method: usize, sample| {
        let tag = TargetClient::METHODS[method].key();
        (kind, Sample { tag, ..sample })
    };
    let text = (6u32, <[u8; 6]>::try_from("süß!".as_bytes()).unwrap());
    let others = [
        call(wire::CALL, 0, Sample::of(21u32)),
        call(wire::CALL, 1, Sample::of(text)),
        call(wire::CALL, 4, Sample::of(())),
        call(wire::CALL, 5, Sample::of(())),
        (
            wire::CANCEL,
            Sample {
                tag: 1,
                ..Sample::of(())
            },
        ),
    ];
    let each = |parcel: Parcel| {
        let echo = call(wire::CALL, 2, Sample::of(parcel.clone()));
        [echo, call(wire::ONE_WAY, 3, Sample::of(parcel))]
    };
    (Parcel::samples().into_iter().flat_map(each).chain(others)).collect()
}

pub struct Vandal<'a> {
    words: &'a [AtomicU64],
    ring: &'a dyn Fn(),
    script: &'a Script,
    rng: Rng,
    sent: u32,
    taken: u32,
}

impl<'a> Vandal<'a> {
    pub fn new(words: &'a [AtomicU64], ring: &'a dyn Fn(), script: &'a Script, seed: u64) -> Self {
        Self {
            words: &words[..GEOMETRY.shared_size() / 8],
            ring,
            script,
            rng: Rng::with_seed(seed),
            sent: 0,
            taken: 0,
        }
    }

    /// Sends a valid message, if there is room.
    pub fn send(&mut self) -> bool {
        let has_room = self.untaken() < DEPTH as u32;
        if has_room {
            self.sent += 1;
            let (kind, sample) = &self.script[self.rng.usize(..self.script.len())];
            OWN.forge(self.words, self.sent, &sample.as_kind(*kind));
            (self.ring)();
        }
        has_room
    }

    pub fn untaken(&self) -> u32 {
        (self.sent).wrapping_sub(self.words[VICTIM.taken].load(Acquire) as u32)
    }

    /// Frees the slots that the victim has filled.
    pub fn take(&mut self) {
        let before = self.taken;
        while self.words[VICTIM.slot(self.taken + 1)].load(Acquire) as u32 == self.taken + 1 {
            self.taken += 1;
        }
        if self.taken != before {
            self.words[OWN.taken].store(self.taken.into(), Release);
            (self.ring)();
        }
    }

    pub fn signal(&mut self) {
        self.words[OWN.signals].fetch_add(1, Release);
        (self.ring)();
    }

    /// Flips part of the latest message back and forth, while the victim may be reading it.
    pub fn flicker(&mut self) {
        let word = &self.words[OWN.slot(self.sent) + self.rng.usize(..5)];
        let flip = self.damage();
        for _ in 0..2 * self.rng.u32(1..40) {
            word.store(word.load(Relaxed) ^ flip, Relaxed);
        }
    }

    /// Changes any word of either end, for good.
    pub fn scribble(&mut self) {
        let index = match self.rng.u8(..4) {
            0 => self.rng.usize(..self.words.len()),
            // The first words of a line are those that mean something.
            1 => 8 * self.rng.usize(..wire::CONTROL_WORDS / 8) + self.rng.usize(..3),
            _ => OWN.slot(self.sent + self.rng.u32(..2)) + self.rng.usize(..5),
        };
        let damage = self.damage();
        self.words[index].fetch_xor(damage, Relaxed);
        (self.ring)();
    }

    /// Does one thing. Most are harmless, so that the connection lives to see the others.
    pub fn strike(&mut self) {
        match self.rng.u8(..32) {
            ..12 => drop(self.send()),
            12..18 => self.take(),
            18..28 => {
                self.send();
                self.flicker();
            }
            28..30 => self.signal(),
            _ => self.scribble(),
        }
    }

    /// Writes a sequence number that no honest peer would, where the victim looks next.
    pub fn break_the_sequence(&mut self) {
        let header = wire::header(self.sent + 77, wire::MESSAGE, 0);
        self.words[OWN.slot(self.sent + 1)].store(header, Release);
        (self.ring)();
    }

    /// Whether the victim has ended the connection.
    pub fn is_dropped(&self) -> bool {
        self.words[VICTIM.close_reason].load(Acquire) != 0
    }

    fn damage(&mut self) -> u64 {
        match self.rng.u8(..4) {
            0 => 1 << self.rng.u32(..64),
            1 => u64::from(self.rng.u8(1..)) << (8 * self.rng.u32(..8)),
            2 => u64::MAX << self.rng.u32(..64),
            _ => self.rng.u64(..),
        }
    }
}
