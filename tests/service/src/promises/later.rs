//! Deferred replies and events.

use alloc::vec::Vec;

use uicom::Error;

use super::{BRIEFLY, Outcome, PATIENTLY, Rig, cause};

pub fn another_clients_call_can_give_the_reply(rig: Rig) -> Outcome {
    let (mut lab, mut other) = (rig.lab(), rig.lab());
    let (first, second) = (lab.start_park(1)?, lab.start_park(2)?);
    assert_eq!(lab.wanted()?, 2);
    assert!(!first.is_ready(&lab));
    other.release()?;
    assert_eq!((first.wait(&mut lab)?, second.wait(&mut lab)?), (1, 2));
    Ok(())
}

pub fn replies_and_events_from_outside_wake_an_idle_server(rig: Rig) -> Outcome {
    let (mut lab, mut side) = (rig.lab(), rig.side());
    let mut events = lab.watch()?;
    for number in 0..3 {
        let pending = lab.start_park(number)?;
        assert_eq!(lab.wanted()?, 2);
        rig.pd.sleep(BRIEFLY / 4).unwrap();
        side.release()?;
        assert_eq!(pending.wait(&mut lab)?, number);
        rig.pd.sleep(BRIEFLY / 4).unwrap();
        assert_eq!(side.emit(1)?, 1);
        assert_eq!(events.next(&lab)?, Some(number));
    }
    Ok(())
}

pub fn a_reply_that_is_dropped_fails_its_call(rig: Rig) -> Outcome {
    let mut lab = rig.lab();
    for _ in 0..=lab.geometry().depth() {
        assert_eq!(cause(lab.abandon()), (Error::Abandoned, true));
    }
    Ok(())
}

pub fn a_client_can_have_only_so_many_calls_deferred(rig: Rig) -> Outcome {
    let mut lab = rig.lab();
    let parked = (0..lab.geometry().depth() as u32).map(|token| lab.start_park(token));
    let parked = parked.collect::<Result<Vec<_>, _>>()?;
    assert_eq!(cause(lab.park(99)), (Error::OutOfResources, false));
    lab.release()?;
    for (pending, token) in parked.into_iter().zip(0..) {
        assert_eq!(pending.wait(&mut lab)?, token);
    }
    Ok(())
}

pub fn every_subscriber_gets_its_events_and_then_their_end(rig: Rig) -> Outcome {
    let (mut lab, mut other) = (rig.lab(), rig.lab());
    let mut events = lab.watch()?;
    let mut others = rig.pd.block_on(other.watch_async()).unwrap()?;
    lab.add(0, 0)?;
    assert_eq!(cause(events.try_next(&lab)).0, Error::Empty);
    assert_eq!(cause(events.next_until(&lab, BRIEFLY)).0, Error::TimedOut);
    assert_eq!(other.emit(2)?, 4);
    lab.end_events()?;
    for expected in [Some(0), Some(1), None, None] {
        assert_eq!(events.next(&lab)?, expected);
        assert_eq!(
            rig.pd.block_on(others.next_async(&other)).unwrap()?,
            expected
        );
    }
    Ok(())
}

pub fn unread_events_hold_up_no_call_and_are_not_lost(rig: Rig) -> Outcome {
    let mut lab = rig.lab();
    let (mut events, depth) = (lab.watch()?, lab.geometry().depth() as u32);
    let mut taken = 0;
    for _ in 0..100 {
        taken += lab.emit(depth)?;
    }
    // A reply table at each end.
    assert_eq!(taken, 2 * depth);
    lab.end_events()?;
    for number in 0..taken {
        assert_eq!(events.next(&lab)?, Some(number));
    }
    assert_eq!(events.next(&lab)?, None);
    Ok(())
}

pub fn a_dropped_subscription_ends_and_frees_its_room(rig: Rig) -> Outcome {
    let mut lab = rig.lab();
    let depth = lab.geometry().depth() as u32;
    for _ in 0..3 {
        let mut events = lab.watch()?;
        // The last round's events may still be on their way out.
        while lab.emit(depth)? == 0 {}
        assert_eq!(events.next(&lab)?, Some(0));
        lab.emit(depth)?;
        drop(events);
        assert_eq!(lab.wanted()?, 0);
    }
    Ok(())
}

pub fn unread_events_hold_up_no_other_subscription(rig: Rig) -> Outcome {
    let mut lab = rig.lab();
    let (mut unread, depth) = (lab.watch()?, lab.geometry().depth() as u32);
    let mut waiting = 0;
    while waiting < 2 * depth {
        waiting += lab.emit(depth)?;
    }
    // It comes when the first has every shared place, at both ends.
    let mut read = lab.watch()?;
    for number in 0..3 * depth {
        assert_eq!(lab.emit(1)?, 1);
        assert_eq!(read.next_until(&lab, PATIENTLY)?, Some(number));
    }
    lab.end_events()?;
    assert_eq!(read.next_until(&lab, PATIENTLY)?, None);
    for number in 0..waiting {
        assert_eq!(unread.next(&lab)?, Some(number));
    }
    assert_eq!(unread.next(&lab)?, None);
    Ok(())
}

pub fn what_either_end_keeps_of_a_connection_blocks_no_later_one(rig: Rig) -> Outcome {
    let mut side = rig.side();
    // More rounds than the runner may have connections.
    for _ in 0..90 {
        let mut lab = rig.lab();
        core::mem::forget((lab.watch()?, lab.start_park(0)?));
        assert_eq!(lab.wanted_until(PATIENTLY)?, 2);
        assert_eq!(side.forget()?, 2);
    }
    Ok(())
}
