//! What a run comes to.

use alloc::string::String;

use super::{Console, Supervised};
use crate::protocol::Ending;
use crate::report::{Power, Record, Verdict};

/// A run is over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finished {
    /// How it ended.
    pub verdict: Verdict,
    /// Why. Empty on success.
    pub reason: String,
    /// What to do with the machine next, other than leave it halted.
    pub power: Option<Power>,
}

impl Finished {
    /// An end after which the machine halts.
    pub fn new(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self {
            verdict,
            reason: reason.into(),
            power: None,
        }
    }

    /// The end that follows when the machine has ignored `power`.
    pub fn ignored(power: Power) -> Self {
        Self::new(
            Verdict::Error,
            alloc::format!("the machine did not {power}"),
        )
    }

    /// Tells the tool, and whoever reads the log.
    pub fn report(&self, console: &impl Console) {
        // The tool stops the emulator when it reads the record.
        crate::profiler::end();
        let (verdict, reason) = (self.verdict, self.reason.as_str());
        if let Some(power) = self.power {
            let colon = if reason.is_empty() { "" } else { ": " };
            console.say(format_args!("the machine will {power}{colon}{reason}"));
            console.record(Record::Power(power));
        }
        console.record(Record::Exit { verdict, reason });
    }
}

/// What is known of a run's end while it goes on.
pub(super) struct Outcome(Finished);

impl Outcome {
    pub(super) fn new() -> Self {
        Self(Finished::new(Verdict::Success, ""))
    }

    pub(super) fn has_failed(&self) -> bool {
        self.0.verdict != Verdict::Success
    }

    /// The first failure is kept, since later ones often follow from it.
    pub(super) fn fail(&mut self, verdict: Verdict, reason: String) {
        if !self.has_failed() {
            (self.0.verdict, self.0.reason) = (verdict, reason);
        }
    }

    /// The first is kept, so that a crash in the last moments does not undo a request to power off.
    pub(super) fn end_with(&mut self, power: Power) {
        self.0.power.get_or_insert(power);
    }

    /// Says that messages were never read.
    pub(super) fn lose(&mut self, system: &impl Supervised, loss: String, fails_the_run: bool) {
        system.say(format_args!("{loss}"));
        if fails_the_run {
            self.fail(Verdict::Error, loss);
        }
    }

    pub(super) fn finish(&self, system: &impl Supervised) -> Finished {
        system.stop_all();
        self.0.clone()
    }
}

pub(super) fn verdict_of(ending: Ending) -> Verdict {
    match ending {
        Ending::Exited | Ending::Stopped => Verdict::Success,
        Ending::Failed => Verdict::Error,
        Ending::Panicked => Verdict::Panic,
        Ending::StackOverflow
        | Ending::MemoryFault { .. }
        | Ending::Faulted
        | Ending::Overran
        | Ending::Hung => Verdict::Fault,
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
        Ending::Hung => "hung",
        Ending::MemoryFault { .. } | Ending::Faulted => "faulted",
        Ending::Stopped => "was stopped by its parent",
    }
}
