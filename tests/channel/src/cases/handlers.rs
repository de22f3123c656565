//! Channels that do their own work, in a loop or preemptively.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use uicom::{Error, Feature, Handler};

use crate::stage::{DEPTH, Doorbell, Numbers, Stage};

cases! {
    Everywhere: a_handler_runs_in_a_loop_until_its_peer_is_gone;
    EachDoorbell:
        a_signal_preempts_and_its_handler_cannot_wait,
        messages_preempt_in_order,
        calls_are_answered_preemptively,
        a_handler_with_no_room_to_answer_resumes,
        a_channel_works_on_after_its_handler;
}

/// Spins, with `handler` installed, until `done`. With no doorbell it must be refused, and is
/// polled instead.
fn spin_under(stage: &Stage, handler: &mut (impl Handler + Send), done: &dyn Fn() -> bool) {
    let installed = stage.preempt(handler, &mut || {
        while !done() {
            // There a handler runs only while the main thread waits.
            match cfg!(uicom_microkit) {
                true => stage.nap(),
                false => core::hint::spin_loop(),
            }
        }
    });
    if stage.doorbells().1 != Doorbell::Frame {
        return installed.unwrap();
    }
    assert_eq!(installed, Err(Error::Unsupported(Feature::Doorbell)));
    while !done() {
        handler.poll(1);
        stage.nap();
    }
}

fn a_handler_runs_in_a_loop_until_its_peer_is_gone(stage: &Stage) {
    let mut channel: Numbers = stage.channel();
    if stage.is_client() {
        stage.nap();
        assert_eq!(channel.call(1), Ok(10));
    } else {
        assert_eq!(channel.on_call(|number| 10 * number).run(), Ok(()));
    }
}

fn a_signal_preempts_and_its_handler_cannot_wait(stage: &Stage) {
    let mut channel: Numbers = stage.channel();
    if stage.is_client() {
        for _ in 0..2 {
            stage.nap();
            channel.signal().unwrap();
            channel.wait().unwrap();
        }
        stage.meet();
    } else {
        let (signals, preemptive) = (AtomicU64::new(0), stage.doorbells().1 != Doorbell::Frame);
        let mut handler = channel.on_signal(|channel| {
            if preemptive {
                assert_eq!(channel.recv(), Err(Error::WaitInHandler));
                assert_eq!(channel.call(1).unwrap_err().into_message(), Some(1));
            }
            signals.fetch_add(1, SeqCst);
            channel.signal().unwrap();
        });
        spin_under(stage, &mut handler, &|| signals.load(SeqCst) == 2);
        stage.meet();
    }
}

/// Some were sent before the handler was installed, and so never ring.
fn messages_preempt_in_order(stage: &Stage) {
    let (mut channel, count): (Numbers, _) = (stage.channel(), 3 * DEPTH);
    if stage.is_client() {
        channel.post_batch(0..DEPTH).unwrap();
        stage.meet();
        (DEPTH..count).for_each(|number| channel.post(number).unwrap());
        stage.meet();
    } else {
        let next = AtomicU64::new(0);
        let mut handler = channel.on_message(|_, got| assert_eq!(got, next.fetch_add(1, SeqCst)));
        stage.meet();
        spin_under(stage, &mut handler, &|| next.load(SeqCst) == count);
        stage.meet();
    }
}

fn calls_are_answered_preemptively(stage: &Stage) {
    let mut channel: Numbers = stage.channel();
    if stage.is_client() {
        (0..3).for_each(|number| assert_eq!(channel.call(number), Ok(10 * number)));
        stage.meet();
    } else {
        let calls = AtomicU64::new(0);
        let mut handler = channel.on_call(|number| {
            calls.fetch_add(1, SeqCst);
            10 * number
        });
        spin_under(stage, &mut handler, &|| calls.load(SeqCst) == 3);
        stage.meet();
    }
}

/// Once the client has sent its last, only its reading can start the handler again.
fn a_handler_with_no_room_to_answer_resumes(stage: &Stage) {
    let (mut channel, count): (Numbers, _) = (stage.channel(), 2 * DEPTH);
    if stage.is_client() {
        channel.post_batch(0..count).unwrap();
        stage.nap();
        (0..count).for_each(|number| assert_eq!(channel.recv(), Ok(10 * number)));
        stage.meet();
    } else {
        let calls = AtomicU64::new(0);
        let mut handler = channel.on_call(|number| {
            calls.fetch_add(1, SeqCst);
            10 * number
        });
        spin_under(stage, &mut handler, &|| calls.load(SeqCst) == count);
        stage.meet();
    }
}

fn a_channel_works_on_after_its_handler(stage: &Stage) {
    let mut channel: Numbers = stage.channel();
    if stage.is_client() {
        channel.post(1).unwrap();
        stage.meet();
        stage.nap();
        assert_eq!(channel.call(2), Ok(20));
    } else {
        let last = AtomicU64::new(0);
        let mut handler = channel.on_message(|_, number| last.store(number, SeqCst));
        spin_under(stage, &mut handler, &|| last.load(SeqCst) == 1);
        channel = handler.into_channel();
        stage.meet();
        assert_eq!(channel.recv_send(20), Ok(2));
    }
    stage.meet();
}
