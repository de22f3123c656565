//! Every wait ends, none early, and waiting leaves the core to others.
//!
//! How late a wait ends is not tested: without the protection at stake, each of these never would.

use core::hint::{black_box, spin_loop};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use behaviour::{Chore, RUNG, role};
use uicom::Error::TimedOut;
use uicom::{Handler, Progress, Wait};
use uicom_pd::Pd;

use crate::{Outcome, peer};

behaviour::tests! {
    no_sleep_ends_early,
    every_kind_of_wait_times_out,
    a_near_deadline_overrides_a_far_alarm,
    a_far_deadline_outlasts_a_near_alarm,
    a_deadline_expires_under_a_handler_that_never_finishes,
    a_deadline_expires_under_a_stream_of_messages,
    a_deadline_expires_under_a_gale_of_signals,
    a_deadline_expires_under_a_channel_that_always_rings,
    a_loop_of_waits_on_a_channel_ends_at_its_deadline,
    handlers_rest_within_a_message_of_their_limit if OWN_KERNEL,
    a_stream_and_a_ringing_channel_together_take_one_stretch if OWN_KERNEL,
    a_handler_with_long_messages_does_not_starve_another,
    an_idle_system_is_idle,
    the_default_wait_does_not_spin_on_a_core_that_another_needs if HAS_PRIORITIES,
}

const SHORT: Duration = Duration::from_millis(5);
const NEVER: Duration = Duration::from_secs(100_000);

fn no_sleep_ends_early(pd: Pd) -> Outcome {
    for micros in [0, 1, 30, 700, 9000, 70_000] {
        let (start, duration) = (pd.now(), Duration::from_micros(micros));
        pd.sleep(duration)?;
        assert!(pd.now() - start >= duration);
    }
    Ok(())
}

fn every_kind_of_wait_times_out(pd: Pd) -> Outcome {
    use Wait::{Adaptive, Block, Poll, Tpause, Umwait, Yield};
    let mut silent = peer(pd, "far", role::SILENT)?;
    for wait in [Adaptive, Poll, Tpause, Umwait, Yield, Block] {
        let pauses = matches!(wait, Tpause | Umwait);
        if pauses && !pd.has_waitpkg() {
            assert!(silent.set_wait(wait).is_err());
            continue;
        }
        silent.set_wait(wait)?;
        let (before, end) = (pd.counters(), pd.now() + 4 * SHORT);
        assert_eq!(silent.recv_until(end), Err(TimedOut));
        assert!(pd.now() >= end);
        let counts = pd.counters() - before;
        assert!(
            counts.sleeps == 0 || matches!(wait, Adaptive | Block),
            "{wait:?}"
        );
        assert!(counts.pauses == 0 || pauses || wait == Adaptive, "{wait:?}");
        assert!(counts.pauses > 0 || !pauses, "{wait:?}");
    }
    Ok(())
}

fn a_near_deadline_overrides_a_far_alarm(pd: Pd) -> Outcome {
    pd.sleep(4 * SHORT)?;
    peer(pd, "far", role::CLOCK)?.call_until(2000, NEVER)?;
    Ok(pd.sleep(SHORT)?)
}

fn a_far_deadline_outlasts_a_near_alarm(pd: Pd) -> Outcome {
    let mut clock = peer(pd, "far", role::CLOCK)?;
    // The answer usually comes first, and leaves the alarm set.
    let _ = clock.call_until(1000, 2 * SHORT);
    let end = pd.now() + 6 * SHORT;
    pd.sleep_until(end)?;
    assert!(pd.now() >= end);
    Ok(())
}

/// Times out three times, and sees the handler go on working after each.
fn time_out_beside(pd: Pd, mut handler: impl Handler + Send, runs: &AtomicU64) -> Outcome {
    let mut silent = peer(pd, "under-far", role::SILENT)?;
    pd.with_handler(&mut handler, |_| {
        for _ in 0..3 {
            let before = runs.load(Relaxed);
            pd.wait_for(|| runs.load(Relaxed) > before + 10)?;
            assert_eq!(silent.recv_until(SHORT), Err(TimedOut));
        }
        Ok(())
    })?
}

fn a_deadline_expires_under_a_handler_that_never_finishes(pd: Pd) -> Outcome {
    let runs = AtomicU64::new(0);
    let handler = Chore(pd, || {
        runs.fetch_add(1, Relaxed);
        spin_loop();
        Progress::More
    });
    time_out_beside(pd, handler, &runs)
}

fn a_deadline_expires_under_a_stream_of_messages(pd: Pd) -> Outcome {
    let runs = AtomicU64::new(0);
    let handler = peer(pd, "far", role::STREAM)?.on_message(|_, number| {
        assert_eq!(runs.fetch_add(1, Relaxed), number);
        // Slower than the sender, so that the ring is never empty.
        (0..50).for_each(|_| black_box(spin_loop)());
    });
    time_out_beside(pd, handler, &runs)
}

fn a_deadline_expires_under_a_gale_of_signals(pd: Pd) -> Outcome {
    let (runs, floods) = (AtomicU64::new(0), pd.counters().floods);
    let handler = peer(pd, "far", role::GALE)?.on_signal(|_| {
        runs.fetch_add(1, Relaxed);
    });
    time_out_beside(pd, handler, &runs)?;
    assert_eq!(pd.counters().floods, floods);
    Ok(())
}

fn a_deadline_expires_under_a_channel_that_always_rings(pd: Pd) -> Outcome {
    let _ringer = peer(pd, "far", role::RINGER)?;
    let runs = AtomicU64::new(0);
    let handler = RUNG.on_notified(|_| _ = runs.fetch_add(1, Relaxed))?;
    time_out_beside(pd, handler, &runs)?;
    // The same if nobody takes the notifications.
    pd.with_handler(&mut Chore(pd, || Progress::Idle), |_| pd.sleep(4 * SHORT))??;
    Ok(())
}

fn a_loop_of_waits_on_a_channel_ends_at_its_deadline(pd: Pd) -> Outcome {
    let _ringer = peer(pd, "far", role::RINGER)?;
    let end = pd.now() + SHORT;
    loop {
        pd.block_on(uicom::ready(&mut { RUNG }))?;
        if let Err(error) = RUNG.wait_until(end) {
            assert_eq!(error, TimedOut.into());
            break;
        }
    }
    while pd.wait_for_until(|| true, end).is_ok() {}
    Ok(())
}

fn spend(pd: Pd, time: Duration) {
    let end = pd.now() + time;
    while pd.now() < end {}
}

fn handlers_rest_within_a_message_of_their_limit(pd: Pd) -> Outcome {
    for (micros, most) in [(150, 27), (1500, 3), (6000, 1)] {
        let runs = AtomicU64::new(0);
        let mut handler = peer(pd, "far", role::STREAM)?.on_message(|_, _| {
            runs.fetch_add(1, Relaxed);
            spend(pd, Duration::from_micros(micros));
        });
        let longest = pd.with_handler(&mut handler, |_| {
            // The runtime's own start takes some turns of the main thread.
            let (mut seen, mut longest) = (runs.load(Relaxed), 0);
            let last = seen + 4 * most;
            while seen < last {
                let before = core::mem::replace(&mut seen, runs.load(Relaxed));
                longest = longest.max(seen - before);
            }
            longest
        })?;
        // Where time is the host's, a rest may pass while the emulator runs another core.
        assert!(
            longest <= most || pd.steps().is_none(),
            "{longest} of {micros} us in a row"
        );
    }
    Ok(())
}

/// Handlers take too little of the time for the clock to show, and notifications the rest.
fn a_stream_and_a_ringing_channel_together_take_one_stretch(pd: Pd) -> Outcome {
    let mut busy = peer(pd, "far", role::STREAM_AND_RINGER)?;
    busy.recv()?;
    let mut handler = busy.on_message(|_, _| spend(pd, Duration::from_micros(10)));
    let mut last = pd.now();
    let longest = pd.with_handler(&mut handler, |_| {
        let (end, mut longest) = (last + 8 * SHORT, Duration::ZERO);
        while last < end {
            let before = core::mem::replace(&mut last, pd.now());
            longest = longest.max(last - before);
        }
        longest
    })?;
    let is_bounded = longest < Duration::from_millis(7);
    assert!(
        is_bounded || pd.steps().is_none(),
        "held up for {longest:?}"
    );
    Ok(())
}

fn a_handler_with_long_messages_does_not_starve_another(pd: Pd) -> Outcome {
    let runs = [const { AtomicU64::new(0) }; 2];
    let [mut first, mut second] = runs.each_ref().map(|runs| {
        Chore(pd, move || {
            runs.fetch_add(1, Relaxed);
            spend(pd, SHORT);
            Progress::More
        })
    });
    let both_have_run = || runs.iter().all(|runs| runs.load(Relaxed) > 2);
    pd.with_handler(&mut first, |_| {
        pd.with_handler(&mut second, |_| pd.wait_for(both_have_run))
    })???;
    Ok(())
}

fn an_idle_system_is_idle(pd: Pd) -> Outcome {
    let mut far = peer(pd, "far", role::COUNTER)?;
    let mut witnesses = [
        peer(pd, "under-subject", role::CLOCK)?,
        peer(pd, "under-far", role::CLOCK)?,
    ];
    let far_before = far.call(0)?;
    let runs = AtomicU64::new(0);
    let mut handler = Chore(pd, || {
        runs.fetch_add(1, Relaxed);
        Progress::Idle
    });
    let before = pd.counters();
    pd.with_handler(&mut handler, |_| {
        // Each can answer only while the domain above it, waiting adaptively, leaves it the core.
        for witness in &mut witnesses {
            witness.call(40_000)?;
        }
        Ok::<_, uicom::Error>(())
    })??;
    // Waking every millisecond would make 80.
    let counts = pd.counters() - before;
    assert!(counts.sleeps + counts.pauses < 20, "{counts:?}");
    assert!(runs.load(Relaxed) < 20);
    assert!(far.call(0)? - far_before < 20);
    Ok(())
}

/// Each answer comes well within a spin, so a domain with a core of its own would never sleep.
fn the_default_wait_does_not_spin_on_a_core_that_another_needs(pd: Pd) -> Outcome {
    let mut far = peer(pd, "far", role::ECHO)?;
    far.call(0)?;
    let before = pd.counters();
    (0..100).try_for_each(|number| far.call(number).map(drop))?;
    let counts = pd.counters() - before;
    assert_eq!(counts.pauses, 0);
    assert!(counts.sleeps > 50 || pd.steps().is_none(), "{counts:?}");
    Ok(())
}
