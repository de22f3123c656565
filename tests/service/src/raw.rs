//! A peer that writes its ring by hand, and so can write anything.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use uicom::{Channel, Connection, Error, Geometry};
use uicom_pd::Pd;

pub const CALL: u8 = 0x24;
pub const ONE_WAY: u8 = 0x25;
pub const REPLY: u8 = 0x26;
pub const REFUSAL: u8 = 0x27;
pub const EVENT: u8 = 0x28;
pub const CANCEL: u8 = 0x29;
pub const OF_ONE_WAY: u64 = 1 << 63;

/// The words before the rings.
const CONTROL: usize = 48;
/// The word in which each side counts what it has taken.
const TAKEN: [usize; 2] = [16, 32];
const NAP: Duration = Duration::from_micros(200);

#[derive(Debug)]
pub struct Taken {
    pub kind: u8,
    pub tag: u64,
    /// The first word of it.
    pub body: u64,
}

pub struct Raw {
    pd: Pd,
    /// Only to ring, and to learn of the connection's end.
    channel: Channel,
    geometry: Geometry,
    side: usize,
    sent: u64,
    taken: u64,
}

impl Raw {
    pub fn client(pd: Pd, connection: Connection) -> Self {
        Self {
            pd,
            geometry: connection.geometry(),
            channel: Channel::new(connection),
            side: 0,
            sent: 0,
            taken: 0,
        }
    }

    pub fn server(pd: Pd, connection: Connection) -> Self {
        let client = Self::client(pd, connection);
        Self { side: 1, ..client }
    }

    /// Changes the shared memory, and rings.
    pub fn scribble(&mut self, f: impl FnOnce(&[AtomicU64])) {
        f(self.channel.shared_words());
        // A service takes no signals, and only the first few that are untaken ring.
        let signals = TAKEN[self.side] + 1;
        self.channel.shared_words()[signals].store(0, SeqCst);
        let _ = self.channel.signal();
    }

    pub fn send(&mut self, kind: u8, tag: u64, len: u64, body: u64) {
        let slot = self.slot(self.side, self.sent);
        self.sent += 1;
        let header = self.sent | u64::from(kind) << 32 | len << 40;
        self.scribble(|words| {
            words[slot + 2].store(body, SeqCst);
            words[slot + 1].store(tag, SeqCst);
            words[slot].store(header, SeqCst);
        });
    }

    pub fn send_out_of_sequence(&mut self) {
        let slot = self.slot(self.side, self.sent);
        self.scribble(|words| words[slot].store(1000, SeqCst));
    }

    /// Says that it has taken `count` messages.
    pub fn claim_taken(&mut self, count: u64) {
        let word = TAKEN[self.side];
        self.scribble(|words| words[word].store(count, SeqCst));
    }

    pub fn has_room(&mut self) -> bool {
        self.sent.wrapping_sub(self.read(TAKEN[1 - self.side])) < self.geometry.depth() as u64
    }

    /// Says whether there is room, or else the connection is over.
    pub fn wait_for_room(&mut self) -> bool {
        while self.ending().is_none() {
            if self.has_room() {
                return true;
            }
            self.pd.sleep(NAP).unwrap();
        }
        false
    }

    /// Waits for a message and its sequence number, or for the connection's end.
    pub fn take(&mut self) -> Option<(u64, Taken)> {
        while self.ending().is_none() {
            if let Some(found) = self.try_take() {
                return Some(found);
            }
            self.pd.sleep(NAP).unwrap();
        }
        None
    }

    pub fn try_take(&mut self) -> Option<(u64, Taken)> {
        let slot = self.slot(1 - self.side, self.taken);
        let header = self.read(slot);
        (header as u32 == self.taken as u32 + 1).then(|| {
            let kind = (header >> 32) as u8;
            let (tag, body) = (self.read(slot + 1), self.read(slot + 2));
            self.taken += 1;
            self.claim_taken(self.taken);
            (self.taken, Taken { kind, tag, body })
        })
    }

    pub fn ending(&mut self) -> Option<Error> {
        // `check` would also audit the incoming ring, whose position only we know.
        let nothing = self.channel.try_send_batch(&mut [].into_iter());
        nothing.err().map(Error::from)
    }

    fn read(&mut self, index: usize) -> u64 {
        self.channel.shared_words()[index].load(SeqCst)
    }

    fn slot(&self, writer: usize, number: u64) -> usize {
        let depth = self.geometry.depth();
        let stride = (16 + self.geometry.max_message()).div_ceil(64) * 8;
        CONTROL + (writer * depth + number as usize % depth) * stride
    }
}
