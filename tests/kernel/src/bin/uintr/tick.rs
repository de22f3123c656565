//! A core's timer as a user interrupt.

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use base_kernel::init_thread::IRQ_CONTROL;
use base_kernel::{at, invoke};
use kernel_tests::time::{SETTLE, TICK, arrive_at, now, pass};
use kernel_tests::{Lab, Mailbox, Outcome, Place, Raw, Recorder, send, uintr, vector};
use sel4_abi::Error::{IllegalOperation, RangeError, TruncatedMessage};
use sel4_abi::numbers::extension::{GRANT_TIMER, SET_TICK};
use uintr_caps::{Delivery, EntryPoint, Error, EventCounts, Handler, TableIndex, Vector};

const CORE: u64 = 1;
const HERE: Place = Place::core(CORE);
const TICK_VECTOR: u8 = 1;
/// 10 µs.
const SHORTEST: u64 = 500;
const PERIOD: u64 = 2_000;

static TICKS: AtomicU64 = AtomicU64::new(0);
static POSTS: AtomicBool = AtomicBool::new(true);

/// Counts each tick and posts the next, through the first entry of its table. It records the rest.
struct Ticker;

impl Handler for Ticker {
    const SAVE_IPC_BUFFER: bool = false;

    fn interrupt(vector: Vector) {
        if vector.get() != TICK_VECTOR {
            return Recorder::interrupt(vector);
        }
        TICKS.fetch_add(1, SeqCst);
        if POSTS.load(SeqCst) {
            send(TableIndex::new(0).expect("a table has entries"));
        }
    }
}

/// A receiver that has the lab's first vector.
fn receiver(lab: &mut Lab) -> Result<Mailbox, Error> {
    POSTS.store(true, SeqCst);
    let (notif, table) = (lab.notif()?, lab.table()?);
    let mailbox = lab.mailbox_from(notif, EntryPoint::of::<Ticker>(), HERE, Delivery::Hardware)?;
    table.request_uitte(notif, vector(TICK_VECTOR))?.keep();
    table.install_uitt(mailbox.thread.tcb)?.keep();
    Ok(mailbox)
}

fn ticking(lab: &mut Lab, period: u64) -> Result<Mailbox, Error> {
    let mailbox = receiver(lab)?;
    IRQ_CONTROL.irq_control_grant_timer(0, CORE, TICK_VECTOR)?;
    mailbox.irq.irq_handler_set_tick(period)?;
    Ok(mailbox)
}

/// The receiver's ticks, and what the kernel does on its core, over two of the kernel's own ticks.
fn watch() -> Result<(u64, EventCounts), Error> {
    pass(SETTLE);
    let (ticks, events) = (TICKS.load(SeqCst), EventCounts::read(CORE as usize)?);
    pass(2 * TICK);
    let events = EventCounts::read(CORE as usize)? - events;
    Ok((TICKS.load(SeqCst) - ticks, events))
}

#[track_caller]
fn expect_ticks(period: u64) -> Outcome {
    let (ticks, events) = watch()?;
    let expected = 2 * TICK / period;
    assert!(ticks.abs_diff(expected) <= 1 + expected / 20, "{ticks}");
    assert_eq!((events.kernel_entries, events.ticks), (0, 0));
    Ok(())
}

#[track_caller]
fn expect_the_kernels_ticks() -> Outcome {
    let (ticks, events) = watch()?;
    assert_eq!((ticks, events.kernel_entries), (0, 0));
    assert!((1..=3).contains(&events.ticks), "{events:?}");
    Ok(())
}

pub(crate) fn invocations_are_checked(lab: &mut Lab) -> Outcome {
    let irq = receiver(lab)?.irq;
    let through_kernel = lab.mailbox(HERE, Delivery::Kernel)?.irq;
    let no_receiver = lab.irq()?;
    let grant = |vector, core, user| IRQ_CONTROL.irq_control_grant_timer(vector, core, user);
    for vector in [1, 2, 3] {
        assert_eq!(grant(vector, CORE, 1), Err(IllegalOperation));
    }
    for (vector, core, user) in [
        (108, CORE, 1),
        (u64::MAX, CORE, 1),
        (0, 4, 1),
        (0, CORE, 64),
    ] {
        assert_eq!(grant(vector, core, user), Err(RangeError));
    }
    let short = invoke(IRQ_CONTROL.bits(), GRANT_TIMER, &[0, CORE], &[]);
    assert_eq!(short.err(), Some(TruncatedMessage));
    for irq in [irq, through_kernel, no_receiver] {
        assert_eq!(irq.irq_handler_set_tick(PERIOD), Err(IllegalOperation));
    }

    grant(0, CORE, 1)?;
    for period in [1, SHORTEST / 4, 2 * TICK, u64::MAX] {
        assert_eq!(irq.irq_handler_set_tick(period), Err(RangeError));
    }
    let short = invoke(irq.bits(), SET_TICK, &[], &[]);
    assert_eq!(short.err(), Some(TruncatedMessage));
    Ok(())
}

pub(crate) fn ticks_enter_no_kernel_and_can_be_stopped(lab: &mut Lab) -> Outcome {
    let mailbox = ticking(lab, PERIOD)?.start(Mailbox::spin)?;
    expect_ticks(PERIOD)?;
    mailbox.irq.irq_handler_set_tick(SHORTEST)?;
    expect_ticks(SHORTEST)?;
    // A post after the ticks have stopped would be delivered at once, so the handler stops first.
    POSTS.store(false, SeqCst);
    pass(SETTLE);
    mailbox.irq.irq_handler_set_tick(0)?;
    expect_the_kernels_ticks()
}

pub(crate) fn the_kernel_can_stop_the_thread_and_gets_its_timer_back(lab: &mut Lab) -> Outcome {
    let tcb = ticking(lab, PERIOD)?.start(Mailbox::spin)?.thread.tcb;
    tcb.tcb_suspend()?;
    expect_the_kernels_ticks()?;
    tcb.tcb_resume()?;
    expect_ticks(PERIOD)?;
    at(tcb).delete()?;
    expect_the_kernels_ticks()
}

pub(crate) fn the_grant_is_for_one_core_and_one_vector(lab: &mut Lab) -> Outcome {
    let mailbox = ticking(lab, PERIOD)?;
    mailbox.thread.tcb.tcb_set_affinity(2)?;
    mailbox.start(Mailbox::spin)?;
    let before = EventCounts::read(2)?;
    expect_the_kernels_ticks()?;
    assert!((EventCounts::read(2)? - before).ticks > 0);

    mailbox.notif.cap().uintr_clear_vector()?;
    mailbox.notif.cap().uintr_set_vector(mailbox.irq, false)?;
    mailbox.thread.tcb.tcb_set_affinity(CORE)?;
    assert_eq!(
        mailbox.irq.irq_handler_set_tick(PERIOD),
        Err(IllegalOperation)
    );
    expect_the_kernels_ticks()
}

pub(crate) fn a_budget_keeps_the_timer_with_the_kernel(lab: &mut Lab) -> Outcome {
    let mailbox = ticking(lab, PERIOD)?;
    let (owner, before) = (lab.thread(HERE)?.tcb, TICKS.load(SeqCst));
    owner.tcb_set_budget(TICK / 4, TICK, false)?;
    mailbox.thread.tcb.tcb_share_budget(owner)?;
    mailbox.start(Mailbox::spin)?;
    pass(2 * TICK);
    assert!(owner.tcb_read_overruns()? > 0);
    assert_eq!(TICKS.load(SeqCst), before);
    Ok(())
}

pub(crate) fn a_send_waits_at_most_one_tick(lab: &mut Lab) -> Outcome {
    let (mailbox, sender) = (ticking(lab, PERIOD)?.start(Mailbox::spin)?, lab.sender()?);
    let target = sender.request(mailbox.notif, vector(9))?;
    for round in 0..50 {
        pass(round * 41);
        let sent = now();
        target.send();
        mailbox.inbox.expect(1 << 9);
        assert!(now() - sent < PERIOD + 300);
    }
    Ok(())
}

/// The thread works for a while after each wake-up, so a tick and a send each fall on every part of
/// its way back to sleep.
pub(crate) fn ticks_stop_in_sleep_and_no_send_is_lost(lab: &mut Lab) -> Outcome {
    let (work, wakes, sender) = (lab.word(), lab.word(), lab.sender()?);
    let mailbox = ticking(lab, SHORTEST)?.start(move |me| {
        loop {
            uintr().masked(|| me.wake.wait());
            wakes.bump();
            pass(work.get());
        }
    })?;
    expect_the_kernels_ticks()?;
    let [first, second] = [8, 9].map(|number| sender.request(mailbox.notif, vector(number)));
    let (first, second) = (first?, second?);
    for steps in (0..700).step_by(13) {
        let before = wakes.get();
        work.set(steps);
        first.send();
        mailbox.inbox.expect(1 << 8);
        pass(4_000);
        assert_eq!(wakes.get(), before + 1, "a tick ended the sleep");
    }
    work.set(0);
    for steps in (0..700).step_by(3) {
        first.send();
        mailbox.inbox.expect(1 << 8);
        arrive_at(now() + steps);
        second.send();
        mailbox.inbox.expect(1 << 9);
        pass(1_500);
    }
    expect_the_kernels_ticks()
}
