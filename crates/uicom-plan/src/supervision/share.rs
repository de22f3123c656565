//! Shares out a supervisor's time.
//!
//! On seL4 it preempts everything on core 0 and serves everyone, so no protection domain may keep it
//! busy. Each is charged for the time spent on its behalf, and one that is over its share must wait.

use alloc::vec;
use alloc::vec::Vec;
use core::cell::Cell;
use core::time::Duration;

use crate::system::PdId;

/// Those that keep asking get, between them, one part in this many of the supervisor's time.
const PARTS: u64 = 2;
/// How far ahead of its share a domain may get before it has to wait.
const BURST: Duration = Duration::from_millis(20);
/// How much longer a held reply waits, so that the next few need no alarm of their own.
const SLACK: Duration = Duration::from_millis(1);
/// Added to each charge, for the kernel's work in waking the supervisor, which that cannot time.
const WAKING: Duration = Duration::from_micros(20);

/// Who has had how much of the supervisor's time. Times and durations are in ticks.
pub struct Ledger {
    burst: u64,
    slack: u64,
    waking: u64,
    /// For all domains together.
    total: Account,
    accounts: Vec<Account>,
}

#[derive(Clone, Default)]
struct Account {
    /// When the time charged so far will have been earned.
    paid_up: Cell<u64>,
}

impl Account {
    fn charge(&self, began: u64, cost: u64) {
        self.paid_up.update(|time| time.max(began) + cost);
    }
}

impl Ledger {
    /// One in which nobody has been charged. `ticks` converts a duration.
    pub fn new(ticks: impl Fn(Duration) -> u64, domains: usize) -> Self {
        Self {
            burst: ticks(BURST),
            slack: ticks(SLACK),
            waking: ticks(WAKING),
            total: Account::default(),
            accounts: vec![Account::default(); domains],
        }
    }

    /// Charges `pd` for work that began then, and took so many ticks.
    pub fn charge(&self, pd: PdId, began: u64, ticks: u64) {
        let cost = (ticks + self.waking) * PARTS;
        self.total.charge(began, cost);
        // Capped, so that the shares grow back soon after a rush.
        (self.total.paid_up).update(|time| time.min(began + 2 * self.burst));
        // A domain may take the whole part until the supervisor is overloaded. Then it is shared.
        let sharers = match self.total.paid_up.get() > began + self.burst {
            false => 1,
            true => {
                let is_active = |account: &&Account| account.paid_up.get() + self.burst > began;
                self.accounts.iter().filter(is_active).count().max(1) as u64
            }
        };
        self.accounts[pd.index()].charge(began, cost * sharers);
    }

    /// When `pd` may next be served, if it is over its share at `now`.
    pub fn turn_of(&self, pd: PdId, now: u64) -> Option<u64> {
        let turn = self.accounts[pd.index()]
            .paid_up
            .get()
            .saturating_sub(self.burst);
        (turn > now).then_some(turn + self.slack)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A tick is a microsecond.
    const SECOND: u64 = 1_000_000;

    /// Serves domains in turn for ten seconds. Each asks for `cost`, then rests after its reply.
    /// Gives the time spent on each, and how often each was held.
    fn simulate(askers: &[(u64, u64)]) -> Vec<(u64, u32)> {
        let ledger = Ledger::new(|time| time.as_micros() as u64, askers.len());
        let (mut asks_at, mut results) = (vec![0; askers.len()], vec![(0, 0); askers.len()]);
        let mut now = SECOND;
        while now < 11 * SECOND {
            let index = (0..askers.len())
                .min_by_key(|&index| asks_at[index])
                .unwrap();
            let (pd, (cost, rest)) = (PdId(index as u16), askers[index]);
            let began = now.max(asks_at[index]);
            now = began + cost + ledger.waking;
            let turn = ledger.turn_of(pd, now);
            ledger.charge(pd, began, cost);
            asks_at[index] = turn.unwrap_or(now) + rest;
            results[index].0 += now - began;
            results[index].1 += u32::from(turn.is_some());
        }
        results
    }

    #[test]
    fn any_number_of_floods_gets_half_of_the_time() {
        for (floods, cost) in [(1, 5), (2, 5), (3, 2000), (8, 50), (62, 5), (62, 300)] {
            let busy: u64 = simulate(&vec![(cost, 0); floods])
                .iter()
                .map(|(time, _)| time)
                .sum();
            let percent = 100 * busy / (10 * SECOND);
            assert!(
                (45..=55).contains(&percent),
                "{floods} floods got {percent}%"
            );
        }
    }

    #[test]
    fn a_modest_domain_is_never_held_for_the_floods_of_others() {
        let mut askers = vec![(500, 0); 8];
        askers.push((100, 10_000));
        let results = simulate(&askers);
        assert!(results[0].1 > 0);
        assert_eq!(results[8].1, 0);
    }
}
