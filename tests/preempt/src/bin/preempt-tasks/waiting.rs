//! A task that waits lets the others run, and is woken.

use core::future::poll_fn;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};
use core::task::{Poll, Waker};
use core::time::Duration;

use preempt_tests::{Outcome, role, spin_until};
use uicom::{Error, Wait};
use uicom_pd::Shared;
use uicom_pd::microkit::{self, MessageInfo};
use uicom_task::Policy::{FixedPriority, RoundRobin};
use uicom_task::{Builder, Preemption, current, park, park_until, scope, sleep, sleep_until};

use crate::{Rig, Trace};

tests! {
    sleepers_wake_in_order_and_never_early,
    a_call_lets_a_lower_task_run_however_it_waits,
    a_task_that_polls_passes_safepoints,
    a_call_times_out_while_another_task_computes,
    an_unpark_is_kept_for_one_park,
    an_unpark_makes_any_wait_look_again,
    one_task_wakes_the_future_of_another,
    the_futures_of_several_tasks_keep_their_deadlines,
    a_domain_whose_tasks_all_wait_sleeps,
    the_event_loop_answers_calls_and_lets_others_run,
}

fn sleepers_wake_in_order_and_never_early(rig: Rig) -> Outcome {
    let trace = Trace::default();
    let step = Duration::from_millis(if rig.is_exact() { 1 } else { 100 });
    rig.run(FixedPriority, || {
        let (woken, start) = (AtomicU32::new(0), rig.pd.now() + 10 * step);
        scope(|scope| {
            // If the host stalls and several are due at once, their priorities give the order.
            let all_at_once = uicom_task::no_preemption();
            for (name, steps) in [(b'c', 2), (b'a', 0), (b'd', 3), (b'b', 1)] {
                let (trace, woken, end) = (&trace, &woken, start + steps * step);
                Builder::new()
                    .priority(200 - steps as u8)
                    .spawn_scoped(scope, move || {
                        sleep_until(end).expect("it may wait");
                        let now = rig.pd.now();
                        assert!(now >= end);
                        assert!(!rig.is_exact() || now - end < rig.alarms_quantum());
                        trace.note(name);
                        woken.fetch_add(1, Relaxed);
                    })?;
            }
            drop(all_at_once);
            spin_until(rig.pd, || woken.load(Relaxed) == 4);
            Ok(())
        })?
    })?;
    trace.expect("abcd");
    Ok(())
}

fn a_call_lets_a_lower_task_run_however_it_waits(rig: Rig) -> Outcome {
    let waits = [
        Wait::Adaptive,
        Wait::Block,
        Wait::Yield,
        Wait::Tpause,
        Wait::Umwait,
    ];
    let rung = waits.map(|wait| ("peer", wait));
    for (service, wait) in rung.into_iter().chain([("polled", Wait::Adaptive)]) {
        let mut peer = rig.peer(service, role::SLOW_ECHO)?;
        if peer.set_wait(wait).is_err() {
            continue;
        }
        let (answered, ran) = (AtomicBool::new(false), AtomicBool::new(false));
        rig.run(FixedPriority, || {
            // With nothing else to run, and then with a task that never gives way.
            assert_eq!(peer.call(1000)?, 1000);
            scope(|scope| {
                Builder::new().priority(1).spawn_scoped(scope, || {
                    ran.store(true, Relaxed);
                    spin_until(rig.pd, || answered.load(Relaxed));
                })?;
                while !ran.load(Relaxed) {
                    assert_eq!(peer.call(2000)?, 2000);
                }
                answered.store(true, Relaxed);
                Ok(())
            })?
        })?;
    }
    Ok(())
}

fn a_task_that_polls_passes_safepoints(rig: Rig) -> Outcome {
    let mut peer = rig.peer("peer", role::SLOW_ECHO)?;
    peer.set_wait(Wait::Poll)?;
    let config = rig.config()?.preemption(Preemption::Safepoints);
    uicom_task::run(rig.pd, config, || {
        let other = uicom_task::spawn(|| ())?;
        let (end, mut waits) = (rig.pd.now() + Duration::from_secs(2), 0);
        while !other.is_finished() {
            assert_eq!(peer.recv_until(rig.quantum()), Err(Error::TimedOut));
            // Time alone may all pass in one stall of the host's.
            waits += 1;
            assert!(rig.pd.now() < end || waits < 100);
        }
        Ok(())
    })?
}

fn a_call_times_out_while_another_task_computes(rig: Rig) -> Outcome {
    let mut peer = rig.peer("peer", role::SLOW_ECHO)?;
    let over = AtomicBool::new(false);
    rig.run(RoundRobin, || {
        scope(|scope| {
            scope.spawn(|| spin_until(rig.pd, || over.load(Relaxed)))?;
            assert_eq!(peer.recv_until(3 * rig.quantum()), Err(Error::TimedOut));
            over.store(true, Relaxed);
            Ok(())
        })?
    })
}

fn an_unpark_is_kept_for_one_park(rig: Rig) -> Outcome {
    // Its name is the same within a run and outside.
    let first = current();
    let check = || {
        first.unpark();
        first.unpark();
        sleep(rig.quantum())?;
        park()?;
        assert_eq!(park_until(rig.quantum()), Err(Error::TimedOut));
        Ok(())
    };
    rig.run(RoundRobin, check)?;
    check()
}

fn an_unpark_makes_any_wait_look_again(rig: Rig) -> Outcome {
    let (opened, looks) = (AtomicBool::new(false), AtomicU32::new(0));
    rig.run(FixedPriority, || {
        scope(|scope| {
            let waiter = Builder::new().priority(200).spawn_scoped(scope, || {
                rig.pd.wait_for(|| {
                    // Between a look and the wait that follows it.
                    if looks.fetch_add(1, Relaxed) == 0 {
                        current().unpark();
                    }
                    opened.load(Relaxed)
                })
            })?;
            assert!(looks.load(Relaxed) >= 2);
            opened.store(true, Relaxed);
            waiter.task().unpark();
            assert!(waiter.is_finished());
            Ok(())
        })?
    })
}

fn one_task_wakes_the_future_of_another(rig: Rig) -> Outcome {
    let (waker, opened) = (Shared::new(None::<Waker>), AtomicBool::new(false));
    let gate = poll_fn(|context| {
        waker.lock(|waker| *waker = Some(context.waker().clone()));
        match opened.load(Relaxed) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    });
    rig.run(FixedPriority, || {
        scope(|scope| {
            let waiter = Builder::new()
                .priority(200)
                .spawn_scoped(scope, || rig.pd.block_on(gate))?;
            opened.store(true, Relaxed);
            waker.lock(Option::take).expect("it has been polled").wake();
            assert!(waiter.is_finished());
            Ok(())
        })?
    })
}

fn the_futures_of_several_tasks_keep_their_deadlines(rig: Rig) -> Outcome {
    let slept = AtomicU32::new(0);
    rig.run(RoundRobin, || {
        scope(|scope| {
            for task in 1..=3 {
                let slept = &slept;
                scope.spawn(move || {
                    for round in 0..10 {
                        let nap = Duration::from_micros(130 * task + 17 * round);
                        rig.pd
                            .block_on(rig.pd.sleep_async(nap))
                            .expect("it may wait");
                        slept.fetch_add(1, Relaxed);
                    }
                })?;
            }
            Ok(())
        })?
    })?;
    assert_eq!(slept.into_inner(), 30);
    Ok(())
}

fn a_domain_whose_tasks_all_wait_sleeps(rig: Rig) -> Outcome {
    rig.run(RoundRobin, || {
        preempt_tests::relay(rig.pd, 2, 2)?;
        let before = rig.pd.counters();
        sleep(100 * rig.quantum())?;
        // Ticks would wake it a hundred times.
        let sleeps = (rig.pd.counters() - before).sleeps;
        // A stall of the host's may last the whole time.
        let least = u64::from(rig.is_exact());
        assert!((least..20).contains(&sleeps), "{sleeps}");
        Ok(())
    })
}

fn the_event_loop_answers_calls_and_lets_others_run(rig: Rig) -> Outcome {
    struct Once(bool);

    impl microkit::Handler for Once {
        type Error = uicom_pd::Error;

        fn protected(
            &mut self,
            _: microkit::Channel,
            call: &MessageInfo,
        ) -> Result<MessageInfo, Self::Error> {
            self.0 = true;
            Ok(MessageInfo::new(call.label() + 1, &[])?)
        }

        fn is_done(&self) -> bool {
            self.0
        }
    }

    let mut peer = rig.peer("peer", role::CALLER)?;
    rig.run(FixedPriority, || {
        // No call comes unless this runs.
        let lower = Builder::new().priority(1).spawn(move || peer.call(6))?;
        rig.pd.run(&mut Once(false))?;
        assert_eq!(lower.join()??, 7);
        Ok(())
    })
}
