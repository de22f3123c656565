//! Shows the system to [`uicom_plan::supervision`].

use std::fmt::Arguments;
use std::sync::atomic::Ordering::Release;
use std::time::{Duration, Instant};

use uicom_plan::System;
use uicom_plan::boot::Activity;
use uicom_plan::report::Record;
use uicom_plan::supervision::{Console, End, Life, Supervised};
use uicom_plan::system::{PdId, ServiceId};

use super::process::Process;
use crate::broker::FileBroker;
use crate::protocol::{LastWords, Trace};

/// A system's broker, and its processes.
pub(super) struct Domains {
    pub(super) broker: FileBroker,
    /// By [`PdId`], for those that run.
    pub(super) processes: Vec<Option<Process>>,
    pub(super) started: Instant,
}

impl Domains {
    pub(super) fn print_backtrace(&self, pd: PdId, trace: Trace) {
        let addresses = trace.into_iter().take_while(|&address| address != 0);
        self.backtrace(self.broker.name(pd), addresses);
    }
}

impl Console for Domains {
    fn line(&self, text: Arguments<'_>) {
        self.broker.line(text);
    }

    fn record(&self, record: Record<'_>) {
        self.broker.record(record);
    }
}

impl Supervised for Domains {
    fn system(&self) -> &System {
        &self.broker.system
    }

    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    fn life(&self, pd: PdId) -> Life {
        self.broker.domain(pd).life
    }

    fn activity(&self, pd: PdId) -> Option<&Activity> {
        let record = self.broker.domain(pd);
        (record.life == Life::Running).then(|| &record.mailbox.activity)
    }

    fn end(&self, pd: PdId, id: u16) -> Option<End<'_>> {
        self.broker.connections.end(pd, id)
    }

    fn unaccepted(&self, service: ServiceId) -> impl Iterator<Item = End<'_>> {
        self.broker.connections.unaccepted(service)
    }

    fn listener(&self, pd: PdId, number: u8) -> Option<ServiceId> {
        self.broker.connections.listener(pd, number)
    }

    fn probe(&self, pd: PdId, probe: u32, wake: bool) {
        let mailbox = &self.broker.domain(pd).mailbox;
        mailbox.probe.store(probe, Release);
        if wake {
            mailbox.announce();
        }
    }

    fn stop_all(&self) {
        self.processes.iter().flatten().for_each(Process::kill);
    }

    fn has_priorities(&self) -> bool {
        false
    }

    fn print_where(&self, pd: PdId) {
        let process = self.processes[pd.index()].as_ref();
        if let Some(LastWords::Signalled(_, trace)) = process.and_then(Process::last_words) {
            self.print_backtrace(pd, trace);
        }
    }
}
