//! What a handler may do, and how long it lives.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::hint::{black_box, spin_loop};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use behaviour::{CALLS, Chore, DAWDLE, free_resources, pass, role};
use uicom::Error::{OutOfResources, Unsupported, WaitInHandler};
use uicom::{Feature, Progress};
use uicom_pd::{Pd, Shared};

use crate::{Outcome, peer};

behaviour::tests! {
    a_busy_thread_answers_every_call if PREEMPTS,
    a_sleeping_thread_answers_its_own_core,
    a_notification_runs_a_handler,
    notifications_go_on_arriving_wherever_two_more_catch_the_first if OWN_KERNEL,
    an_owned_handler_outlives_its_handle,
    removing_a_handler_gives_back_it_and_its_memory,
    a_scoped_handler_stops_with_its_scope,
    a_wait_looks_again_after_a_handler_that_says_it_was_idle,
    a_lock_keeps_handlers_out if PREEMPTS,
    the_main_thread_waits_for_a_handler_that_is_held_up if OWN_KERNEL,
    a_handler_may_log_and_allocate if PREEMPTS,
    a_handler_cannot_wait,
    a_critical_section_cannot_wait,
    two_handlers_both_run,
    a_seventeenth_handler_is_refused,
    a_handler_needs_a_doorbell,
}

fn a_busy_thread_answers_every_call(pd: Pd) -> Outcome {
    let before = pd.counters();
    let mut answered = 0;
    let mut handler = peer(pd, "far", role::CALLER)?.on_call(|number| {
        answered += 1;
        2 * number
    });
    pd.with_handler(&mut handler, |handler| {
        while !handler.is_done() {
            spin_loop();
        }
    })?;
    drop(handler);
    assert_eq!(answered, CALLS);
    let counts = pd.counters() - before;
    let (used, unused) = match pd.has_uintr() {
        true => (
            counts.received.user_interrupts,
            counts.received.notifications,
        ),
        false => (
            counts.received.notifications,
            counts.received.user_interrupts,
        ),
    };
    // A call that comes while the handler still runs needs no doorbell of its own.
    assert!(used > CALLS / 32, "{counts:?}");
    assert_eq!((unused, counts.sleeps), (0, 0));
    Ok(())
}

fn answer_asleep(pd: Pd, service: &str) -> Outcome {
    let mut answered = 0;
    let mut handler = peer(pd, service, role::CALLER)?.on_call(|number| {
        answered += 1;
        2 * number
    });
    pd.with_handler(&mut handler, |handler| handler.join())??;
    drop(handler);
    assert_eq!(answered, CALLS);
    Ok(())
}

fn a_sleeping_thread_answers_its_own_core(pd: Pd) -> Outcome {
    answer_asleep(pd, "under-subject")
}

fn a_notification_runs_a_handler(pd: Pd) -> Outcome {
    let before = pd.counters();
    answer_asleep(pd, "far-notification")?;
    let received = (pd.counters() - before).received;
    assert!(received.notifications > CALLS / 32, "{received:?}");
    assert_eq!(received.user_interrupts, 0);
    Ok(())
}

/// The second thread pauses while the main one is behind, and must always be let go again.
fn notifications_go_on_arriving_wherever_two_more_catch_the_first(pd: Pd) -> Outcome {
    let mut peer = peer(pd, "far-notification", role::VOLLEYS)?;
    let runs = AtomicU64::new(0);
    // Unlike `on_signal`, it looks only once, and so leaves later signals to later interrupts.
    let mut handler = Chore(pd, || {
        runs.fetch_add(1, Relaxed);
        pass(DAWDLE);
        let open = peer.poll().and_then(|_| peer.check());
        open.map_or(Progress::Done, |()| Progress::Idle)
    });
    // The peer's leaving comes as a Notification, but so would the end of a sleep.
    let patience = Duration::from_secs(if pd.has_uintr() { 5 } else { 60 });
    let (mut limit, mut seen) = (pd.now() + patience, 0);
    Ok(pd.with_handler(&mut handler, |handler| {
        while !handler.is_done() {
            if pd.now() >= limit {
                // On a busy host all the volleys may take longer.
                let before = core::mem::replace(&mut seen, runs.load(Relaxed));
                assert!(seen > before, "the domain has gone deaf");
                limit = pd.now() + patience;
            }
            spin_loop();
        }
    })?)
}

fn an_owned_handler_outlives_its_handle(pd: Pd) -> Outcome {
    static ANSWERED: AtomicU64 = AtomicU64::new(0);
    let handler = pd.install(peer(pd, "far", role::CALLER)?.on_call(|number| {
        ANSWERED.fetch_add(1, Relaxed);
        2 * number
    }))?;
    // The handle moves, and the handler must not.
    let handler = black_box(Box::new(handler));
    pd.wait_for(|| ANSWERED.load(Relaxed) == CALLS)?;
    drop(handler.remove());
    Ok(())
}

fn removing_a_handler_gives_back_it_and_its_memory(pd: Pd) -> Outcome {
    let cycle = || -> Outcome {
        let (ballast, mut runs) = ([7_u8; 5000], 0);
        let handler = pd.install(Chore(pd, move || {
            runs += black_box(&ballast)[4999];
            if runs > 70 {
                Progress::Done
            } else {
                Progress::More
            }
        }))?;
        handler.join()?;
        assert_eq!((handler.remove().1)(), Progress::Done);
        Ok(())
    };
    cycle()?;
    // A peer that answers has closed the connections of earlier tests.
    let mut peers = Vec::new();
    for service in ["far", "under-subject", "under-far"] {
        peers.push_mut(peer(pd, service, role::COUNTER)?).call(0)?;
    }
    let before = free_resources();
    (0..20).try_for_each(|_| cycle())?;
    assert_eq!(free_resources(), before);
    Ok(())
}

fn a_scoped_handler_stops_with_its_scope(pd: Pd) -> Outcome {
    let runs = AtomicU64::new(0);
    let mut handler = peer(pd, "far-notification", role::STREAM)?.on_message(|_, _| {
        runs.fetch_add(1, Relaxed);
    });
    pd.with_handler(&mut handler, |_| pd.wait_for(|| runs.load(Relaxed) > 0))??;
    let at_end = runs.load(Relaxed);
    // Any other handler's turn would be its turn too.
    pd.with_handler(&mut Chore(pd, || Progress::Idle), |_| {
        (0..50).try_for_each(|step| {
            assert_eq!(handler.channel().recv()?, at_end + step);
            Ok::<_, uicom::Error>(())
        })
    })??;
    assert_eq!(runs.load(Relaxed), at_end);
    Ok(())
}

fn a_wait_looks_again_after_a_handler_that_says_it_was_idle(pd: Pd) -> Outcome {
    // Whether the wait has looked, and whether the handler has run since.
    let state = Shared::new((false, false));
    let mut handler = Chore(pd, || {
        state.lock(|(has_looked, has_run)| {
            *has_run = *has_looked;
            match has_run {
                true => Progress::Idle,
                false => Progress::More,
            }
        })
    });
    let has_finished = || {
        let (_, has_run) = state.lock(|state| core::mem::replace(state, (true, state.1)));
        // On Microkit this runs the handler, between the look and the sleep.
        (0..100).for_each(|_| state.lock(|_| ()));
        has_run
    };
    Ok(pd.with_handler(&mut handler, |_| pd.wait_for(has_finished))??)
}

/// Two numbers that differ only while someone holds the lock.
#[derive(Default)]
struct Pair(u64, u64);

impl Pair {
    fn advance(&mut self, meanwhile: impl FnOnce()) {
        assert_eq!(self.0, self.1, "a lock had two holders");
        black_box(&mut *self).0 += 1;
        meanwhile();
        black_box(self).1 += 1;
    }
}

fn a_lock_keeps_handlers_out(pd: Pd) -> Outcome {
    let (pair, runs) = (Shared::new(Pair::default()), AtomicU64::new(0));
    let mut handler = peer(pd, "far", role::STORM)?.on_signal(|_| {
        pair.lock(|pair| pair.advance(|| ()));
        runs.fetch_add(1, Relaxed);
    });
    Ok(pd.with_handler(&mut handler, |handler| {
        let dawdle = || {
            let before = runs.load(Relaxed);
            (0..300).for_each(|_| spin_loop());
            assert_eq!(runs.load(Relaxed), before);
        };
        while runs.load(Relaxed) < 100 {
            pair.lock(|pair| pair.advance(dawdle));
            handler.lock(|_| dawdle());
        }
    })?)
}

/// On the second thread, a handler that waits for the root lets the main thread run.
fn the_main_thread_waits_for_a_handler_that_is_held_up(pd: Pd) -> Outcome {
    let (pair, runs) = (Shared::new(Pair::default()), AtomicU64::new(0));
    let mut handler = peer(pd, "far", role::STORM)?.on_signal(|_| {
        pair.lock(|pair| pair.advance(|| assert!(free_resources().is_some())));
        runs.fetch_add(1, Relaxed);
    });
    Ok(pd.with_handler(&mut handler, |_| {
        while runs.load(Relaxed) < 50 {
            pair.lock(|pair| pair.advance(|| ()));
            spin_loop();
        }
    })?)
}

fn a_handler_may_log_and_allocate(pd: Pd) -> Outcome {
    /// Allocates a block, and checks and frees an old one.
    fn churn(blocks: &mut VecDeque<Vec<u64>>, mark: u64) {
        blocks.push_back(vec![mark; 1 + mark as usize % 23]);
        if let Some(old) = (blocks.len() > 9).then(|| blocks.pop_front()).flatten() {
            assert_eq!(old.len(), 1 + old[0] as usize % 23);
            assert!(old.iter().all(|&word| word == old[0]));
        }
    }

    let runs = AtomicU64::new(0);
    let mut blocks = VecDeque::new();
    let mut handler = peer(pd, "far", role::STORM)?.on_signal(|_| {
        let run = runs.fetch_add(1, Relaxed);
        churn(&mut blocks, run);
        if run.is_multiple_of(100) {
            let line = format!("the handler logs and allocates, in run {run}");
            log::info!("{line}");
        }
    });
    Ok(pd.with_handler(&mut handler, |_| {
        let mut blocks = VecDeque::new();
        for mark in (1 << 32..).take_while(|_| runs.load(Relaxed) < 500) {
            churn(&mut blocks, mark);
            spin_loop();
        }
    })?)
}

fn every_wait_is_refused(pd: Pd, silent: &mut behaviour::Numbers) {
    assert_eq!(silent.recv(), Err(WaitInHandler));
    assert_eq!(silent.call(0).map_err(|e| e.error()), Err(WaitInHandler));
    assert_eq!(pd.sleep(Duration::from_secs(1000)), Err(WaitInHandler));
    assert_eq!(pd.wait_for(|| false), Err(WaitInHandler));
    assert_eq!(pd.block_on(silent.recv_async()), Err(WaitInHandler));
    let nested = pd.with_handler(&mut Chore(pd, || Progress::Idle), |_| ());
    assert_eq!(nested.map_err(|e| e.error()), Err(WaitInHandler));
}

fn a_handler_cannot_wait(pd: Pd) -> Outcome {
    let mut silent = peer(pd, "far", role::SILENT)?;
    let mut handler = Chore(pd, || {
        every_wait_is_refused(pd, &mut silent);
        Progress::Done
    });
    Ok(pd.with_handler(&mut handler, |handler| handler.join())??)
}

fn a_critical_section_cannot_wait(pd: Pd) -> Outcome {
    let silent = Shared::new(peer(pd, "far", role::SILENT)?);
    silent.lock(|silent| every_wait_is_refused(pd, silent));
    Ok(())
}

fn two_handlers_both_run(pd: Pd) -> Outcome {
    let answered = AtomicU64::new(0);
    let double = |number: u64| {
        answered.fetch_add(1, Relaxed);
        2 * number
    };
    let mut far = peer(pd, "far", role::CALLER)?.on_call(double);
    let mut near = peer(pd, "under-subject", role::CALLER)?.on_call(double);
    pd.with_handler(&mut far, |far| {
        pd.with_handler(&mut near, |near| near.join().and(far.join()))
    })???;
    assert_eq!(answered.load(Relaxed), 2 * CALLS);
    Ok(())
}

fn a_seventeenth_handler_is_refused(pd: Pd) -> Outcome {
    let install = |_| pd.install(Chore(pd, || Progress::Idle));
    let installed = (0..16).map(install).collect::<Result<Vec<_>, _>>()?;
    assert_eq!(install(16).unwrap_err().error(), OutOfResources);
    for handler in installed {
        handler.remove();
    }
    install(0)?.remove();
    Ok(())
}

fn a_handler_needs_a_doorbell(pd: Pd) -> Outcome {
    let handler = peer(pd, "far-polled", role::SILENT)?.on_signal(|_| ());
    let refused = pd.install(handler).unwrap_err();
    assert_eq!(refused.error(), Unsupported(Feature::Doorbell));
    Ok(())
}
