//! The table that the state key prints. It asks nothing of any domain, and stops none.
//!
//! seL4 keeps no account of a thread's time, so shares of a core are estimated: for a short while
//! the supervisor samples which domains say that they run, and gives each core to the highest.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
use core::time::Duration;

use super::{Queries, Supervised, waits};
use crate::system::PdId;

const SAMPLES: u32 = 100;
/// A sample's worth of one core.
const WHOLE: u32 = 1000;
const HEADINGS: [&str; 7] = [
    "PD",
    "core",
    "share",
    "stack",
    "heap (peak)",
    "restarts",
    "state",
];

/// The sampling that comes before the table.
pub(super) struct Survey {
    pub(super) due: Duration,
    began: Duration,
    samples: u32,
    /// For each domain, its parts of [`WHOLE`] in all samples so far.
    parts: Vec<u32>,
    /// For each domain, its processor time at the start, if that is known.
    times: Vec<Option<Duration>>,
}

impl Survey {
    pub(super) fn new(system: &impl Supervised) -> Self {
        let began = system.now();
        Self {
            due: began,
            began,
            samples: 0,
            parts: vec![0; system.system().pds.len()],
            times: system.pds().map(|pd| system.processor_time(pd)).collect(),
        }
    }

    /// Takes a sample. After the last it prints the table, and says so.
    pub(super) fn advance(&mut self, system: &impl Supervised) -> bool {
        self.sample(system);
        // From 1 to 3 ms, unevenly, so as not to fall into step with a periodic domain.
        let pause = 1000 + (self.samples.wrapping_mul(0x9e37_79b9) >> 21);
        self.due = system.now() + Duration::from_micros(pause.into());
        if self.samples == SAMPLES {
            self.print(system);
        }
        self.samples == SAMPLES
    }

    fn sample(&mut self, system: &impl Supervised) {
        self.samples += 1;
        let spec = system.system();
        let mut runners = Vec::from_iter(system.pds().filter(|&pd| system.runs(pd)));
        let place = |pd: PdId| (spec[pd].cpu, spec[pd].priority);
        let most = |pd: PdId| {
            let ratio = |it: crate::system::DomainBudget| {
                (it.time.as_nanos() * u128::from(WHOLE) / it.period.as_nanos()) as u32
            };
            spec[pd].budget.map_or(WHOLE, ratio)
        };
        runners.sort_unstable_by_key(|&pd| (core::cmp::Reverse(place(pd)), most(pd)));
        for core in runners.chunk_by(|&a, &b| spec[a].cpu == spec[b].cpu) {
            let mut left = WHOLE;
            for equals in core.chunk_by(|&a, &b| place(a) == place(b)) {
                for (served, &pd) in equals.iter().enumerate() {
                    let part = most(pd).min(left / (equals.len() - served) as u32);
                    self.parts[pd.index()] += part;
                    left -= part;
                }
            }
        }
    }

    fn percent(&self, system: &impl Supervised, pd: PdId) -> u128 {
        let elapsed = system.now().saturating_sub(self.began).as_nanos().max(1);
        let (used, all) = match self.times[pd.index()].zip(system.processor_time(pd)) {
            Some((before, now)) => (now.saturating_sub(before).as_nanos(), elapsed),
            None => (self.parts[pd.index()].into(), (SAMPLES * WHOLE).into()),
        };
        (100 * used + all / 2) / all
    }

    fn row(&self, system: &impl Supervised, pd: PdId) -> [String; 7] {
        let (spec, runs) = (&system.system()[pd], system.activity(pd).is_some());
        let kib = |bytes: u64| bytes.div_ceil(1024);
        let known = |text: Option<String>| text.filter(|_| runs).unwrap_or_else(|| "-".into());
        let stack = |used| format!("{}/{}K", kib(used), kib(spec.stack_size));
        let heap =
            |(used, peak)| format!("{}/{}K ({}K)", kib(used), kib(spec.heap_size), kib(peak));
        let (peer, state) = waits::state_of(system, pd);
        [
            spec.name.clone(),
            spec.cpu.to_string(),
            known(Some(format!("{}%", self.percent(system, pd)))),
            known(system.stack_used(pd).map(stack)),
            known(
                system
                    .heap_used(pd)
                    .filter(|_| spec.heap_size > 0)
                    .map(heap),
            ),
            system.restarts(pd).to_string(),
            match peer {
                Some(peer) => format!("{state} -> {}", system.name(peer)),
                None => state,
            },
        ]
    }

    fn print(&self, system: &impl Supervised) {
        let mut rows = vec![HEADINGS.map(String::from)];
        rows.extend(system.pds().map(|pd| self.row(system, pd)));
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
        let [a, b, c, d, e, f] = core::array::from_fn(|column| width(column).unwrap_or(0));
        let now = system.now();
        let (seconds, millis) = (now.as_secs(), now.subsec_millis());
        system.say(format_args!("the state after {seconds}.{millis:03} s"));
        for [name, core, share, stack, heap, restarts, state] in &rows {
            system.say(format_args!(
                "  {name:a$}  {core:>b$}  {share:>c$}  {stack:>d$}  {heap:>e$}  {restarts:>f$}  {state}"
            ));
        }
    }
}
