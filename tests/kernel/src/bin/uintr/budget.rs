//! Budgets of processor time. Threads measure what they get by the time-stamp counter.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use base_kernel::{at, init_thread};
use fastrand::Rng;
use kernel_tests::signal_wait::Pair;
use kernel_tests::time::{SETTLE, eventually, now, pass};
use kernel_tests::{Lab, Mailbox, Outcome, Place, Thread, vector};
use sel4_abi::Error::{DeleteFirst, IllegalOperation, NotEnoughMemory, RangeError};
use sel4_abi::{CapRights, Fault, ObjectBlueprint, cap};
use uintr_caps::{Delivery, Error};

use crate::delivery::{fire_timer, next_fault};

/// Neither is a whole number of ticks.
const BUDGET: u64 = 30_000;
const PERIOD: u64 = 130_000;
/// The kernel's shortest run, of 10 µs.
const OVERSHOOT: u64 = 500;
const HERE: Place = Place::core(1);

const PERIODS: u64 = 10;
const BUCKETS_IN_PERIOD: usize = 26;
const BUCKET: u64 = PERIOD / BUCKETS_IN_PERIOD as u64;
static BUCKETS: [AtomicU64; PERIODS as usize * BUCKETS_IN_PERIOD] =
    [const { AtomicU64::new(0) }; _];

/// Records when threads run, for [`PERIODS`] from its start.
#[derive(Clone, Copy)]
struct Meter {
    start: u64,
}

impl Meter {
    fn start() -> Self {
        BUCKETS.iter().for_each(|bucket| bucket.store(0, Relaxed));
        Self { start: now() }
    }

    /// Spins until the thread has had the core for so long.
    fn work(self, mut steps: u64) {
        let mut last = now();
        while steps > 0 {
            let turn = now() - last;
            last += turn;
            // In a longer one, something else ran.
            if turn < 60 {
                steps = steps.saturating_sub(turn);
                let bucket = BUCKETS.get(((last - self.start) / BUCKET) as usize);
                bucket.map(|bucket| bucket.fetch_add(turn, Relaxed));
            }
        }
    }

    fn hog(self) {
        self.work(u64::MAX);
    }

    fn is_running(self) -> bool {
        now() < self.start + PERIODS * PERIOD
    }

    /// Waits for the end. No window of a period may hold more than `budget`, and on average each
    /// must hold `percent` of it.
    #[track_caller]
    fn expect(self, budget: u64, percent: u64) {
        while self.is_running() {}
        let sum = |buckets: &[AtomicU64]| buckets.iter().map(|b| b.load(Relaxed)).sum::<u64>();
        let most = BUCKETS.windows(BUCKETS_IN_PERIOD).map(sum).max();
        assert!(most <= Some(budget + OVERSHOOT), "{most:?} in one period");
        let mean = sum(&BUCKETS) / PERIODS;
        assert!(mean * 100 >= budget * percent, "only {mean} a period");
    }
}

fn spin() {
    loop {
        core::hint::spin_loop();
    }
}

fn limited(lab: &mut Lab, place: Place, budget: u64) -> Result<Thread, Error> {
    let thread = lab.thread(place)?;
    thread.tcb.tcb_set_budget(budget, PERIOD, false)?;
    Ok(thread)
}

fn sharing(lab: &mut Lab, owner: Thread) -> Result<Thread, Error> {
    let thread = lab.thread(HERE)?;
    thread.tcb.tcb_share_budget(owner.tcb)?;
    Ok(thread)
}

/// Gives a thread that never runs. Its budget has just run out, and is held for most of a period.
fn exhausted(lab: &mut Lab) -> Result<Thread, Error> {
    let owner = limited(lab, HERE, BUDGET)?;
    let hog = sharing(lab, owner)?.start(spin)?;
    await_overrun(owner);
    at(hog.tcb).delete()?;
    Ok(owner)
}

/// `owner` must not be running, since each reading would stall it.
fn await_overrun(owner: Thread) {
    let before = owner.tcb.tcb_read_overruns();
    assert!(eventually(|| {
        pass(1_000);
        owner.tcb.tcb_read_overruns() != before
    }));
}

pub(crate) fn a_hog_gets_its_budget_and_no_more(lab: &mut Lab) -> Outcome {
    let (hog, meter) = (limited(lab, HERE, BUDGET)?, Meter::start());
    hog.start(move || meter.hog())?;
    meter.expect(BUDGET, 95);
    assert_eq!(hog.tcb.tcb_read_overruns()?, PERIODS);
    Ok(())
}

pub(crate) fn a_lower_thread_gets_what_two_hogs_leave(lab: &mut Lab) -> Outcome {
    let (first, second) = (limited(lab, HERE.above(), BUDGET)?, lab.thread(HERE)?);
    second.tcb.tcb_set_budget(BUDGET / 10, PERIOD / 5, false)?;
    let (lowest, meter) = (lab.thread(HERE.below())?, Meter::start());
    first.start(spin)?;
    second.start(spin)?;
    lowest.start(move || meter.hog())?;
    meter.expect(PERIOD - BUDGET - 3 * BUDGET / 10, 88);
    Ok(())
}

pub(crate) fn threads_that_share_a_budget_get_it_once(lab: &mut Lab) -> Outcome {
    let first = limited(lab, HERE, BUDGET)?;
    let (second, meter) = (sharing(lab, first)?, Meter::start());
    let turns = [lab.word(), lab.word()];
    for (thread, turns) in [first, second].into_iter().zip(turns) {
        thread.start(move || {
            loop {
                meter.work(7_000);
                turns.bump();
                sel4_abi::r#yield();
            }
        })?;
    }
    meter.expect(BUDGET, 85);
    assert!(turns.iter().all(|turns| turns.get() > 15));
    Ok(())
}

/// A budget that was refilled whole, once a period, would allow twice as much around the refill.
pub(crate) fn a_late_burst_does_not_join_the_next_budget(lab: &mut Lab) -> Outcome {
    let wake: cap::Notification = lab.make(ObjectBlueprint::NOTIFICATION);
    let (thread, meter) = (limited(lab, HERE, BUDGET)?, Meter::start());
    thread.start(move || {
        wake.wait();
        meter.hog();
    })?;
    pass(PERIOD - BUDGET);
    wake.signal();
    meter.expect(BUDGET, 85);
    Ok(())
}

pub(crate) fn no_timing_of_sleeps_gains_time(lab: &mut Lab) -> Outcome {
    for (seed, longest) in [(1, 1_000), (2, 10_000), (3, 2 * BUDGET)] {
        let wake: cap::Notification = lab.make(ObjectBlueprint::NOTIFICATION);
        let (thread, meter) = (limited(lab, HERE, BUDGET)?, Meter::start());
        let mut rng = Rng::with_seed(seed);
        let mut bursts = rng.fork();
        thread.start(move || {
            loop {
                meter.work(bursts.u64(..longest));
                wake.wait();
            }
        })?;
        while meter.is_running() {
            pass(rng.u64(..2 * longest));
            wake.signal();
        }
        // After each short burst, the kernel's work takes much of the budget.
        meter.expect(BUDGET, 20);
        at(thread.tcb).delete()?;
    }
    Ok(())
}

pub(crate) fn the_fast_path_gains_no_time(lab: &mut Lab) -> Outcome {
    for is_server_limited in [false, true] {
        let endpoint: cap::Endpoint = lab.make(ObjectBlueprint::ENDPOINT);
        let (mut client, mut server) = (limited(lab, HERE, BUDGET)?, lab.thread(HERE)?);
        let (mut of_client, mut of_server) = (2_000, 0);
        if is_server_limited {
            (client, server, of_client, of_server) = (server, client, of_server, of_client);
        }
        let meter = Meter::start();
        server.start(move || {
            endpoint.recv();
            loop {
                meter.work(of_server);
                endpoint.reply_recv(0, &[]);
            }
        })?;
        client.start(move || {
            loop {
                meter.work(of_client);
                endpoint.call(0, &[]);
            }
        })?;
        meter.expect(BUDGET, 70);
        at(client.tcb).delete()?;
        at(server.tcb).delete()?;
    }
    Ok(())
}

pub(crate) fn signal_wait_gains_no_time(lab: &mut Lab) -> Outcome {
    let threads = [limited(lab, HERE, BUDGET)?, lab.thread(HERE)?];
    let meter = Meter::start();
    Pair::start(lab, threads, move |side| meter.work([2_000, 0][side]))?;
    meter.expect(BUDGET, 65);
    Ok(())
}

/// It is given the kernel's shortest run, which is more than its budget, and then pays for that.
pub(crate) fn a_tiny_budget_makes_progress_at_its_own_rate(lab: &mut Lab) -> Outcome {
    let (thread, meter) = (limited(lab, HERE, OVERSHOOT / 2)?, Meter::start());
    thread.start(move || meter.hog())?;
    meter.expect(OVERSHOOT / 2, 10);
    assert!(thread.tcb.tcb_read_overruns()? <= PERIODS / 2);
    Ok(())
}

/// It runs more often in a period than the kernel has refills, and uses about a quarter of the core.
pub(crate) fn a_thread_within_its_budget_is_never_held(lab: &mut Lab) -> Outcome {
    const GAP: u64 = 20_000;
    const PERIOD: u64 = 80 * GAP;
    let wake: cap::Notification = lab.make(ObjectBlueprint::NOTIFICATION);
    let (thread, rounds) = (lab.thread(HERE)?, lab.word());
    thread
        .tcb
        .tcb_set_budget(PERIOD * 32 / 100, PERIOD, false)?;
    thread.start(move || {
        loop {
            wake.wait();
            pass(GAP / 5);
            rounds.bump();
        }
    })?;
    for _ in 0..200 {
        wake.signal();
        pass(GAP);
    }
    assert_eq!((rounds.get(), thread.tcb.tcb_read_overruns()?), (200, 0));
    Ok(())
}

pub(crate) fn a_user_interrupt_waits_for_the_refill(lab: &mut Lab, mode: Delivery) -> Outcome {
    let sender = lab.sender()?;
    for work in [Mailbox::spin, Mailbox::sleep] {
        let mailbox = lab.mailbox(HERE, mode)?;
        let target = sender.request(mailbox.notif, vector(5))?;
        let owner = limited(lab, HERE, BUDGET)?;
        mailbox.thread.tcb.tcb_share_budget(owner.tcb)?;
        let hog = sharing(lab, owner)?;
        mailbox.start(work)?;
        hog.start(spin)?;
        await_overrun(owner);
        at(hog.tcb).delete()?;
        target.send();
        mailbox.inbox.expect_nothing();
        mailbox.inbox.expect(1 << 5);
        at(mailbox.thread.tcb).delete()?;
    }
    Ok(())
}

pub(crate) fn no_user_interrupt_is_lost_as_a_budget_ends_or_returns(
    lab: &mut Lab,
    mode: Delivery,
) -> Outcome {
    let (sender, mut rng) = (lab.sender()?, Rng::with_seed(1));
    let rounds = if lab.long { 5_000 } else { 150 };
    for work in [Mailbox::spin, Mailbox::sleep] {
        let mailbox = lab.mailbox(HERE, mode)?;
        let (target, tcb) = (
            sender.request(mailbox.notif, vector(5))?,
            mailbox.thread.tcb,
        );
        mailbox.start(work)?;
        // Hardly more than one interrupt takes.
        tcb.tcb_set_budget(700, 4_000, false)?;
        for _ in 0..rounds {
            pass(rng.u64(..4_000));
            target.send();
            mailbox.inbox.expect(1 << 5);
        }
        assert!(tcb.tcb_read_overruns()? > rounds / 4);
        at(tcb).delete()?;
    }
    Ok(())
}

pub(crate) fn a_signal_and_a_device_interrupt_wait_for_the_refill(lab: &mut Lab) -> Outcome {
    fire_timer()?;
    pass(SETTLE);
    let (timer, seen) = (lab.timer_irq()?, lab.word());
    let wake: cap::Notification = lab.make(ObjectBlueprint::NOTIFICATION);
    let [of_peer, of_device]: [cap::Notification; 2] = [lab.slot(), lab.slot()];
    at(of_peer).mint(at(wake), CapRights::WRITE, 1)?;
    at(of_device).mint(at(wake), CapRights::WRITE, 2)?;
    timer.irq_handler_set_notification(of_device)?;
    timer.irq_handler_ack()?;

    let owner = limited(lab, HERE, BUDGET)?;
    sharing(lab, owner)?.start(move || {
        loop {
            seen.atomic().fetch_or(wake.wait(), Relaxed);
        }
    })?;
    pass(SETTLE);
    sharing(lab, owner)?.start(spin)?;
    await_overrun(owner);
    // The first finds the thread waiting, and the second finds it woken but held.
    of_peer.signal();
    fire_timer()?;
    pass(2 * SETTLE);
    assert_eq!(seen.get(), 0);
    assert!(eventually(|| seen.get() == 0b11));
    Ok(())
}

/// The kernel then charges a stretch that began before the refill, after it has paid the debt.
pub(crate) fn a_thread_may_wake_just_as_its_budget_returns(lab: &mut Lab) -> Outcome {
    const PERIOD: u64 = 10_000;
    let wake: cap::Notification = lab.make(ObjectBlueprint::NOTIFICATION);
    let (owner, woken) = (lab.thread(HERE)?.tcb, lab.word());
    let sleeper = lab.thread(HERE.above())?.start(move || {
        loop {
            wake.wait();
            woken.bump();
        }
    })?;
    let hog = lab.thread(HERE)?.start(spin)?;
    pass(SETTLE);
    for (round, delay) in (1..).zip((PERIOD - 1_500..PERIOD + 500).step_by(50)) {
        owner.tcb_set_budget(PERIOD / 4, PERIOD, false)?;
        sleeper.tcb.tcb_share_budget(owner)?;
        hog.tcb.tcb_share_budget(owner)?;
        pass(delay);
        wake.signal();
        pass(2 * PERIOD);
        assert_eq!(woken.get(), round);
        assert!(owner.tcb_read_overruns()? >= 3);
        owner.tcb_clear_budget()?;
    }
    Ok(())
}

pub(crate) fn a_new_thread_does_not_refill_a_budget(lab: &mut Lab) -> Outcome {
    let (thread, began) = (lab.thread(HERE)?, lab.word());
    let owner = exhausted(lab)?;
    let held_at = now();
    thread.tcb.tcb_share_budget(owner.tcb)?;
    thread.start(move || began.set(now()))?;
    assert!(eventually(|| began.get() != 0));
    assert!(began.get() - held_at > PERIOD - BUDGET - SETTLE);
    Ok(())
}

pub(crate) fn a_held_thread_runs_once_its_budget_is_gone(lab: &mut Lab) -> Outcome {
    type Removal = fn(cap::Tcb, cap::Tcb) -> sel4_abi::Result<()>;
    let removals: [Removal; 3] = [
        |_, thread| thread.tcb_clear_budget(),
        |owner, _| owner.tcb_clear_budget(),
        |owner, _| at(owner).delete(),
    ];
    for remove in removals {
        let (owner, count) = (limited(lab, HERE, BUDGET)?, lab.word());
        let thread = sharing(lab, owner)?.start(move || {
            loop {
                count.bump();
            }
        })?;
        await_overrun(owner);
        remove(owner.tcb, thread.tcb)?;
        // Past the refill too, which must find nothing of the thread.
        for _ in 0..PERIOD / SETTLE {
            let before = count.get();
            pass(SETTLE);
            assert!(count.get() > before);
        }
        at(thread.tcb).delete()?;
    }
    Ok(())
}

pub(crate) fn a_thread_can_limit_and_free_itself(_: &mut Lab) -> Outcome {
    init_thread::TCB.tcb_set_budget(BUDGET, PERIOD, false)?;
    let began = now();
    Meter::start().work(2 * BUDGET + SETTLE);
    let (took, overruns) = (now() - began, init_thread::TCB.tcb_read_overruns());
    init_thread::TCB.tcb_clear_budget()?;
    assert!(took > 2 * PERIOD, "{took}");
    assert_eq!(overruns, Ok(2));

    let began = now();
    Meter::start().work(PERIOD);
    assert!(now() - began < PERIOD + SETTLE);
    Ok(())
}

pub(crate) fn an_overrun_can_be_a_fault(lab: &mut Lab) -> Outcome {
    let (thread, meter) = (lab.thread(HERE)?, Meter::start());
    thread.tcb.tcb_set_budget(BUDGET, PERIOD, true)?;
    thread.start(move || meter.hog())?;
    for _ in 0..3 {
        assert!(matches!(next_fault(lab), Fault::Overrun { .. }));
        // It goes on, but not before the refill.
        sel4_abi::reply(0, &[]);
    }
    assert!(matches!(next_fault(lab), Fault::Overrun { .. }));
    meter.expect(BUDGET, 30);
    assert_eq!(thread.tcb.tcb_read_overruns()?, 4);
    Ok(())
}

pub(crate) fn invocations_are_checked(lab: &mut Lab) -> Outcome {
    let (owner, other) = (lab.thread(HERE)?, lab.thread(Place::core(2))?.tcb);
    let tcb = owner.tcb;
    let bad = [(0, PERIOD), (PERIOD + 1, PERIOD), (1, 1_000), (1, u64::MAX)];
    for (budget, period) in bad {
        assert_eq!(tcb.tcb_set_budget(budget, period, false), Err(RangeError));
    }
    assert_eq!(tcb.tcb_read_overruns(), Err(IllegalOperation));
    assert_eq!(tcb.tcb_clear_budget(), Err(IllegalOperation));
    assert_eq!(tcb.tcb_share_budget(tcb), Err(IllegalOperation));

    tcb.tcb_set_budget(BUDGET, PERIOD, false)?;
    assert_eq!(tcb.tcb_set_budget(BUDGET, PERIOD, false), Err(DeleteFirst));
    assert_eq!(tcb.tcb_share_budget(tcb), Err(DeleteFirst));
    assert_eq!(tcb.tcb_set_affinity(2), Err(IllegalOperation));
    assert_eq!(other.tcb_share_budget(tcb), Err(IllegalOperation));

    other.tcb_set_affinity(1)?;
    for _ in 0..6 {
        sharing(lab, owner)?;
    }
    let last = sharing(lab, owner)?;
    assert_eq!(other.tcb_share_budget(tcb), Err(NotEnoughMemory));
    at(last.tcb).delete()?;
    Ok(other.tcb_share_budget(tcb)?)
}
