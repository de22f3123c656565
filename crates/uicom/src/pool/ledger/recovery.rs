//! Freeing the buffers of messages that nobody will read, and of members that have died.

use super::{Entry, Ledgers, MemberIndex, MessageId, Offset, Receipt};

impl Ledgers<'_> {
    /// The entry and the message id with which `from` says that it is sending the buffer to `to`.
    #[inline]
    fn flight(
        &self,
        from: MemberIndex,
        to: MemberIndex,
        offset: Offset,
    ) -> Option<(Entry, MessageId)> {
        let row = self.row(from, offset);
        let entry = row.entry();
        let is_in_flight = entry.to() == to.0 && self.awaited_by(from, entry, offset).is_some();
        is_in_flight.then(|| (entry, row.message_id()))
    }

    /// Takes and drops each buffer that `from` is sending us in a message that is `unwanted`.
    pub(in crate::pool) fn discard(&self, from: MemberIndex, unwanted: &dyn Fn(MessageId) -> bool) {
        self.all().for_each(|(name, offset)| {
            if let Some((entry, message)) = self.flight(from, self.own, offset)
                && unwanted(message)
                && let Receipt::Ours(row, visit) =
                    self.take(from, name, entry.ticket(), message.connection)
            {
                row.release(visit);
            }
        });
    }

    /// Drops each buffer that we are sending `to` on a connection that both have closed.
    pub(in crate::pool) fn sweep(&self, to: MemberIndex, connection: u64) {
        self.all().for_each(|(_, offset)| {
            if let Some((old, message)) = self.flight(self.own, to, offset)
                && message.connection == connection
            {
                self.ours(offset).change(old, Entry::dropped(old.visit()));
            }
        });
    }

    /// Writes what this member would have, had it dropped all that it held and was being sent. It
    /// may have left anything in its ledger. The tests are as in
    /// [`PoolParts::reclaim_except`](crate::pool::PoolParts::reclaim_except).
    pub(in crate::pool) fn reclaim(
        &self,
        is_open: impl Fn(u32, u64) -> bool,
        is_inherited: impl Fn(u64) -> bool,
    ) {
        self.all().for_each(|(_, offset)| {
            let row = self.ours(offset);
            let old = row.entry();
            let receiver = self.receiver(old).filter(|&to| to != self.own);
            let is_passed_on = receiver.is_some_and(|to| {
                self.awaited_by(self.own, old, offset).is_none()
                    || is_open(self.members[to.0].id, row.connection())
            });
            if !is_passed_on {
                row.change(old, Entry::dropped(old.visit()));
            }
        });
        let is_lost = |sent: MessageId| !is_inherited(sent.connection);
        self.others().for_each(|from| self.discard(from, &is_lost));
    }
}
