//! One hop of a buffer, from the member that holds it to another.
//!
//! The sender *stages* each buffer as it writes a message, and passes them all once nothing can
//! stop the message. Others take a staged buffer for held. So no receiver, supervisor or home ever
//! acts on a buffer that its sender may still want back, and the two have nothing to race for.

use core::sync::atomic::Ordering::Relaxed;

use super::{Entry, LENT, Ledgers, Location, MemberIndex, Name, Offset, Row, Ticket, Visit};

/// What came of taking a buffer from a sender.
#[derive(Clone, Copy)]
pub(in crate::pool) enum Receipt<'a> {
    /// It is ours: this is our row, and the visit.
    Ours(Row<'a>, Visit),
    /// The trail does not lead to the sender. The lie may be its own, or that of any earlier holder.
    Disputed,
    /// The sender's own ledger does not back it.
    Forged,
}

/// Sending.
impl<'a> Ledgers<'a> {
    pub(in crate::pool) fn is_limited(&self, to: MemberIndex) -> bool {
        self.members[to.0].max_borrowed.is_some()
    }

    /// Whether `to` may have one more buffer, by its `max_borrowed`.
    pub(in crate::pool) fn may_lend(&self, to: MemberIndex, name: Name) -> bool {
        let Some(limit) = self.members[to.0].max_borrowed.map(u64::from) else {
            return true;
        };
        // Returns are not counted as they happen, so this is a bound until it reaches the limit.
        let lent = &self.tail[LENT + to.0];
        if name.home() == to.0 || lent.fetch_add(1, Relaxed) < limit {
            return true;
        }
        self.all().for_each(|(_, offset)| self.close_trail(offset));
        let borrowed = self.borrowed_by(to) as u64;
        lent.store(borrowed + 1, Relaxed);
        borrowed < limit
    }

    /// Ends a free buffer's trail here, so that a later holder cannot take its drop back.
    fn close_trail(&self, offset: Offset) {
        let row = self.ours(offset);
        let old = row.entry();
        if !old.is_dropped() && !old.is_kept() && self.is_free(offset) {
            row.change(old, Entry::dropped(old.visit()));
        }
    }

    /// How many buffers of other members are staged for `member` or have been to it, and are not
    /// free again.
    fn borrowed_by(&self, member: MemberIndex) -> usize {
        let is_borrowed = |&(name, offset): &(Name, Offset)| {
            let (home, mut met) = (MemberIndex(name.home()), false);
            let meet = |_, entry: Entry| met |= entry.passed().to() == member.0;
            home != member && self.follow(home, offset, meet) != Location::Free && met
        };
        self.all().filter(is_borrowed).count()
    }

    /// Stages the buffer whose row is `ours` for `to`, if we hold it on this visit.
    /// [`Row::unstage`] must follow.
    #[inline(always)]
    pub(in crate::pool) fn stage(
        &self,
        ours: Row<'_>,
        visit: Visit,
        to: MemberIndex,
    ) -> Option<Ticket> {
        let ticket = self
            .row(to, self.offset(visit.index()))
            .next_ticket(to, self.own);
        ours.stage(visit, ticket).then_some(ticket)
    }
}

/// Receiving.
impl<'a> Ledgers<'a> {
    /// Takes the buffer that a descriptor names. `name` and `ticket` are the sender's claims.
    #[inline(always)]
    pub(in crate::pool) fn take(
        &self,
        from: MemberIndex,
        name: Name,
        ticket: Ticket,
        connection: u64,
    ) -> Receipt<'a> {
        let Some((home, offset)) = self.locate(name) else {
            core::hint::cold_path();
            return Receipt::Forged;
        };
        let (theirs, ours) = (self.row(from, offset), self.ours(offset));
        // Before the count. If another thread takes this ticket, we then find the buffer kept, the
        // count moved on, or this entry changed when we come to begin our visit.
        let old = ours.entry();
        // Only the sender and we write what this reads, so no third member can frame it.
        let is_backed = theirs.entry().ticket() == ticket
            && theirs.connection() == connection
            && ours.next_ticket(self.own, from) == ticket;
        if !is_backed {
            core::hint::cold_path();
            return match theirs.has_superseded(from, self.own) {
                true => self.disputed(),
                false => Receipt::Forged,
            };
        }
        let is_due = !old.is_kept() && self.leads_to(from, home, offset);
        let Some(visit) = is_due
            .then(|| self.admit(ours, old, name, offset))
            .flatten()
        else {
            core::hint::cold_path();
            ours.count_refused(from, ticket);
            return self.disputed();
        };
        ours.set_written(theirs.written());
        // After our entry, so that whoever follows the trail to it finds this visit and not the last.
        ours.count_taken(from, ticket);
        Receipt::Ours(ours, visit)
    }

    /// Whether each member from a buffer's home on has had it taken, as far as `goal`.
    #[inline(always)]
    fn leads_to(&self, goal: MemberIndex, home: MemberIndex, offset: Offset) -> bool {
        if home == goal {
            return true;
        }
        let (mut at, mut row) = (home, self.row(home, offset));
        for _ in self.members {
            let entry = row.entry();
            let Some(to) = self.receiver(entry) else {
                break;
            };
            row = self.row(to, offset);
            if row.expects(at, entry.ticket()) {
                break;
            }
            if to == goal {
                return true;
            }
            at = to;
        }
        core::hint::cold_path();
        false
    }

    /// With no third member, every lie is the sender's.
    #[inline(always)]
    fn disputed(&self) -> Receipt<'a> {
        match self.members.len() {
            2 => Receipt::Forged,
            _ => Receipt::Disputed,
        }
    }

    /// Begins a visit, unless another thread has since our entry was `old`.
    #[inline(always)]
    fn admit(&self, ours: Row<'_>, old: Entry, name: Name, offset: Offset) -> Option<Visit> {
        // If the last receiver could keep this visit out by denying receipt, it would have a hold
        // on every buffer that it was ever sent. But it may be honest, and yet to read its
        // descriptor, which it must then not blame on us.
        if let Some(receiver) = self.awaited_by(self.own, old, offset) {
            core::hint::cold_path();
            ours.supersede(self.own, receiver);
        }
        // Another thread may have been in `close_trail`.
        ours.begin_visit(old, name).or_else(|| {
            core::hint::cold_path();
            ours.begin_visit(Entry::dropped(old.visit()), name)
        })
    }
}
