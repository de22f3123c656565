//! From the lines of a serial port to the lines that a user sees.

use uicom_plan::report::{MARK, Power, Record};

use super::backtrace::Backtraces;
use super::booting::Booting;
use super::outcome::{Ending, GuestTest, Metric, Outcome};
use super::waits::Waits;

/// What the kernel says when it gives up.
const HALTING: &str = "halting...";
/// How the lines start in which it has said why.
const HALT_CAUSES: [&str; 2] = ["seL4: cannot boot: ", "seL4: exception "];

/// What has been made of one boot's output so far.
pub(crate) struct Transcript<'a> {
    pub(crate) outcome: Outcome,
    source: Source,
    booting: Booting,
    pub(crate) backtraces: Backtraces<'a>,
    waits: Waits,
}

/// Who writes to the port.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// The root task, or Linux's supervisor.
    Uicom,
    /// Prebuilt programs too, and first the boot, whose end can be seen if `boot_prints`.
    Microkit { boot_prints: bool },
}

/// What a line meant.
pub(crate) enum Heard<'a> {
    /// It is in the log, as it came.
    Text(&'a str),
    /// The boot is over, and the caller should call [`Transcript::end`].
    End(Ending),
    /// The machine will do this after the next end.
    Power(Power),
    /// The guest can take more input.
    Room,
    Nothing,
}

impl<'a> Transcript<'a> {
    pub(crate) fn new(backtraces: Backtraces<'a>, source: Source) -> Self {
        Self {
            outcome: Outcome {
                ending: Ending::Timeout,
                reason: String::new(),
                log: Vec::new(),
                forgotten: 0,
                tests: Vec::new(),
                metrics: Vec::new(),
            },
            source,
            booting: Booting::new(source == Source::Microkit { boot_prints: true }),
            backtraces,
            waits: Waits::default(),
        }
    }

    /// Adds what is still held back. The first `shown` lines of the log stay where they are.
    pub(crate) fn end(&mut self, ending: Ending, shown: usize) {
        self.outcome.ending = ending;
        let boot = self.booting.give_up();
        let log = &mut self.outcome.log;
        log.splice(shown..shown, boot.iter().map(|line| printable(line)));
        log.extend(self.waits.explain());
    }

    /// Adds a line that says why there has been no other, if the boot is still held back.
    pub(super) fn explain_delay(&mut self) {
        self.outcome.log.extend(self.booting.explain_delay());
    }

    /// The lines that follow are those of another boot.
    pub(super) fn on_reboot(&mut self) {
        self.booting = Booting::new(self.source == Source::Microkit { boot_prints: true });
    }

    /// Takes one line, without its ending.
    pub(crate) fn take<'l>(&mut self, line: &'l str) -> Heard<'l> {
        if line != HALTING && self.booting.takes(line) {
            let Some(cause) = self.booting.failure() else {
                return Heard::Nothing;
            };
            self.outcome.reason = printable(cause);
            return Heard::End(Ending::Error);
        }
        if let Some(record) = Record::parse(line) {
            return self.take_record(record);
        }
        // A prebuilt program prints through the kernel, and may leave a line unfinished.
        if let Some(mark @ 1..) = line.find(MARK).filter(|_| self.source != Source::Uicom) {
            let first = self.take(&line[..mark]);
            return match self.take(&line[mark..]) {
                Heard::Nothing => first,
                second => second,
            };
        }
        self.outcome.log.push(printable(line));
        if line != HALTING {
            return Heard::Text(line);
        }
        let is_cause = |line: &&String| HALT_CAUSES.iter().any(|start| line.starts_with(start));
        let cause = self.outcome.log.iter().find(is_cause);
        self.outcome.reason = cause.cloned().unwrap_or_default();
        Heard::End(Ending::Halt)
    }

    fn take_record(&mut self, record: Record<'_>) -> Heard<'static> {
        let Outcome {
            log,
            tests,
            metrics,
            ..
        } = &mut self.outcome;
        match record {
            Record::Exit { verdict, reason } => {
                let ending = verdict.into();
                if ending != Ending::Timeout {
                    self.outcome.reason = reason.into();
                }
                return Heard::End(ending);
            }
            // It matters only to a reader that has no image.
            Record::Build { .. } => {}
            Record::Power(power) => return Heard::Power(power),
            Record::Room => return Heard::Room,
            Record::Frame { pd, depth, address } => {
                log.extend(self.backtraces.frame(pd, depth, address))
            }
            Record::Waiting { pd, peer, state } => self.waits.add(pd, peer, state),
            Record::TestStarted { name } => {
                tests.push(GuestTest {
                    name: name.into(),
                    result: None,
                    first_line: log.len(),
                });
            }
            Record::TestPassed { name } => self.conclude(name, Ok(())),
            Record::TestFailed { name, reason } => self.conclude(name, Err(reason.into())),
            Record::Metric { case, name, value } => {
                log.push(printable(format!("{case} {name}: {value}").trim_start()));
                metrics.push(Metric {
                    case: case.into(),
                    name: name.into(),
                    value,
                });
            }
        }
        Heard::Nothing
    }

    fn conclude(&mut self, name: &str, result: Result<(), String>) {
        let Outcome { log, tests, .. } = &mut self.outcome;
        let first_line = log.len();
        log.push(match &result {
            Ok(()) => format!("test {name} ... ok"),
            Err(reason) => format!("test {name} ... FAILED: {reason}"),
        });
        match tests
            .iter_mut()
            .rfind(|test| test.name == name && test.result.is_none())
        {
            Some(test) => test.result = Some(result),
            None => tests.push(GuestTest {
                name: name.into(),
                result: Some(result),
                first_line,
            }),
        }
    }
}

/// A root task of the user's own may write anything, and the user's terminal would obey it.
pub(super) fn printable(line: &str) -> String {
    line.replace(|c: char| c.is_control() && c != '\t', " ")
}
