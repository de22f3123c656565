//! The ways to call.

use alloc::vec::Vec;
use core::cell::{Cell, RefCell};
use core::pin::pin;

use futures_util::future::{join, join_all, poll_fn};
use futures_util::stream::{FuturesUnordered, StreamExt};
use uicom::{Error, Select};

use super::{BRIEFLY, Outcome, PATIENTLY, Rig, cause};
use crate::lab::Notes;

pub fn blocking_calls_get_their_own_results(rig: Rig) -> Outcome {
    let mut lab = rig.lab();
    for number in 0..100 {
        assert_eq!(lab.add(number, 1000)?, number + 1000);
    }
    assert_eq!(lab.add_until(1, 1, PATIENTLY)?, 2);
    Ok(())
}

pub fn a_late_reply_is_never_taken_for_a_later_call(rig: Rig) -> Outcome {
    let mut lab = rig.lab();
    // The server is sure to be too slow, since it has no time at all.
    let first = lab.stamp()?;
    let stalled = lab.start_stall(BRIEFLY)?;
    let mut stamps = Vec::new();
    for _ in 0..3 {
        match lab.stamp_until(core::time::Duration::ZERO) {
            Ok(stamp) => stamps.push(Some(stamp)),
            Err(failed) if failed.may_have_run() => stamps.push(None),
            Err(failed) => assert_eq!(failed.error(), Error::TimedOut),
        }
    }
    stamps.push(Some(lab.stamp()?));
    for (stamp, expected) in stamps.into_iter().zip(first + 1..) {
        assert_eq!(stamp.unwrap_or(expected), expected);
    }
    stalled.wait(&mut lab)
}

pub fn calls_that_time_out_leave_nothing_on_the_server(rig: Rig) -> Outcome {
    let mut lab = rig.lab();
    for token in 0..=lab.geometry().depth() as u32 {
        let start = rig.pd.now();
        let limit = BRIEFLY / 10;
        assert_eq!(cause(lab.park_until(token, limit)), (Error::TimedOut, true));
        assert!(rig.pd.now() - start >= limit);
        assert_eq!(lab.wanted()?, 0);
    }
    let pending = lab.start_park(1)?;
    assert_eq!(
        cause(pending.wait_until(&mut lab, BRIEFLY)).0,
        Error::TimedOut
    );
    assert_eq!(lab.wanted()?, 0);
    let late = rig
        .pd
        .block_on(rig.pd.timeout(BRIEFLY, lab.park_async(2)))
        .unwrap();
    assert_eq!(late, Err(Error::TimedOut));
    assert_eq!(lab.wanted()?, 0);
    Ok(())
}

pub fn started_calls_are_collected_in_any_order(rig: Rig) -> Outcome {
    let mut lab = rig.lab();
    let depth = lab.geometry().depth() as u64;
    for _ in 0..3 {
        let started = (0..depth).map(|number| lab.start_add(number, 0));
        let started = started.collect::<Result<Vec<_>, _>>()?;
        assert_eq!(cause(lab.start_add(0, 0)), (Error::Full, false));
        assert_eq!(lab.add(20, 22)?, 42);
        for (number, pending) in started.into_iter().enumerate().rev() {
            assert!(pending.is_ready(&lab));
            assert_eq!(pending.wait(&mut lab)?, number as u64);
        }
    }
    Ok(())
}

pub fn dropped_calls_give_their_places_back(rig: Rig) -> Outcome {
    let mut lab = rig.lab();
    for number in 0..=lab.geometry().depth() as u64 {
        drop((lab.start_add(0, 0)?, lab.start_park(0)?));
        assert_eq!(lab.add(number, 0)?, number);
    }
    assert_eq!(lab.wanted()?, 0);
    Ok(())
}

pub fn select_says_which_call_is_done(rig: Rig) -> Outcome {
    let mut lab = rig.lab();
    let (slow, quick) = (lab.start_park(1)?, lab.start_add(1, 2)?);
    let found = Select::new().ready(&mut [&mut slow.source(&lab), &mut quick.source(&lab)]);
    assert_eq!(found, Ok(1));
    assert_eq!(quick.wait(&mut lab)?, 3);
    Ok(())
}

pub fn one_way_calls_arrive_once_each_in_order(rig: Rig) -> Outcome {
    let mut lab = rig.lab();
    lab.take_notes()?;
    for number in 0..100 {
        lab.note(number)?;
    }
    for number in 100..200 {
        rig.pd.block_on(lab.note_async(number)).unwrap()?;
    }
    let (count, out_of_order) = (200, 0);
    assert_eq!(
        lab.take_notes()?,
        Notes {
            count,
            out_of_order
        }
    );
    Ok(())
}

pub fn more_futures_than_places_share_a_client(rig: Rig) -> Outcome {
    let lab = &rig.lab();
    let count = 2 * lab.geometry().depth() as u64 + 3;
    let call = |number| async move { (number, lab.add_async(number, 5).await) };
    let calls: FuturesUnordered<_> = (0..count).map(call).collect();
    let results: Vec<_> = rig.pd.block_on(calls.collect()).unwrap();
    assert_eq!(results.len() as u64, count);
    for (number, result) in results {
        assert_eq!(result?, number + 5);
    }
    Ok(())
}

pub fn no_future_keeps_a_client_to_itself(rig: Rig) -> Outcome {
    const ROUNDS: usize = 12;
    let lab = rig.lab();
    let tasks = 3 * lab.geometry().depth().min(4);
    let (lab, done) = (&lab, &RefCell::new(alloc::vec![0; tasks]));
    let task = |index| async move {
        while !done.borrow().contains(&ROUNDS) {
            lab.add_async(1, 1).await.unwrap();
            done.borrow_mut()[index] += 1;
        }
    };
    rig.pd.block_on(join_all((0..tasks).map(task))).unwrap();
    // One that was starved would have had only the call that it was waiting to make.
    assert!(done.borrow().iter().all(|&calls| calls > 2), "{done:?}");
    Ok(())
}

pub fn a_future_that_is_set_aside_holds_up_no_later_call(rig: Rig) -> Outcome {
    let mut lab = rig.lab();
    let parked = (0..lab.geometry().depth()).map(|_| lab.start_park(0));
    let parked = parked.collect::<Result<Vec<_>, _>>()?;
    lab.wanted()?;
    let mut first = pin!(lab.add_async(1, 0));
    let waited = rig.pd.block_on(rig.pd.timeout(BRIEFLY, first.as_mut()));
    assert_eq!(waited, Ok(Err(Error::TimedOut)));
    drop(parked);
    let second = rig.pd.timeout(PATIENTLY, lab.add_async(2, 0));
    assert_eq!(rig.pd.block_on(second), Ok(Ok(Ok(2))));
    assert_eq!(rig.pd.block_on(first), Ok(Ok(1)));
    Ok(())
}

pub fn futures_that_lack_a_place_sleep_until_one_is_dropped(rig: Rig) -> Outcome {
    let mut lab = rig.lab();
    let parked = (0..lab.geometry().depth()).map(|_| lab.start_park(0));
    let mut parked = parked.collect::<Result<Vec<_>, _>>()?;
    lab.wanted()?;
    let (lab, polls) = (&lab, &Cell::new(0));
    let counted = |number| async move {
        let mut call = pin!(lab.add_async(number, 0));
        let poll = poll_fn(|context| {
            polls.update(|polls| polls + 1);
            call.as_mut().poll(context)
        });
        poll.await.unwrap()
    };
    let calls: FuturesUnordered<_> = (0..3).map(counted).collect();
    let free_one = async {
        let _ = (rig.pd.timeout(BRIEFLY, core::future::pending::<()>())).await;
        assert!(polls.get() < 20, "polled {} times", polls.get());
        drop(parked.pop());
    };
    let (results, ()) = rig
        .pd
        .block_on(join(calls.collect::<Vec<_>>(), free_one))
        .unwrap();
    assert_eq!(results, [0, 1, 2]);
    Ok(())
}
