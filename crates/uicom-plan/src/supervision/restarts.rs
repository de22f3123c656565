//! Whether a protection domain may restart again, and after what pause.

use alloc::collections::VecDeque;
use core::time::Duration;

use crate::system::Supervision;

/// One domain's history. Times are since the system started.
#[derive(Default)]
pub(super) struct Restarts {
    /// When its latest run began.
    pub(super) started: Duration,
    /// When each of the restarts that are still within its window was allowed.
    recent: VecDeque<Duration>,
    last_pause: Duration,
}

impl Restarts {
    /// The pause before a restart of a domain that has ended `now`, after `total` restarts in all.
    /// `None` if it has reached its limit.
    pub(super) fn allow(
        &mut self,
        spec: &Supervision,
        total: u32,
        now: Duration,
    ) -> Option<Duration> {
        match (spec.restart_limit, spec.restart_window) {
            (Some(limit), Some(window)) => {
                self.recent
                    .retain(|&time| now.saturating_sub(time) < window);
                if self.recent.len() >= limit as usize {
                    return None;
                }
                self.recent.push_back(now);
            }
            (Some(limit), None) if total >= limit => return None,
            _ => {}
        }
        // A run that has outlasted the longest pause is no part of a crash loop.
        let (least, most) = (spec.restart_backoff, spec.restart_backoff_max);
        self.last_pause = match now.saturating_sub(self.started) >= most {
            true => least,
            false => (2 * self.last_pause).min(most).max(least),
        };
        Some(self.last_pause)
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::*;
    use crate::system::Policy;

    const SECOND: Duration = Duration::from_secs(1);
    const PLAIN: Supervision = Supervision {
        on_exit: Policy::StayDown,
        on_fault: Policy::Restart,
        on_restart_limit: Policy::StayDown,
        restart_limit: None,
        restart_window: None,
        restart_backoff: Duration::ZERO,
        restart_backoff_max: Duration::ZERO,
        watchdog: None,
    };

    /// The pause after each of runs that last so many seconds, until one is the last.
    fn pauses(spec: Supervision, runs: &[u32]) -> Vec<u64> {
        let mut restarts = Restarts::default();
        let pause = |(total, &run): (u32, &u32)| {
            let now = restarts.started + run * SECOND;
            let pause = restarts.allow(&spec, total, now)?;
            restarts.started = now + pause;
            Some(pause.as_secs())
        };
        (0..).zip(runs).map_while(pause).collect()
    }

    #[test]
    fn a_window_forgets_old_restarts_and_a_plain_limit_does_not() {
        let (mut spec, runs) = (PLAIN, [1, 1, 9, 1, 9, 1, 1, 1]);
        spec.restart_limit = Some(2);
        assert_eq!(pauses(spec, &runs).len(), 2);
        spec.restart_window = Some(10 * SECOND);
        assert_eq!(pauses(spec, &runs).len(), 6);
    }

    #[test]
    fn the_pause_doubles_up_to_its_most_and_starts_over_after_a_long_run() {
        let (mut spec, runs) = (PLAIN, [0, 0, 0, 0, 9, 10, 0]);
        (spec.restart_backoff, spec.restart_backoff_max) = (2 * SECOND, 2 * SECOND);
        assert_eq!(pauses(spec, &runs), [2; 7]);
        spec.restart_backoff_max = 10 * SECOND;
        assert_eq!(pauses(spec, &runs), [2, 4, 8, 10, 10, 2, 4]);
    }
}
