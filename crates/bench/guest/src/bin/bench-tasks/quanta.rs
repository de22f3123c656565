//! What preemption takes from tasks that compute, by the quantum, for each timer.
//!
//! This is the experiment of Aydogmus et al. (2025), section 6.1. The core that a timer core
//! takes for itself is not counted.

use core::ops::RangeInclusive;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use bench_guest::{Bench, now};
use uicom_pd::{Error, Pd};
use uicom_task::{Config, scope};

/// In ticks of the counter. A timer runs those that it can give on this machine.
const QUANTA: [u32; 11] = [
    1000, 2000, 4000, 10_000, 20_000, 40_000, 100_000, 200_000, 400_000, 1_000_000, 2_000_000,
];
/// A quantum of fewer steps would be all preemption.
const FEWEST_STEPS: u32 = 500;
const QUANTA_TIMED: u32 = 8;
const FEWEST_TICKS_TIMED: u32 = 200_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timer {
    Own,
    Core,
    Root,
}

impl Timer {
    fn name(self) -> &'static str {
        match self {
            Self::Own => "core-timer",
            Self::Core => "timer-core",
            Self::Root => "root",
        }
    }

    /// The quanta worth measuring, of those that it gives as they are asked for.
    fn range(self) -> RangeInclusive<Duration> {
        let [shortest, longest] = match self {
            Self::Own => [10, 1000],
            Self::Core => [10, 2500],
            Self::Root => [500, 5000],
        };
        Duration::from_micros(shortest)..=Duration::from_micros(longest)
    }
}

pub(crate) fn measure(pd: Pd, bench: &Bench, timer: Timer) -> Result<(), Error> {
    let mut calibration = None;
    for ticks in QUANTA {
        let name = format_args!("quantum/{}/{ticks}", timer.name());
        if !bench.options.wants(name) || ticks < FEWEST_STEPS * bench.ticks_per_step() {
            continue;
        }
        let (tick, turn) =
            *calibration.get_or_insert_with(|| (tick_in_seconds(pd), turn_in_ticks()));
        let quantum = Duration::from_secs_f64(tick * f64::from(ticks));
        if !timer.range().contains(&quantum) {
            continue;
        }
        if !pd.has_uintr() {
            bench.log.skipped(name, "needs user interrupts");
            continue;
        }
        let mut config = Config::new().quantum(quantum);
        if timer == Timer::Core {
            config = config.timer_core(pd.connect("ticks")?);
        }
        let lost = uicom_task::run(pd, config, || share_lost(ticks, turn))??;
        bench.log.share(name, lost);
    }
    Ok(())
}

fn tick_in_seconds(pd: Pd) -> f64 {
    let (start, began) = (pd.now(), now());
    while now().wrapping_sub(began) < FEWEST_TICKS_TIMED {}
    (pd.now() - start).as_secs_f64() / f64::from(now().wrapping_sub(began))
}

/// Counts `done` up to `goal`, which another task may lower.
#[inline(never)]
fn compute(done: &AtomicU64, goal: &AtomicU64) {
    while done.load(Relaxed) < goal.load(Relaxed) {
        done.store(done.load(Relaxed) + 1, Relaxed);
    }
}

/// What a turn of [`compute`] takes when nothing interrupts it, not even the kernel's tick.
fn turn_in_ticks() -> f64 {
    const TURNS: u32 = 4000;
    let time = |turns: u32| {
        let once = |_| {
            let (done, goal, start) = (AtomicU64::new(0), AtomicU64::new(turns.into()), now());
            compute(&done, &goal);
            now().wrapping_sub(start)
        };
        (0..4).map(once).min().expect("there are samples")
    };
    f64::from(time(TURNS) - time(0)) / f64::from(TURNS)
}

/// Two tasks compute. Gives the share of a stretch of time that went to neither.
fn share_lost(quantum: u32, turn: f64) -> Result<f64, Error> {
    let (ours, theirs, goal) = (
        AtomicU64::new(0),
        AtomicU64::new(0),
        AtomicU64::new(u64::MAX),
    );
    let compute_for = |ticks: u32| {
        let turns = (f64::from(ticks) / turn) as u64;
        compute(&ours, &AtomicU64::new(ours.load(Relaxed) + turns));
    };
    let reading = || {
        let _guard = uicom_task::no_preemption();
        (now(), ours.load(Relaxed) + theirs.load(Relaxed))
    };
    scope(|scope| {
        scope.spawn(|| compute(&theirs, &goal))?;
        // The timer is running once the other task has had a turn.
        while theirs.load(Relaxed) == 0 {}
        let (start, before) = reading();
        compute_for((QUANTA_TIMED * quantum).max(FEWEST_TICKS_TIMED) / 2);
        let (end, after) = reading();
        goal.store(0, Relaxed);
        Ok(1.0 - (after - before) as f64 * turn / f64::from(end.wrapping_sub(start)))
    })?
}
