//! Shows the system to [`uicom_plan::supervision`], and acts on what that decides.

use core::fmt::Arguments;
use core::sync::atomic::Ordering::Release;
use core::time::Duration;

use uicom_plan::System;
use uicom_plan::boot::Activity;
use uicom_plan::report::Record;
use uicom_plan::supervision::{Console, End, Finished, Life, Run, Supervised};
use uicom_plan::system::{PdId, ServiceId};

use crate::domain::{Domain, Instance, State};
use crate::machine::console::Serial;
use crate::root::Root;
use crate::{entry, postmortem};

impl Root {
    /// Ends the run if `step` says so, and otherwise sets the alarm for the run's next look.
    pub(crate) fn decide<T>(
        &mut self,
        step: impl FnOnce(&mut Run, &Self) -> Result<T, Finished>,
    ) -> T {
        let result = step(&mut self.run.borrow_mut(), self);
        let value = result.unwrap_or_else(|end| entry::halt(end.verdict, &end.reason));
        let due = self.run.get_mut().due();
        if let Some(due) = due {
            self.timer.wake_by(self.machine.clock.time_at(due));
        }
        value
    }
}

impl Console for Root {
    fn line(&self, text: Arguments) {
        Serial.line(text);
    }

    fn record(&self, record: Record) {
        Serial.record(record);
    }

    fn build(&self) -> Option<u64> {
        Serial.build()
    }
}

impl Supervised for Root {
    fn system(&self) -> &System {
        self.system
    }

    fn now(&self) -> Duration {
        self.machine.clock.elapsed()
    }

    fn life(&self, pd: PdId) -> Life {
        match self[pd].state {
            State::Running(_) => Life::Running,
            State::Starting(_) => Life::Starting,
            State::Down(ending) => Life::Down(ending),
        }
    }

    fn activity(&self, pd: PdId) -> Option<&Activity> {
        self[pd].instance().map(Instance::activity)
    }

    fn end(&self, pd: PdId, id: u16) -> Option<End<'_>> {
        let instance = self[pd].instance()?;
        Some(instance.end(id).ok()?.view(instance.status(id)))
    }

    fn unaccepted(&self, service: ServiceId) -> impl Iterator<Item = End<'_>> {
        self.broker.unaccepted(service)
    }

    fn listener(&self, pd: PdId, number: u8) -> Option<ServiceId> {
        let listeners = &self[pd].instance()?.listeners;
        listeners.get(usize::from(number)).copied()
    }

    fn probe(&self, pd: PdId, probe: u32, wake: bool) {
        if let Some(instance) = self[pd].instance() {
            instance.record().probe.store(probe, Release);
        }
        if wake {
            self[pd].announce();
        }
    }

    fn stop_all(&self) {
        let instances = self.domains.iter().filter_map(Domain::instance);
        instances.for_each(Instance::stop);
    }

    fn overruns(&self, pd: PdId) -> u64 {
        self[pd].overruns()
    }

    fn print_where(&self, pd: PdId) {
        let trace = postmortem::backtrace_of_thread(self[pd].running(), 0);
        self.backtrace(self[pd].name(), trace.into_iter());
    }
}
