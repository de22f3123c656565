//! The driver's loop, which is the same for every card.

use core::fmt;

use uicom::platform::Waiting;
use uicom::{Arm, Buffer, Error, Source};

use crate::clients::Client;
use crate::drops::{DropCounter, DropReason};
use crate::e1000::E1000;
use crate::frames::{BATCH, FRAME_LENGTHS, Inlet, Outlet};
use crate::idle::{self, Alarm, CREDIT_RETRY};
use crate::{Drops, Part};

/// A card's two rings. It owns each buffer for as long as the card may touch it.
pub(crate) trait Card {
    /// The oldest frame that has been received.
    fn receive(&mut self) -> Option<Result<Buffer, DropReason>>;

    /// Gives the card buffers to receive into, and says whether there were credits enough.
    fn refill(&mut self) -> bool;

    /// Drops the frames that have been transmitted, and says how many more there is room for.
    fn reclaim(&mut self) -> usize;

    /// Queues a frame that lies at `address`. There must be room.
    fn transmit(&mut self, address: u64, frame: Buffer);

    /// Ends a round: tells the card of the frames that are queued, and counts what it has dropped.
    fn flush(&mut self, drops: &mut DropCounter);

    /// Whether a frame has been transmitted, or received and is wanted.
    fn has_work(&self, wants_frames: bool) -> bool;

    /// Acknowledges the last interrupt, and asks for one when there is such work.
    fn arm(&mut self, wants_frames: bool, drops: &mut DropCounter);

    /// How to wait for the interrupt.
    fn waiting(&self) -> Waiting<'_>;
}

/// The driver of a network card.
///
/// While there is work it follows the card's descriptors, with the interrupt left unacknowledged, so
/// a busy driver takes none.
pub struct Driver {
    card: E1000,
    rx: Client<Outlet>,
    tx: Client<Inlet>,
    /// Whether a received frame could be passed on. Until then, frames wait in the card's ring.
    wants_frames: bool,
    can_transmit: bool,
    /// It is set while the card has fewer buffers than it could.
    credit_retry: Alarm,
    drops: DropCounter,
}

impl Driver {
    pub(crate) fn with(card: E1000, rx: Client<Outlet>, tx: Client<Inlet>) -> Self {
        let platform = card.waiting().platform;
        Self {
            card,
            rx,
            tx,
            wants_frames: false,
            can_transmit: true,
            credit_retry: Alarm::new(platform),
            drops: DropCounter::new(platform),
        }
    }

    /// Says whether the card had received anything.
    #[inline]
    fn receive(&mut self) -> Result<bool, Error> {
        let (mut taken, mut faults) = (0, heapless::Vec::<_, BATCH>::new());
        let has_room = self.rx.with(|rx| {
            let limit = idle::batch_for(rx);
            let received = core::iter::from_fn(|| self.card.receive()).take(limit);
            let frames = received.filter_map(|frame| {
                taken += 1;
                frame.map_err(|reason| faults.push(reason)).ok()
            });
            rx.put(frames, &mut self.drops)?;
            rx.wants_room = rx.is_full();
            Ok(!rx.wants_room)
        })?;
        self.wants_frames = has_room == Some(true);
        faults.iter().for_each(|&reason| self.drops.count(reason));
        match self.card.refill() {
            true => self.credit_retry.clear(),
            false => self.credit_retry.set_after(CREDIT_RETRY),
        }
        Ok(taken > 0)
    }

    /// Says whether there was any frame.
    #[inline]
    fn transmit(&mut self) -> Result<bool, Error> {
        let room = self.card.reclaim();
        let taken = self.tx.with(|tx| {
            tx.take(room, |frame| {
                if !FRAME_LENGTHS.contains(&frame.len()) {
                    return self.drops.count(DropReason::Malformed);
                }
                match frame.phys_addr() {
                    Some(address) => self.card.transmit(address, frame),
                    None => self.drops.count(DropReason::WrongPool),
                }
            })
        });
        self.card.flush(&mut self.drops);
        let taken = taken?.unwrap_or(0);
        self.can_transmit = taken < room;
        Ok(taken > 0)
    }
}

impl Part for Driver {
    fn poll(&mut self) -> Result<bool, Error> {
        self.rx.admit();
        self.tx.admit();
        let worked = self.receive()? | self.transmit()?;
        self.drops.log_if_due();
        Ok(worked)
    }

    fn drops(&self) -> Drops {
        self.drops.drops()
    }
}

/// It is ready by the card's descriptors, and the interrupt is only a doorbell.
impl Source for Driver {
    #[inline]
    fn is_ready(&mut self) -> bool {
        self.drops.log_if_due();
        self.card.has_work(self.wants_frames)
            || self.rx.is_ready()
            || match self.can_transmit {
                true => self.tx.is_ready(),
                false => self.tx.has_newcomer(),
            }
            || self.credit_retry.is_due()
    }

    fn arm(&mut self, arm: Arm) {
        self.card.arm(self.wants_frames, &mut self.drops);
        self.rx.arm(arm);
        if self.can_transmit {
            self.tx.arm(arm);
        }
        self.credit_retry.arm();
        self.drops.arm();
    }

    fn waiting(&self) -> Waiting<'_> {
        idle::any_of(self.rx.waiting(), [self.tx.waiting(), self.card.waiting()])
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Driver").field(&self.card).finish()
    }
}
