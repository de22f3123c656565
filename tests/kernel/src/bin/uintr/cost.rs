//! What the kernel does, by its own counters.

use kernel_tests::signal_wait::Pair;
use kernel_tests::time::{SETTLE, TICK, eventually, pass};
use kernel_tests::{Lab, Mailbox, Outcome, Place, Word, uintr, vector};
use sel4_abi::{ObjectBlueprint, cap, r#yield};
use uintr_caps::{Delivery, Error, EventCounts};

use crate::revocation::{expect_progress, flood};

/// Starts a thread that counts for as long as it gets the core.
fn busy(lab: &mut Lab, place: Place) -> Result<Word, Error> {
    let count = lab.word();
    lab.thread(place)?.start(move || {
        loop {
            count.bump()
        }
    })?;
    Ok(count)
}

fn events_on(core: usize, steps: u64) -> Result<EventCounts, Error> {
    let before = EventCounts::read(core)?;
    pass(steps);
    Ok(EventCounts::read(core)? - before)
}

pub(crate) fn other_threads_touch_no_msr(lab: &mut Lab) -> Outcome {
    // A receiver has used the core, and sleeps there.
    let mailbox = lab.mailbox(Place::core(1).above(), Delivery::Hardware)?;
    mailbox.start(Mailbox::sleep)?;
    assert!(EventCounts::read(1)?.msr_accesses > 0);

    let (calls, endpoint): (_, cap::Endpoint) = (lab.word(), lab.make(ObjectBlueprint::ENDPOINT));
    let turn: cap::Notification = lab.make(ObjectBlueprint::NOTIFICATION);
    let (server, client) = (lab.thread(Place::core(1))?, lab.thread(Place::core(1))?);
    let events = lab.events_during(|| {
        let serve = move || {
            endpoint.recv();
            loop {
                endpoint.reply_recv(0, &[]);
            }
        };
        // The fast paths, the slow path and the idle thread.
        let call = move || loop {
            endpoint.call(0, &[]);
            endpoint.call(0, &[0; 9]);
            r#yield();
            turn.wait();
            calls.bump();
        };
        server
            .start(serve)
            .and(client.start(call))
            .expect("threads start");
        while calls.get() < 100 {
            turn.signal();
            pass(5_000);
        }
    })?;
    assert!(
        events.kernel_entries > 600 && events.ticks > 0,
        "{events:?}"
    );
    assert_eq!(events.msr_accesses, 0);
    Ok(())
}

pub(crate) fn system_calls_and_ticks_touch_no_msr(lab: &mut Lab) -> Outcome {
    let mailbox = lab.mailbox(Place::core(1), Delivery::Hardware)?;
    lab.table()?.install_uitt(mailbox.thread.tcb)?.keep();
    mailbox.start(|me| {
        loop {
            me.wake.poll();
            r#yield();
        }
    })?;
    let events = events_on(1, 6 * TICK)?;
    assert!(
        events.kernel_entries > 100 && events.ticks >= 5,
        "{events:?}"
    );
    assert_eq!(events.msr_accesses, 0);
    Ok(())
}

fn entries_for_1000(lab: &mut Lab, mode: Delivery) -> Result<u64, Error> {
    let (mailbox, sender) = (lab.mailbox(Place::core(1), mode)?, lab.sender()?);
    let target = sender.request(mailbox.start(Mailbox::spin)?.notif, vector(1))?;
    let round = || {
        target.send();
        mailbox.inbox.expect(1 << 1);
    };
    // The receiver may still be starting.
    round();
    let before = EventCounts::read(1)?;
    (0..1_000).for_each(|_| round());
    Ok((EventCounts::read(1)? - before).kernel_entries)
}

pub(crate) fn hardware_delivery_enters_no_kernel(lab: &mut Lab) -> Outcome {
    assert_eq!(entries_for_1000(lab, Delivery::Hardware)?, 0);
    Ok(())
}

pub(crate) fn kernel_delivery_enters_once(lab: &mut Lab) -> Outcome {
    assert_eq!(entries_for_1000(lab, Delivery::Kernel)?, 1_000);
    Ok(())
}

pub(crate) fn a_sleeper_keeps_its_table_loaded(lab: &mut Lab) -> Outcome {
    let mailbox = lab.mailbox(Place::core(1), Delivery::Hardware)?;
    lab.table()?.install_uitt(mailbox.thread.tcb)?.keep();
    let sender = lab.sender()?;
    let target = sender.request(mailbox.start(Mailbox::sleep)?.notif, vector(1))?;
    let before = EventCounts::read(1)?;
    for _ in 0..10 {
        target.send();
        mailbox.inbox.expect(1 << 1);
        pass(SETTLE);
    }
    let events = EventCounts::read(1)? - before;
    assert_eq!((events.kernel_entries, events.msr_accesses), (20, 40));
    Ok(())
}

pub(crate) fn signal_wait_enters_once_for_each_turn(lab: &mut Lab) -> Outcome {
    let threads = [lab.thread(Place::core(1))?, lab.thread(Place::core(1))?];
    let pair = Pair::start(lab, threads, |_| {})?;
    let before = pair.turns.get();
    let events = events_on(1, 2 * TICK)?;
    let turns = pair.turns.get() - before;
    assert!(turns > 100 && events.kernel_entries <= turns + 1);
    assert_eq!((events.ipis, events.msr_accesses), (0, 0));
    Ok(())
}

pub(crate) fn counters_count(lab: &mut Lab) -> Outcome {
    let wake: cap::Notification = lab.make(ObjectBlueprint::NOTIFICATION);
    lab.thread(Place::core(1))?.start(move || {
        loop {
            wake.wait();
        }
    })?;
    pass(SETTLE);
    let before = EventCounts::read(0)?;
    for _ in 0..10 {
        wake.signal();
        pass(SETTLE);
    }
    let events = EventCounts::read(0)? - before;
    assert_eq!((events.kernel_entries, events.ipis), (10, 10));
    assert!((9..=11).contains(&events_on(0, 10 * TICK)?.ticks));
    assert_eq!(
        EventCounts::read(4),
        Err(Error::Kernel(sel4_abi::Error::RangeError))
    );
    Ok(())
}

pub(crate) fn a_tick_takes_the_lock_only_while_threads_share_a_priority(lab: &mut Lab) -> Outcome {
    let locked_ticks = || {
        let events = events_on(1, 4 * TICK)?;
        assert!(events.ticks >= 3, "{events:?}");
        Ok::<_, Error>(events.locked_ticks)
    };
    assert_eq!(locked_ticks()?, 0, "on an idle core");
    let first = busy(lab, Place::core(1))?;
    assert_eq!(locked_ticks()?, 0, "with one thread");
    busy(lab, Place::core(1).below())?;
    assert_eq!(locked_ticks()?, 0, "with a lower one waiting");

    // Core 1 is not told of this one, so only a tick can find it.
    let second = busy(lab, Place::core(1))?;
    assert!(locked_ticks()? >= 3);
    for count in [second, first, second] {
        let before = count.get();
        assert!(eventually(|| count.get() != before));
    }
    Ok(())
}

pub(crate) fn a_flood_at_a_receiver_that_is_not_running_is_bounded(
    lab: &mut Lab,
    mode: Delivery,
) -> Outcome {
    let here = Place::core(1);
    let other: cap::Notification = lab.make(ObjectBlueprint::NOTIFICATION);
    let endpoint: cap::Endpoint = lab.make(ObjectBlueprint::ENDPOINT);
    let never_started = lab.mailbox(here, mode)?;
    let waiting_elsewhere = lab.mailbox(here, mode)?.start(move |_| _ = other.wait())?;
    let calling = lab
        .mailbox(here, mode)?
        .start(move |_| _ = endpoint.call(0, &[]))?;
    let suspended = lab.mailbox(here, mode)?.start(Mailbox::spin)?;
    suspended.thread.tcb.tcb_suspend()?;
    let woken_but_outranked = lab.mailbox(here.below(), mode)?.start(Mailbox::sleep)?;
    let preempted = lab.mailbox(here.below(), mode)?.start(Mailbox::spin)?;
    let progress = busy(lab, here)?;

    let (table, nobody) = (lab.table()?, lab.notif()?);
    let entry = table.request_uitte(nobody, vector(1))?;
    let sends = flood(lab, 2, table, entry.index())?;
    let victims = [
        (never_started, 0),
        (calling, 0),
        (suspended, 0),
        (preempted, 0),
        (waiting_elsewhere, 1),
        (woken_but_outranked, 1),
    ];
    for (victim, entries) in victims {
        let (before, sent) = (EventCounts::read(1)?, sends.get());
        entry.replace(victim.notif, vector(1))?;
        pass(2 * TICK);
        assert!(sends.get() - sent > 10_000);
        assert_eq!((EventCounts::read(1)? - before).kernel_entries, entries);
        assert_eq!(victim.inbox.count(), 0);
        expect_progress(progress);
    }
    Ok(())
}

pub(crate) fn a_flood_at_a_masked_receiver_is_bounded(lab: &mut Lab, mode: Delivery) -> Outcome {
    let (progress, stop) = (lab.word(), lab.word());
    let mailbox = lab.mailbox(Place::core(1), mode)?.start(move |me| {
        uintr().masked(|| {
            while stop.get() == 0 {
                progress.bump();
            }
        });
        me.spin();
    })?;
    let (table, sender) = (lab.table()?, lab.sender()?);
    let entry = table.request_uitte(mailbox.notif, vector(1))?;
    flood(lab, 2, table, entry.index())?;
    let events = events_on(1, 5 * TICK)?;
    assert!(events.kernel_entries <= 2 + events.ticks, "{events:?}");
    expect_progress(progress);

    // Holding the flood off must not lose what is sent meanwhile.
    drop(entry);
    sender.request(mailbox.notif, vector(2))?.send();
    stop.set(1);
    mailbox.inbox.expect(0b110);
    Ok(())
}
