//! What follows the end of a protection domain, when a run ends, and whether it has failed.

use alloc::format;
use alloc::string::String;
use core::time::Duration;

use super::drain::Drain;
use super::standstill::{Finding, Watch};
use super::{Life, Queries, Supervised, has};
use crate::System;
use crate::protocol::Ending;
use crate::report::Verdict;
use crate::system::{PdId, Policy};

/// The state of one run of a system.
pub struct Run {
    watch: Watch,
    /// Present once the run is ending.
    pub(super) drain: Option<Drain>,
    /// Why the run will fail when it ends.
    failure: Option<Finished>,
}

/// A run is over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finished {
    /// How it ended.
    pub verdict: Verdict,
    /// Why. Empty on success.
    pub reason: String,
}

impl Run {
    /// One that has yet to start.
    pub fn new(system: &System) -> Self {
        Self {
            watch: Watch::new(system),
            drain: None,
            failure: None,
        }
    }

    /// Begins to look for deadlocks. A system with no domains finishes at once.
    pub fn start(&mut self, system: &impl Supervised) -> Result<(), Finished> {
        self.watch.start(system);
        self.finish_if_done(system, Ending::Exited)
    }

    /// When to call [`Run::on_timer`]. Any other method may bring this forward.
    pub fn due(&self) -> Option<Duration> {
        let drain = self.drain.as_ref().map(|drain| drain.due);
        self.watch.due.into_iter().chain(drain).min()
    }

    /// Does what is due. If that gives an end, its wait is part of a deadlock: mark it
    /// [`Deadlocked`](crate::boot::Status::Deadlocked), and its peer's closed.
    pub fn on_timer(&mut self, system: &impl Supervised) -> Result<Option<(PdId, u16)>, Finished> {
        let now = system.now();
        let mut victim = None;
        if self.watch.due.is_some_and(|due| due <= now) {
            // A run that has failed need not wait for domains that would never end.
            let hopeless = self.failure.as_ref().map(|_| awaited(system));
            match self.watch.look(system, hopeless) {
                Finding::Nothing => {}
                Finding::Deadlock(pd, id) => victim = Some((pd, id)),
                Finding::AllStuck => return Err(self.finish(system)),
            }
        }
        if self.drain.as_ref().is_some_and(|drain| drain.due <= now) {
            self.go_on_draining(system)?;
        }
        Ok(victim)
    }

    /// Applies the policy of a domain that has brought an end on itself, and says whether to
    /// restart it. Nothing of it has been reclaimed yet.
    pub fn on_end(
        &mut self,
        system: &impl Supervised,
        pd: PdId,
        ending: Ending,
        restarts: u32,
    ) -> Result<bool, Finished> {
        let limit = system.system()[pd].supervision.restart_limit;
        match policy(system, pd, ending) {
            Policy::StayDown => {}
            policy @ (Policy::StopSystem | Policy::FailRun) => {
                self.judge(system, pd, ending, policy)?;
            }
            Policy::Restart if limit.is_none_or(|most| restarts < most) => return Ok(true),
            Policy::Restart => system.say(format_args!(
                "{} has reached its restart_limit of {restarts}, and stays down",
                system.name(pd)
            )),
        }
        Ok(false)
    }

    /// Follows [`Run::on_end`], once the domain has been reclaimed.
    pub fn after_end(
        &mut self,
        system: &impl Supervised,
        pd: PdId,
        ending: Ending,
    ) -> Result<(), Finished> {
        if policy(system, pd, ending) == Policy::StopSystem {
            self.begin_drain(system)?;
        }
        self.finish_if_done(system, ending)
    }

    /// Once the run is ending, a domain may fail only because its peers have left. That is not held
    /// against the run, unless it is a crash in the midst of the work that the run waits for.
    fn judge(
        &mut self,
        system: &impl Supervised,
        pd: PdId,
        ending: Ending,
        policy: Policy,
    ) -> Result<(), Finished> {
        let is_excused = |drain: &Drain| ending == Ending::Failed || !drain.has_work(system, pd);
        match (ending, self.drain.as_ref().is_some_and(is_excused)) {
            (Ending::Exited, _) => return Ok(()),
            (_, false) => self.count_against_run(system, pd, ending),
            (_, true) => {}
        }
        // Before anything is reclaimed, since it may be a driver whose device still writes.
        match (policy, &self.drain) {
            (Policy::StopSystem, Some(_)) => Err(self.cut_drain_short(system)),
            (Policy::StopSystem, None) => Err(self.finish(system)),
            _ => Ok(()),
        }
    }

    /// Ends the run if none of the domains that it waits for can run again. `last` is how the last
    /// of them ended.
    pub fn finish_if_done(
        &mut self,
        system: &impl Supervised,
        last: Ending,
    ) -> Result<(), Finished> {
        let awaited = awaited(system);
        if self.drain.is_some() || awaited & !system.mask(|pd| system.is_down(pd)) != 0 {
            return Ok(());
        }
        for (pd, spec) in system.system().pds().filter(|&(pd, _)| has(awaited, pd)) {
            // What becomes of a child is its parent's business, if the parent is awaited too.
            let is_excused = spec.parent.is_some_and(|parent| has(awaited, parent.pd));
            if let (Life::Down(ending), false) = (system.life(pd), is_excused) {
                self.count_against_run(system, pd, ending);
            }
        }
        // A child's crash may be excused, and the run may then still end well.
        if verdict_of(last) != Verdict::Success && self.failure.is_some() {
            return Err(self.finish(system));
        }
        self.begin_drain(system)
    }

    /// Has the run fail when it ends, unless `ending` is a good one.
    fn count_against_run(&mut self, system: &impl Supervised, pd: PdId, ending: Ending) {
        let verdict = verdict_of(ending);
        if verdict != Verdict::Success {
            self.fail(verdict, format!("{} {}", system.name(pd), in_words(ending)));
        }
    }

    /// The first failure is kept, since later ones often follow from it.
    pub(super) fn fail(&mut self, verdict: Verdict, reason: String) {
        self.failure.get_or_insert(Finished { verdict, reason });
    }

    pub(super) fn finish(&self, system: &impl Supervised) -> Finished {
        system.stop_all();
        self.failure.clone().unwrap_or(Finished {
            verdict: Verdict::Success,
            reason: String::new(),
        })
    }
}

fn policy(system: &impl Supervised, pd: PdId, ending: Ending) -> Policy {
    let supervision = system.system()[pd].supervision;
    match ending {
        Ending::Exited => supervision.on_exit,
        _ => supervision.on_fault,
    }
}

/// The domains that the run waits for, as a mask.
fn awaited(system: &impl Supervised) -> u64 {
    let spec = system.system();
    let decides = |pd: PdId| spec[pd].supervision.on_exit == Policy::StopSystem;
    let works = |pd| {
        let serves = spec.services.iter().any(|service| service.server == pd);
        !serves && !spec.receives_calls(pd) && !system.is_prebuilt(pd)
    };
    let can_end = |pd| !system.is_prebuilt(pd);
    let groups = [
        system.mask(decides),
        system.mask(works),
        system.mask(can_end),
        system.mask(|_| true),
    ];
    groups.into_iter().find(|&mask| mask != 0).unwrap_or(0)
}

fn verdict_of(ending: Ending) -> Verdict {
    match ending {
        Ending::Exited | Ending::Stopped => Verdict::Success,
        Ending::Failed => Verdict::Error,
        Ending::Panicked => Verdict::Panic,
        Ending::StackOverflow | Ending::MemoryFault { .. } | Ending::Faulted | Ending::Overran => {
            Verdict::Fault
        }
    }
}

/// What a domain did, to follow its name.
pub(super) fn in_words(ending: Ending) -> &'static str {
    match ending {
        Ending::Exited => "returned",
        Ending::Failed => "returned an error",
        Ending::Panicked => "panicked",
        Ending::StackOverflow => "overflowed its stack",
        Ending::Overran => "overran its budget",
        Ending::MemoryFault { .. } | Ending::Faulted => "faulted",
        Ending::Stopped => "was stopped by its parent",
    }
}
