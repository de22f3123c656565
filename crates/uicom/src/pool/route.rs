//! What an encoder must know to pass buffers on.

use super::MessageId;
use crate::end::End;
use crate::handle::Common;

/// Which message is being written.
#[derive(Clone, Copy)]
pub(crate) enum Route<'a> {
    /// The next in an end's ring.
    Next(&'a End),
    /// The reply to this call.
    Reply(&'a Common, u32),
    /// An event of this call's subscription, and its number.
    Event(&'a Common, u32, u32),
}

impl<'a> Route<'a> {
    #[inline(always)]
    pub(super) fn common(self) -> &'a Common {
        match self {
            Self::Next(end) => &end.common,
            Self::Reply(common, _) | Self::Event(common, ..) => common,
        }
    }

    #[inline(always)]
    pub(super) fn message_id(self) -> MessageId {
        let peer = &self.common().peer;
        match self {
            Self::Next(end) => MessageId::message(peer, end.tx.sent().wrapping_add(1)),
            Self::Reply(_, call) => MessageId::reply(peer, call),
            Self::Event(_, call, number) => MessageId::event(peer, call, number),
        }
    }
}
