//! Starting protection domains, and what follows the end of one.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Release;

use uicom::platform::PoolParts;
use uicom_microkit_abi::{Cap, register};
use uicom_plan::boot::{Doing, Status};
use uicom_plan::microkit::{Start, slot};
use uicom_plan::protocol::{Ending, Refusal};
use uicom_plan::supervision::{Console, Finished, Life, Stuck};
use uicom_plan::system::PdId;

use crate::domain::{Launch, mask};
use crate::machine::Machine;
use crate::postmortem;
use crate::supervisor::Supervisor;

impl<M: Machine> Supervisor<M> {
    /// Microkit has started the program of `pd`, which now waits to be started properly.
    pub(crate) fn on_ready(&mut self, pd: PdId) {
        self[pd].life = Life::Running;
        self.launch(pd, Start::First);
    }

    /// Handles an end that `pd` brought on itself, once the cause has been printed.
    pub(crate) fn on_end(
        &mut self,
        pd: PdId,
        ending: Ending,
        trace: Vec<u64>,
    ) -> Result<(), Finished> {
        // A domain that keeps crashing in one place would fill the console.
        if !trace.is_empty() && trace != self[pd].last_backtrace {
            self.backtrace(self.name(pd), trace.iter().copied());
            self[pd].last_backtrace = trace;
        }
        let pause = self.run.borrow_mut().on_end(self, pd, ending)?;
        self.reclaim(pd, ending);
        if let Some(pause) = pause {
            let pause = self.ticks_in(pause);
            // One that crashes at once must leave core 0 to others.
            let now = self.machine.ticks();
            let turn = self.ledger.turn_of(pd, now).unwrap_or(now);
            self[pd].restart_at = Some(now.saturating_add(pause).max(turn));
        } else {
            self.stay_down(pd, ending);
        }
        self.tell_parent(pd, true);
        self.run.borrow_mut().after_end(self, pd, ending)
    }

    /// Does whatever is due.
    pub(crate) fn on_time(&mut self) -> Result<(), Finished> {
        self.notify_of_alarms();
        let now = self.machine.ticks();
        for (pd, _) in self.plan.system.pds() {
            if self[pd].restart_at.is_some_and(|time| time <= now) {
                self.restart(pd);
            }
            self.end_hold_if_due(pd, now)?;
        }
        let stuck = self.run.borrow_mut().on_timer(self)?;
        match stuck {
            Some(Stuck::Deadlocked(pd, id)) => {
                let _ = (self.broker).sever(pd, id, Status::Deadlocked, Status::Closed);
                self.publish();
            }
            Some(Stuck::Hung(pd)) => {
                self[pd].suspend(&self.machine);
                self.say_hung(&self.plan.system[pd]);
                let trace = postmortem::backtrace_of_thread(&self.machine, &self[pd]);
                self.on_end(pd, Ending::Hung, trace)?;
            }
            None => {}
        }
        self.logs.on_timer(self);
        self.fail_calls();
        self.warn_of_idle_handlers();
        Ok(())
    }

    /// Stops `pd`, takes back all that it holds, and tells its peers.
    fn reclaim(&mut self, pd: PdId, ending: Ending) {
        // Peers are told only once it can write nothing more.
        self[pd].suspend(&self.machine);
        self.reset_devices(pd);
        self[pd].hold = None;
        self.logs.flush(self);
        (self.run.borrow_mut()).report_unread_at_end(self, pd, ending == Ending::Exited);
        let is_open = |peer, generation| {
            self.broker
                .is_open_between(pd, PdId(peer as u16), generation)
        };
        for members in &self.pools {
            PoolParts::reclaim(members, pd.0.into(), is_open);
        }
        self.broker.close_all(pd, ending);
        (self[pd].life, self[pd].last_ending) = (Life::Starting, Some(ending));
        self.publish();
    }

    fn stay_down(&mut self, pd: PdId, ending: Ending) {
        (self[pd].life, self[pd].restart_at) = (Life::Down(ending), None);
        if self[pd].shared.is_some() && self.plan.system.receives_calls(pd) {
            self.launch(pd, Start::RefuseCalls);
        }
        self.show_dead_callees();
    }

    fn restart(&mut self, pd: PdId) {
        let domain = &mut self.domains[pd.index()];
        domain.suspend(&self.machine);
        (domain.life, domain.restart_at) = (Life::Running, None);
        domain.restarts = domain.restarts.saturating_add(1);
        self.launch(pd, Start::Again);
        self.show_dead_callees();
    }

    fn launch(&mut self, pd: PdId, start: Start) {
        let ended = self
            .children(pd)
            .filter(|&(_, child)| self[child].is_down());
        let launch = Launch {
            start,
            epoch: self.epoch,
            ended_children: mask(ended.map(|(id, _)| id)),
            dead_callees: self.dead_callees(pd),
        };
        self.logs.restart(pd);
        self.domains[pd.index()].launch(&self.machine, self.plan, &launch);
        self.run.borrow_mut().on_start(self, pd);
    }

    /// The ids of the channels of `pd` that lead to a prebuilt program which is down.
    fn dead_callees(&self, pd: PdId) -> u64 {
        let channels = self.plan.system.channels_of(pd);
        let dead = channels.filter(|(_, it)| self[it.pd].is_down() && self[it.pd].shared.is_none());
        mask(dead.map(|(own, _)| own.id))
    }

    fn show_dead_callees(&self) {
        for domain in &self.domains {
            if let Some(shared) = domain.running() {
                (shared.record().dead_callees).store(self.dead_callees(domain.pd), Release);
            }
        }
    }

    /// A prebuilt program that is down never answers. So its callers are made to repeat their calls
    /// on an empty slot, which the kernel refuses. One that has yet to enter the kernel is caught
    /// at a later turn.
    fn fail_calls(&self) {
        for domain in &self.domains {
            if let (Some(shared), Some(child)) = (domain.running(), domain.child)
                && let Doing::ProtectedCall(id @ ..64) = shared.mailbox.activity.doing()
                && self.dead_callees(domain.pd) >> id & 1 == 1
                // Resuming would repeat any other call, so look before suspending.
                && Cap::is_called_by(slot::endpoint(id), &self.machine.registers(child))
            {
                self.machine.suspend(child);
                let mut registers = self.machine.registers(child);
                if Cap::is_called_by(slot::endpoint(id), &registers) {
                    registers[register::CAP] = 0;
                }
                self.machine.resume(child, &registers);
            }
        }
    }

    /// Sets or clears a child's bit in its parent's record.
    fn tell_parent(&self, child: PdId, has_ended: bool) {
        let Some(parent) = self.plan.system[child].parent else {
            return;
        };
        let Some(shared) = self[parent.pd].running() else {
            return;
        };
        let (bits, bit) = (&shared.record().boot.ended_children, 1 << parent.id);
        if has_ended {
            bits.fetch_or(bit, Release);
            self[parent.pd].announce(&self.machine);
        } else {
            bits.fetch_and(!bit, Release);
        }
    }

    /// The children that the system file gives `parent`, with its ids for them.
    fn children(&self, parent: PdId) -> impl Iterator<Item = (u8, PdId)> {
        (self.plan.system.pds())
            .filter_map(move |(pd, it)| Some((it.parent.filter(|it| it.pd == parent)?.id, pd)))
    }

    fn child(&self, parent: PdId, wanted: u8) -> Result<PdId, Refusal> {
        let child = self.children(parent).find(|&(id, _)| id == wanted);
        let missing = || self.not_granted(self.name(parent), format_args!("child {wanted}"));
        child.map(|(_, pd)| pd).ok_or_else(missing)
    }

    pub(crate) fn child_ending(&self, parent: PdId, id: u8) -> Result<Option<Ending>, Refusal> {
        let child = self.child(parent, id)?;
        self.tell_parent(child, false);
        Ok(self[child].last_ending)
    }

    pub(crate) fn restart_child(&mut self, parent: PdId, id: u8) -> Result<(), Refusal> {
        let child = self.child(parent, id)?;
        if self[child].life == Life::Running || !self[child].has_started {
            self.reclaim(child, Ending::Stopped);
        }
        self.tell_parent(child, false);
        self.restart(child);
        Ok(())
    }

    /// That may end the run.
    pub(crate) fn stop_child(
        &mut self,
        parent: PdId,
        id: u8,
    ) -> Result<Result<(), Refusal>, Finished> {
        let child = match self.child(parent, id) {
            Ok(child) => child,
            Err(refusal) => return Ok(Err(refusal)),
        };
        if !self[child].is_down() {
            self.reclaim(child, Ending::Stopped);
            self.stay_down(child, Ending::Stopped);
        }
        (self.run.borrow_mut().finish_if_done(self, Ending::Stopped)).map(Ok)
    }
}
