//! Tests of tasks. Each runs once by the root's timer and, with user interrupts, by a timer core.
//! The domain `owner` runs them by its core's own timer instead.

#![no_std]
#![cfg_attr(not(test), no_main)]

extern crate alloc;

/// Lists a module's tests as `TESTS`.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub(crate) const TESTS: &[$crate::Test] =
            &[$((concat!(module_path!(), "::", stringify!($test)), $test)),*];
    };
}

mod holding;
mod lifetime;
mod mutex;
mod policies;
mod preemption;
mod registers;
mod waiting;

use alloc::vec::Vec;
use core::time::Duration;

use preempt_tests::{Numbers, Outcome};
use uicom_pd::{Error, Pd, Shared};
use uicom_task::{Config, Policy};

type Test = (&'static str, fn(Rig) -> Outcome);

#[uicom_pd::main]
fn main(pd: Pd) {
    let modules: &[_] = match pd.name() {
        "sweeper" => &[registers::TESTS],
        "owner" if !pd.has_uintr() => &[preemption::TESTS],
        _ => &[
            lifetime::TESTS,
            waiting::TESTS,
            preemption::TESTS,
            policies::TESTS,
            mutex::TESTS,
            holding::TESTS,
            registers::TESTS,
        ],
    };
    let timers: &[_] = match pd.name() {
        "owner" => &[("own", false)],
        _ => &[("root", false), ("core", true)],
    };
    if pd.name() == "owner" && pd.restarts() == 0 {
        crash_while_ticking(pd);
    }
    let mut suite = uicom_test::Suite::new(pd);
    for (path, test) in modules.iter().copied().flatten() {
        let name = path.split_once("::").map_or(*path, |(_, name)| name);
        for &(timer, timer_core) in timers {
            if pd.has_uintr() || !timer_core {
                let rig = Rig { pd, timer_core };
                suite.run(format_args!("{name}::{timer}"), || test(rig));
            }
        }
    }
}

/// So that the tests run in an instance whose predecessor died with the core's timer.
fn crash_while_ticking(pd: Pd) {
    let _ = uicom_task::run(pd, Config::new().quantum(Duration::ZERO), || {
        let _ = uicom_task::spawn(move || {
            let _ = preempt_tests::relay(pd, 3, 100);
            panic!("on purpose");
        });
        preempt_tests::spin_until(pd, || false);
    });
}

#[derive(Clone, Copy)]
struct Rig {
    pd: Pd,
    timer_core: bool,
}

impl Rig {
    /// Whether the ticks come from the core's own timer or a timer core, and not from the root.
    fn ticks_quickly(self) -> bool {
        self.pd.has_uintr() && (self.timer_core || self.pd.name() == "owner")
    }

    fn quantum(self) -> Duration {
        match self.ticks_quickly() {
            true => Duration::from_micros(50),
            false => self.alarms_quantum(),
        }
    }

    /// A quantum that suits the timer that gives the alarms. The core's own gives only ticks.
    fn alarms_quantum(self) -> Duration {
        Duration::from_micros(match (self.timer_core, self.pd.has_uintr()) {
            (true, _) => 50,
            (false, true) => 500,
            (false, false) => 2000,
        })
    }

    /// Whether times repeat from run to run, so that a test can bound them from above.
    fn is_exact(self) -> bool {
        self.pd.steps().is_some()
    }

    fn config(self) -> Result<Config, Error> {
        let config = Config::new().quantum(self.quantum());
        Ok(match self.timer_core {
            true => config.timer_core(self.pd.connect("ticks")?),
            false => config,
        })
    }

    fn run(self, policy: Policy, body: impl FnOnce() -> Outcome) -> Outcome {
        uicom_task::run(self.pd, self.config()?.policy(policy), body)?
    }

    /// Connects to the peer, and gives it its role.
    fn peer(self, service: &str, role: u64) -> Result<Numbers, Error> {
        let mut peer = Numbers::new(self.pd.connect(service)?);
        peer.send(role)?;
        Ok(peer)
    }
}

/// What happened, in order.
#[derive(Default)]
struct Trace(Shared<Vec<u8>>);

impl Trace {
    fn note(&self, event: u8) {
        self.0.lock(|events| events.push(event));
    }

    #[track_caller]
    fn expect(&self, expected: &str) {
        let events = self.0.lock(|events| events.clone());
        assert_eq!(str::from_utf8(&events), Ok(expected));
    }
}
