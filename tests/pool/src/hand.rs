//! The domains that the runner talks to. Each does as it is told, honest or not.

use alloc::format;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::SeqCst;

use uicom::heapless;
use uicom::{Buffer, Channel, Error, Listener, Message, Reply, Subscriber};
use uicom_pd::Pd;

use crate::access::{is_shown, ledger, pool_of};
use crate::layout::{MAIN, Name, Offer};

pub const HANDS: [&str; 3] = ["middle", "last", "outsider"];

#[derive(Debug, Message)]
pub struct Packet {
    pub port: u8,
    pub header: Option<Buffer>,
    pub fragments: heapless::Vec<Buffer, 3>,
}

#[uicom::service]
pub trait Hand {
    fn echo(&mut self, buffer: Buffer) -> Buffer;
    fn reverse(&mut self, packet: Packet) -> Packet;
    /// Strips four bytes, writes its initial at the front, and asks `last` to do the same.
    fn relay(&mut self, buffer: Buffer) -> Buffer;
    /// Widens it, and adds up its bytes.
    fn sum_of_whole(&mut self, buffer: Buffer) -> (Buffer, u32);
    fn address(&mut self, buffer: Buffer) -> Option<u64>;
    fn with_bytes(&mut self, buffer: &Buffer, bytes: &[u8]) -> usize;
    #[uicom(one_way)]
    fn sink(&mut self, buffer: Buffer);

    /// Says whether the buffer is a real one.
    fn keep(&mut self, buffer: Buffer) -> bool;
    /// Has `last` keep it.
    fn hand_on(&mut self, buffer: Buffer) -> bool;
    /// The latest that it kept.
    fn give(&mut self) -> Option<Buffer>;
    /// Keeps all that it can allocate, and says how many.
    fn hoard(&mut self, pool: u8) -> usize;
    fn available(&mut self, pool: u8) -> Option<usize>;
    /// Drops all that it has kept, after this many milliseconds.
    #[uicom(one_way)]
    fn let_go(&mut self, after: u64);

    fn echo_later(&mut self, buffer: Buffer, reply: Reply<Buffer>);
    fn answer(&mut self);
    /// Each event is a buffer that it has kept.
    fn watch(&mut self, events: Subscriber<Buffer>);
    fn emit(&mut self);

    /// Accepts a channel, its *line*.
    fn open_line(&mut self);
    fn close_line(&mut self);
    /// Keeps what has come on its line, and says whether that is a real buffer.
    fn take_from_line(&mut self) -> Option<bool>;
    /// Sends the latest that it kept.
    fn put_on_line(&mut self);

    fn forge(&mut self, descriptor: [u64; 2]);
    fn peek(&mut self, buffer: Name, field: usize) -> u64;
    fn poke(&mut self, buffer: Name, field: usize, value: u64);
    fn scribble(&mut self, seed: u64);
    /// Writes to the runner's ledger, which faults.
    fn trespass(&mut self);
    /// Whether the system says where a pool is.
    fn is_shown(&mut self, pool: u8) -> bool;
    fn crash(&mut self);
    /// Drops everything.
    fn reset(&mut self);
}

struct Puppet {
    pd: Pd,
    lines: Listener,
    line: Option<Channel<Offer, Buffer>>,
    kept: Vec<Buffer>,
    owed: Vec<(Reply<Buffer>, Buffer)>,
    subscriber: Option<Subscriber<Buffer>>,
}

/// Serves for ever.
pub fn play(pd: Pd) -> Result<(), Error> {
    let puppet = Puppet {
        pd,
        lines: pd.listen(&format!("{}-line", pd.name())).unwrap(),
        line: None,
        kept: Vec::new(),
        owed: Vec::new(),
        subscriber: None,
    };
    pd.listen(pd.name()).unwrap().serve(HandServer::new(puppet))
}

impl Puppet {
    fn last(&self) -> HandClient {
        HandClient::new(self.pd.connect("last").unwrap())
    }

    fn line(&mut self) -> &mut Channel<Offer, Buffer> {
        self.line.as_mut().unwrap()
    }
}

impl Hand for Puppet {
    fn echo(&mut self, buffer: Buffer) -> Buffer {
        buffer
    }

    fn reverse(&mut self, mut packet: Packet) -> Packet {
        packet.fragments.reverse();
        packet
    }

    fn relay(&mut self, mut buffer: Buffer) -> Buffer {
        let name = self.pd.name();
        buffer.narrow(4..).unwrap();
        buffer.write_bytes(0, &name.as_bytes()[..1]).unwrap();
        match name {
            "last" => buffer,
            _ => self.last().relay(buffer).unwrap(),
        }
    }

    fn sum_of_whole(&mut self, mut buffer: Buffer) -> (Buffer, u32) {
        buffer.widen();
        let mut bytes = alloc::vec![1; buffer.len()];
        buffer.read_bytes(0, &mut bytes).unwrap();
        (buffer, bytes.into_iter().map(u32::from).sum())
    }

    fn address(&mut self, buffer: Buffer) -> Option<u64> {
        buffer.phys_addr()
    }

    fn with_bytes(&mut self, buffer: &Buffer, bytes: &[u8]) -> usize {
        buffer.len() + bytes.len()
    }

    fn sink(&mut self, _: Buffer) {}

    fn keep(&mut self, buffer: Buffer) -> bool {
        let is_real = !buffer.is_void();
        self.kept.push(buffer);
        is_real
    }

    fn hand_on(&mut self, buffer: Buffer) -> bool {
        self.last().keep(buffer).unwrap()
    }

    fn give(&mut self) -> Option<Buffer> {
        self.kept.pop()
    }

    fn hoard(&mut self, pool: u8) -> usize {
        let (pool, before) = (pool_of(self.pd, pool).unwrap(), self.kept.len());
        (self.kept).extend(core::iter::from_fn(|| pool.try_alloc().ok()).take(100));
        self.kept.len() - before
    }

    fn available(&mut self, pool: u8) -> Option<usize> {
        pool_of(self.pd, pool).map(|pool| pool.available())
    }

    fn let_go(&mut self, after: u64) {
        self.pd
            .sleep(core::time::Duration::from_millis(after))
            .unwrap();
        self.kept.clear();
    }

    fn echo_later(&mut self, buffer: Buffer, reply: Reply<Buffer>) {
        self.owed.push((reply, buffer));
    }

    fn answer(&mut self) {
        for (reply, buffer) in self.owed.drain(..) {
            let _ = reply.send(buffer);
        }
    }

    fn watch(&mut self, events: Subscriber<Buffer>) {
        self.subscriber = Some(events);
    }

    fn emit(&mut self) {
        for buffer in self.kept.drain(..) {
            self.subscriber.as_ref().unwrap().try_send(buffer).unwrap();
        }
    }

    fn open_line(&mut self) {
        self.line = None;
        self.line = Some(Channel::new(self.lines.accept().unwrap()));
    }

    fn close_line(&mut self) {
        self.line = None;
    }

    fn take_from_line(&mut self) -> Option<bool> {
        let buffer = self.line().try_recv().ok()?;
        Some(self.keep(buffer))
    }

    fn put_on_line(&mut self) {
        let buffer = self.kept.pop().unwrap();
        self.line().try_send(Offer::Genuine(buffer)).unwrap();
    }

    fn forge(&mut self, descriptor: [u64; 2]) {
        self.line().try_send(Offer::Forged(descriptor)).unwrap();
    }

    fn peek(&mut self, buffer: Name, field: usize) -> u64 {
        ledger(self.pd, buffer.pool)[buffer.word(field)].load(SeqCst)
    }

    fn poke(&mut self, buffer: Name, field: usize, value: u64) {
        ledger(self.pd, buffer.pool)[buffer.word(field)].store(value, SeqCst);
    }

    fn scribble(&mut self, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        for word in ledger(self.pd, MAIN) {
            // Small values are the ones that mean something.
            let value = match random.u8(..4) {
                0 => continue,
                1 => random.u64(..),
                2 => random.u64(..6),
                _ => random.u64(..4) << 8 | random.u64(..2) << 7 | random.u64(..6),
            };
            word.store(value, SeqCst);
        }
    }

    fn trespass(&mut self) {
        pool_of(self.pd, MAIN).unwrap().ledger_words(Some(0))[0].store(0, SeqCst);
    }

    fn is_shown(&mut self, pool: u8) -> bool {
        is_shown(self.pd, pool)
    }

    fn crash(&mut self) {
        panic!("asked to crash");
    }

    fn reset(&mut self) {
        self.kept.clear();
        self.owed.clear();
        (self.line, self.subscriber) = (None, None);
    }
}
