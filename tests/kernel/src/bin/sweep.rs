//! Sends at every step of each thing that can happen to a receiver.
//!
//! In each round the root task names a start time. The transition begins then, and a thread on
//! another core sends one step later than in the round before. That interrupt must arrive, and so
//! must another, sent once all is quiet: a UPID left with ON set would lose the second.

#![no_std]
#![cfg_attr(uicom_sel4, no_main)]

#[cfg(not(uicom_sel4))]
extern crate std;

use base_kernel::{Root, print};
use kernel_tests::time::{SETTLE, TICK, arrive_at, eventually, now, pass};
use kernel_tests::{Lab, MODES, Mailbox, Outcome, Place, Runner, Word, send, uintr, vector};
use sel4_abi::{ObjectBlueprint, cap, r#yield};
use uintr_caps::{Delivery, Error};

base_kernel::root_task!(tests);

fn tests(root: &mut Root) {
    let mut runner = Runner::new(root);
    for (name, transition) in TRANSITIONS {
        for (mode_name, mode) in MODES {
            runner.run(format_args!("{name}::{mode_name}"), |lab| {
                sweep(lab, transition, mode)
            });
        }
    }
}

const HERE: Place = Place::core(1);
const SENDER: Place = Place::core(2);
const ELSEWHERE: u64 = 3;
/// From naming a time to that time: enough for every thread to notice.
const LEAD: u64 = 150;
/// How long before the transition the first round sends.
const EARLY: u64 = 20;
/// The longest that a round may take. A time slice is longer, so an interrupt that only the
/// scheduler's next switch would bring counts as lost.
const ROUND: u64 = TICK / 2;

/// Tells a thread when to act, and hears when it has.
#[derive(Clone, Copy)]
struct Cue(Word);

impl Cue {
    /// Spins until a time is named and has come. Says whether it hit that very step.
    fn wait(self) -> bool {
        loop {
            let time = self.0.get();
            if time != 0 {
                return arrive_at(time);
            }
        }
    }

    /// Call it once for each `wait`: a second call could erase the next round's time.
    fn done(self) {
        self.0.set(0);
    }

    /// Does `action` at each time that is named.
    fn follow(self, mut action: impl FnMut(bool)) {
        loop {
            action(self.wait());
            self.done();
        }
    }

    fn is_done(self) -> bool {
        self.0.get() == 0
    }
}

/// What a transition's set-up is given.
struct Stage<'a> {
    lab: &'a mut Lab,
    mailbox: Mailbox,
    cue: Cue,
}

/// Who sets a transition off.
enum Actor {
    /// A thread that follows the stage's cue.
    Thread,
    /// The root task, by calling this with the round's number.
    Root(fn(Mailbox, u64) -> sel4_abi::Result<()>),
}

/// Starts the receiver. Gives the actor, and how many steps the effects outlast its action.
type Transition = fn(Stage<'_>) -> Result<(Actor, u64), Error>;

const TRANSITIONS: [(&str, Transition); 12] = [
    ("masked", masked),
    ("in_a_system_call", in_a_system_call),
    ("going_to_sleep", going_to_sleep),
    ("waking", waking),
    ("preempted", preempted),
    ("calling_on_the_fast_path", calling),
    ("serving_on_the_fast_path", serving),
    ("in_signal_wait", in_signal_wait),
    ("suspended", suspended),
    ("suspended_asleep", suspended_asleep),
    ("migrating", migrating),
    ("migrating_asleep", migrating_asleep),
];

impl Stage<'_> {
    /// Has the receiver do `action` on cue, and spin otherwise.
    fn receiver_does(
        self,
        action: impl Fn(Mailbox) + Send + 'static,
    ) -> Result<(Actor, u64), Error> {
        let cue = self.cue;
        self.mailbox.start(move |me| cue.follow(|_| action(me)))?;
        Ok((Actor::Thread, 20))
    }
}

fn masked(stage: Stage<'_>) -> Result<(Actor, u64), Error> {
    stage.receiver_does(|_| uintr().masked(|| pass(20)))
}

fn in_a_system_call(stage: Stage<'_>) -> Result<(Actor, u64), Error> {
    stage.receiver_does(|_| r#yield())
}

fn going_to_sleep(Stage { mailbox, cue, .. }: Stage<'_>) -> Result<(Actor, u64), Error> {
    mailbox.start(move |me| {
        for expected in (2..).step_by(2) {
            cue.wait();
            cue.done();
            uintr().wait_until(me.wake, || me.inbox.count() >= expected);
        }
    })?;
    Ok((Actor::Thread, 550))
}

/// Woken by something else, it stays awake until the round's interrupts have come.
fn waking(Stage { mailbox, .. }: Stage<'_>) -> Result<(Actor, u64), Error> {
    mailbox.start(|me| {
        for expected in (2..).step_by(2) {
            uintr().masked(|| me.wake.wait());
            while me.inbox.count() < expected {}
            me.wake.poll();
        }
    })?;
    let signal = |mailbox: Mailbox, _| {
        mailbox.wake.signal();
        Ok(())
    };
    Ok((Actor::Root(signal), 500))
}

fn preempted(stage: Stage<'_>) -> Result<(Actor, u64), Error> {
    let prod: cap::Notification = stage.lab.make(ObjectBlueprint::NOTIFICATION);
    stage.lab.thread(HERE.above())?.start(move || {
        loop {
            prod.wait();
        }
    })?;
    stage.receiver_does(move |_| prod.signal())
}

fn calling(stage: Stage<'_>) -> Result<(Actor, u64), Error> {
    let endpoint: cap::Endpoint = stage.lab.make(ObjectBlueprint::ENDPOINT);
    // The server receives too, so that one switch both unloads and loads.
    stage
        .lab
        .mailbox(HERE, Delivery::Hardware)?
        .start(move |_| {
            endpoint.recv();
            loop {
                endpoint.reply_recv(0, &[]);
            }
        })?;
    stage.receiver_does(move |_| _ = endpoint.call(0, &[]))
}

fn serving(Stage { lab, mailbox, cue }: Stage<'_>) -> Result<(Actor, u64), Error> {
    let endpoint: cap::Endpoint = lab.make(ObjectBlueprint::ENDPOINT);
    mailbox.thread.tcb.tcb_bind_notification(mailbox.wake)?;
    mailbox.start(move |_| {
        let mut was_call = false;
        loop {
            let message = uintr().masked(|| match was_call {
                true => endpoint.reply_recv(0, &[]),
                false => endpoint.recv(),
            });
            was_call = message.badge() != Mailbox::WAKE_BADGE;
        }
    })?;
    // The fast path needs equal priorities, so the client must give the core up when it is idle.
    lab.thread(HERE)?.start(move || {
        for served in (2..).step_by(2) {
            cue.wait();
            endpoint.call(0, &[]);
            cue.done();
            // It spins first: a system call could hide a lost interrupt by switching threads.
            pass(300);
            while mailbox.inbox.count() < served {
                r#yield();
            }
        }
    })?;
    Ok((Actor::Thread, 20))
}

/// It hands the core to another receiver, which hands it back.
fn in_signal_wait(stage: Stage<'_>) -> Result<(Actor, u64), Error> {
    let [own, other] =
        [(); 2].map(|()| -> cap::Notification { stage.lab.make(ObjectBlueprint::NOTIFICATION) });
    let partner = stage.lab.mailbox(HERE, Delivery::Hardware)?;
    partner.start(move |_| {
        other.wait();
        loop {
            other.signal_and_wait(own);
        }
    })?;
    stage.receiver_does(move |_| _ = own.signal_and_wait(other))
}

fn suspend_and_resume(mailbox: Mailbox, _: u64) -> sel4_abi::Result<()> {
    mailbox.thread.tcb.tcb_suspend()?;
    mailbox.thread.tcb.tcb_resume()
}

fn suspended(stage: Stage<'_>) -> Result<(Actor, u64), Error> {
    stage.mailbox.start(Mailbox::spin)?;
    Ok((Actor::Root(suspend_and_resume), 500))
}

fn suspended_asleep(stage: Stage<'_>) -> Result<(Actor, u64), Error> {
    stage.mailbox.start(Mailbox::sleep)?;
    Ok((Actor::Root(suspend_and_resume), 900))
}

fn migrate(mailbox: Mailbox, round: u64) -> sel4_abi::Result<()> {
    let core = if round.is_multiple_of(2) {
        ELSEWHERE
    } else {
        1
    };
    mailbox.thread.tcb.tcb_set_affinity(core)
}

fn migrating(stage: Stage<'_>) -> Result<(Actor, u64), Error> {
    stage.mailbox.start(Mailbox::spin)?;
    Ok((Actor::Root(migrate), 600))
}

fn migrating_asleep(stage: Stage<'_>) -> Result<(Actor, u64), Error> {
    stage.mailbox.start(Mailbox::sleep)?;
    Ok((Actor::Root(migrate), 20))
}

fn sweep(lab: &mut Lab, transition: Transition, mode: Delivery) -> Outcome {
    let (mailbox, table) = (lab.mailbox(HERE, mode)?, lab.table()?);
    let (cue, send_cue, on_time) = (Cue(lab.word()), Cue(lab.word()), lab.word());
    let (actor, aftermath) = transition(Stage { lab, mailbox, cue })?;

    let (swept, sender) = (
        table.request_uitte(mailbox.notif, vector(40))?.keep(),
        lab.thread(SENDER)?,
    );
    table.install_uitt(sender.tcb)?.keep();
    sender.start(move || {
        send_cue.follow(|exact| {
            send(swept);
            on_time.set(exact.into());
        });
    })?;
    let own = lab.sender()?;
    let next = own.request(mailbox.notif, vector(9))?;
    pass(SETTLE);

    // The sweep ends when the send comes after the whole transition, in a round that is on time.
    let stride = if mode == Delivery::Hardware || lab.long {
        1
    } else {
        7
    };
    let mut offset = 0;
    for round in 0.. {
        let start = now() + LEAD + EARLY;
        send_cue.0.set(start - EARLY + offset);
        match actor {
            Actor::Thread => {
                cue.0.set(start);
                assert!(eventually(|| cue.is_done()), "stuck at step {offset}");
            }
            Actor::Root(act) => {
                arrive_at(start);
                act(mailbox, round)?;
            }
        }
        let end = now() + aftermath;
        let arrived = |count| eventually(|| mailbox.inbox.count() >= 2 * round + count);
        assert!(arrived(1), "lost when sent at step {offset}");
        while now() < end || !send_cue.is_done() {}
        next.send();
        assert!(
            arrived(2),
            "the next was lost after a send at step {offset}"
        );
        mailbox.inbox.expect(1 << 40 | 1 << 9);
        assert_eq!(mailbox.inbox.count(), 2 * round + 2, "at step {offset}");
        assert!(now() < start + ROUND, "late when sent at step {offset}");
        pass(aftermath.max(300) + 300);

        if on_time.get() != 0 {
            if start - EARLY + offset > end {
                break;
            }
            offset += stride;
        }
        assert!(round < 2 * offset + 20, "the sender cannot keep time");
    }
    print(format_args!("swept {offset} steps"));
    Ok(())
}
