//! A peer rewrites the shared memory at random, between any two steps of the other end.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use service_tests::lab::{Bench, Desk, LabClient, LabServer};
use service_tests::types::{Collections, Figure};
use uicom::{Arm, Error, Geometry, Handler, Progress, Server, Source};
use uicom_host::{Domain, System};

const SEEDS: u64 = 1000;
const STEPS: usize = 60;
const GEOMETRY: Geometry = Geometry::new(200, 2);

/// Mostly makes small changes to words that are in use, which get further than noise would.
fn scribble(words: &[AtomicU64], random: &mut fastrand::Rng) {
    let used = || words.iter().filter(|word| word.load(Relaxed) != 0);
    let word = match random.u8(..8) {
        0 => &words[random.usize(..words.len())],
        _ => used().nth(random.usize(..used().count())).unwrap(),
    };
    let old = word.load(Relaxed);
    let new = match random.u8(..8) {
        0 => random.u64(..),
        1 => old.wrapping_add(1),
        _ => old ^ 1 << random.u32(..64),
    };
    word.store(new.max(1), Relaxed);
}

/// Uses every part of a client without waiting, and notes the errors.
fn exercise(
    lab: &mut LabClient,
    random: &mut fastrand::Rng,
    mut serve: impl FnMut(),
) -> Vec<Error> {
    let mut errors = Vec::new();
    let mut events = lab.watch_until(Duration::ZERO);
    for _ in 0..STEPS {
        let mut finish = |lab: &mut LabClient, started: Result<_, _>| {
            serve();
            started.and_then(|pending: uicom::Pending<_>| pending.wait_until(lab, Duration::ZERO))
        };
        let result = match random.u8(..7) {
            0 => {
                let started = lab.start_collections(&Collections::default());
                finish(lab, started).map(drop)
            }
            1 => lab.shout_until("straße", Duration::ZERO).map(drop),
            2 => lab.start_figure(Figure::Circle(1)).map(drop),
            3 => lab.park_until(1, Duration::ZERO).map(drop),
            4 => lab.note_until(0, Duration::ZERO),
            5 => lab.start_release().map(drop),
            _ => (events.iter_mut()).try_for_each(|events| events.try_next(lab).map(drop)),
        };
        errors.extend(result.err().map(|failed| failed.error()));
        serve();
    }
    errors
}

#[test]
fn neither_end_panics_or_hangs_and_other_clients_are_served() {
    let mut seen = Vec::new();
    for seed in 0..SEEDS {
        let (domain, mut desk) = (System::new().domain("lab"), Desk::default());
        let visitor = Domain::new("visitor");
        let (near, far) = visitor.connect_to(domain, GEOMETRY);
        let tap = visitor.tap(&near).unwrap();
        let lab = LabServer::new(Bench::new(domain.into(), desk.clone()));
        let mut server = Server::with_connection(far, lab).unwrap();
        let (honest, far) = visitor.connect_to(domain, GEOMETRY);
        server.add(far).unwrap();
        server.arm([Arm::Off, Arm::Always][seed as usize % 2]);

        let (mut honest, mut hand) = (LabClient::new(honest), fastrand::Rng::with_seed(!seed));
        let serve = || {
            let mut meddle = || {
                if hand.u8(..10) == 0 {
                    scribble(tap.words(), &mut hand);
                    tap.ring();
                }
            };
            meddle();
            service_tests::lab::Side::emit(&mut desk, 1);
            let sum = honest.start_add(seed, 1).unwrap();
            assert_ne!(server.poll(100), Progress::More, "seed {seed}");
            assert_eq!(sum.wait_until(&mut honest, Duration::ZERO), Ok(seed + 1));
            meddle();
        };
        let mut random = fastrand::Rng::with_seed(seed);
        seen.extend(exercise(&mut LabClient::new(near), &mut random, serve));
    }
    // The scribbles must reach each layer of checks.
    for error in [
        Error::PeerMisbehaved,
        Error::Malformed,
        Error::UnknownMethod,
        Error::TypeMismatch,
    ] {
        assert!(seen.contains(&error), "{error:?} never came");
    }
}
