//! Tests of SignalWait, which run on a release kernel and under the debug kernel's assertions.

use base_kernel::at;
use base_kernel::init_thread::{CNODE, VSPACE};
use sel4_abi::{CNodeCapData, Cap, CapRights, Fault, ObjectBlueprint, cap};
use uintr_caps::Error;

use crate::time::{SETTLE, eventually, pass};
use crate::{Lab, Outcome, Place, Runner, Thread, Word, run};

const HERE: Place = Place::core(1);
const BADGE: u64 = 1 << 63 | 1;

/// Runs them all.
pub fn tests(runner: &mut Runner) {
    use crate::signal_wait;
    run!(runner, signal_wait:
        threads_take_turns_wherever_they_are,
        a_bad_target_is_not_invoked,
        a_bad_source_faults_after_the_signal,
        addresses_are_resolved_through_guards_and_levels,
        a_signal_that_came_first_ends_the_wait,
        a_third_thread_ends_the_wait,
        a_ready_thread_of_higher_priority_goes_first,
        two_that_take_turns_share_the_core_with_a_third,
        other_waiters_keep_their_places,
        a_restart_does_not_signal_again,
        either_side_may_be_deleted_at_any_step,
    );
}

fn notification(lab: &mut Lab) -> cap::Notification {
    lab.make(ObjectBlueprint::NOTIFICATION)
}

fn badged(lab: &mut Lab, original: cap::Notification) -> Result<cap::Notification, Error> {
    let copy = lab.slot();
    at(copy).mint(at(original), CapRights::WRITE, BADGE)?;
    Ok(copy)
}

/// Starts a thread, and gives it time to block.
fn settled(
    lab: &mut Lab,
    place: Place,
    work: impl FnOnce() + Send + 'static,
) -> Result<Thread, Error> {
    let thread = lab.thread(place)?.start(work)?;
    pass(SETTLE);
    Ok(thread)
}

/// Starts a thread that counts its wake-ups.
fn waiter(lab: &mut Lab, place: Place, on: cap::Notification) -> Result<Word, Error> {
    let wakes = lab.word();
    settled(lab, place, move || {
        loop {
            on.wait();
            wakes.bump();
        }
    })?;
    Ok(wakes)
}

/// Two threads that wake each other for ever.
pub struct Pair {
    /// The one that signals first, and the other.
    pub threads: [Thread; 2],
    /// What each waits on.
    pub notifications: [cap::Notification; 2],
    /// How often either has been woken with the right badge.
    pub turns: Word,
}

impl Pair {
    /// Starts them. Each does `work` before it hands over.
    pub fn start(
        lab: &mut Lab,
        threads: [Thread; 2],
        work: impl Fn(usize) + Copy + Send + 'static,
    ) -> Result<Self, Error> {
        let (notifications, turns) = ([notification(lab), notification(lab)], lab.word());
        for side in [1, 0] {
            let (own, other) = (notifications[side], badged(lab, notifications[1 - side])?);
            threads[side].start(move || {
                if side == 1 {
                    own.wait();
                }
                loop {
                    work(side);
                    if own.signal_and_wait(other) == BADGE {
                        turns.bump();
                    }
                }
            })?;
            pass(SETTLE);
        }
        Ok(Self {
            threads,
            notifications,
            turns,
        })
    }

    fn at(lab: &mut Lab, places: [Place; 2]) -> Result<Self, Error> {
        let threads = [lab.thread(places[0])?, lab.thread(places[1])?];
        Self::start(lab, threads, |_| {})
    }

    #[track_caller]
    fn expect_turns(&self) {
        let before = self.turns.get();
        assert!(eventually(|| self.turns.get() > before + 10));
    }

    /// Deletes both threads.
    pub fn stop(self) -> Outcome {
        Ok((self.threads.iter()).try_for_each(|thread| at(thread.tcb).delete())?)
    }
}

fn threads_take_turns_wherever_they_are(lab: &mut Lab) -> Outcome {
    for other in [HERE, HERE.above(), HERE.below(), Place::core(2)] {
        let pair = Pair::at(lab, [HERE, other])?;
        pair.expect_turns();
        // Each must be found on its own core.
        for thread in pair.threads {
            thread.tcb.tcb_set_affinity(3)?;
            pair.expect_turns();
        }
        pair.stop()?;
    }
    Ok(())
}

fn a_bad_target_is_not_invoked(lab: &mut Lab) -> Outcome {
    let (target, source) = (notification(lab), notification(lab));
    let endpoint: cap::Endpoint = lab.make(ObjectBlueprint::ENDPOINT);
    let wakes = waiter(lab, HERE, target)?;
    settled(lab, HERE, move || {
        endpoint.recv();
        wakes.bump();
    })?;
    let revoked = badged(lab, target)?;
    at(target).revoke()?;
    let bad = [
        lab.copy(target, CapRights::READ)?,
        revoked,
        Cap::NULL,
        base_kernel::named(endpoint.bits()),
        base_kernel::named(target.bits() | 1 << 40),
        base_kernel::named(u64::MAX),
    ];
    let (source_badged, got) = (badged(lab, source)?, lab.word());
    for target in bad {
        got.set(0);
        settled(lab, HERE, move || got.set(source.signal_and_wait(target)))?;
        assert_eq!((got.get(), wakes.get(), lab.fault()), (0, 0, None));
        source_badged.signal();
        assert!(eventually(|| got.get() == BADGE));
    }
    Ok(())
}

fn a_bad_source_faults_after_the_signal(lab: &mut Lab) -> Outcome {
    let (target, source, bound) = (notification(lab), notification(lab), notification(lab));
    lab.thread(HERE)?.tcb.tcb_bind_notification(bound)?;
    let wakes = waiter(lab, HERE, target)?;
    let bad = [
        lab.copy(source, CapRights::WRITE)?,
        bound,
        Cap::NULL,
        base_kernel::named(lab.memory().bits()),
        base_kernel::named(u64::MAX),
    ];
    for (source, count) in bad.into_iter().zip(1..) {
        settled(lab, HERE, move || _ = source.signal_and_wait(target))?;
        let mut fault = None;
        eventually(|| {
            fault = lab.fault();
            fault.is_some()
        });
        assert!(matches!(fault, Some(Fault::Cap { cptr, .. }) if cptr == source.bits()));
        assert!(eventually(|| wakes.get() == count));
    }
    Ok(())
}

/// The other tests' addresses are plain indices, which the kernel treats apart.
fn addresses_are_resolved_through_guards_and_levels(lab: &mut Lab) -> Outcome {
    const GUARD: u64 = 5;
    const ROOT_BITS: u64 = 16;
    let (target, source) = (notification(lab), notification(lab));
    let (wakes, source_badged) = (waiter(lab, HERE, target)?, badged(lab, source)?);
    let guarded = |guard: u64, size: u64| guard << 8 | size << 2;
    let (flat, top): (cap::CNode, cap::CNode) = (lab.slot(), lab.make(ObjectBlueprint::cnode(1)));
    at(flat).mint(at(CNODE), CapRights::ALL, guarded(GUARD, 64 - ROOT_BITS))?;
    let second_level = top.absolute_cptr_from_bits_with_depth(1, 1);
    second_level.mint(at(CNODE), CapRights::ALL, guarded(0, 63 - ROOT_BITS))?;
    for ((root, prefix), count) in [(flat, GUARD << ROOT_BITS), (top, 1 << 63)]
        .into_iter()
        .zip(1..)
    {
        let (got, thread) = (lab.word(), lab.thread(HERE)?);
        let within = move |cap: cap::Notification| -> cap::Notification {
            base_kernel::named(prefix | cap.bits())
        };
        thread
            .tcb
            .tcb_set_space(0, root, CNodeCapData::KEEP, VSPACE)?;
        thread.start(move || {
            got.set(within(source).signal_and_wait(within(target)));
            // Without the prefix these name nothing, so the thread stops at a fault.
            source.signal_and_wait(target);
        })?;
        assert!(eventually(|| wakes.get() == count));
        source_badged.signal();
        assert!(eventually(|| got.get() == BADGE));
        pass(SETTLE);
        assert_eq!(wakes.get(), count);
        at(thread.tcb).delete()?;
    }
    Ok(())
}

fn a_signal_that_came_first_ends_the_wait(lab: &mut Lab) -> Outcome {
    let (target, source, got) = (notification(lab), notification(lab), lab.word());
    let (wakes, source_badged) = (waiter(lab, HERE, target)?, badged(lab, source)?);
    source_badged.signal();
    settled(lab, HERE, move || got.set(source.signal_and_wait(target)))?;
    assert!(eventually(|| (got.get(), wakes.get()) == (BADGE, 1)));

    // Its own signal comes first too.
    got.set(0);
    settled(lab, HERE, move || {
        got.set(source.signal_and_wait(source_badged));
    })?;
    assert!(eventually(|| got.get() == BADGE));
    Ok(())
}

/// This is what lets a call have a deadline.
fn a_third_thread_ends_the_wait(lab: &mut Lab) -> Outcome {
    let (target, source, got) = (notification(lab), notification(lab), lab.word());
    let wakes = waiter(lab, HERE, target)?;
    let thread = lab.thread(HERE)?;
    thread.tcb.tcb_bind_notification(source)?;
    thread.start(move || got.set(source.signal_and_wait(target)))?;
    assert!(eventually(|| wakes.get() == 1));
    assert_eq!(got.get(), 0);
    badged(lab, source)?.signal();
    assert!(eventually(|| got.get() == BADGE));
    Ok(())
}

fn a_ready_thread_of_higher_priority_goes_first(lab: &mut Lab) -> Outcome {
    let [target, source, between] = [(); 3].map(|()| notification(lab));
    let wakes = waiter(lab, HERE.below(), target)?;
    let seen = lab.word();
    settled(lab, HERE, move || {
        between.wait();
        seen.set(1 + wakes.get());
    })?;
    settled(lab, HERE.above(), move || {
        between.signal();
        source.signal_and_wait(target);
    })?;
    assert!(eventually(|| wakes.get() == 1 && seen.get() != 0));
    assert_eq!(seen.get(), 1, "the lower thread ran first");
    Ok(())
}

fn two_that_take_turns_share_the_core_with_a_third(lab: &mut Lab) -> Outcome {
    let (pair, count) = (Pair::at(lab, [HERE, HERE])?, lab.word());
    lab.thread(HERE)?.start(move || {
        loop {
            count.bump();
        }
    })?;
    assert!(eventually(|| count.get() > 0));
    pair.expect_turns();
    Ok(())
}

fn other_waiters_keep_their_places(lab: &mut Lab) -> Outcome {
    let (target, source, got) = (notification(lab), notification(lab), lab.word());
    let wakes = [waiter(lab, HERE, target)?, waiter(lab, HERE, target)?];
    settled(lab, HERE, move || _ = source.signal_and_wait(target))?;
    assert!(eventually(|| wakes.map(Word::get) == [1, 0]));
    target.signal();
    assert!(eventually(|| wakes.map(Word::get) == [1, 1]));

    // The thread above still waits on `source`, so this one is second.
    let (alone, source_badged) = (notification(lab), badged(lab, source)?);
    waiter(lab, HERE, alone)?;
    settled(lab, HERE, move || got.set(source.signal_and_wait(alone)))?;
    source_badged.signal();
    pass(SETTLE);
    assert_eq!(got.get(), 0);
    source_badged.signal();
    assert!(eventually(|| got.get() == BADGE));
    Ok(())
}

fn a_restart_does_not_signal_again(lab: &mut Lab) -> Outcome {
    for place in [HERE, Place::core(2)] {
        let (target, source, got) = (notification(lab), notification(lab), lab.word());
        let wakes = waiter(lab, place, target)?;
        let thread = settled(lab, HERE, move || got.set(source.signal_and_wait(target)))?;
        assert!(eventually(|| wakes.get() == 1));
        thread.tcb.tcb_suspend()?;
        thread.tcb.tcb_resume()?;
        pass(SETTLE);
        badged(lab, source)?.signal();
        assert!(eventually(|| got.get() == BADGE));
        assert_eq!(wakes.get(), 1);
    }
    Ok(())
}

fn either_side_may_be_deleted_at_any_step(lab: &mut Lab) -> Outcome {
    for round in 0..24 {
        let pair = Pair::at(lab, [HERE, HERE])?;
        let side = round % 2;
        pass(round as u64 * 23);
        // Suspending stalls the core wherever it is, and must lose no turn.
        pair.threads[side].tcb.tcb_suspend()?;
        pair.threads[side].tcb.tcb_resume()?;
        pair.expect_turns();
        at(pair.threads[side].tcb).delete()?;

        // The other is left waiting, and can still be woken.
        pass(SETTLE);
        let (turns, own) = (pair.turns.get(), pair.notifications[1 - side]);
        badged(lab, own)?.signal();
        assert!(eventually(|| pair.turns.get() == turns + 1));
        pass(SETTLE);
        at(own).revoke()?;
        at(own).delete()?;
        assert!(eventually(|| matches!(
            lab.fault(),
            Some(Fault::Cap { .. })
        )));
    }
    Ok(())
}
