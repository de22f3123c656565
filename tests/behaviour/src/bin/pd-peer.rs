//! Plays the role that each connection asks for, one connection at a time.

#![no_std]
#![cfg_attr(not(test), no_main)]

extern crate alloc;

use alloc::format;
use alloc::vec::Vec;
use core::hint::{black_box, spin_loop};
use core::time::Duration;

use behaviour::{CALLS, CROWD, DAWDLE, Numbers, RUNG, pass, role};
use uicom::platform::Ring;
use uicom::{Listener, Select, Source};
use uicom_pd::{Error, Pd};

#[uicom_pd::main]
fn main(pd: Pd) -> Result<(), Error> {
    let kinds: &[&str] = match pd.name() {
        "far" => &["", "-notification", "-polled"],
        _ => &[""],
    };
    let listen = |kind| pd.listen(&format!("{}{kind}", pd.name()));
    let mut listeners: Vec<Listener> = kinds.iter().map(listen).collect::<Result<_, _>>()?;
    let mut select = Select::new();
    loop {
        let mut sources: Vec<_> = listeners.iter_mut().map(|l| l as &mut dyn Source).collect();
        let ready = select.ready(&mut sources)?;
        let subject = Numbers::new(listeners[ready].try_accept()?);
        match play(pd, subject) {
            Err(error) if error.error() != Some(uicom::Error::Closed) => return Err(error),
            _ => {}
        }
    }
}

fn play(pd: Pd, mut subject: Numbers) -> Result<(), Error> {
    match subject.recv()? {
        role::SILENT => subject.recv().map(drop)?,
        role::CLOCK => loop {
            pd.sleep(Duration::from_micros(subject.recv()?))?;
            subject.post(pd.now().as_nanos())?;
        },
        role::CALLER => {
            for number in 0..CALLS {
                assert_eq!(subject.call(number)?, 2 * number);
            }
        }
        role::STORM => {
            for gap in (0..500).step_by(13).cycle() {
                subject.signal()?;
                (0..gap).for_each(|step| _ = black_box(step));
                // On QEMU this gives the other cores a turn.
                spin_loop();
            }
        }
        role::GALE => loop {
            subject.signal()?;
            spin_loop();
        },
        role::VOLLEYS => {
            for gap in 1..2 * DAWDLE {
                subject.signal()?;
                pass(DAWDLE / 2);
                subject.signal()?;
                pass(gap);
                subject.signal()?;
                subject.signal()?;
                pass(5 * DAWDLE);
            }
        }
        role::RINGER => loop {
            subject.check()?;
            RUNG.notify()?;
        },
        role::STREAM_AND_RINGER => loop {
            subject.check()?;
            while subject.try_send(1).is_ok() {}
            RUNG.notify()?;
        },
        role::ECHO => loop {
            subject.await_call(|number| number)?;
        },
        role::STREAM => subject.post_batch(0..)?,
        role::COUNTER => loop {
            subject.await_call(|_| pd.counters().sleeps + pd.counters().pauses)?;
        },
        role::CROWD => {
            let mut crowd = connect(pd, "crowd", CROWD)?;
            call_each(&mut crowd)?;
            crowd.reverse();
            call_each(&mut crowd)?;
        }
        role::NOTIFICATION_FLOOD => flood(pd, subject, "crowd-notification")?,
        role::UINTR_FLOOD => flood(pd, subject, "crowd-uintr")?,
        other => panic!("there is no role {other}"),
    }
    Ok(())
}

fn connect(pd: Pd, service: &str, count: usize) -> Result<Vec<Numbers>, Error> {
    let connect = |_| Ok(Numbers::new(pd.connect(service)?));
    (0..count).map(connect).collect()
}

fn call_each(crowd: &mut [Numbers]) -> Result<(), Error> {
    for (number, channel) in (0..).zip(crowd) {
        assert_eq!(channel.call(number)?, 2 * number);
    }
    Ok(())
}

/// Rings one connection until it is cut off, then sees that the others still work.
fn flood(pd: Pd, mut subject: Numbers, service: &str) -> Result<(), Error> {
    let mut crowd = connect(pd, service, subject.recv()? as usize)?;
    call_each(&mut crowd)?;
    let flooder = crowd.remove(crowd.len() / 2);
    let error = loop {
        pd.platform().ring(flooder.link(), Ring::default());
        match flooder.check() {
            Ok(()) => spin_loop(),
            Err(error) => break error,
        }
    };
    assert_eq!(error, uicom::Error::PeerMisbehaved);
    call_each(&mut crowd)?;
    Ok(subject.send(crowd.len() as u64)?)
}
