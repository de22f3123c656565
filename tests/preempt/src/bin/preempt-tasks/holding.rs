//! Counting a task's time, and holding it back.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};
use core::time::Duration;

use preempt_tests::{Outcome, exact_now, role, spin_for, spin_until};
use uicom_task::Policy::{FixedPriority, RoundRobin};
use uicom_task::{Builder, cpu_time, current, park, park_until, scope, sleep};

use crate::Rig;

tests! {
    time_is_charged_to_the_task_that_runs,
    a_user_interrupt_is_charged_to_no_task,
    a_held_task_runs_only_once_it_is_released,
    a_task_is_held_when_it_has_used_its_time,
    a_cancelled_limit_does_nothing,
}

fn time_is_charged_to_the_task_that_runs(rig: Rig) -> Outcome {
    rig.run(RoundRobin, || {
        let (start, share) = (rig.pd.now(), 10 * rig.quantum());
        let compute = move || spin_until(rig.pd, || cpu_time() >= share);
        let handles = [uicom_task::spawn(compute)?, uicom_task::spawn(compute)?];
        let before = cpu_time();
        handles.into_iter().try_for_each(|handle| handle.join())?;
        assert!(rig.pd.now() - start >= 2 * share);
        sleep(share)?;
        assert!(!rig.is_exact() || cpu_time() - before < share / 4);
        Ok(())
    })
}

fn a_user_interrupt_is_charged_to_no_task(rig: Rig) -> Outcome {
    let (long, ran) = (Duration::from_millis(3), AtomicBool::new(false));
    let mut peer = rig.peer("peer", role::MARKSMAN)?;
    rig.run(RoundRobin, || {
        peer.post(exact_now(rig.pd) + 100_000)?;
        let mut handler = peer.on_signal(|_| {
            spin_for(rig.pd, long);
            ran.store(true, Relaxed);
        });
        rig.pd.with_handler(&mut handler, |_| {
            let (start, before) = (rig.pd.now(), cpu_time());
            spin_until(rig.pd, || ran.load(Relaxed));
            let (used, passed) = (cpu_time() - before, rig.pd.now() - start);
            assert!(!rig.pd.has_uintr() || used + long <= passed);
        })?;
        Ok(())
    })
}

fn a_held_task_runs_only_once_it_is_released(rig: Rig) -> Outcome {
    rig.run(FixedPriority, || {
        let unborn = Builder::new().priority(200).held().spawn(|| ())?;
        let waiting = Builder::new().priority(200).spawn(park)?;
        waiting.task().hold();
        waiting.task().unpark();
        sleep(3 * rig.quantum())?;
        assert!(!unborn.is_finished() && !waiting.is_finished() && waiting.task().is_held());
        unborn.task().release();
        waiting.task().release();
        assert!(unborn.is_finished() && waiting.is_finished());
        Ok(())
    })
}

fn a_task_is_held_when_it_has_used_its_time(rig: Rig) -> Outcome {
    let (over, progress) = (AtomicBool::new(false), AtomicU64::new(0));
    let allowance = rig.quantum() * 7 / 3;
    rig.run(FixedPriority, || {
        scope(|scope| {
            // It outranks its watcher, which so runs only when it is held.
            let greedy = Builder::new()
                .priority(200)
                .held()
                .spawn_scoped(scope, || {
                    spin_until(rig.pd, || {
                        progress.fetch_add(1, Relaxed) > 0 && over.load(Relaxed)
                    });
                })?;
            let task = greedy.task();
            for _ in 0..4 {
                let limit = task.cpu_time().expect("it has a handle") + allowance;
                task.hold_at(limit, current());
                task.release();
                park()?;
                let (used, reached) = (task.cpu_time().expect("as above"), progress.load(Relaxed));
                assert!(task.is_held() && used >= limit);
                assert!(
                    !rig.is_exact() || used - limit < rig.alarms_quantum() / 2,
                    "{:?}",
                    used - limit
                );
                sleep(rig.quantum())?;
                assert_eq!(
                    (task.cpu_time(), progress.load(Relaxed)),
                    (Some(used), reached)
                );
            }
            over.store(true, Relaxed);
            task.release();
            Ok(())
        })?
    })
}

fn a_cancelled_limit_does_nothing(rig: Rig) -> Outcome {
    rig.run(FixedPriority, || {
        let busy = move || spin_for(rig.pd, 4 * rig.quantum());
        let handle = Builder::new().priority(1).spawn(busy)?;
        handle.task().hold_at(rig.quantum(), current());
        handle.task().cancel_hold_at();
        handle.join()?;
        assert_eq!(park_until(Duration::ZERO), Err(uicom::Error::TimedOut));
        Ok(())
    })
}
