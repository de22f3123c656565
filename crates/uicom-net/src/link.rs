//! A client's connections to the multiplexers, as a device for smoltcp.

use core::fmt;

use heapless::Deque;
use smoltcp::phy::{self, DeviceCapabilities, Medium};
use smoltcp::time::Instant;
use uicom::platform::Waiting;
use uicom::{Arm, Buffer, Error, Pool, Reconnecting, Source};

use crate::MAX_FRAME;
use crate::backlog::Backlogs;
use crate::drops::{DropCounter, DropReason};
use crate::frames::{self, BATCH, Inlet, Outlet};
use crate::idle;

/// What joins a [`Stack`](crate::Stack) to the network.
pub struct Link {
    pub(crate) incoming: Incoming,
    pub(crate) outgoing: Outgoing,
}

impl Link {
    /// Frames come over `rx` and go over `tx`, whose peers are copiers, multiplexers or the driver.
    /// They go in buffers from `pool`. Unless a transmit copier takes them, that must be contiguous
    /// and have the driver and any multiplexer as members.
    ///
    /// With connections from `Pd::reconnecting`, the link outlasts a restart of its peers.
    pub fn new(
        rx: impl Into<Reconnecting>,
        tx: impl Into<Reconnecting>,
        pool: Pool,
    ) -> Result<Self, Error> {
        frames::check_size(pool)?;
        let (inlet, outlet) = (Inlet::from(rx.into()), Outlet::from(tx.into()));
        let drops = DropCounter::new(inlet.waiting().platform);
        Ok(Self {
            incoming: Incoming {
                inlet,
                queue: Deque::new(),
                bytes: [0; _],
            },
            outgoing: Outgoing {
                outlet,
                drops,
                pool,
                spare: None,
                queue: Deque::new(),
                bytes: [0; _],
            },
        })
    }
}

/// It is ready when a frame has come, there is room for one that waits to go, or a peer has gone.
impl Source for Link {
    #[inline]
    fn is_ready(&mut self) -> bool {
        self.outgoing.drops.log_if_due();
        self.incoming.inlet.is_ready() || self.outgoing.outlet.is_ready()
    }

    #[inline]
    fn arm(&mut self, arm: Arm) {
        self.incoming.inlet.arm(arm);
        self.outgoing.outlet.arm(arm);
        self.outgoing.drops.arm();
    }

    #[inline]
    fn waiting(&self) -> Waiting<'_> {
        idle::any_of(
            self.incoming.inlet.waiting(),
            [self.outgoing.outlet.waiting()],
        )
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rx, tx) = (&self.incoming.inlet.channel, &self.outgoing.outlet.channel);
        f.debug_tuple("Link").field(rx).field(tx).finish()
    }
}

pub(crate) struct Incoming {
    pub(crate) inlet: Inlet,
    queue: Deque<Buffer, BATCH>,
    /// Others can write a buffer, so smoltcp sees only a copy.
    bytes: [u8; MAX_FRAME],
}

impl Incoming {
    /// Takes a batch of frames for smoltcp to receive, and says how many.
    pub(crate) fn fetch(&mut self, limit: usize) -> Result<usize, Error> {
        let room = limit.min(BATCH - self.queue.len());
        self.inlet.take(room, |frame| self.queue.extend([frame]))
    }

    /// What is no frame reads as empty, which smoltcp skips.
    fn next(&mut self) -> Option<&[u8]> {
        let frame = self.queue.pop_front()?;
        let bytes = self.bytes.get_mut(..frame.len()).unwrap_or_default();
        Some(frame.read_bytes(0, bytes).map_or(&[], |()| &*bytes))
    }
}

pub(crate) struct Outgoing {
    pub(crate) outlet: Outlet,
    /// Those of the whole client.
    pub(crate) drops: DropCounter,
    pool: Pool,
    /// The buffer for the next frame.
    spare: Option<Buffer>,
    queue: Deque<Buffer, BATCH>,
    bytes: [u8; MAX_FRAME],
}

impl Outgoing {
    /// Sends what there is room for, and says whether that was anything.
    pub(crate) fn flush(&mut self) -> Result<bool, Error> {
        let queue = &mut self.queue;
        let sent = self
            .outlet
            .put(core::iter::from_fn(|| queue.pop_front()), &mut self.drops)?;
        self.drops.log_if_due();
        self.outlet.wants_room = !queue.is_empty();
        Ok(sent)
    }

    pub(crate) fn has_credit(&mut self) -> bool {
        if self.spare.is_none() {
            self.spare = self.pool.try_alloc().ok();
        }
        self.spare.is_some()
    }

    fn can_send(&mut self) -> bool {
        (!self.queue.is_full() || self.flush() == Ok(true)) && self.has_credit()
    }

    /// Queues the frame that `write` makes, or loses it if it cannot be sent.
    pub(crate) fn send<R>(&mut self, len: usize, write: impl FnOnce(&mut [u8]) -> R) -> R {
        let result = write(&mut self.bytes[..len]);
        if self.can_send()
            && let Some(mut frame) = self.spare.take()
            && frame.fill(&self.bytes[..len]).is_ok()
        {
            self.queue.extend([frame]);
        } else if self.queue.is_full() {
            self.drops.count(DropReason::RingFull);
        } else {
            self.drops.count(DropReason::NoCredit);
        }
        result
    }
}

/// Keeps smoltcp's trait, and with it the tokens, out of the public API.
pub(crate) struct Device {
    pub(crate) link: Link,
    pub(crate) backlogs: Backlogs,
}

/// A device that receives one frame, which was held back earlier.
pub(crate) struct Replay<'a>(pub(crate) &'a [u8], pub(crate) &'a mut Outgoing);

pub(crate) struct Received<'a>(&'a [u8]);

impl phy::Device for Device {
    type RxToken<'a> = Received<'a>;
    type TxToken<'a> = &'a mut Outgoing;

    /// It receives even when it cannot send, or a limit on one would hold up the other.
    fn receive(&mut self, now: Instant) -> Option<(Received<'_>, &mut Outgoing)> {
        let frame = self.link.incoming.next()?;
        let is_held = self.backlogs.divert(frame, now);
        Some((
            Received(if is_held { &[] } else { frame }),
            &mut self.link.outgoing,
        ))
    }

    fn transmit(&mut self, _: Instant) -> Option<&mut Outgoing> {
        self.link
            .outgoing
            .can_send()
            .then_some(&mut self.link.outgoing)
    }

    fn capabilities(&self) -> DeviceCapabilities {
        capabilities()
    }
}

impl phy::Device for Replay<'_> {
    type RxToken<'a>
        = Received<'a>
    where
        Self: 'a;
    type TxToken<'a>
        = &'a mut Outgoing
    where
        Self: 'a;

    fn receive(&mut self, _: Instant) -> Option<(Received<'_>, &mut Outgoing)> {
        Some((Received(self.0), self.1))
    }

    fn transmit(&mut self, _: Instant) -> Option<&mut Outgoing> {
        None
    }

    fn capabilities(&self) -> DeviceCapabilities {
        capabilities()
    }
}

fn capabilities() -> DeviceCapabilities {
    let mut capabilities = DeviceCapabilities::default();
    capabilities.medium = Medium::Ethernet;
    capabilities.max_transmission_unit = MAX_FRAME;
    capabilities
}

impl phy::RxToken for Received<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

impl phy::TxToken for &mut Outgoing {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, write: F) -> R {
        self.send(len, write)
    }
}
