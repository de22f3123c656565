//! The cost of a preemption, and of each operation on tasks.

use core::arch::x86_64::_rdtsc;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};
use core::time::Duration;

use bench_guest::{Bench, Case, now};
use uicom_pd::{Error, Pd};
use uicom_task::{Builder, Config, Mutex, Policy, Preemption, safepoint, scope, yield_now};

const QUANTUM: Duration = Duration::from_micros(50);

pub(crate) fn measure(pd: Pd, bench: &mut Bench) -> Result<(), Error> {
    let by_core = || {
        Ok::<_, Error>(
            Config::new()
                .timer_core(pd.connect("ticks")?)
                .quantum(QUANTUM),
        )
    };
    for (name, preemption) in [
        ("preempt/uintr", Preemption::Anywhere),
        ("preempt/safepoints", Preemption::Safepoints),
    ] {
        if !bench.options.wants(name) {
            continue;
        }
        if !pd.has_uintr() {
            bench.log.skipped(name, "needs user interrupts");
            continue;
        }
        uicom_task::run(pd, by_core()?.preemption(preemption), || match preemption {
            Preemption::Safepoints => preemptions(bench, Case::new(name), safepoint),
            _ => preemptions(bench, Case::new(name), || ()),
        })??;
    }
    if bench.options.wants("preempt/root") {
        let case = Case::new("preempt/root").thinned(8);
        uicom_task::run(pd, Config::new(), || preemptions(bench, case, || ()))??;
    }
    // No tick comes within so long a quantum.
    let config = by_core()?.quantum(Duration::MAX);
    uicom_task::run(pd, config.policy(Policy::FixedPriority), || {
        operations(bench)
    })?
}

/// For a domain that has its core's timer.
pub(crate) fn measure_core_timer(pd: Pd, bench: &mut Bench) -> Result<(), Error> {
    const NAME: &str = "preempt/local";
    if !bench.options.wants(NAME) {
        return Ok(());
    }
    if !pd.has_uintr() {
        bench.log.skipped(NAME, "needs user interrupts");
        return Ok(());
    }
    uicom_task::run(pd, Config::new().quantum(QUANTUM), || {
        preemptions(bench, Case::new(NAME), || ())
    })?
}

/// Two tasks spin. A sample runs from one's last reading of the clock to the other's first.
fn preemptions(bench: &mut Bench, case: Case<&str>, pass: impl Fn() + Sync) -> Result<(), Error> {
    // SAFETY: the kernel leaves RDTSC open to user mode.
    let clock = || unsafe { _rdtsc() } as u32;
    let (last, over) = (AtomicU32::new(0), AtomicBool::new(false));
    scope(|scope| {
        scope.spawn(|| {
            while !over.load(Relaxed) {
                last.store(clock(), Relaxed);
                pass();
            }
        })?;
        bench.measure(case.rest(0), |_, watch| {
            watch.time_until(|| {
                let (start, seen) = (now(), last.load(Relaxed));
                while last.load(Relaxed) == seen {
                    pass();
                }
                // The watch takes off what lies between its own reading and `start`.
                start.wrapping_add(clock().wrapping_sub(last.load(Relaxed)))
            });
        });
        over.store(true, Relaxed);
        Ok(())
    })?
}

fn operations(bench: &mut Bench) -> Result<(), Error> {
    fn case(bench: &mut Bench, name: &str, operations: u32, mut operation: impl FnMut()) {
        if bench.options.wants(name) {
            let case = Case::new(name).rest(0).operations(operations);
            bench.measure(case, |_, watch| watch.time(&mut operation));
        }
    }

    let mutex = Mutex::new(());
    case(bench, "task/safepoint", 1, safepoint);
    case(bench, "task/guard", 1, || drop(uicom_task::no_preemption()));
    case(bench, "task/lock", 1, || drop(mutex.lock()));
    case(bench, "task/spawn-join", 1, || {
        let handle = Builder::new().priority(200).spawn(|| ());
        handle
            .expect("there is a stack")
            .join()
            .expect("it may wait");
    });
    let over = AtomicBool::new(false);
    scope(|scope| {
        scope.spawn(|| {
            while !over.load(Relaxed) {
                yield_now();
            }
        })?;
        case(bench, "task/yield", 2, yield_now);
        over.store(true, Relaxed);
        Ok(())
    })?
}
