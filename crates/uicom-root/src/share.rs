//! Holds back the replies of a protection domain that is over its share of the root's time, which
//! stops the thread that asked. Each of the root's two threads keeps a ledger.

use sel4_abi::cap;
use uicom_plan::boot::THREADS;
use uicom_plan::system::PdId;

use crate::error::Exhausted;
use crate::machine::clock;
use crate::memory::Slot;
use crate::postmortem::Cause;
use crate::requests::Reply;
use crate::root::Root;

/// Replies that wait for their domain's turn: at most one for each thread.
pub(crate) struct HeldReplies {
    replies: [(Slot, Option<Reply>); THREADS],
    /// When to send them, if there are any.
    pub(crate) due: Option<u64>,
}

impl HeldReplies {
    pub(crate) fn new() -> Result<Self, Exhausted> {
        let replies = [(Slot::new()?, None), (Slot::new()?, None)];
        Ok(Self { replies, due: None })
    }

    /// Says whether they were due.
    pub(crate) fn send_if_due(&mut self, now: u64) -> bool {
        if self.due.take_if(|due| *due <= now).is_none() {
            return false;
        }
        for (caller, reply) in &mut self.replies {
            if let Some(reply) = reply.take() {
                cap::Endpoint::send(caller.cap(), 0, reply.words());
            }
        }
        true
    }

    /// Fails if the message was sent without a Call, which leaves no reply to hold back.
    pub(crate) fn hold(&mut self, reply: Reply, due: u64, spare: &Slot) -> Option<()> {
        let (caller, held) = self.replies.iter_mut().find(|(_, held)| held.is_none())?;
        spare.path().save_caller().expect("the slot is empty");
        // Saving succeeds even when there is no caller. Moving does not.
        caller.path().move_(spare.path()).ok()?;
        *held = Some(reply);
        self.due = Some(due);
        Some(())
    }
}

impl Root {
    /// Answers the request that arrived at `began`, now or when its sender's turn comes.
    pub(crate) fn reply_in_turn(
        &mut self,
        pd: PdId,
        reply: Reply,
        began: u64,
    ) -> Result<(), Cause<'static>> {
        if let Some(turn) = self.ledger.turn_of(pd, clock::now()) {
            let held = &mut self.domains[pd.index()].running_mut().held;
            held.hold(reply, turn, &self.spare_slot)
                .ok_or(Cause::BadRequest)?;
            self.timer.wake_by(turn);
        } else {
            sel4_abi::reply(0, reply.words());
        }
        self.ledger.charge(pd, began, clock::now() - began);
        Ok(())
    }
}
