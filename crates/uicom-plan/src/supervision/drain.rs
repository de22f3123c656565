//! The end of a run, in which receivers finish what they have been sent.
//!
//! The sender of a message that needs no answer takes it for delivered, and may exit at once. So the
//! system is stopped only when no such message waits and none is being worked on. Domains that
//! still run may never stop sending. So once the messages of those that are down have been dealt
//! with, the run has [`SETTLE`] more, and then waits only for what was sent by then.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use uicom::internal::{Backlog, Posted};

use super::flow::Flow;
use super::outcome::{Finished, Outcome};
use super::{Queries, Supervised, has};
use crate::boot::{Doing, Preemption};
use crate::system::PdId;

/// The first pause between looks. Later ones grow with the time that has passed.
const POLL: Duration = Duration::from_millis(2);
const SETTLE: Duration = Duration::from_secs(1);
/// What is unread after this long fails the run.
const LIMIT: Duration = Duration::from_secs(5);

/// The number of the last message sent, by connection and receiver.
type Marks = BTreeMap<(u64, u16), u32>;

pub(super) struct Drain {
    began: Duration,
    /// When a message from a domain that is down was last found unfinished.
    last_words_at: Duration,
    pub(super) due: Duration,
    /// After [`SETTLE`], the last messages that count.
    last: Option<Marks>,
    /// What had been sent as the last look began.
    seen: Marks,
    /// The domains that had work left at the last look, as a mask.
    receivers: u64,
}

impl Drain {
    pub(super) fn new(now: Duration) -> Self {
        Self {
            began: now,
            last_words_at: now,
            due: now,
            last: None,
            seen: Marks::new(),
            receivers: 0,
        }
    }

    /// Whether `pd` had work left at the last look, or has been sent some since.
    pub(super) fn has_work(&self, system: &impl Supervised, pd: PdId) -> bool {
        let is_new = |flow: Flow| {
            let backlog = flow.backlog();
            (backlog.posted > 0 || backlog.last_taken.is_some())
                && self.seen.get(&key(&flow)) != Some(&backlog.sent)
        };
        has(self.receivers, pd) || Flow::all_to(system, pd).any(is_new)
    }

    /// Each receiver that the run must still wait for, and what would be lost if it did not.
    fn unfinished(&self, system: &impl Supervised) -> Vec<(PdId, String)> {
        let is_unfinished = |flow: &Flow, backlog: &Backlog| match &self.last {
            None => backlog.posted > 0 || (backlog.last_taken.is_some() && !is_idle(system, flow)),
            Some(last) => {
                let counts = |&last: &u32| last.wrapping_sub(backlog.taken) as i32 > 0;
                let runs = may_be_running_call(flow, backlog);
                last.get(&key(flow)).is_some_and(|last| {
                    (backlog.posted > 0 && counts(last)) || (runs && !is_idle(system, flow))
                })
            }
        };
        let unfinished = Flow::all(system).filter_map(|flow| {
            let backlog = flow.backlog();
            is_unfinished(&flow, &backlog).then(|| (flow.receiver, flow.loss(system, &backlog)))
        });
        unfinished.collect()
    }

    /// Ends the run if its messages have been dealt with, or its time is up.
    pub(super) fn look(
        &mut self,
        system: &impl Supervised,
        outcome: &mut Outcome,
    ) -> Result<(), Finished> {
        let (mut is_running_call, mut has_last_words) = (false, false);
        let mark = |flow: Flow| {
            let backlog = flow.backlog();
            let runs = may_be_running_call(&flow, &backlog);
            is_running_call |= runs;
            has_last_words |= (runs || backlog.posted > 0) && system.is_down(flow.end.peer);
            (key(&flow), backlog.sent)
        };
        self.seen = Flow::all(system).map(mark).collect();
        let now = system.now();
        let has_lasted = |since, time| now.saturating_sub(since) >= time;
        let expired = match has_last_words {
            true => has_lasted(self.began, LIMIT),
            false => has_lasted(self.last_words_at, LIMIT),
        };
        if has_last_words {
            (self.last_words_at, self.last) = (now, None);
        }
        if self.last.is_none() && (expired || has_lasted(self.last_words_at, SETTLE)) {
            self.last = Some(self.seen.clone());
        }
        // Twice, since a message may move on from a connection that we have yet to look at, to one
        // that we have passed.
        let mut left = self.unfinished(system);
        if left.is_empty() {
            left = self.unfinished(system);
        }
        // A server looks idle while its method waits for a future, or for a pool's buffer.
        if (left.is_empty() && !is_running_call) || expired {
            return Err(match (left.is_empty(), &self.last) {
                (true, None) => outcome.finish(system),
                (true, Some(_)) => cut_short(system, outcome),
                (false, _) => {
                    system.stop_all();
                    for (_, loss) in left {
                        outcome.lose(system, loss, true);
                    }
                    outcome.finish(system)
                }
            });
        }
        self.receivers = left.iter().fold(0, |mask, (pd, _)| mask | 1 << pd.0);
        let now = system.now();
        self.due = now + POLL.max(now.saturating_sub(self.began) / 8);
        Ok(())
    }
}

/// Ends the run now, and reports what is unread. That fails it only if the sender is down.
pub(super) fn cut_short(system: &impl Supervised, outcome: &mut Outcome) -> Finished {
    system.stop_all();
    for flow in Flow::all(system) {
        if let Some(loss) = flow.unread(system) {
            outcome.lose(system, loss, system.is_down(flow.end.peer));
        }
    }
    outcome.finish(system)
}

/// Whether the receiver waits for more work, and not for something that the last one needs.
fn is_idle(system: &impl Supervised, flow: &Flow) -> bool {
    system.activity(flow.receiver).is_none_or(|activity| {
        let waits = match activity.doing() {
            Doing::Connection(id) => Some(id) == flow.id,
            Doing::Listener(_) | Doing::Any => !activity.is_timed(),
            _ => false,
        };
        waits && activity.preemption() == Preemption::None
    })
}

/// A server closes a connection once it has run the last call of a client that left.
fn may_be_running_call(flow: &Flow, backlog: &Backlog) -> bool {
    flow.sender_is_gone() && backlog.last_taken == Some(Posted::OneWayCall)
}

fn key(flow: &Flow) -> (u64, u16) {
    (flow.end.generation, flow.receiver.0)
}
