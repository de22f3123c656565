//! How a ledger names the message that a buffer travels in.

use crate::Peer;

/// The low half numbers a call that is answered, not a message.
const REPLY: u64 = 1 << 32;
/// Above that, the events of one subscription are told apart.
const EVENT_SHIFT: u32 = 33;

/// Names one message of one connection, in a way that both ends know.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct MessageId {
    pub(in crate::pool) connection: u64,
    pub(super) message: u64,
}

impl MessageId {
    /// The message, or call, with this sequence number.
    #[inline(always)]
    pub(crate) fn message(peer: &Peer, sequence: u32) -> Self {
        Self::new(peer, sequence.into())
    }

    /// The reply to this call.
    #[inline(always)]
    pub(crate) fn reply(peer: &Peer, call: u32) -> Self {
        Self::new(peer, REPLY | u64::from(call))
    }

    /// The event with this number, of the subscription that this call made.
    #[inline(always)]
    pub(crate) fn event(peer: &Peer, call: u32, number: u32) -> Self {
        let event = u64::from(number << 1 | 1) << EVENT_SHIFT;
        Self::new(peer, event | REPLY | u64::from(call))
    }

    #[inline(always)]
    fn new(peer: &Peer, message: u64) -> Self {
        Self {
            connection: peer.connection().0,
            message,
        }
    }

    /// Whether it is `other`, or an event of the call that `other` is the reply to.
    pub(crate) fn belongs_to(self, other: Self) -> bool {
        self.connection == other.connection && self.message % (1 << EVENT_SHIFT) == other.message
    }
}
