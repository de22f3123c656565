//! Counters show which doorbell rang, and how a thread waited.

use uicom::{Arm, Error, Feature, Source, Wait};

use crate::stage::{BRIEFLY, Doorbell, Numbers, RINGFUL, Rings, SLOTFUL, Stage};

cases! {
    Everywhere: the_named_doorbell_is_the_one_that_rings, the_named_wait_is_the_one_used;
    EachDoorbell:
        a_batch_rings_once,
        only_the_last_message_of_a_slot_rings_for_room,
        a_sleeper_is_rung_once_under_auto,
        signals_that_are_not_taken_stop_ringing,
        a_wait_that_cannot_work_is_refused;
}

/// `count` rings of `doorbell`, and none of any other.
fn only(stage: &Stage, doorbell: Doorbell, count: u64) -> Rings {
    match doorbell {
        Doorbell::Frame => [0; 3],
        Doorbell::Auto if stage.pd.has_uintr() && stage.pd.cpus() > 1 => [count, 0, 0],
        Doorbell::Uintr | Doorbell::OsseUintr => [count, 0, 0],
        Doorbell::Auto | Doorbell::Notification => [0, count, 0],
        Doorbell::Endpoint => [0, 0, count],
    }
}

fn less(later: Rings, earlier: Rings) -> Rings {
    [0, 1, 2].map(|kind| later[kind] - earlier[kind])
}

/// The doorbells that this party rings during `body`.
fn sent_by(stage: &Stage, body: impl FnOnce()) -> Rings {
    let before = stage.counts().sent;
    body();
    less(stage.counts().sent, before)
}

fn the_named_doorbell_is_the_one_that_rings(stage: &Stage) {
    const CALLS: u64 = 4;
    let mut channel = stage.channel::<u64, u64>();
    // A new end takes what is there without a doorbell, until it has found nothing.
    assert_eq!(channel.try_recv(), Err(Error::Empty));
    let (outgoing, incoming) = stage.doorbells();
    let before = stage.counts().received;
    // Meetings ring too, so there may be more.
    let has_received = |count| {
        let received = less(stage.counts().received, before);
        let least = only(stage, incoming, count);
        incoming == Doorbell::Auto || (0..3).all(|kind| received[kind] >= least[kind])
    };
    // A party that the host holds up may find a message before its doorbell, which could then
    // coalesce with the next. Nothing holds up the machine that has user interrupts.
    let once_rung = |number| {
        while !stage.pd.has_uintr() && !has_received(number + 1) {
            stage.nap();
        }
        number
    };
    stage.meet();
    let sent = sent_by(stage, || {
        for number in 0..CALLS {
            match stage.is_client() {
                true => assert_eq!(channel.call(number).map(once_rung), Ok(number)),
                false => channel.await_call(once_rung).unwrap(),
            }
        }
    });
    assert!(has_received(CALLS), "a message had no doorbell of its own");
    stage.meet();

    let spins = matches!(stage.setting.wait, Wait::Poll | Wait::Umwait | Wait::Yield);
    let expected = match outgoing {
        Doorbell::Auto if spins => 0,
        Doorbell::Auto => sent.iter().sum::<u64>().min(CALLS),
        _ => CALLS,
    };
    assert_eq!(sent, only(stage, outgoing, expected));
}

fn the_named_wait_is_the_one_used(stage: &Stage) {
    stage.play(
        |client| {
            let (wait, polled) = (stage.setting.wait, stage.doorbells().1 == Doorbell::Frame);
            let sleeps = wait == Wait::Block || (wait == Wait::Adaptive && !polled);
            let pauses = matches!(wait, Wait::Tpause | Wait::Umwait);
            let before = stage.counts();
            // A thread that is held up may find the deadline past before it has waited at all.
            let mut waits = 1;
            let (slept, paused) = loop {
                assert_eq!(client.recv_until(BRIEFLY * 2 * waits), Err(Error::TimedOut));
                let after = stage.counts();
                let seen = (after.sleeps > before.sleeps, after.pauses > before.pauses);
                waits += 1;
                if seen.0 == sleeps && (seen.1 || !pauses) || waits == 100 {
                    break seen;
                }
            };
            assert_eq!(slept, sleeps);
            assert!(paused == pauses || wait == Wait::Adaptive);
        },
        |_| {},
    );
}

fn a_batch_rings_once(stage: &Stage) {
    stage.play(
        |client| {
            stage.nap();
            let sent = sent_by(stage, || client.post_batch(0..RINGFUL).unwrap());
            let count = match stage.doorbells().0 {
                Doorbell::Auto => sent.iter().sum::<u64>().min(1),
                _ => 1,
            };
            assert_eq!(sent, only(stage, stage.doorbells().0, count));
        },
        |server| (0..RINGFUL).for_each(|number| assert_eq!(server.recv(), Ok(number))),
    );
}

fn only_the_last_message_of_a_slot_rings_for_room(stage: &Stage) {
    stage.play(
        |client| {
            client.post_batch(0..RINGFUL).unwrap();
            stage.nap();
            client.post(RINGFUL).unwrap();
        },
        |server| {
            assert_eq!(server.recv(), Ok(0));
            (0..3).for_each(|_| stage.nap());
            let sent = sent_by(stage, || {
                assert_eq!(server.recv_batch(2, drop), Ok(2));
                (3..SLOTFUL - 1).for_each(|number| assert_eq!(server.recv(), Ok(number)));
            });
            assert_eq!(sent, [0; 3]);
            (SLOTFUL - 1..=RINGFUL).for_each(|number| assert_eq!(server.recv(), Ok(number)));
        },
    );
}

/// The server asks for a ring, as it would before sleeping.
fn a_sleeper_is_rung_once_under_auto(stage: &Stage) {
    stage.play(
        |client| {
            let burst = |client: &mut Numbers| {
                sent_by(stage, || (0..5).for_each(|_| client.signal().unwrap()))
            };
            let outgoing = stage.doorbells().0;
            let rings = |auto| match outgoing {
                Doorbell::Auto => only(stage, outgoing, auto),
                named => only(stage, named, 5),
            };
            assert_eq!(burst(client), rings(0));
            stage.meet();
            stage.meet();
            assert_eq!(burst(client), rings(1));
            stage.meet();
        },
        |server| {
            stage.meet();
            server.wait().unwrap();
            server.arm(Arm::Once);
            stage.meet();
            // A wait that began in the midst of the burst would ask again.
            stage.meet();
            server.wait().unwrap();
        },
    );
}

fn signals_that_are_not_taken_stop_ringing(stage: &Stage) {
    stage.play(
        |client| {
            let expected = only(stage, stage.doorbells().0, 9);
            for _ in 0..2 {
                stage.meet();
                let sent = sent_by(stage, || (0..100).for_each(|_| client.signal().unwrap()));
                assert_eq!(sent, expected);
                stage.meet();
            }
        },
        |server| {
            server.arm(Arm::Always);
            for _ in 0..2 {
                stage.meet();
                stage.meet();
                server.wait().unwrap();
            }
        },
    );
}

fn a_wait_that_cannot_work_is_refused(stage: &Stage) {
    let connection = stage.connection();
    let block = match stage.doorbells().1 {
        Doorbell::Frame => Err(Error::Unsupported(Feature::Doorbell)),
        _ => Ok(()),
    };
    assert_eq!(connection.set_wait(Wait::Block).map(drop), block);
    // Both emulators have either both features or neither.
    let pause = match stage.pd.has_uintr() {
        true => Ok(()),
        false => Err(Error::Unsupported(Feature::Waitpkg)),
    };
    for wait in [Wait::Tpause, Wait::Umwait] {
        assert_eq!(connection.set_wait(wait).map(drop), pause);
    }
}
