//! The mutex.

use core::hint::black_box;
use core::time::Duration;

use preempt_tests::{Outcome, spin_for};
use uicom_pd::Shared;
use uicom_task::Policy::{EarliestDeadline, FixedPriority, RoundRobin};
use uicom_task::{Builder, Mutex, current, park, scope};

use crate::{Rig, Trace};

tests! {
    no_update_is_lost,
    the_best_waiter_is_next,
    an_owner_inherits_priority_along_a_chain,
    an_owner_inherits_a_deadline,
    a_lock_that_would_close_a_circle_fails,
    a_held_owner_runs_only_while_it_is_in_the_way,
    where_waiting_is_forbidden_it_is_an_error,
}

fn no_update_is_lost(rig: Rig) -> Outcome {
    let total = Mutex::new(0);
    let add = || {
        for round in 0..12 {
            let mut total = total.lock().expect("it may wait");
            let read = black_box(*total);
            spin_for(rig.pd, rig.quantum() * (round % 4) / 2);
            *total = read + 1;
        }
    };
    rig.run(RoundRobin, || {
        Ok(scope(|scope| {
            (0..3).try_for_each(|_| scope.spawn(add).map(drop))
        })??)
    })?;
    assert_eq!(total.into_inner(), 36);
    Ok(())
}

fn the_best_waiter_is_next(rig: Rig) -> Outcome {
    let trace = Mutex::new(Trace::default());
    rig.run(FixedPriority, || {
        scope(|scope| {
            let guard = trace.lock()?;
            for (name, priority) in [(b'c', 150), (b'a', 200), (b'd', 150), (b'b', 170)] {
                let note = {
                    let trace = &trace;
                    move || trace.lock().map(|trace| trace.note(name))
                };
                Builder::new()
                    .priority(priority)
                    .spawn_scoped(scope, note)?;
                // The owner now outranks the next, which could otherwise not begin to wait.
                // The lowest task runs only once it has.
                Builder::new().priority(0).spawn(|| ())?.join()?;
            }
            drop(guard);
            Ok(())
        })?
    })?;
    trace.into_inner().expect("abcd");
    Ok(())
}

fn a_lock_that_would_close_a_circle_fails(rig: Rig) -> Outcome {
    let locks = [(); 3].map(Mutex::new);
    rig.run(FixedPriority, || {
        scope(|scope| {
            let first = locks[0].lock()?;
            for (pair, priority) in locks.windows(2).zip([150, 200]) {
                let both = move || assert!(pair[1].lock().and_then(|_own| pair[0].lock()).is_ok());
                Builder::new()
                    .priority(priority)
                    .spawn_scoped(scope, both)?;
            }
            assert_eq!(locks[2].lock().err(), Some(uicom::Error::Deadlock));
            drop(first);
            Ok(())
        })?
    })
}

fn an_owner_inherits_priority_along_a_chain(rig: Rig) -> Outcome {
    let (near, far, trace) = (Mutex::new(()), Mutex::new(()), Trace::default());
    rig.run(FixedPriority, || {
        scope(|scope| {
            let at = |priority| Builder::new().priority(priority);
            let guard = far.lock()?;
            at(140).spawn_scoped(scope, || {
                let _both = (near.lock(), far.lock());
                trace.note(b'b');
            })?;
            at(200).spawn_scoped(scope, || near.lock().map(|_| trace.note(b'c')))?;
            at(170).spawn_scoped(scope, || trace.note(b'd'))?;
            trace.note(b'a');
            drop(guard);
            trace.note(b'e');
            Ok(())
        })?
    })?;
    trace.expect("abcde");
    Ok(())
}

fn an_owner_inherits_a_deadline(rig: Rig) -> Outcome {
    let (mutex, trace) = (Mutex::new(()), Trace::default());
    rig.run(EarliestDeadline, || {
        scope(|scope| {
            let by = |seconds| Builder::new().deadline(rig.pd.now() + Duration::from_secs(seconds));
            let guard = mutex.lock()?;
            by(10).spawn_scoped(scope, || mutex.lock().map(|_| trace.note(b'b')))?;
            by(100).spawn_scoped(scope, || trace.note(b'c'))?;
            trace.note(b'a');
            drop(guard);
            trace.note(b'd');
            Ok(())
        })?
    })?;
    trace.expect("abcd");
    Ok(())
}

fn a_held_owner_runs_only_while_it_is_in_the_way(rig: Rig) -> Outcome {
    let (mutex, trace) = (Mutex::new(()), Trace::default());
    rig.run(FixedPriority, || {
        scope(|scope| {
            let owner = Builder::new().priority(200).spawn_scoped(scope, || {
                let guard = mutex.lock();
                current().hold();
                trace.note(b'b');
                drop(guard);
                trace.note(b'd');
            })?;
            trace.note(b'a');
            drop(mutex.lock()?);
            trace.note(b'c');
            owner.task().release();
            Ok(())
        })?
    })?;
    trace.expect("abcd");
    Ok(())
}

fn where_waiting_is_forbidden_it_is_an_error(rig: Rig) -> Outcome {
    let mutex = Mutex::new(());
    let in_section = || Shared::new(()).lock(|()| mutex.lock().map(drop));
    rig.run(FixedPriority, || {
        scope(|scope| {
            let hold = || mutex.lock().and_then(|_guard| park());
            let owner = Builder::new().priority(200).spawn_scoped(scope, hold)?;
            assert!(mutex.try_lock().is_none());
            assert_eq!(in_section(), Err(uicom::Error::WaitInHandler));
            owner.task().unpark();
            Ok(in_section()?)
        })?
    })
}
