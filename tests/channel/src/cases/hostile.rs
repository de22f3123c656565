//! A hostile peer harms only its own connection.
//!
//! The client holds an honest connection and a hostile one, and between blows checks that the
//! honest one is still served.

use uicom::{Channel, Error, Handler, Select, Server};

use crate::stage::{BRIEFLY, DEPTH, Doorbell, Numbers, Stage};
use crate::target::{Honest, Parcel, TargetClient, TargetServer, is_fatal};
use crate::vandal::{self, Vandal};

cases! {
    Untrusted:
        a_server_outlives_scribblers,
        a_preemptive_server_outlives_scribblers,
        a_channel_outlives_scribblers,
        a_client_that_goes_silent_holds_up_nobody,
        a_flood_of_doorbells_holds_up_nobody,
        a_deadline_passes_in_a_flood;
}

const STRIKES: u32 = 48;

fn rounds(stage: &Stage) -> u64 {
    let rounds = if cfg!(uicom_sel4) { 16 } else { 200 };
    if stage.is_long { 50 * rounds } else { rounds }
}

/// Runs `attack` as the client of a server, and gives the server's party the service afterwards.
fn besiege(
    stage: &Stage,
    preemptive: bool,
    attack: impl FnOnce(&mut dyn FnMut()),
) -> Option<Honest> {
    let mut finished: Numbers = stage.channel();
    if stage.is_client() {
        let (mut honest, mut number) = (TargetClient::new(stage.connection()), 0);
        attack(&mut || {
            number += 1;
            assert_eq!(honest.double(number), Ok(2 * u64::from(number)));
        });
        // It comes after every hostile connection, so the server has accepted those.
        let mut last = TargetClient::new(stage.connection());
        assert_eq!(last.double(1), Ok(2));
        finished.send(0).unwrap();
        return None;
    }
    let mut server = Server::new(stage.listen(), TargetServer::new(Honest::default())).unwrap();
    if preemptive && stage.doorbells().1 != Doorbell::Frame {
        let mut body = || assert_eq!(finished.recv(), Ok(0));
        stage.preempt(&mut server, &mut body).unwrap();
    } else {
        let mut select = Select::new();
        while select.ready(&mut [&mut server, &mut finished]) == Ok(0) {
            server.poll(16);
        }
        assert_eq!(finished.recv(), Ok(0));
    }
    Some(core::mem::take(server.service_mut()))
}

fn outlive_scribblers(stage: &Stage, preemptive: bool) {
    let service = besiege(stage, preemptive, |honest_call| {
        let script = vandal::calls();
        for seed in 0..rounds(stage) {
            stage.connect_raw(&mut |words, ring| {
                let mut vandal = Vandal::new(words, ring, &script, seed);
                for strike in 0..STRIKES {
                    vandal.strike();
                    if strike % 8 == 0 {
                        honest_call();
                    }
                }
            });
        }
        stage.connect_raw(&mut |words, ring| {
            let mut vandal = Vandal::new(words, ring, &script, 0);
            vandal.break_the_sequence();
            while !vandal.is_dropped() {
                honest_call();
                stage.nap();
            }
        });
    });
    if let Some(service) = service {
        assert!(service.received > 0, "the attack reached no method");
        assert!(service.misbehaved > 0, "nobody was blamed");
    }
}

fn a_server_outlives_scribblers(stage: &Stage) {
    outlive_scribblers(stage, false);
}

fn a_preemptive_server_outlives_scribblers(stage: &Stage) {
    outlive_scribblers(stage, true);
}

fn a_channel_outlives_scribblers(stage: &Stage) {
    let (script, mut received) = (vandal::parcels(), 0);
    for seed in 0..rounds(stage) {
        if stage.is_client() {
            stage.connect_raw(&mut |words, ring| {
                let mut vandal = Vandal::new(words, ring, &script, seed);
                vandal.send();
                while vandal.untaken() != 0 {
                    stage.nap();
                }
                for strike in 0..STRIKES {
                    vandal.strike();
                    if strike % 16 == 0 && !vandal.is_dropped() {
                        stage.nap();
                    }
                }
            });
        } else {
            received += suffer(stage.channel(), seed);
        }
        stage.meet();
    }
    assert!(stage.is_client() || received >= rounds(stage));
}

/// Tries every operation until the connection is over, and says how many parcels came.
fn suffer(mut channel: Channel<Parcel>, seed: u64) -> u64 {
    let (mut rng, mut received) = (fastrand::Rng::with_seed(seed), 0);
    let mut check = |parcel: Parcel| {
        parcel.assert_valid();
        received += 1;
        parcel
    };
    check(channel.recv().unwrap());
    loop {
        let result = match rng.u8(..8) {
            0 => channel.wait_until(BRIEFLY),
            1 => (channel.send_until(Parcel::Empty, BRIEFLY)).map_err(Error::from),
            2 => (channel
                .call_until(Parcel::Empty, BRIEFLY)
                .map(&mut check)
                .map(drop))
            .map_err(Error::from),
            3 => channel.await_call_until(&mut check, BRIEFLY),
            4 => (channel.recv_batch_until(3, |parcel| drop(check(parcel)), BRIEFLY)).map(drop),
            _ => channel.recv_until(BRIEFLY).map(&mut check).map(drop),
        };
        match result {
            Ok(()) | Err(Error::TimedOut | Error::Unread | Error::TooLarge | Error::Abandoned) => {}
            Err(error) if is_fatal(error) => break,
            Err(error) => panic!("{error:?}"),
        }
    }
    received
}

/// It sends until both rings are full, reads nothing, and stays.
fn a_client_that_goes_silent_holds_up_nobody(stage: &Stage) {
    for preemptive in [false, true] {
        besiege(stage, preemptive, |honest_call| {
            let mut script = vandal::calls();
            script.truncate(1);
            stage.connect_raw(&mut |words, ring| {
                let (mut vandal, mut sent) = (Vandal::new(words, ring, &script, 0), 0);
                while sent < 2 * DEPTH {
                    sent += u64::from(vandal.send());
                    honest_call();
                }
                (0..8).for_each(|_| honest_call());
                assert!(
                    !vandal.send(),
                    "a call was taken with no room for its reply"
                );
                assert!(!vandal.is_dropped());
            });
        });
        stage.meet();
    }
}

fn a_flood_of_doorbells_holds_up_nobody(stage: &Stage) {
    for preemptive in [false, true] {
        besiege(stage, preemptive, |honest_call| {
            stage.connect_raw(&mut |_, ring| {
                for _ in 0..rounds(stage) {
                    (0..64).for_each(|_| ring());
                    honest_call();
                }
            });
        });
        stage.meet();
    }
}

/// The flood goes on until the victim has timed out and dropped the connection.
fn a_deadline_passes_in_a_flood(stage: &Stage) {
    if stage.is_client() {
        let script = vandal::parcels();
        stage.connect_raw(&mut |words, ring| {
            let mut vandal = Vandal::new(words, ring, &script, 0);
            while !vandal.is_dropped() {
                vandal.signal();
            }
        });
    } else {
        let mut channel: Numbers = stage.channel();
        channel.wait().unwrap();
        let (start, ended) = (stage.now(), channel.recv_until(5 * BRIEFLY).unwrap_err());
        match ended {
            Error::TimedOut => assert!(stage.now() - start >= 5 * BRIEFLY),
            _ => assert!(ended == Error::PeerMisbehaved && stage.counts().floods > 0),
        }
    }
}
