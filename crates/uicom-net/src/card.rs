//! What the driver's loop needs of a card.

use uicom::Buffer;
use uicom::platform::Waiting;

use crate::drops::{DropCounter, DropReason};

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
