//! Every wait ends at its deadline, and says what became of the message.

use core::time::Duration;

use uicom::{Error, Handler, Select, Source};

use crate::stage::{AGES, BRIEFLY, DEPTH, Numbers, RINGFUL, SLOTFUL, Stage};

cases! {
    Everywhere:
        every_wait_times_out_and_loses_nothing,
        a_late_answer_is_not_taken_for_the_next,
        a_deadline_passes_under_load;
    EachDoorbell:
        what_is_there_is_taken_whatever_the_deadline,
        abandoned_calls_do_not_jam_the_rings,
        endless_work_ends_at_its_deadline,
        a_loop_that_never_waits_ends_at_its_deadline,
        a_deadline_that_is_used_once_never_hides_a_message;
}

fn every_wait_times_out_and_loses_nothing(stage: &Stage) {
    // The first that finds no room, after one number in a slot of its own.
    const LAST: u64 = RINGFUL - SLOTFUL + 1;
    stage.play(
        |client| {
            stage.assert_times_out(|after| client.wait_until(after));
            stage.assert_times_out(|after| client.recv_until(stage.now() + after));
            stage.assert_times_out(|after| client.recv_batch_until(9, drop, after));
            stage.assert_times_out(|after| client.await_call_until(|_| 99, after));
            stage.assert_times_out(|after| {
                let failed = client.recv_send_until(99, after);
                failed.inspect_err(|failed| assert_eq!(failed.clone().into_message(), Some(99)))
            });
            stage.assert_times_out(|after| {
                let failed = client.send_until(0, after);
                failed.inspect_err(|failed| assert!(failed.may_have_arrived()))
            });
            let mut rest = 1..;
            stage.assert_times_out(|after| client.post_batch_until(&mut rest, after));
            assert_eq!(rest.next(), Some(LAST));
            for full in [
                |channel: &mut Numbers, after| channel.post_until(99, after),
                |channel: &mut Numbers, after| channel.send_until(99, after),
                |channel: &mut Numbers, after| channel.call_until(99, after).map(drop),
            ] {
                stage.assert_times_out(|after| {
                    let failed = full(client, after);
                    failed.inspect_err(|failed| assert_eq!(failed.clone().into_message(), Some(99)))
                });
            }
            stage.meet();
            client.post_until(LAST, AGES).unwrap();
        },
        |server| {
            stage.meet();
            (0..=LAST).for_each(|number| assert_eq!(server.recv_until(AGES), Ok(number)));
        },
    );
}

fn a_late_answer_is_not_taken_for_the_next(stage: &Stage) {
    stage.play(
        |client| {
            stage.assert_times_out(|after| {
                let failed = client.call_until(1, after);
                failed.inspect_err(|failed| assert!(failed.may_have_arrived()))
            });
            stage.meet();
            assert_eq!(client.call(2), Ok(20));
        },
        |server| {
            stage.meet();
            (0..2).for_each(|_| server.await_call(|number| 10 * number).unwrap());
        },
    );
}

/// The load is signals on the very connection, and messages on another.
fn a_deadline_passes_under_load(stage: &Stage) {
    let mut other = stage.channel::<u64, u64>();
    let mut channel = stage.channel::<u64, u64>();
    if stage.is_client() {
        channel.wait().unwrap();
        stage.assert_times_out(|after| channel.recv_until(after));
        channel.post(0).unwrap();
    } else {
        while channel.try_recv() == Err(Error::Empty) {
            (0..4).for_each(|_| channel.signal().unwrap());
            let _ = other.try_send(1);
            stage.pd.sleep(BRIEFLY / 8).unwrap();
        }
    }
    stage.meet();
}

fn what_is_there_is_taken_whatever_the_deadline(stage: &Stage) {
    stage.play(
        |client| {
            let past = stage.now();
            client.post_until(1, past).unwrap();
            client.post_batch_until([2], past).unwrap();
            client.signal().unwrap();
        },
        |server| {
            let past = stage.now();
            server.wait().unwrap();
            assert_eq!(server.recv_until(past), Ok(1));
            assert_eq!(server.recv_until(past), Ok(2));
            assert_eq!(server.recv_until(past), Err(Error::TimedOut));
        },
    );
}

/// The next call needs room in one ring, and its answer needs the room of late answers in the other.
fn abandoned_calls_do_not_jam_the_rings(stage: &Stage) {
    stage.play(
        |client| {
            for _ in 0..DEPTH {
                stage.assert_times_out(|after| client.call_until(1, after));
            }
            stage.meet();
            assert_eq!(client.call(2), Ok(20));
        },
        |server| {
            stage.meet();
            (0..=DEPTH).for_each(|_| server.await_call(|number| 10 * number).unwrap());
        },
    );
}

fn endless_work_ends_at_its_deadline(stage: &Stage) {
    let mut channel = stage.channel::<u64, u64>();
    if stage.is_client() {
        stage.assert_times_out(|after| channel.post_batch_until(0.., after));
        stage.meet();
        while channel.post(0).is_ok() {}
    } else {
        let mut handler = channel.on_message(|_, _| {});
        stage.assert_times_out(|after| handler.run_until(after));
        stage.meet();
        stage.assert_times_out(|after| handler.run_until(after));
    }
}

/// The parties go in step, so each operation finds what it needs and has no cause to read the clock.
fn a_loop_that_never_waits_ends_at_its_deadline(stage: &Stage) {
    const MOST: usize = 64;
    let mut channel = stage.channel::<u64, u64>();
    let past = stage.now();
    let mut results = heapless::Vec::<_, MOST>::new();
    for _ in 0..MOST as u64 / DEPTH {
        for _ in (0..DEPTH).filter(|_| stage.is_client()) {
            let posted = channel.post_until(1, past).map_err(Error::from);
            posted.inspect_err(|_| channel.post(1).unwrap()).ok();
            results.push(posted).unwrap();
        }
        stage.meet();
        for _ in (0..DEPTH).filter(|_| !stage.is_client()) {
            while !channel.is_ready() {
                stage.nap();
            }
            let received = channel.recv_until(past).map(drop);
            // An operation that is refused has taken nothing.
            received
                .inspect_err(|_| assert_eq!(channel.recv(), Ok(1)))
                .ok();
            results.push(received).unwrap();
        }
        stage.meet();
    }
    assert!(results.contains(&Err(Error::TimedOut)));
}

fn a_deadline_that_is_used_once_never_hides_a_message(stage: &Stage) {
    let distinct = |number| stage.now() - BRIEFLY + Duration::from_nanos(number);
    stage.play(
        |client| client.post_batch(0..3 * RINGFUL).unwrap(),
        |server| {
            for number in 0..3 * RINGFUL {
                Select::new().ready(&mut [server]).unwrap();
                assert_eq!(server.recv_until(distinct(number)), Ok(number));
            }
        },
    );
}
