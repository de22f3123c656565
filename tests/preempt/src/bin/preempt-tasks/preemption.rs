//! Where and when a task loses the thread.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use core::time::Duration;

use preempt_tests::{Outcome, relay, role, spin_for, spin_until};
use uicom::platform::{Link, Memory, Parts, Platform, Ring, Role};
use uicom::{Connection, Feature};
use uicom_pd::{Shared, internal};
use uicom_task::Policy::{FixedPriority, RoundRobin};
use uicom_task::{Builder, Config, Preemption, no_preemption, park, safepoint, scope, spawn};

use crate::Rig;

tests! {
    tasks_that_never_yield_take_turns,
    a_task_that_keeps_blocking_the_thread_is_preempted,
    a_turn_lasts_a_quantum,
    a_quantum_of_zero_is_the_shortest_that_the_timer_has,
    with_safepoints_a_task_runs_until_the_next,
    guards_put_preemption_off_until_the_last_is_dropped,
    a_guard_stays_with_its_task_while_that_waits,
    a_task_woken_in_a_critical_section_runs_at_its_end,
    a_task_woken_in_a_critical_section_waits_for_no_tick,
    the_heap_stays_whole,
    one_timer_core_serves_two_domains,
    the_root_stands_in_for_a_timer_core_that_has_gone,
    a_timer_core_on_another_platform_is_refused,
}

fn tasks_that_never_yield_take_turns(rig: Rig) -> Outcome {
    rig.run(RoundRobin, || relay(rig.pd, 3, 8))
}

/// Each request takes the thread off its core, long before it has run for a quantum.
fn a_task_that_keeps_blocking_the_thread_is_preempted(rig: Rig) -> Outcome {
    rig.run(RoundRobin, || {
        let other = spawn(|| {
            uicom_task::yield_now();
            uicom_task::yield_now();
        })?;
        spin_until(rig.pd, || {
            internal::resources().expect("the root answers");
            other.is_finished()
        });
        Ok(())
    })
}

/// Two tasks take turns, and the median turn must last `expected`. A mean would include starting
/// the tasks and the timer, and whatever else the root happens to be doing.
fn expect_turns_of(rig: Rig, expected: Duration) -> Outcome {
    let (holder, over) = (AtomicBool::new(false), AtomicBool::new(false));
    let mut rounds = [Duration::ZERO; 21];
    scope(|scope| {
        scope.spawn(|| {
            while !over.load(Relaxed) {
                holder.store(true, Relaxed);
            }
        })?;
        let mut start = rig.pd.now();
        for round in &mut rounds {
            holder.store(false, Relaxed);
            spin_until(rig.pd, || holder.load(Relaxed));
            *round = rig.pd.now() - start;
            start += *round;
        }
        over.store(true, Relaxed);
        Outcome::Ok(())
    })??;
    rounds.sort_unstable();
    let turn = rounds[rounds.len() / 2] / 2;
    assert!(turn > expected * 4 / 10, "{turn:?}");
    let off = turn.abs_diff(expected);
    assert!(!rig.is_exact() || off < expected / 10, "{turn:?}");
    Ok(())
}

fn a_turn_lasts_a_quantum(rig: Rig) -> Outcome {
    rig.run(RoundRobin, || expect_turns_of(rig, rig.quantum()))
}

/// So a domain that is not granted its core's timer does not get it.
fn a_quantum_of_zero_is_the_shortest_that_the_timer_has(rig: Rig) -> Outcome {
    let shortest = match rig.ticks_quickly() {
        true => Duration::from_micros(10),
        false => rig.quantum(),
    };
    let config = rig.config()?.quantum(Duration::ZERO);
    uicom_task::run(rig.pd, config, || {
        relay(rig.pd, 3, 5)?;
        expect_turns_of(rig, shortest)
    })?
}

fn with_safepoints_a_task_runs_until_the_next(rig: Rig) -> Outcome {
    let config = rig.config()?.preemption(Preemption::Safepoints);
    let ran = AtomicBool::new(false);
    uicom_task::run(rig.pd, config, || {
        scope(|scope| {
            // Twice, since the spawn is itself a safepoint.
            scope.spawn(|| {
                for _ in 0..2 {
                    ran.store(true, Relaxed);
                    uicom_task::yield_now();
                }
            })?;
            ran.store(false, Relaxed);
            spin_for(rig.pd, 10 * rig.quantum());
            assert!(!ran.load(Relaxed));
            spin_until(rig.pd, || {
                safepoint();
                ran.load(Relaxed)
            });
            Ok(())
        })?
    })?
}

fn guards_put_preemption_off_until_the_last_is_dropped(rig: Rig) -> Outcome {
    rig.run(FixedPriority, || {
        let (outer, inner) = (no_preemption(), no_preemption());
        let urgent = Builder::new().priority(200).spawn(|| ())?;
        let equal = spawn(|| ())?;
        spin_for(rig.pd, 5 * rig.quantum());
        drop(outer);
        safepoint();
        assert!(!urgent.is_finished() && !equal.is_finished());
        drop(inner);
        assert!(urgent.is_finished());
        Ok(())
    })
}

fn a_guard_stays_with_its_task_while_that_waits(rig: Rig) -> Outcome {
    rig.run(RoundRobin, || {
        let guard = no_preemption();
        relay(rig.pd, 2, 3)?;
        let other = spawn(|| ())?;
        spin_for(rig.pd, 5 * rig.quantum());
        assert!(!other.is_finished());
        drop(guard);
        Ok(())
    })
}

fn a_task_woken_in_a_critical_section_runs_at_its_end(rig: Rig) -> Outcome {
    rig.run(FixedPriority, || {
        let urgent = Builder::new().priority(200).spawn(park)?;
        Shared::new(()).lock(|()| {
            urgent.task().unpark();
            assert!(!urgent.is_finished());
        });
        // A user interrupt takes a moment to arrive.
        spin_for(rig.pd, Duration::from_micros(2));
        assert!(urgent.is_finished());
        Ok(())
    })
}

/// A rival keeps the timer ticking. The core's own holds other interrupts back meanwhile.
fn a_task_woken_in_a_critical_section_waits_for_no_tick(rig: Rig) -> Outcome {
    rig.run(FixedPriority, || {
        let over = AtomicBool::new(false);
        scope(|scope| {
            scope.spawn(|| spin_until(rig.pd, || over.load(Relaxed)))?;
            for _ in 0..4 {
                let urgent = Builder::new().priority(200).spawn(park)?;
                uicom_task::yield_now();
                Shared::new(()).lock(|()| urgent.task().unpark());
                spin_for(rig.pd, Duration::from_micros(2));
                assert!(urgent.is_finished());
            }
            over.store(true, Relaxed);
            Ok(())
        })?
    })
}

/// Has three tasks repeat `work` until they have taken so many turns.
fn contend<S: Default>(rig: Rig, turns: u32, work: impl Fn(usize, &mut S) + Sync) -> Outcome {
    let (last, taken) = (AtomicUsize::new(0), AtomicU32::new(0));
    rig.run(RoundRobin, || {
        scope(|scope| {
            for task in 1..=3 {
                let (last, taken, work) = (&last, &taken, &work);
                scope.spawn(move || {
                    let mut state = S::default();
                    spin_until(rig.pd, || {
                        work(task, &mut state);
                        let is_new_turn = last.swap(task, Relaxed) != task;
                        taken.fetch_add(is_new_turn.into(), Relaxed) >= turns
                    });
                })?;
            }
            Ok(())
        })?
    })
}

fn the_heap_stays_whole(rig: Rig) -> Outcome {
    let turns = if rig.timer_core { 600 } else { 60 };
    contend(rig, turns, |task, blocks: &mut VecDeque<Box<[u8]>>| {
        let size = blocks
            .back()
            .map_or(1, |last| (last.len() * 7 + task) % 61 + 1);
        blocks.push_back(alloc::vec![task as u8; size].into());
        if blocks.len() > 16 {
            let oldest = blocks.pop_front().expect("there are some");
            assert!(oldest.iter().all(|&byte| byte == task as u8));
        }
    })
}

fn one_timer_core_serves_two_domains(rig: Rig) -> Outcome {
    let mut peer = rig.peer("peer", role::SECOND_CLIENT)?;
    rig.run(RoundRobin, || {
        loop {
            relay(rig.pd, 2, 5)?;
            match peer.try_recv() {
                Err(uicom::Error::Empty) => {}
                turns => break assert_eq!(turns, Ok(40)),
            }
        }
        Ok(())
    })
}

fn the_root_stands_in_for_a_timer_core_that_has_gone(rig: Rig) -> Outcome {
    // It can go only once.
    if rig.timer_core == rig.pd.has_uintr() {
        let config = Config::new().timer_core(rig.pd.connect("mortal-ticks")?);
        uicom_task::run(rig.pd, config, || relay(rig.pd, 2, 3))??;
    }
    Ok(())
}

/// Its code would run inside the scheduler, where it could spawn onto a stack that is still in use.
fn a_timer_core_on_another_platform_is_refused(rig: Rig) -> Outcome {
    struct Other;

    impl Platform for Other {
        fn ring(&self, _: Link, _: Ring) {}
    }

    if rig.timer_core {
        let real = rig.pd.connect("ticks")?;
        let geometry = real.geometry();
        let shared = (0..geometry.shared_size() / 8).map(|_| AtomicU64::new(0));
        let private = alloc::vec![0; geometry.private_size() / 8];
        let memory = Memory::new(Box::leak(shared.collect()), private.leak());
        let mut parts = Parts::new(&Other, Role::Client, geometry, memory);
        parts.link = real.link();
        parts.incoming = uicom::platform::Delivery::Auto;
        let config = Config::new().timer_core(Connection::new(parts));
        let refused = uicom::Error::Unsupported(Feature::Doorbell);
        assert_eq!(uicom_task::run(rig.pd, config, || {}), Err(refused.into()));
    }
    Ok(())
}
