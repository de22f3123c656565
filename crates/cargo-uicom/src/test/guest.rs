//! Running a suite on one emulator, and judging it.

use anyhow::Result;
use uicom_plan::selection::{Selection, fingerprint};

use super::tally::Tally;
use crate::{Emulator, Ending, Image, Outcome, Suite};

/// The most lines of a log that a failure shows.
const SHOWN_LINES: usize = 200;
/// How much more time a boot gets under `--long`.
pub(super) const LONG_FACTOR: u32 = 10;

/// One suite on one emulator.
pub(super) struct Job<'a> {
    pub(super) suite: &'a Suite,
    pub(super) image: Image,
    pub(super) emulator: Emulator,
    pub(super) filter: &'a str,
    pub(super) long: bool,
}

impl Job<'_> {
    pub(super) fn run(mut self, tally: &Tally) {
        if let Err(error) = tally.timed(self.name(None), || self.boot_until_done(tally)) {
            tally.fail(&self.name(None), &format!("{error:#}"));
        }
    }

    fn name(&self, test: Option<&str>) -> String {
        let test = test.map(|test| format!("::{test}")).unwrap_or_default();
        format!("{}{test} ({})", self.suite.name, self.emulator)
    }

    fn boot_until_done(&mut self, tally: &Tally) -> Result<()> {
        let (suite, filter, long) = (self.suite, self.filter, self.long);
        let mut machine = suite.machine(self.emulator);
        machine.timeout = machine
            .timeout
            .saturating_mul(if long { LONG_FACTOR } else { 1 });
        let mut done = Vec::new();
        loop {
            let selection = Selection {
                long,
                filter,
                done: done.as_flattened(),
            };
            let has_tests = self.image.select(selection)?;
            if !has_tests && !filter.is_empty() {
                return Ok(());
            }
            let outcome = self.image.boot(&machine)?.finish()?;
            self.tally_tests(&outcome, tally);

            let unfinished = outcome.tests.iter().find(|test| test.result.is_none());
            match unfinished {
                // The other tests get their turn, unless the guest ignores the selection.
                Some(test) if has_tests && selection.includes(&test.name) => {
                    done.extend(outcome.tests.iter().map(|test| fingerprint(&test.name)));
                    done.sort();
                }
                Some(_) => return Ok(()),
                None => {
                    let is_whole = filter.is_empty() && done.is_empty();
                    self.tally_suite(&outcome, has_tests, is_whole, tally);
                    return Ok(());
                }
            }
        }
    }

    /// Judges a boot that ended outside any test. Output is expected only of one that ran them all.
    fn tally_suite(&self, outcome: &Outcome, has_tests: bool, is_whole: bool, tally: &Tally) {
        let fail = |why: &str| tally.fail(&self.name(None), &with_log(why, &outcome.log));
        let expects_more = self.suite.expect != Ending::Success || !self.suite.output.is_empty();
        match judge(self.suite, outcome, is_whole) {
            Err(why) => fail(&why),
            Ok(()) if !is_whole || !expects_more && !outcome.tests.is_empty() => {}
            Ok(()) if !expects_more && has_tests => fail("the run ended before any test began"),
            Ok(()) => tally.pass(&self.name(None)),
        }
    }

    fn tally_tests(&self, outcome: &Outcome, tally: &Tally) {
        for (index, test) in outcome.tests.iter().enumerate() {
            let name = self.name(Some(&test.name));
            let next = outcome
                .tests
                .get(index + 1)
                .filter(|_| test.result.is_some());
            let log = &outcome.log
                [test.first_line..next.map_or(outcome.log.len(), |next| next.first_line)];
            match &test.result {
                Some(Ok(())) => tally.pass(&name),
                Some(Err(reason)) => tally.fail(&name, &with_log(reason, log)),
                None => tally.fail(&name, &with_log(&outcome.to_string(), log)),
            }
        }
    }
}

/// Whether a run did what its suite expects.
fn judge(suite: &Suite, outcome: &Outcome, check_output: bool) -> Result<(), String> {
    if outcome.ending != suite.expect {
        return Err(format!("expected {}, but {outcome}", suite.expect));
    }
    if outcome.forgotten > 0 && !(suite.forbid.is_empty() && suite.output.is_empty()) {
        let lines = outcome.forgotten;
        return Err(format!(
            "it wrote too much for its output to be judged: the first {lines} lines were not kept"
        ));
    }
    let text = format!("{}\n{outcome}", outcome.text());
    if let Some(forbidden) = suite
        .forbid
        .iter()
        .find(|forbidden| text.contains(*forbidden))
    {
        return Err(format!("{forbidden:?} appeared"));
    }
    let mut rest = text.as_str();
    for expected in suite.output.iter().filter(|_| check_output) {
        let order = if text.contains(expected) {
            " in its turn"
        } else {
            ""
        };
        (_, rest) = rest
            .split_once(expected)
            .ok_or_else(|| format!("{expected:?} did not appear{order}"))?;
    }
    Ok(())
}

fn with_log(why: &str, log: &[String]) -> String {
    let (hidden, shown) = log.split_at(log.len().saturating_sub(SHOWN_LINES));
    let gap = (!hidden.is_empty()).then(|| format!("\n| ({} lines before these)", hidden.len()));
    let lines = shown.iter().map(|line| format!("\n| {line}"));
    [why.into()].into_iter().chain(gap).chain(lines).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(change: fn(&mut Suite)) -> Result<(), String> {
        verdict_without(0, change)
    }

    fn verdict_without(forgotten: u64, change: fn(&mut Suite)) -> Result<(), String> {
        let mut suite = Suite::default();
        change(&mut suite);
        let outcome = Outcome {
            ending: Ending::Success,
            reason: String::new(),
            log: vec!["first".into(), "second".into()],
            forgotten,
            tests: Vec::new(),
            metrics: Vec::new(),
        };
        judge(&suite, &outcome, true)
    }

    #[test]
    fn forbidden_text_cannot_hide_in_lines_that_were_not_kept() {
        assert_eq!(verdict_without(1, |_| {}), Ok(()));
        let verdict = verdict_without(1, |suite| suite.forbid.push("zeroth".into()));
        assert!(verdict.unwrap_err().contains("too much"));
    }

    #[test]
    fn each_expectation_can_fail() {
        assert_eq!(
            verdict(|suite| suite.output = vec!["first".into(), "sec".into()]),
            Ok(())
        );
        let refused = |change, why: &str| assert_eq!(verdict(change), Err(why.into()));
        refused(
            |suite| suite.expect = Ending::Panic,
            "expected a panic, but the run ended in success",
        );
        refused(|suite| suite.forbid.push("sec".into()), "\"sec\" appeared");
        refused(
            |suite| suite.output.push("third".into()),
            "\"third\" did not appear",
        );
        refused(
            |suite| suite.output = vec!["second".into(), "first".into()],
            "\"first\" did not appear in its turn",
        );
    }
}
